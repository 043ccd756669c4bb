/** What the loader reads in package.json: which packages are plugins, which `effect` they need, and their entry. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as SemVer from "effect/SemVer"
import * as SemVerRange from "effect/SemVerRange"
import { getCurrentVersion } from "effect/Version"
import { dirname, join } from "node:path"
import { field, locate, readJson } from "./disk.ts"

const AT_RUN_TIME = ["dependencies", "peerDependencies", "optionalDependencies"]

const readPackage = (folder: string) => readJson(join(folder, "package.json"))

/** The names of a project's direct dependencies, of every kind. */
export const dependenciesOf = (project: string): Effect.Effect<Array<string>, string> =>
  Effect.map(readPackage(project), (json) => {
    const tables = [...AT_RUN_TIME, "devDependencies"].map((kind) => field(json, kind)).filter(Predicate.isObject)
    return [...new Set(tables.flatMap(Object.keys))]
  })

/** The real folder of a dependency, if it is installed and marks itself as a plugin. It may have been hoisted. */
export const pluginPackage = Effect.fnUntraced(function* (
  from: string,
  name: string
): Effect.fn.Return<string | undefined, string> {
  const found = yield* locate(join(from, "node_modules", name))
  if (found === undefined) return dirname(from) === from ? undefined : yield* pluginPackage(dirname(from), name)
  return field(field(yield* readPackage(found.path), "capstan"), "plugin") === true ? found.path : undefined
})

/** How the `effect` that a package asks for, or brings, is at odds with the host's. */
export const effectProblems = Effect.fnUntraced(function* (folder: string) {
  const json = yield* readPackage(folder)
  const host = SemVer.parseUnsafe(getCurrentVersion())
  const clash = `and the host has effect ${SemVer.format(host)}. Use a release of the plugin that works with the host's.`
  // Some things that are not ranges, such as `workspace:*`, say nothing of versions.
  const unmet = AT_RUN_TIME.map((kind) => field(field(json, kind), "effect"))
    .filter(Predicate.isString)
    .find((wanted) => Result.getOrUndefined(Result.map(SemVerRange.parse(wanted), SemVerRange.matches(host))) === false)
  if (unmet !== undefined) return [`needs effect ${unmet}, ${clash}`]
  const brought = field(yield* readPackage(join(folder, "node_modules", "effect")), "version")
  const isOther = Predicate.isString(brought) && Number.parseInt(brought) !== host.major
  return isOther ? [`brings effect ${brought}, ${clash}`] : []
})

const CONDITIONS = new Set([".", "node", "import", "default"])

const targetOf = (exports: unknown): string | undefined => {
  if (Predicate.isString(exports)) return exports
  const branches = Predicate.isObject(exports)
    ? Object.entries(exports).flatMap(([key, branch]) => (CONDITIONS.has(key) ? [branch] : []))
    : exports
  return Array.isArray(branches) ? branches.map(targetOf).find(Predicate.isString) : undefined
}

/** The files that may be a package's entry, the likeliest first. */
export const entriesOf = (folder: string): Effect.Effect<Array<string>, string> =>
  Effect.map(readPackage(folder), (json) => {
    const exported = targetOf(json?.exports)
    return exported === undefined ? [json?.main, "index.js", "index.ts"].filter(Predicate.isString) : [exported]
  })
