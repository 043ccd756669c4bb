import type * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import { ConfigurationError, ProviderError } from "../../core/Errors.ts"

/** How long a model may stay silent. */
export interface DeadlineOptions {
  /**
   * How long to wait from sending a request to the start of its response. The default is five minutes, since a local
   * model may have to load.
   */
  readonly connectTimeout?: Duration.Input | undefined
  /** How long to wait between two reads of a response, pings included. The default is five minutes. */
  readonly idleTimeout?: Duration.Input | undefined
}

/** The deadlines, in milliseconds. */
interface Limits {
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

const limitsOf = (options: DeadlineOptions): Effect.Effect<Limits, ConfigurationError> =>
  Effect.all({ connectTimeout: limit(options, "connectTimeout"), idleTimeout: limit(options, "idleTimeout") })

/** How long a server gets to close a response whose reply is whole, so that its connection can be used again. */
const LINGER_MILLIS = 500

/** The one moving deadline of an attempt. Moving it costs no timer. */
export class Deadline {
  readonly clock: Clock.Clock
  readonly #limits: Limits
  readonly #who: string
  #phase: keyof Limits = "connectTimeout"
  #due: number
  #stop: ((error: ProviderError) => void) | undefined
  /** Once it has passed. */
  error: ProviderError | undefined

  constructor(clock: Clock.Clock, limits: Limits, who: string) {
    this.clock = clock
    this.#limits = limits
    this.#who = who
    this.#due = this.#now() + limits.connectTimeout
  }

  #now() {
    return Number(this.clock.monotonicTimeNanosUnsafe()) / 1e6
  }

  /** Something arrived. */
  heard() {
    this.#phase = "idleTimeout"
    this.#due = this.#now() + this.#limits.idleTimeout
  }

  /** The reply is whole, and only the end of the response is awaited. */
  linger() {
    this.#due = this.#now() + LINGER_MILLIS
  }

  /** Says how to stop the attempt, which happens at once if the deadline has passed. */
  whenPassed(stop: (error: ProviderError) => void) {
    if (this.error === undefined) this.#stop = stop
    else stop(this.error)
  }

  /** Fails when it passes, for an attempt that is stopped by being interrupted. */
  get passed(): Effect.Effect<never, ProviderError> {
    return Effect.callback((resume) => this.whenPassed((error) => resume(Effect.fail(error))))
  }

  /** Stops the attempt if its time is up, and otherwise says how many milliseconds it has. */
  check(): number | undefined {
    const left = this.#due - this.#now()
    if (left > 0) return left
    const phase = this.#phase
    const what = phase === "connectTimeout" ? "did not answer within" : "sent nothing for"
    const message = `${this.#who} ${what} ${Duration.format(Duration.millis(this.#limits[phase]))} (${phase}).`
    this.error = new ProviderError({ reason: "timeout", message })
    this.#stop?.(this.error)
    return undefined
  }
}

/** Runs an attempt under a deadline. */
export type Watch = <A, E>(who: string, attempt: (deadline: Deadline) => Effect.Effect<A, E>) => Effect.Effect<A, E>

/** One fiber looks after all the deadlines on a clock, so that an attempt costs no fiber and no timer. */
export const makeWatch = Effect.fnUntraced(function* (options: DeadlineOptions) {
  const limits = yield* limitsOf(options)
  // No deadline is set nearer than this, so none passes while the fiber sleeps.
  const nap = Math.min(limits.connectTimeout, limits.idleTimeout, LINGER_MILLIS)
  const watched = new Map<Clock.Clock, Set<Deadline>>()
  const watchers = new WeakMap<Set<Deadline>, Fiber.Fiber<void>>()

  // An idle fiber would hold the process open. One that has attempts to watch ends after the last of them.
  yield* Effect.addFinalizer(() =>
    Effect.forEach([...watched], ([clock, open]) => {
      if (open.size > 0) return Effect.void
      watched.delete(clock)
      return Fiber.interrupt(watchers.get(open)!)
    })
  )

  const keepWatch = Effect.fnUntraced(function* (clock: Clock.Clock, open: Set<Deadline>) {
    for (let pause = nap; open.size > 0;) {
      yield* clock.sleep(Duration.millis(Math.ceil(pause)))
      pause = nap
      for (const deadline of open) {
        const left = deadline.check()
        if (left === undefined) open.delete(deadline)
        else pause = Math.min(pause, left)
      }
    }
    watched.delete(clock)
  })

  const watch: Watch = (who, attempt) =>
    Effect.clockWith((clock) => {
      const deadline = new Deadline(clock, limits, who)
      const known = watched.get(clock)
      const open = (known ?? new Set<Deadline>()).add(deadline)
      if (known === undefined) {
        watched.set(clock, open)
        watchers.set(open, Effect.runFork(keepWatch(clock, open)))
      }
      return Effect.ensuring(
        attempt(deadline),
        Effect.sync(() => open.delete(deadline))
      )
    })
  return watch
})
