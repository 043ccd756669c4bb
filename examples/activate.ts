/** Loading makes a plugin available. Each agent then says whether it uses it. */
import { Console, Effect, Layer } from "effect"
import { Agent, Capstan } from "effect-capstan"
import { all, defaultPlugins } from "effect-capstan/builtin"
import { loadPlugins } from "effect-capstan/plugin"
import { Demo } from "effect-capstan/provider"
import { join } from "node:path"

const paths = ["brevity.ts", "block-shell.ts"].map((file) => join(import.meta.dirname, "plugins", file))

const terse = Agent.make({ name: "terse", system: "You review code.", plugins: [...defaultPlugins, "brevity"] })
const chatty = Agent.make({ name: "chatty", system: "You review code.", plugins: defaultPlugins })

// This model answers with what it was told.
const model = Demo.layer({ script: ({ system }) => JSON.stringify(system) })

const program = Effect.gen(function* () {
  const plugins = yield* loadPlugins({ builtins: all, paths })

  // No Layer has been built, and no handler has run.
  yield* Console.log(`Loaded: ${plugins.names.join(", ")}`)
  yield* Console.log(
    `Fragments: ${plugins
      .on("prompt_fragment")
      .map(({ name }) => name)
      .join(", ")}`
  )
  yield* Console.log(`In force for every agent: ${plugins.processHooks.map(({ name }) => name).join(", ")}`)

  const Live = Capstan.layer({ agents: [terse, chatty], plugins }).pipe(Layer.provide(model))
  yield* Effect.forEach([terse, chatty], (agent) =>
    Effect.flatMap(agent.run("Hello"), (told) => Console.log(`${agent.name} was told ${told}`))
  ).pipe(Effect.provide(Live))
})

await Effect.runPromise(program)
