/** Plugins in code. Building one runs nothing: it only lists contributions. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Str from "effect/String"
import type * as Tool from "effect/ai/Tool"
import type * as Toolkit from "effect/ai/Toolkit"
import type { Handler } from "../agent/MountedTool.ts"
import { answer } from "../core/Answer.ts"
import { type AnyStage, nameOfKey } from "../stage/define.ts"
import type { AnyKey, Exported, Placement, Plugin } from "./Builder.ts"
import type { AnyPlugin, Contribution } from "./Contribution.ts"
import * as surfaces from "./surfaces.ts"

export type { Placement, Plugin } from "./Builder.ts"
export type { AnyPlugin as Any } from "./Contribution.ts"

type Addition = Pick<Contribution, "surface" | "name" | "stage" | "acquire"> & Placement

/** The surfaces whose method takes a name and a value. */
const plain = [
  surfaces.promptFragment,
  surfaces.guard,
  surfaces.lifespan,
  surfaces.aroundStore,
  surfaces.onError,
  surfaces.modelOptions,
  ...surfaces.hookSurfaces
]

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

const builder = (plugin: AnyPlugin): Plugin => {
  const add = (...additions: ReadonlyArray<Addition>) =>
    builder({
      ...plugin,
      contributions: [
        ...plugin.contributions,
        ...additions.map((addition) => ({ ...addition, plugin: plugin.name, priority: addition.priority ?? 0 }))
      ]
    })
  const privately = (layer: unknown): Addition => {
    const count = plugin.contributions.filter(({ surface }) => surface === surfaces.layer.name).length
    return { surface: surfaces.layer.name, name: `layer-${count + 1}`, acquire: Effect.succeed(layer) }
  }
  const methods = {
    provide: ({ key }: AnyKey, layer: unknown) => {
      const stage = nameOfKey(key)
      const { name: surface } = stage === undefined ? surfaces.service : surfaces.stage
      return add({ surface, name: stage ?? key, stage, acquire: Effect.succeed(layer) })
    },
    use: (layer: unknown) => add(privately(layer)),
    requires: ({ key }: AnyKey) => builder({ ...plugin, requiredKeys: [...plugin.requiredKeys, key] }),
    perTurn: ({ key }: AnyKey) => builder({ ...plugin, perTurnKeys: [...plugin.perTurnKeys, key] }),
    tool: (tool: Tool.Any, handler: Handler, placement?: Placement) =>
      add({ ...placement, surface: surfaces.tool.name, name: tool.name, acquire: Effect.succeed({ tool, handler }) }),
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
    around: (stage: AnyStage, name: string, middleware: unknown, placement?: Placement) =>
      add({
        ...placement,
        surface: surfaces.around.name,
        name,
        stage: stage.stageName,
        acquire: Effect.succeed({ stage, middleware })
      }),
    ...Object.fromEntries(
      plain.map(({ name: surface }) => [
        Str.snakeToCamel(surface),
        (name: string, value: unknown, placement?: Placement) =>
          add({ ...placement, surface, name, acquire: Effect.succeed(value) })
      ])
    )
  }
  // This is where a plugin's types are erased. `Plugin` says what each method takes, and each surface checks its values.
  return { ...plugin, ...methods } as unknown as Plugin
}

/** Starts a plugin. Its name is distinct within a runtime, and is part of the one order. */
export const make = (name: string): Plugin => builder({ name, contributions: [], requiredKeys: [], perTurnKeys: [] })

/** A plain Layer as a plugin. It is built once, and only these keys leave it. */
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
