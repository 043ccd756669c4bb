/** Whether a router's work is getting done. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import * as Option from "effect/Option"
import * as Struct from "effect/Struct"
import { errorJson, type ErrorJson, type StoreError } from "../core/Errors.ts"
import { Inbox } from "../session/Inbox.ts"
import type { Inboxes } from "../session/Sessions.ts"
import type { Ending } from "../session/settle.ts"
import { isDerived, type Store } from "../tape/siblings.ts"
import { tapeKey } from "../tape/store/storeRules.ts"
import { readHeld } from "../tape/Tape.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import type { ChannelState, Health } from "./RouterService.ts"

/** In milliseconds: how long a failure counts if no success follows it, and how long a turn may write nothing. */
const [RECENT, SILENCE] = [60_000, 600_000]

const gauges = {
  unanswered: Metric.gauge("capstan_unanswered_messages", {
    description: "Messages that are accepted and not yet answered."
  }),
  oldest: Metric.gauge("capstan_oldest_message_age_seconds", {
    description: "How long the oldest of those has waited."
  }),
  stalled: Metric.gauge("capstan_stalled_sessions", { description: "Sessions whose work is not getting done." })
}

/** The part that an error speaks ill of. A request that the provider refuses says nothing of the provider. */
const partOf = ({ tag, reason }: Partial<ErrorJson> = {}) => {
  if (tag === "StoreError") return reason === "conflict" || reason === "lease-lost" ? undefined : "store"
  return tag === "ProviderError" && reason !== "invalid-request" && reason !== "context-overflow"
    ? "provider"
    : undefined
}

/** The sessions with anything queued. */
export const withWork = (store: Store, namespace: string | undefined) =>
  Effect.map(store.inboxes(namespace, true), (ids) => ids.filter((id) => !isDerived(id.namespace)))

const surveyOne = Effect.fnUntraced(function* (store: Store, id: TapeId, now: number) {
  const { line, forked, deferral } = yield* Inbox.read(store, id)
  const work = [...line, ...forked]
  const since = Math.min(now, ...work.map(({ at = now }) => at))
  const isOld = now - (line[0]?.at ?? now) > SILENCE
  const wroteAt = deferral || isOld ? ((yield* readHeld(store, id)).at(-1)?.at ?? 0) : now
  // A try that is under way has written something since.
  const isDeferred = deferral !== undefined && (wroteAt <= deferral.at || now < deferral.due! + RECENT)
  const isSilent = isOld && now - wroteAt > SILENCE
  return {
    id,
    count: work.length,
    since,
    isStalled: isDeferred || isSilent,
    part: isDeferred ? partOf(deferral?.error) : undefined
  }
})

export const makeHealth = Effect.fnUntraced(function* (store: Store, namespace: string | undefined) {
  const clock = yield* Clock.Clock
  let lastFound: Array<Effect.Success<ReturnType<typeof surveyOne>>> = []
  const failedAt = new Map<string | undefined, number>()

  /** What is in the store, whichever process put it there. A store that is slow to say counts as failing. */
  const survey = yield* Effect.flatMap(withWork(store, namespace), (ids) =>
    Effect.forEach(ids, (id) => surveyOne(store, id, clock.currentTimeMillisUnsafe()), { concurrency: 4 })
  ).pipe(Effect.timeout("5 seconds"), Effect.option, Effect.cachedWithTTL("1 second"))

  const saw = ({ status, error }: Ending) => {
    if (status === "failed") failedAt.set(partOf(error), clock.currentTimeMillisUnsafe())
    else if (status !== "cancelled") failedAt.clear()
  }

  const check = Effect.fnUntraced(function* (heldUp: Inboxes["heldUp"], channels: ReadonlyArray<ChannelState>) {
    const [found, now] = [yield* survey, clock.currentTimeMillisUnsafe()]
    const sessions = (lastFound = Option.getOrElse(found, () => lastFound))
    const isFailing = (name: string) =>
      now < (failedAt.get(name) ?? -Infinity) + RECENT || sessions.some(({ part }) => part === name)
    const unanswered = sessions.reduce((sum, { count }) => sum + count, 0)
    const oldestMs = now - sessions.reduce((oldest, { since }) => Math.min(oldest, since), now)
    const stalled = heldUp.size + sessions.filter(({ id, isStalled }) => isStalled && !heldUp.has(tapeKey(id))).length
    yield* Metric.update(gauges.unanswered, unanswered)
    yield* Metric.update(gauges.oldest, oldestMs / 1000)
    yield* Metric.update(gauges.stalled, stalled)
    const signs = {
      channel: channels.some(({ state }) => state === "down"),
      store: Option.isNone(found) || isFailing("store"),
      provider: isFailing("provider"),
      stalled: stalled > 0
    }
    return {
      problems: Struct.keys(signs).filter((name) => signs[name]),
      unanswered,
      oldestMs,
      stalled
    } satisfies Health
  })

  return {
    saw,
    check,
    /** Notes how the storing of a message went. */
    storing: <A>(write: Effect.Effect<A, StoreError>) =>
      write.pipe(
        Effect.tapError((error) => Effect.sync(() => saw({ status: "failed", error: errorJson(error) }))),
        Effect.tap(() => Effect.sync(() => failedAt.delete("store")))
      )
  }
})
