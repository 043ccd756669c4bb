/** Imports a plugin's modules. Nothing else in the loader runs a plugin's code. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as NodeModule from "node:module"
import { extname } from "node:path"
import { fileURLToPath, pathToFileURL } from "node:url"
import { describe, hasCode } from "../../core/Errors.ts"
import { didYouMean } from "../../core/text/nearest.ts"
import type { AnyPlugin } from "../Contribution.ts"
import { locate } from "./disk.ts"
import * as HostCopies from "./hostCopies.ts"
import type { Ref } from "./manifest.ts"

type Module = Readonly<Record<string, unknown>>

/** Installs the hook, and gives the way to tell it of an entry module. Node 20 has only hooks in another thread. */
const installHook = (): ((url: string) => void) => {
  if (NodeModule.registerHooks === undefined) {
    NodeModule.register(`./hostCopies${extname(import.meta.url)}`, import.meta.url)
    return (url) => void import.meta.resolve(HostCopies.ENROL + url)
  }
  // `resolve` is synchronous whenever its `next` is, as it is here.
  NodeModule.registerHooks({ resolve: HostCopies.resolve as NodeModule.ResolveHookSync })
  return HostCopies.enrol
}

let enrol: ((url: string) => void) | undefined

const whyNot = (cause: unknown) =>
  hasCode(cause, "ERR_UNKNOWN_FILE_EXTENSION") && /"\.[cm]?ts"/.test(describe(cause))
    ? `Node ${process.versions.node} cannot run TypeScript. Use Node 22.19 or newer, or compile the plugin to JavaScript.`
    : describe(cause)

/** The first line in the module's folder that an error's stack names. Node gives none for bad JavaScript syntax. */
const placeOf = (cause: unknown, file: string) => {
  const folder = new URL(".", pathToFileURL(file)).href
  const isOwn = (url = "") => url.startsWith(folder) && !url.includes("node_modules/", folder.length)
  const places = cause instanceof Error ? (cause.stack?.matchAll(/(file:\S+?):(\d+)/g) ?? []) : []
  const [, url, line] = [...places].find(([, each]) => isOwn(each)) ?? []
  return url === undefined ? "" : ` (${fileURLToPath(url)}:${line})`
}

/** Imports the module at a real path, with the host's copies. */
export const importModule = (file: string): Effect.Effect<Module, string> =>
  Effect.tryPromise({
    try: (): Promise<Module> => {
      const { href } = pathToFileURL(file)
      enrol ??= installHook()
      enrol(href)
      return import(href)
    },
    catch: (cause) => `importing ${file} failed: ${whyNot(cause)}${placeOf(cause, file)}`
  })

export const isBuilder = (value: unknown): value is AnyPlugin =>
  Predicate.isObject(value) && [value.contributions, value.requiredKeys, value.perTurnKeys].every(Array.isArray)

/** The names under which a module offers its builder: one, unless it has none or leaves the choice open. */
export const builderExports = (module: Module): Array<string> => {
  const names = Object.keys(module).filter((name) => isBuilder(module[name]))
  const preferred = ["default", "plugin"].find((name) => names.includes(name))
  if (preferred !== undefined) return [preferred]
  return names.filter((name, index) => names.findIndex((other) => module[other] === module[name]) === index)
}

/** The builder that a module exports as its default, as `plugin`, or as its only one. */
export const builderIn = (module: Module, file: string) => {
  const [exported, ...more] = builderExports(module)
  const builder = exported === undefined ? undefined : module[exported]
  if (exported !== undefined && more.length === 0 && isBuilder(builder)) return Effect.succeed({ exported, builder })
  const found = exported === undefined ? "no plugin" : `several plugins (${[exported, ...more].join(", ")})`
  return Effect.fail(`${file} exports ${found}. Export one Plugin.make(...), as the default or as "plugin".`)
}

/** What a ref names, or else what is `missing`. It fails if the module does. */
export const follow = Effect.fnUntraced(function* ({
  file,
  exported
}: Ref): Effect.fn.Return<{ readonly value?: unknown; readonly missing?: string }, string> {
  const found = yield* locate(file)
  if (found === undefined || found.isFolder) return { missing: `there is no file ${file}.` }
  const module = yield* importModule(found.path)
  if (exported in module) return { value: module[exported] }
  return { missing: `${file} has no export "${exported}".${didYouMean(exported, Object.keys(module))}` }
})
