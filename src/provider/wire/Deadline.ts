import type * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { ConfigurationError, ProviderError } from "../../core/Errors.ts"

/** How long a model may stay silent. */
export interface DeadlineOptions {
  /** From sending a request to the start of its response. Five minutes by default: a local model may have to load. */
  readonly connectTimeout?: Duration.Input | undefined
  /** Between two reads of a response, pings included. Five minutes by default. */
  readonly idleTimeout?: Duration.Input | undefined
}

/** The deadlines, in milliseconds. */
export interface Limits {
  readonly connectTimeout: number
  readonly idleTimeout: number
}

const limit = (options: DeadlineOptions, name: keyof Limits) => {
  const millis = Option.match(Duration.fromInput(options[name] ?? "5 minutes"), {
    onNone: () => 0,
    onSome: Duration.toMillis
  })
  return millis > 0
    ? Effect.succeed(millis)
    : Effect.fail(new ConfigurationError({ message: `${name} must be a positive duration, such as "2 minutes".` }))
}

export const limitsOf = (options: DeadlineOptions): Effect.Effect<Limits, ConfigurationError> =>
  Effect.all({ connectTimeout: limit(options, "connectTimeout"), idleTimeout: limit(options, "idleTimeout") })

/** How long a server gets to close a response whose reply is whole, so that its connection can be used again. */
const LINGER_MILLIS = 500

/** The one moving deadline of an attempt. Moving it costs no timer: a single sleeper looks at it when it wakes. */
export const make = (clock: Clock.Clock, limits: Limits, who: string) => {
  const now = () => Number(clock.monotonicTimeNanosUnsafe()) / 1e6
  const nap = Math.min(limits.idleTimeout, LINGER_MILLIS)
  let phase: keyof Limits = "connectTimeout"
  let due = now() + limits.connectTimeout

  const expired: Effect.Effect<never, ProviderError> = Effect.suspend(() => {
    const left = due - now()
    if (left > 0) return Effect.andThen(clock.sleep(Duration.millis(Math.ceil(Math.min(left, nap)))), expired)
    const what = phase === "connectTimeout" ? "did not answer within" : "sent nothing for"
    const message = `${who} ${what} ${Duration.format(Duration.millis(limits[phase]))} (${phase}).`
    return Effect.fail(new ProviderError({ reason: "timeout", message }))
  })

  return {
    /** Fails when the deadline passes. */
    expired,
    /** Something arrived. */
    heard: () => {
      phase = "idleTimeout"
      due = now() + limits.idleTimeout
    },
    /** The reply is whole, and only the end of the response is awaited. */
    linger: () => {
      due = now() + LINGER_MILLIS
    }
  }
}
