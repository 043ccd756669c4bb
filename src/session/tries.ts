/** One try at some queued work: what it waits for first, and what is noted of it for the next. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { randomUUID } from "node:crypto"
import type { StoreError } from "../core/Errors.ts"
import { readHeld } from "../tape/Tape.ts"
import { lastTurn } from "../tape/turns.ts"
import { addNote, type Burst, type Note, whole } from "./Inbox.ts"
import { type Outcome, perform, type Performance, sendFailure } from "./perform.ts"
import { makeGate, makeNextTry, retriesEnd } from "./retries.ts"
import type { TryLimits } from "./Sessions.ts"
import { crashesIn, setAside } from "./setAside.ts"
import { makeSlots } from "./slots.ts"

export const defaultTryLimits: TryLimits = { turns: 2_048, crashes: 4, retryFor: 0 }

/**
 * A crash counts against all the work that was running. To find the culprit, work that was there at two crashes runs a
 * few at a time, and has its last try with nothing beside it. So only a turn that ends the process alone is set aside.
 */
const [FEWER_AFTER, FEW] = [2, 16]

type Setting = Omit<Performance, "nextTry">

const giveUp = Effect.fnUntraced(function* ({ store, home, outlets }: Setting, burst: Burst, crashes: number) {
  const [work] = burst
  for (const each of burst)
    yield* setAside(store, home, each.kind === "message" ? yield* whole(store, home, each) : each)
  const message = `The process ended at each of ${crashes} tries, so this has been set aside. An operator can have it tried again.`
  const error = { kind: "tool", reason: "set-aside", message } as const
  yield* Effect.logError(`The ${work.kind} "${work.id}" of session "${home.session}" failed. ${message}`)
  const { envelope = {} } = work.kind === "message" ? work : (lastTurn(yield* readHeld(store, home))?.start ?? {})
  yield* sendFailure(outlets, { ...home, envelope }, error)
  return { status: "failed", error } satisfies Outcome
})

export const makeTries = Effect.fnUntraced(function* (limits: TryLimits) {
  const [by, since] = [randomUUID(), yield* Clock.currentTimeMillis]
  const takeSlot = makeSlots(Math.max(1, limits.turns))
  const gate = makeGate()
  const afterCrashes = Semaphore.makeUnsafe(FEW)

  const slotted = Effect.fnUntraced(function* (performance: Performance, burst: Burst, isAlone: boolean) {
    const [{ store, home }, [work]] = [performance, burst]
    yield* takeSlot(home.namespace, isAlone)
    // Work that came during this process's life has ended no other, and is spared the write.
    if ((work.at ?? 0) >= since || limits.crashes === Infinity) return yield* perform(performance, burst)
    const note = (event: Note["event"]) => addNote(store, home, work, { event, by })
    // If `stopped` cannot be written, one crash too many is counted, which alone sets nothing aside.
    return yield* Effect.onError(Effect.andThen(note("started"), perform(performance, burst)), () =>
      Effect.ignore(note("stopped"))
    )
  }, Effect.scoped)

  return Effect.fnUntraced(function* (
    setting: Setting,
    burst: Burst,
    notes: ReadonlyArray<Note>
  ): Effect.fn.Return<Outcome, StoreError, Scope.Scope> {
    const [work] = burst
    const crashes = crashesIn(notes, by)
    if (crashes > 0 && crashes >= limits.crashes) return yield* giveUp(setting, burst, crashes)

    const deferrals = notes.filter(({ event }) => event === "deferred")
    const [retryFor, now] = [work.front?.retryFor ?? limits.retryFor, yield* Clock.currentTimeMillis]
    if (deferrals.length > 0) yield* gate.enter(retriesEnd(deferrals, retryFor, now) - now)
    const performance = { ...setting, nextTry: yield* makeNextTry(deferrals, retryFor) }
    const trying = slotted(performance, burst, crashes > 0 && crashes + 1 >= limits.crashes)
    const outcome = yield* crashes >= FEWER_AFTER ? afterCrashes.withPermits(1)(trying) : trying

    const { due, error } = outcome
    if (deferrals.length > 0) yield* gate.learn(due !== undefined)
    if (due !== undefined)
      yield* addNote(setting.store, setting.home, work, { event: "deferred", by, nth: deferrals.length, due, error })
    return outcome
  }, Effect.scoped)
})
