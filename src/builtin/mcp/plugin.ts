import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import { Plugin, type SlashCommand, Surfaces } from "../../plugin/index.ts"
import { AgentRuntime, Environment } from "../../stage/index.ts"
import { TapeStore } from "../../tape/index.ts"
import type { BuiltIn } from "../BuiltIn.ts"
import { Config, isExternal } from "./config.ts"
import type { Opened } from "./servers.ts"

const fromPlugins = AgentRuntime.use((runtime) => runtime.contributions(Surfaces.mcpServer))

/** Every server that is switched on, in the order of their aliases. */
const declared = Effect.map(Effect.all([Config, fromPlugins]), ([config, contributed]) => {
  const settings = new Map(Object.entries(config))
  const own = new Map(contributed.map(({ name, value }) => [name, value]))
  return [...new Set([...settings.keys(), ...own.keys()])]
    .toSorted()
    .map((alias) => ({ alias, settings: settings.get(alias) ?? {}, inProcess: own.get(alias) }))
    .filter(({ settings }) => settings.enabled !== false)
})

const check = Effect.gen(function* () {
  const [config, contributed] = [yield* Config, yield* fromPlugins]
  for (const [alias, settings] of Object.entries(config)) {
    const twin = contributed.find(({ name }) => name === alias)
    if (twin !== undefined && isExternal(settings))
      return yield* Effect.fail(`its config and plugin "${twin.plugin}" both have the server "${alias}". Rename one.`)
    if (twin === undefined && !isExternal(settings) && settings.enabled !== false)
      return yield* Effect.fail(`the server "${alias}" needs a "command" or a "url".`)
  }
})

class Servers extends Context.Service<Servers, Effect.Effect<Opened | undefined, unknown, AgentRuntime>>()(
  "effect-capstan/mcp/Servers"
) {}

/** The servers start when a session first needs them, and stop with the runtime. With none, nothing is imported. */
const makeServers = Effect.gen(function* () {
  const [config, environment, scope] = [yield* Config, yield* Environment, yield* Effect.scope]
  const open = Effect.flatMap(declared, (servers) =>
    servers.length === 0
      ? Effect.undefined
      : Effect.flatMap(
          Effect.promise(() => import("./servers.ts")),
          ({ openServers }) => openServers(servers)
        )
  )
  return yield* open.pipe(
    Effect.provideService(Config, config),
    Effect.provideService(Environment, environment),
    Scope.provide(scope),
    Effect.uninterruptible,
    Effect.cached
  )
})

const NONE = "There are no MCP servers. Name them in config.toml, under [plugins.mcp]."

const command = Effect.map(Servers, (servers): SlashCommand => {
  // Commands are made before the runtime, and run inside it.
  const runtime = Effect.flatMap(Effect.serviceOption(AgentRuntime), (found) => Effect.fromOption(found))
  const open = Effect.provideServiceEffect(servers, AgentRuntime, runtime)
  return {
    description: "Show the MCP servers",
    run: () => Effect.flatMap(open, (opened) => opened?.report ?? Effect.succeed(NONE)),
    moreCommands: (taken) => Effect.flatMap(open, (opened) => opened?.commands(taken) ?? Effect.succeed([]))
  }
})

/**
 * A plugin that gives an agent the tools, resources and prompts of MCP servers: those in its config, and those that
 * other plugins add with `mcpServer`.
 */
export const mcp: BuiltIn = Plugin.make("mcp")
  .config(Config)
  .requires(Environment)
  .requires(TapeStore)
  .use(Layer.effect(Servers, makeServers))
  .lifespan("servers", check)
  .contribute(Surfaces.slashCommand, "mcp", command, { givesWay: true })
  .sessionPack("tools", ({ agent }) =>
    Effect.flatMap(Effect.orDie(Effect.flatten(Servers)), (opened) => opened?.packFor(agent) ?? Effect.undefined)
  )
