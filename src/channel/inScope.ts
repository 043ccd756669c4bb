import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { type Answer, answer } from "../core/Answer.ts"
import type { Enter } from "../stage/pluginScope.ts"
import type { Channel, OpenChannel } from "./Channel.ts"

/** Makes every part of a channel run with its own plugin's services, and none of the plugin that calls it. */
export const inScope = (enter: Enter, open: OpenChannel): OpenChannel => {
  const call = <A>(part: () => Answer<A>) => Effect.updateContext(answer(part), enter)
  const scoped = (channel: Channel): Channel => ({
    run: channel.run && Effect.updateContext(channel.run, enter),
    send: channel.send && ((outbound) => call(() => channel.send?.(outbound))),
    admit: channel.admit && ((input) => call(() => channel.admit?.(input))),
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
    // Plain JavaScript may give the channel itself, or a Promise of it.
    (answer(() => open(router)) as ReturnType<OpenChannel>).pipe(
      Effect.updateContext((caller: Context.Context<Scope.Scope>) =>
        Context.merge(enter(caller), Context.pick(Scope.Scope)(caller))
      ),
      Effect.map((channel) => (channel ? scoped(channel) : undefined))
    )
}
