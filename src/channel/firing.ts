/** The one fiber that sleeps until the next timer is due, and then queues its message. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type * as Schema from "effect/Schema"
import { enqueueAnswer, expired } from "../agent/tools/answers.ts"
import { Inbox } from "../session/Inbox.ts"
import type { Inboxes } from "../session/Sessions.ts"
import {
  findDue,
  holdsTimers,
  timerListeners,
  nextFiring,
  readTimers,
  shelve,
  type Shelved,
  shown,
  type Timer
} from "../session/timers.ts"
import { holdShelf, type Store } from "../tape/siblings.ts"
import { optionalMembers } from "../tape/store/storeRules.ts"
import { readHeld } from "../tape/Tape.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import { awaitedOrKeptIn, lastTurn } from "../tape/turns.ts"

/** In milliseconds: how often the store is asked what other processes have set, if it has an index and if not. */
const [POLL, SLOW_POLL] = [5_000, 60_000]

/** How long a timer that could not fire waits for another try, and how late a firing is before it counts as missed. */
const [RETRY, LATE] = [30_000, 60_000]

const AT_ONCE = 16

export interface Firing {
  readonly store: Store
  readonly inboxes: Inboxes
  readonly namespace: string | undefined
  readonly stamp: Schema.JsonObject | undefined
  /** Whether this router is to fire a timer now. `via` is the channel that it came through. */
  readonly isOurs: (timer: Timer, via: string | undefined) => boolean
}

/** Tells a call that its time is up, if it still waits. */
const endWait = Effect.fnUntraced(function* (
  store: Store,
  inboxes: Inboxes,
  id: TapeId,
  { name, message }: Shelved,
  at: number
) {
  if (!awaitedOrKeptIn(lastTurn(yield* readHeld(store, id))?.entries ?? []).some((each) => each.id === name)) return
  yield* enqueueAnswer(store, id, name, expired)
  yield* inboxes.exclusively(
    id,
    inboxes.post(id, { kind: "resume", id: `due-${name}`, session: id.session, via: message.via, at })
  )
})

/** Queues a timer's message, and a schedule's next timer. */
const fire = Effect.fnUntraced(function* ({ store, inboxes, stamp }: Firing, id: TapeId, timer: Shelved, now: number) {
  const { name, due, message, recurs } = timer
  if (timer.ends) return yield* endWait(store, inboxes, id, timer, now)
  const key = recurs ? `${name}@${new Date(due).toISOString()}` : message.id
  const posting = inboxes.post(id, {
    ...message,
    id: key,
    at: now,
    isAutomatic: true,
    envelope: { ...stamp, ...message.envelope }
  })
  if (recurs === undefined) return yield* Effect.asVoid(inboxes.exclusively(id, posting))

  const { line } = yield* Inbox.read(store, id)
  if (line.some((work) => work.id.startsWith(`${name}@`) && work.id !== key))
    yield* Effect.logWarning(
      `The schedule "${name}" of session "${id.session}" skips a firing, since its last is still at work.`
    )
  else if (recurs.missed === "once" || now - due <= LATE) yield* inboxes.exclusively(id, posting)
  yield* shelve(store, id, yield* nextFiring(recurs, now), timer)
})

/** Fires what is due in a session, and says whether any of that has to wait. */
const fireIn = Effect.fnUntraced(function* (firing: Firing, id: TapeId, now: number) {
  const { store, isOurs } = firing
  const isWanted = (timer: Shelved) => timer.due <= now && isOurs(shown(id, timer), timer.message.via)
  if (!(yield* readTimers(store, id)).all.some(isWanted)) return true
  const isHeld = yield* holdsTimers(store, id)

  const take = yield* holdShelf(store, id)
  const { all, live } = yield* readTimers(store, id)
  const ripe = all.filter((timer) => isWanted(timer) && (timer.ends || !isHeld)).sort((a, b) => a.due - b.due)
  // One that is replaced may be what a crash left of the last firing.
  for (const timer of ripe) if (timer.ends || live.get(timer.name) === timer) yield* fire(firing, id, timer, now)
  yield* take(ripe.map(({ key }) => key))
  return ripe.length < all.filter(({ due }) => due <= now).length
}, Effect.scoped)

export const keepTime = Effect.fnUntraced(function* (firing: Firing) {
  const { store, namespace } = firing
  const clock = yield* Clock.Clock
  // A test's clock leaps over days, and no other process shares it.
  const poll = clock !== Clock.Clock.defaultValue() ? Infinity : optionalMembers(store).timers ? POLL : SLOW_POLL
  const stirred = Latch.makeUnsafe()
  let next = Infinity
  const listener = (due: number) => {
    if (due >= next) return
    next = due
    stirred.openUnsafe()
  }
  yield* Effect.acquireRelease(
    Effect.sync(() => timerListeners.set(store, listener)),
    () => Effect.sync(() => timerListeners.get(store) === listener && timerListeners.delete(store))
  )

  const orLater = (what: string) =>
    Effect.catchCause((cause) => Effect.as(Effect.logWarning(`${what}, and will be tried again.`, cause), true))
  const round = Effect.fnUntraced(function* (now: number) {
    const found = yield* findDue(store, now, namespace)
    listener(found.next)
    const firingIn = (id: TapeId) =>
      fireIn(firing, id, now).pipe(orLater(`A timer of session "${id.session}" could not fire`))
    return (yield* Effect.forEach(found.sessions, firingIn, { concurrency: AT_ONCE })).includes(true)
  }, orLater("The timers could not be read"))

  const ticking = Effect.gen(function* () {
    const now = clock.currentTimeMillisUnsafe()
    next = now + poll
    if (yield* round(now)) listener(now + RETRY)
    for (let wait; (wait = next - clock.currentTimeMillisUnsafe()) > 0;) {
      stirred.closeUnsafe()
      yield* Effect.timeoutOption(stirred.await, wait)
    }
  })
  yield* Effect.forkScoped(Effect.forever(ticking))
})
