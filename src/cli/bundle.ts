/**
 * Loads Capstan and Effect from `dist/bundle`, which scripts/bundle.js builds. The bundle has a file in the place of each
 * public module, so the command, its plugins and their packages all share one copy. This file imports neither.
 */
import { existsSync, readFileSync } from "node:fs"
import * as NodeModule from "node:module"
import { fileURLToPath } from "node:url"
import type * as Bundled from "./bundled.ts"
import { ifPossible, withCodeCache } from "./codeCache.ts"

const BUNDLE = new URL("../bundle/", import.meta.url).href

const textAt = (url: string | URL) => readFileSync(new URL(url), "utf8")

const versionAt = (manifest: string): unknown => JSON.parse(textAt(manifest)).version

/** Ways to ask for a module whose name is not written out. */
const COMPUTED = /\bimport\s*\((?!\s*["'][^"']*["']\s*\))|\bimport\.meta\.resolve\b/

/** The names that a module imports from `specifier`, if every mention of that is a plain `import { a, b } from`. */
const namesImported = (source: string, specifier: string) => {
  const uses = source.split(new RegExp(`["'\`]${specifier}["'\`]`)).slice(0, -1)
  const lists = uses.map((before) => /\b(?:import|export)\s*(?:type\s*)?\{([^{}]*)\}\s*from\s*$/.exec(before)?.[1])
  const isPlain = lists.length > 0 && !lists.includes(undefined) && !COMPUTED.test(source)
  return isPlain ? new Set(lists.join().match(/[\w$]+/g)) : undefined
}

/**
 * One of Effect's barrels, less the modules that its importer does not name, since all of `effect` is some 150 files.
 * In any doubt, it gives the whole barrel.
 */
export const narrowed = (barrel: string, specifier: string, importer: string) => {
  const names = ifPossible(() => namesImported(textAt(importer), specifier))
  if (names === undefined) return barrel
  const source = textAt(barrel)
    .replace(/\/\*[^]*?\*\//g, "")
    .replace(/export \* as (\w+) from "[^"]*";?/g, (line, name: string) => (names.has(name) ? line : ""))
    .replace(/from "([^"]*)"/g, (_, path: string) => `from ${JSON.stringify(new URL(path, barrel).href)}`)
    .replace(/\s*\n\s*/g, "\n")
  return `data:text/javascript,${encodeURIComponent(source)}`
}

const installedEffect = () => import.meta.resolve("effect/package.json")

/** Even a patch release of Effect adds modules and changes behaviour, so only the same version can stand in for it. */
export const canShareBundle = () =>
  NodeModule.registerHooks !== undefined && versionAt(installedEffect()) === versionAt(`${BUNDLE}effect.json`)

/** The loader's hook, which runs first, replaces `parentURL` and leaves the plugin's own in `importer`. */
type Context = NodeModule.ResolveHookContext & { readonly importer?: string }

/** Sends each import of the installed Capstan or Effect to the bundle's file for that module, if it has one. */
export const shareBundle = () => {
  const effect = new URL("dist/", installedEffect()).href
  const folders = Object.entries({ effect, capstan: new URL("..", import.meta.url).href })
  NodeModule.registerHooks({
    resolve: (specifier, context: Context, next) => {
      const { parentURL = "", importer = parentURL } = context
      const resolved = next(specifier, context)
      const { url } = resolved
      const [name, folder] = folders.find(([, each]) => url.startsWith(each)) ?? []
      if (folder === undefined) return resolved
      const isBarrel = folder === effect && url.endsWith("/index.js") && /^effect[\w/-]*$/.test(specifier)
      const isImport = Array.from(context.conditions).includes("import")
      if (isBarrel && isImport) return { ...resolved, url: narrowed(url, specifier, importer) }
      const shared = `${BUNDLE}${name}.${url.slice(folder.length).replaceAll("/", ".")}`
      return existsSync(new URL(shared)) ? { ...resolved, url: shared } : resolved
    }
  })
}

/** Gives the exports of a file in the bundle. The stand-ins for modules call this, perhaps in a plugin's own thread. */
export let bundled = withCodeCache(fileURLToPath(BUNDLE), undefined).require

/** Starts the command, and saves its compiled code in `cache` as the process ends. */
export const startBundle = (args: ReadonlyArray<string>, cache: string | undefined, handBack?: () => void) => {
  const { require, save } = withCodeCache(fileURLToPath(BUNDLE), cache)
  bundled = require
  // Effect takes stack traces as it loads, unless the limit is 0. In a file as large as the bundle, they are slow.
  const { stackTraceLimit } = Error
  Error.stackTraceLimit = 0
  // scripts/bundle.js makes this file from that module.
  const { hasTakenTurns, runBundled } = require("./capstan.cli.bundled.cjs") as typeof Bundled
  Error.stackTraceLimit = stackTraceLimit
  process.on("exit", (status) => save(status === 0 && hasTakenTurns()))
  runBundled(args, handBack)
}
