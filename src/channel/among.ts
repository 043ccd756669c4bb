import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { answer } from "../core/Answer.ts"
import { lasting } from "../stage/Owner.ts"
import type { Channel, OpenChannel } from "./Channel.ts"

/** Runs work among a plugin's services, later, and with the fiber settings of whoever asks for it. */
export const inside = (services: Context.Context<never>) => {
  const kept = lasting(services)
  return <A, E, R>(work: Effect.Effect<A, E, R>) =>
    Effect.updateContext(work, (caller: Context.Context<R>) => Context.merge(Context.merge(services, caller), kept))
}

/** A channel whose every part runs among its plugin's services. */
export const among = (services: Context.Context<never>, open: OpenChannel): OpenChannel => {
  const enter = inside(services)
  const within = (channel: Channel): Channel => ({
    run: channel.run && enter(channel.run),
    send: channel.send && ((outbound) => enter(answer(() => channel.send?.(outbound)))),
    admit: channel.admit && ((input) => enter(answer(() => channel.admit?.(input)))),
    wrapStream:
      channel.wrapStream &&
      ((events, inbound) =>
        Stream.unwrap(
          Effect.map(enter(Effect.context()), (context) =>
            Stream.provideContext(channel.wrapStream!(events, inbound), context)
          )
        ))
  })
  return (router) =>
    Effect.map(enter(Effect.suspend(() => open(router))), (channel) => (channel ? within(channel) : undefined))
}
