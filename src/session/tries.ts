/** One try at some queued work: what it waits for first, and what is noted of it for the next. */
import * as Clock from "effect/Clock"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { randomUUID } from "node:crypto"
import type { ErrorJson, StoreError } from "../core/Errors.ts"
import { addNote, type Burst, type Note, recordedEnvelope, whole, type Work } from "./Inbox.ts"
import { type Outcome, perform, type Performance, sendFailure } from "./perform.ts"
import { makeGate, makeNextTry } from "./retries.ts"
import type { TryLimits } from "./Sessions.ts"
import { crashesIn, setAside } from "./setAside.ts"
import { makeSlots } from "./slots.ts"

export const defaultTryLimits: TryLimits = { turns: 2_048, crashes: 4, retryFor: 0 }

/**
 * A crash counts against all the work that was running. To find the culprit, work that was there at two crashes runs a
 * few at a time, and has its last try with nothing beside it.
 */
const [FEWER_AFTER, FEW] = [2, 16]

/** A last try keeps other work waiting for this long at most. Another last try waits for all of it. */
const ALONE_FOR = "30 seconds"

type Setting = Omit<Performance, "nextTry">

/** Ends some work as failed, with no further try. */
const giveUp = Effect.fnUntraced(function* ({ store, home, outlets }: Setting, work: Work, error: ErrorJson) {
  yield* Effect.logError(`The ${work.kind} "${work.id}" of session "${home.session}" failed. ${error.message}`)
  const envelope = yield* recordedEnvelope(store, home, work)
  yield* sendFailure(outlets, { ...home, envelope }, error)
  return { status: "failed", error } satisfies Outcome
})

const setBurstAside = Effect.fnUntraced(function* (setting: Setting, burst: Burst, crashes: number) {
  const { store, home } = setting
  for (const each of burst)
    yield* setAside(store, home, each.kind === "message" ? yield* whole(store, home, each) : each)
  const message = `The process ended at each of ${crashes} tries, so this has been set aside. An operator can have it tried again.`
  return yield* giveUp(setting, burst[0], { kind: "tool", reason: "set-aside", message })
})

export const makeTries = Effect.fnUntraced(function* (limits: TryLimits) {
  const [by, since] = [randomUUID(), yield* Clock.currentTimeMillis]
  const takeSlot = makeSlots(Math.max(1, limits.turns))
  const gate = makeGate()
  const [afterCrashes, lastTries] = [Semaphore.makeUnsafe(FEW), Semaphore.makeUnsafe(1)]

  const slotted = Effect.fnUntraced(function* (performance: Performance, burst: Burst, aloneFor?: Duration.Input) {
    const [{ store, home }, [work]] = [performance, burst]
    yield* takeSlot(home.namespace, aloneFor)
    // Work that came during this process's life has ended no other, and is spared the writes.
    if ((work.at ?? 0) >= since || limits.crashes === Infinity) return yield* perform(performance, burst)
    const note = (event: Note["event"]) => addNote(store, home, work, { event, by })
    // The slot is kept until `stopped` is written, so that the next turn's crash is not counted against this one.
    return yield* Effect.ensuring(
      Effect.andThen(note("started"), perform(performance, burst)),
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
    if (crashes >= limits.crashes) return yield* setBurstAside(setting, burst, crashes)

    const deferrals = notes.filter(({ event }) => event === "deferred")
    const retryFor = work.front?.retryFor ?? limits.retryFor
    const earlier = deferrals.at(-1)?.error
    if (earlier !== undefined && !(yield* gate.enter(deferrals, retryFor))) return yield* giveUp(setting, work, earlier)

    const performance = { ...setting, nextTry: yield* makeNextTry(deferrals, retryFor) }
    const outcome = yield* crashes + 1 >= limits.crashes
      ? lastTries.withPermits(1)(slotted(performance, burst, ALONE_FOR))
      : crashes >= FEWER_AFTER
        ? afterCrashes.withPermits(1)(slotted(performance, burst))
        : slotted(performance, burst)

    const { due, error } = outcome
    if (earlier !== undefined) yield* gate.learn(outcome.status === "failed")
    if (due !== undefined)
      yield* addNote(setting.store, setting.home, work, { event: "deferred", by, nth: deferrals.length, due, error })
    return outcome
  }, Effect.scoped)
})
