import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { existsSync } from "node:fs"
import { pathToFileURL } from "node:url"
import { describe, PluginError } from "../core/Errors.ts"
import type { Plugin } from "../plugin/index.ts"

/** What it needs is unknown to the compiler, and is checked when the runtime opens. */
const isPlugin = (value: unknown): value is Plugin.Plugin =>
  Predicate.isObject(value) && Predicate.isString(value.name) && Array.isArray(value.contributions)

/** The plugin that a module exports, as its default or as `plugin`. */
export const importPlugin = Effect.fnUntraced(function* (path: string) {
  const refuse = (problem: string) =>
    new PluginError({ plugins: [path], message: `Cannot load the plugin ${path}: ${problem}` })
  if (!existsSync(path)) return yield* refuse("there is no such file.")
  const module = yield* Effect.tryPromise({
    try: (): Promise<Record<string, unknown>> => import(pathToFileURL(path).href),
    catch: (cause) => refuse(describe(cause))
  })
  const plugin = [module.default, module.plugin].find(isPlugin)
  return plugin ?? (yield* refuse('it must export a Plugin, as its default or as "plugin".'))
})
