/** Tests a plugin through the public API: first what it declares, then what it does. */
import { expect, it } from "@effect/vitest"
import { Effect, Layer, Stream } from "effect"
import { Tool } from "effect/ai"
import { Agent, Capstan, Plugin } from "effect-capstan"
import { loadPlugins } from "effect-capstan/plugin"
import { Demo } from "effect-capstan/provider"
import { join } from "node:path"

const load = loadPlugins({ paths: [join(import.meta.dirname, "block-shell.ts")] })

it.effect("declares one guard, for the whole process", () =>
  Effect.gen(function* () {
    const { contributions, processHooks } = yield* load
    expect(contributions).toMatchObject([{ surface: "guard", name: "no-shell" }])
    expect(processHooks).toEqual(contributions)
  })
)

it.effect("denies the shell, and nothing else, to an agent that does not activate it", () =>
  Effect.gen(function* () {
    const tools = Plugin.make("tools")
      .tool(Tool.make("shell.run"), () => "ran")
      .tool(Tool.make("clock.now"), () => "noon")
    const agent = Agent.make({ name: "worker", plugins: [tools] })
    const script = [{ calls: [{ name: "shell.run" }] }, { calls: [{ name: "clock.now" }] }, "Done."]
    const Live = Capstan.layer({ agents: [agent], plugins: yield* load }).pipe(Layer.provide(Demo.layer({ script })))

    const events = yield* agent.stream("Go").pipe(Stream.runCollect, Effect.provide(Live))

    expect(events.filter(({ kind }) => kind === "tool_result")).toMatchObject([{ status: "denied" }, { status: "ok" }])
  })
)
