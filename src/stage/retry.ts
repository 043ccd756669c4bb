/** The one place where a model call is retried: an adapter makes a single attempt. */
import * as Arr from "effect/Array"
import type * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Pull from "effect/Pull"
import * as Random from "effect/Random"
import * as Stream from "effect/Stream"
import { errorJson, ProviderError, type ProviderReason } from "../core/Errors.ts"
import type { ModelReply, ModelRequest } from "../core/ModelRequest.ts"
import type { DeltaEvent, ErrorEvent } from "../core/StreamEvent.ts"
import type { ModelService } from "./Model.ts"

/**
 * What a model call streams: deltas, an `error` after each attempt that is given up, and last the reply. An attempt
 * that is given up for its empty reply streams that reply first, since it was paid for.
 */
export type ModelEvent = DeltaEvent | ErrorEvent | ModelReply

/** How a model call is retried. */
export interface RetryPolicy {
  /** How many attempts are made on each model, the first included. The default is 4. */
  readonly attempts: number
  /**
   * The first wait, by default 500 ms. Each later wait is twice the one before, less up to a quarter at random. Waits
   * after a rate limit are longer.
   */
  readonly backoff: Duration.Input
  /** The longest wait, by default one minute. If the provider asks for a longer one, that model is not tried again. */
  readonly maxWait: Duration.Input
}

export const defaultRetry: RetryPolicy = { attempts: 4, backoff: "500 millis", maxWait: "1 minute" }

/** How the default `ModelCall` retries. `onRetry` is told of each failed attempt that another follows. */
export const Retries = Context.Reference<{
  readonly policy: RetryPolicy
  readonly onRetry?: (model: string, reason: ProviderReason) => void
}>("effect-capstan/Retries", { defaultValue: () => ({ policy: defaultRetry }) })

/** Whether a reply says nothing and calls nothing. A refusal is an answer, even a silent one. */
export const isEmptyReply = ({ message, finish }: Pick<ModelReply, "message" | "finish">) =>
  finish !== "refusal" &&
  !message.content.some((part) => part.type === "tool_call" || (part.type === "text" && /\S/.test(part.text)))

const flawIn = (reply: ModelReply | undefined) => {
  if (reply === undefined) return "stopped before it had replied."
  if (!isEmptyReply(reply)) return undefined
  if (reply.finish === "length")
    return "reached its output limit before it had answered. Raise maxTokens, or lower the effort."
  const hasThought = reply.message.content.some(({ type }) => type === "reasoning")
  return hasThought ? "replied with only thinking, and no answer." : "gave an empty reply."
}

/** A stream that ends with no reply, or with an empty one, has failed. */
const attemptOnce = (model: ModelService, request: ModelRequest, attempt: number) => {
  let reply: ModelReply | undefined
  const stamp = (event: DeltaEvent | ModelReply): ModelEvent =>
    event.kind === "reply" ? (reply = event) : { kind: event.kind, delta: event.delta, attempt }
  const ended = (cause: Cause.Cause<ProviderError | Cause.Done>) => {
    const flaw = Pull.isDoneCause(cause) ? flawIn(reply) : undefined
    if (flaw === undefined) return Effect.failCause(cause)
    return Effect.fail(new ProviderError({ reason: "incomplete", message: `${model.id} ${flaw}` }))
  }
  return Stream.transformPull(model.stream(request), (pull) =>
    Effect.succeed(Effect.catchCause(Effect.map(pull, Arr.map(stamp)), ended))
  )
}

/** Rate limits are counted by the minute, so with no fallback left, the default waits of 4, 16 and 60 s outlast one. */
const backoffAfter = (error: ProviderError, failures: number, policy: RetryPolicy, isLastModel: boolean) => {
  const factor = error.reason === "rate-limit" && isLastModel ? 8 * 4 ** failures : 2 ** failures
  return Effect.map(Random.nextBetween(0.75, 1), (jitter) =>
    Math.min(Duration.toMillis(policy.backoff) * factor * jitter, Duration.toMillis(policy.maxWait))
  )
}

/** Adds when the provider will take requests again. */
const withReturnTime = ({ message, reason, retryAfterMs = 0, status }: ProviderError) =>
  Effect.clockWith((clock) => {
    const wait = Duration.format(Duration.seconds(Math.ceil(retryAfterMs / 1000)))
    const time = new Date(clock.currentTimeMillisUnsafe() + retryAfterMs).toJSON()?.replace(/\.\d+/, "")
    const advice = `Try again in ${wait}${time ? `, at ${time}` : ""}.`
    return Effect.succeed(new ProviderError({ reason, status, retryAfterMs, message: `${message} ${advice}` }))
  })

/** The models to try after this one, in order. */
export const fallbacksOf = (model: ModelService): Array<ModelService> =>
  (model.fallbacks ?? []).flatMap((each) => [each, ...fallbacksOf(each)])

/** Retries what is retryable, then moves to the next fallback. The last error is the call's. */
export const callWithRetries = (
  primary: ModelService,
  original: ModelRequest,
  policy: RetryPolicy,
  onRetry?: (typeof Retries.Service)["onRetry"]
) => {
  type Events = Stream.Stream<ModelEvent, ProviderError>
  const go = (
    model: ModelService,
    fallbacks: ReadonlyArray<ModelService>,
    failures: number,
    attempt: number
  ): Events => {
    // `model` names one of the primary provider's models, which a fallback does not have.
    const request = model === primary ? original : { ...original, model: undefined }
    const recover = Effect.fnUntraced(function* (failure: ProviderError) {
      const [fallback, ...rest] = fallbacks
      const isTooLong = failure.isRetryable && (failure.retryAfterMs ?? 0) > Duration.toMillis(policy.maxWait)
      const error = isTooLong ? yield* withReturnTime(failure) : failure
      const mayRetry = error.isRetryable && !isTooLong && failures + 1 < policy.attempts
      const next = mayRetry
        ? () => go(model, fallbacks, failures + 1, attempt + 1)
        : fallback && (() => go(fallback, rest, 0, attempt + 1))
      if (next === undefined) return yield* error
      onRetry?.(model.id, error.reason)
      const waitMs = Math.round(
        mayRetry ? (error.retryAfterMs ?? (yield* backoffAfter(error, failures, policy, !fallback))) : 0
      )
      const notice = Stream.succeed<ModelEvent>({
        kind: "error",
        error: errorJson(error),
        retrying: true,
        attempt,
        waitMs,
        ...(!mayRetry && fallback && { fallback: fallback.id })
      })
      return Stream.concat(notice, Stream.unwrap(Effect.map(waitMs > 0 ? Effect.sleep(waitMs) : Effect.void, next)))
    })
    return Stream.catch(attemptOnce(model, request, attempt), (failure) =>
      Stream.concat(
        Stream.fromArray<ModelEvent>(
          (failure.refused ?? []).map((error) => ({ kind: "error", error, retrying: true, attempt }))
        ),
        Stream.unwrap(recover(failure))
      )
    )
  }
  return go(primary, fallbacksOf(primary), 0, 1)
}
