/** Keeps channels open. One that dies is opened again, with backoff, and the others go on. */
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Predicate from "effect/Predicate"
import { ConfigurationError, describe } from "../core/Errors.ts"
import { boundedScope } from "../stage/abandon.ts"
import type { Channel, ChannelContribution } from "./Channel.ts"
import type { ChannelState, RouterService } from "./RouterService.ts"

/** The first wait and the longest, in milliseconds. A channel that has run for the longest starts again from the first. */
const [FIRST_WAIT, LONGEST_WAIT] = [1_000, 60_000]

export class Supervised {
  readonly name: string
  readonly #contribution: ChannelContribution
  /** Closed while the channel is down. */
  readonly #settled = Latch.makeUnsafe()
  #state: ChannelState["state"] = "down"
  channel: Channel | undefined

  constructor(name: string, contribution: ChannelContribution) {
    this.name = name
    this.#contribution = contribution
  }

  get state(): ChannelState {
    return { name: this.name, kind: this.#contribution.kind, state: this.#state }
  }

  /** Whether it sends replies or shows turns. One that is down may, when it is up again. */
  get maySpeak(): boolean {
    return this.#state === "down" || (this.channel?.send ?? this.channel?.wrapStream) !== undefined
  }

  /** Waits out a restart. */
  get whenUp(): Effect.Effect<Channel | undefined> {
    return Effect.map(this.#settled.await, () => this.channel)
  }

  #set(state: ChannelState["state"], channel?: Channel) {
    this.#state = state
    this.channel = channel
    if (state === "down") this.#settled.closeUnsafe()
    else this.#settled.openUnsafe()
  }

  /** It returns once the channel has opened, or has failed to for the first time. */
  start(router: RouterService) {
    const first = Deferred.makeUnsafe<void, ConfigurationError>()
    const life = Effect.suspend(() => this.#contribution.open(router)).pipe(
      Effect.flatMap((given) => {
        const channel = Predicate.isObject(given) ? (given as Channel) : undefined // `open` gives a channel or nothing.
        this.#set(channel === undefined ? "off" : "up", channel)
        const running = Effect.andThen(Deferred.succeed(first, undefined), channel?.run ?? Effect.void)
        return Effect.ensuring(
          Effect.andThen(running, Effect.never),
          Effect.sync(() => this.#set("down"))
        )
      }),
      Effect.scoped
    )
    const supervising = Effect.gen({ self: this }, function* () {
      for (let wait = FIRST_WAIT; ; wait = Math.min(2 * wait, LONGEST_WAIT)) {
        const since = yield* Clock.currentTimeMillis
        const error = Cause.squash(yield* Effect.flip(Effect.sandbox(life)))
        if (error instanceof ConfigurationError && !Deferred.isDoneUnsafe(first)) {
          const message = `The channel "${this.name}" cannot start: ${error.message}`
          return yield* Deferred.fail(first, new ConfigurationError({ message, cause: error }))
        }
        if ((yield* Clock.currentTimeMillis) - since > LONGEST_WAIT) wait = FIRST_WAIT
        yield* Effect.logWarning(
          `The channel "${this.name}" failed, and starts again in ${wait / 1000} s: ${describe(error)}`
        )
        yield* Deferred.succeed(first, undefined)
        yield* Effect.sleep(wait)
      }
    })
    return boundedScope(`The channel "${this.name}"`).pipe(
      Effect.flatMap((scope) => Effect.forkIn(supervising, scope)),
      Effect.andThen(Deferred.await(first))
    )
  }
}
