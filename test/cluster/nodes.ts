import { Effect, Exit, Layer, Logger, Scope } from "effect"
import { MessageStorage, RunnerHealth, Runners, RunnerStorage, Sharding, ShardingConfig } from "effect/cluster"
import { Agent } from "effect-capstan"
import { Router } from "effect-capstan/channel"
import { Cluster } from "effect-capstan/cluster"
import { TapeStore } from "effect-capstan/tape"
import { Test } from "effect-capstan/testing"
import { desk } from "../channel/desk.ts"

/** Nodes in this process, with the agent of `desk`. `on` gives what `Cluster.layer` needs, for a runner or for a front. */
export const nodes = (on, { plugins: more = [], script, ...shared } = {}) => {
  const { plugins, model, ...rest } = desk({ plugins: more, script })
  const logs = []
  const node = Effect.fnUntraced(function* ({ runner = true, system, parts, hasRouter = true } = {}) {
    const agent = Agent.make({ name: "a", system, plugins })
    const fake = Test.channel(parts)
    const scope = yield* Scope.fork(yield* Effect.scope)
    const services = yield* (hasRouter ? Router.layer({ channels: { fake: fake.open } }) : Layer.empty).pipe(
      Layer.provideMerge(Cluster.layer({ agents: [agent], ...shared })),
      Layer.provideMerge(on(runner, rest.store)),
      Layer.provide(model.layer),
      Layer.provideMerge(Logger.layer([Logger.map(Logger.formatSimple, (line) => void logs.push(line))])),
      Layer.fresh,
      Layer.buildWithScope(scope)
    )
    return {
      agent,
      fake,
      use: Effect.provideContext(services),
      router: hasRouter ? yield* Effect.provideContext(Router, services) : undefined,
      say: (content, options) => fake.say({ content, chatId: 1 }, options),
      replies: () => fake.sent.map(({ content }) => content),
      stop: Scope.close(scope, Exit.void)
    }
  })
  return { ...rest, logs, node }
}

/** A cluster of one, with no database and no socket. Messages are serialised all the same. */
export const inMemory = (settings) => (_, store) =>
  Sharding.layer.pipe(
    Layer.provide(Runners.layerNoop),
    Layer.provideMerge([MessageStorage.layerMemory, Layer.succeed(TapeStore, store)]),
    Layer.provide([RunnerStorage.layerMemory, RunnerHealth.layerNoop]),
    Layer.provide(ShardingConfig.layer(settings))
  )
