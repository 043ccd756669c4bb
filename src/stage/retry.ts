/** The one place where a model call is retried: an adapter makes a single attempt. */
import * as Arr from "effect/Array"
import type * as Cause from "effect/Cause"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Pull from "effect/Pull"
import * as Random from "effect/Random"
import * as Stream from "effect/Stream"
import { errorJson, ProviderError, type ProviderReason } from "../core/Errors.ts"
import type { ModelReply, ModelRequest } from "../core/ModelRequest.ts"
import type { DeltaEvent, ErrorEvent } from "../core/StreamEvent.ts"
import { mapPull } from "./mapPull.ts"
import type { ModelService } from "./Model.ts"

/** What a model call streams: deltas, an `error` after each attempt that is given up, and last the reply. */
export type ModelEvent = DeltaEvent | ErrorEvent | ModelReply

/** How a model call is retried. */
export interface RetryPolicy {
  /** Attempts on each model, the first included. */
  readonly attempts: number
  /** The first wait. Each is twice the one before, less up to a quarter at random. */
  readonly backoff: Duration.Input
  /** The longest wait, even if `Retry-After` asks for more. */
  readonly maxWait: Duration.Input
}

/** Told of each failed attempt that another follows. */
export type OnRetry = (model: string, reason: ProviderReason) => void

export const defaultRetry: RetryPolicy = { attempts: 4, backoff: "500 millis", maxWait: "1 minute" }

/** A stream that ends with no reply has failed. */
const attemptOnce = (model: ModelService, request: ModelRequest, attempt: number) => {
  let replied = false
  const stamp = (event: DeltaEvent | ModelReply): ModelEvent => {
    if (event.kind !== "reply") return { kind: event.kind, delta: event.delta, attempt }
    replied = true
    return event
  }
  const ended = (cause: Cause.Cause<ProviderError | Cause.Done>) =>
    replied || !Pull.isDoneCause(cause)
      ? Effect.failCause(cause)
      : Effect.fail(new ProviderError({ reason: "incomplete", message: `${model.id} stopped before it had replied.` }))
  return mapPull(model.stream(request), (pull) =>
    Effect.succeed(Effect.catchCause(Effect.map(pull, Arr.map(stamp)), ended))
  )
}

const waitAfter = Effect.fnUntraced(function* (error: ProviderError, failures: number, policy: RetryPolicy) {
  const backoff = Duration.toMillis(policy.backoff) * 2 ** (failures - 1) * (yield* Random.nextBetween(0.75, 1))
  yield* Effect.sleep(Math.min(error.retryAfterMs ?? backoff, Duration.toMillis(policy.maxWait)))
})

const chainOf = (model: ModelService): Array<ModelService> => (model.fallbacks ?? []).flatMap((m) => [m, ...chainOf(m)])

/** Retries what is retryable, then moves to the next fallback. The last error is the call's. */
export const callWithRetries = (
  primary: ModelService,
  original: ModelRequest,
  policy: RetryPolicy,
  retried?: OnRetry
) => {
  const go = (
    model: ModelService,
    fallbacks: ReadonlyArray<ModelService>,
    failures: number,
    attempt: number
  ): Stream.Stream<ModelEvent, ProviderError> => {
    // `model` names one of the primary provider's models, which a fallback does not have.
    const request = model === primary ? original : { ...original, model: undefined }
    return Stream.catch(attemptOnce(model, request, attempt), (error) => {
      const notice = Stream.succeed<ModelEvent>({ kind: "error", error: errorJson(error), retrying: true, attempt })
      const mayRetry = error.isRetryable && failures + 1 < policy.attempts
      if (mayRetry || fallbacks.length > 0) retried?.(model.id, error.reason)
      if (mayRetry) {
        const again = Effect.map(waitAfter(error, failures + 1, policy), () =>
          go(model, fallbacks, failures + 1, attempt + 1)
        )
        return Stream.concat(notice, Stream.unwrap(again))
      }
      const [fallback, ...rest] = fallbacks
      return fallback === undefined ? Stream.fail(error) : Stream.concat(notice, go(fallback, rest, 0, attempt + 1))
    })
  }
  return go(primary, chainOf(primary), 0, 1)
}
