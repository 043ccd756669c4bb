import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { answer } from "../core/Answer.ts"
import { lasting } from "../stage/Owner.ts"
import type { Channel, OpenChannel } from "./Channel.ts"

/** A channel whose every part runs among its plugin's services. */
export const among = (services: Context.Context<never>, open: OpenChannel): OpenChannel => {
  const kept = lasting(services)
  const enter = (caller: Context.Context<never>) => Context.mergeAll(services, caller, kept)
  const inside = <A, E, R>(work: Effect.Effect<A, E, R>) =>
    Effect.updateContext(work, (caller: Context.Context<R>) => Context.merge(caller, enter(caller)))
  const within = (channel: Channel): Channel => ({
    run: channel.run && inside(channel.run),
    send: channel.send && ((outbound) => inside(answer(() => channel.send?.(outbound)))),
    admit: channel.admit && ((input) => inside(answer(() => channel.admit?.(input)))),
    wrapStream:
      channel.wrapStream &&
      ((events, inbound) =>
        Stream.unwrap(
          Effect.map(Effect.context(), (caller) =>
            Stream.provideContext(channel.wrapStream!(events, inbound), enter(caller))
          )
        ))
  })
  return (router) =>
    Effect.map(inside(Effect.suspend(() => open(router))), (channel) => (channel ? within(channel) : undefined))
}
