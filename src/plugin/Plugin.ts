/** Plugins in code. Building one runs nothing: it only lists contributions. */
import type * as Tool from "effect/ai/Tool"
import type * as Toolkit from "effect/ai/Toolkit"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import * as Str from "effect/String"
import { fileURLToPath } from "node:url"
import type * as Agent from "../agent/Agent.ts"
import type { Handler } from "../agent/tools/MountedTool.ts"
import { answer } from "../core/Answer.ts"
import { frozen } from "../core/data/frozen.ts"
import { type AnyStage, nameOfKey } from "../stage/middleware.ts"
import type { AnyKey, Exported, Placement, Plugin } from "./Builder.ts"
import type { ConfigKey, ConfigSchema } from "./config.ts"
import type { AnyPlugin, Contribution } from "./Contribution.ts"
import type { Surface } from "./Surface.ts"
import * as surfaces from "./surfaces.ts"

export type { Placement, Plugin } from "./Builder.ts"
export type { AnyPlugin as Any } from "./Contribution.ts"
export { config } from "./config.ts"
export { tool } from "./values.ts"

type Addition = Pick<Contribution, "surface" | "name" | "acquire"> & Placement & { options?: Contribution["options"] }

/** A Toolkit's Layer gives each handler as a service, under its tool's id. */
const handlerOf = (tool: Tool.Any) =>
  Context.Service<never, Tool.Handler<string>>(tool.id).useSync(({ context, handler }) => {
    const run: Handler = (parameters, given) =>
      Effect.updateContext(
        answer(() => handler(parameters, given)),
        (caller: Context.Context<never>) => Context.merge(context, caller)
      )
    return { tool, handler: run }
  })

const METHODS = surfaces.all.map((surface) => [Str.snakeToCamel(surface.name), surface] as const)

const builder = (plugin: AnyPlugin): Plugin => {
  const add = (...additions: ReadonlyArray<Addition>) =>
    builder({
      ...plugin,
      contributions: [
        ...plugin.contributions,
        ...additions.map(({ priority = 0, options = {}, ...rest }) => ({
          ...rest,
          plugin: plugin.name,
          priority,
          options
        }))
      ]
    })
  const contribute = (surface: Surface | string, name: string, value: unknown, given: Placement = {}) => {
    const { priority, ...options } = frozen(given)
    return add({
      surface: typeof surface === "string" ? surface : surface.name,
      name,
      priority,
      options,
      acquire: Effect.succeed(value)
    })
  }
  const privately = (layer: unknown): Addition => {
    const count = plugin.contributions.filter(({ surface }) => surface === surfaces.layer.name).length
    return { surface: surfaces.layer.name, name: `layer-${count + 1}`, acquire: Effect.succeed(layer) }
  }
  const methods = {
    // Most methods take a name and a value, and are named for their surface.
    ...Object.fromEntries(METHODS.map(([method, surface]) => [method, contribute.bind(undefined, surface)])),
    contribute,
    provide: ({ key }: AnyKey, layer: unknown) => {
      const stage = nameOfKey(key)
      return contribute(stage === undefined ? surfaces.service : surfaces.stage, stage ?? key, layer)
    },
    use: (layer: unknown) => add(privately(layer)),
    requires: ({ key }: AnyKey) => builder({ ...plugin, requiredKeys: [...plugin.requiredKeys, key] }),
    perTurn: ({ key }: AnyKey) => builder({ ...plugin, perTurnKeys: [...plugin.perTurnKeys, key] }),
    config: (given: ConfigSchema<unknown> | ConfigKey<unknown>, defaults?: object) =>
      contribute(surfaces.config, "config", { schema: Schema.isSchema(given) ? given : given.schema, defaults }),
    tool: (tool: Tool.Any | string, handler: Handler, placement?: Placement) =>
      typeof tool === "string"
        ? add({ surface: surfaces.tool.name, name: tool, options: { builtin: true }, acquire: Effect.void })
        : contribute(surfaces.tool, tool.name, { tool, handler }, placement),
    toolkit: ({ tools }: Toolkit.Any, handlers: unknown, placement?: Placement) =>
      add(
        privately(handlers),
        ...Object.values(tools).map((tool) => ({
          ...placement,
          surface: surfaces.tool.name,
          name: tool.name,
          acquire: handlerOf(tool)
        }))
      ),
    controlTool: (tool: Tool.Any, factory: unknown, placement?: Placement) =>
      contribute(surfaces.controlTool, tool.name, { tool, factory }, placement),
    around: (stage: AnyStage, name: string, middleware: unknown, placement?: Placement) =>
      contribute(surfaces.around, name, { stage, middleware }, Object.assign({ stage: stage.stageName }, placement)),
    agent: (child: Agent.Any, placement?: Placement) => contribute(surfaces.agent, child.name, child, placement),
    cliCommand: (command: { name: string }) => contribute(surfaces.cliCommand, command.name, command),
    skills: (name: string, folder: string | URL) =>
      contribute(surfaces.skills, name, folder instanceof URL ? fileURLToPath(folder) : folder)
  }
  // This is where a plugin's types are erased. `Plugin` says what each method takes, and each surface checks its values.
  return { ...plugin, ...methods } as unknown as Plugin
}

/**
 * Starts an empty plugin. Chain its methods to add tools, guards, hooks and services. The name must be distinct within
 * a runtime, and helps to decide the order of contributions that have the same priority.
 *
 * @example
 * const orders = Plugin.make("orders")
 *   .promptFragment("tone", "Answer in at most three sentences.")
 *   .tool(Refund, ({ id, amount }) => `Refunded ${amount} on order ${id}.`)
 */
export const make = (name: string, options?: Pick<AnyPlugin, "requiresCapstan">): Plugin =>
  builder({ name, requiresCapstan: options?.requiresCapstan, contributions: [], requiredKeys: [], perTurnKeys: [] })

/** Makes a plugin from a plain Layer. The Layer is built once, and only the services in `keys` are exported. */
export const fromLayer = <K extends AnyKey, E, R>(
  name: string,
  keys: ReadonlyArray<K>,
  layer: Layer.Layer<NoInfer<K["Identifier"]>, E, R>
): Plugin<Exported<K>, never, never, never, R, Exported<K>> => {
  // With no keys, the Layer is there for what it does, and must be built whether or not an agent activates it.
  if (keys.length === 0) return make(name).lifespan("layer", Layer.build(layer)) as never
  // Each step adds one of the keys, which a fold cannot show the compiler.
  return keys.reduce((plugin, key) => plugin.provide(key, layer) as never, make(name)) as never
}
