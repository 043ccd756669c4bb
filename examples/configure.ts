/** The host gives each plugin its config, by name. A plugin sees only its own, and a wrong one fails at start-up. */
import { Console, Effect, Layer } from "effect"
import { Agent, Capstan } from "effect-capstan"
import { textOf } from "effect-capstan/core"
import { loadPlugins } from "effect-capstan/plugin"
import { Demo } from "effect-capstan/provider"
import { join } from "node:path"

const plugins = await Effect.runPromise(loadPlugins({ paths: [join(import.meta.dirname, "house-style")] }))

const writer = Agent.make({ name: "writer", plugins: ["house-style"] })

// This model answers with the first message that it gets.
const model = Demo.layer({
  script: ({ messages: [first] }) => (first?.role === "user" ? textOf(first.content) : "")
})

for (const config of [{}, { "max-words": 120 }, { "max-words": "few" }]) {
  const Live = Capstan.layer({ agents: [writer], plugins, config: { "house-style": config } })
  await writer.run("Hello").pipe(
    Effect.provide(Layer.provide(Live, model)),
    Effect.catchTag("PluginError", ({ message }) => Effect.succeed(message)),
    Effect.flatMap((outcome) => Console.log(`${JSON.stringify(config)} gives ${JSON.stringify(outcome)}`)),
    Effect.runPromise
  )
}
