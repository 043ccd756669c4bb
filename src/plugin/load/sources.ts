/** Where plugins are: paths, installed packages and folders of plugins. Finding them reads no manifest. */
import * as Effect from "effect/Effect"
import { readdirSync } from "node:fs"
import { basename, dirname, join, resolve } from "node:path"
import type { Fault } from "../faults.ts"
import { attempt, isWithin, locate } from "./disk.ts"
import { MANIFEST } from "./manifest.ts"
import { dependenciesOf, pluginPackage } from "./packages.ts"
import { isTrusted } from "./Trust.ts"

/** Where to look for plugins. The order of sources, and within them, never matters. */
export interface Sources {
  /** Project folders. Of each one's direct dependencies, those marked `"capstan": {"plugin": true}` load. */
  readonly installed?: ReadonlyArray<string> | undefined
  /** Plugins by path. Each is a single file, a plugin's folder, or its manifest. */
  readonly paths?: ReadonlyArray<string> | undefined
  /** Folders of plugins. One that is missing holds none. */
  readonly userDirs?: ReadonlyArray<string> | undefined
  /** Like `userDirs`, but each is skipped with a warning unless it is trusted. */
  readonly workspaceDirs?: ReadonlyArray<string> | undefined
  /** The trust store's file. Without it, no folder is trusted. */
  readonly trust?: string | undefined
}

/** A single file, or a folder that should have a manifest. */
export interface Candidate {
  /** Its real path. */
  readonly path: string
  readonly isFolder: boolean
  /** The last part of the path that it was found by. */
  readonly foundAs: string
  /** The trusted folder that it was found in, when that is the reason to load it. */
  readonly trustedIn?: string
}

const SINGLE_FILE = /\.m?[jt]s$/
/** What somebody may have meant for a single file. */
const CODE = /\.[cm]?[jt]sx?$/i
const NEVER_SCANNED = /^[_.]|\.d\.[cm]?ts$|\.test\.[^.]+$|^node_modules$/

export const cannotLoad = (path: string, problem: string): Fault => ({
  plugins: [path],
  message: `Cannot load the plugin ${path}: ${problem}`
})

const shellQuoted = (path: string) => {
  if (process.platform === "win32") return `"${path}"`
  return /^[\w@%+=:,./-]+$/.test(path) ? path : `'${path.replaceAll("'", `'\\''`)}'`
}

/** The command that trusts a folder. */
export const trustCommand = (folder: string): string => `capstan plugins trust ${shellQuoted(folder)}`

const trusts = (store: string | undefined, folder: string) =>
  store === undefined ? Effect.succeed(false) : Effect.mapError(isTrusted(store, folder), ({ message }) => message)

/** Whether a path that a trusted folder has stays in it, or links to somewhere that is trusted too. If not, it warns. */
export const staysTrusted = Effect.fnUntraced(function* (store: string | undefined, trusted: string, path: string) {
  const found = yield* locate(path)
  if (found === undefined || found.path === path || isWithin(trusted, found.path)) return true
  const folder = found.isFolder ? found.path : dirname(found.path)
  if (yield* trusts(store, folder)) return true
  yield* Effect.logWarning(
    `A plugin was NOT LOADED: ${path} is a link to ${found.path}, which is not trusted. To load it, run: ${trustCommand(folder)}`
  )
  return false
})

/** The plugin at a path that was given. */
export const candidateAt = Effect.fnUntraced(function* (given: string): Effect.fn.Return<Candidate, string> {
  const foundAs = basename(given)
  const found = yield* locate(given)
  if (found === undefined) return yield* Effect.fail("there is no such file or folder.")
  if (found.isFolder || SINGLE_FILE.test(found.path)) return { ...found, foundAs }
  if (foundAs === MANIFEST) return yield* candidateAt(dirname(given))
  return yield* Effect.fail(`it must be a .ts, .mts, .js or .mjs file, a folder, or a ${MANIFEST}.`)
})

/** Every candidate, in an order of its own, and what went wrong in looking. */
export const discover = Effect.fnUntraced(function* (sources: Sources) {
  const candidates: Array<Candidate> = []
  const faults: Array<Fault> = []
  const each = <A>(paths: Iterable<string> = [], visit: (path: string) => Effect.Effect<A, string>) =>
    Effect.forEach([...new Set([...paths].map((path) => resolve(path)))].sort(), (path) =>
      Effect.catch(visit(path), (problem) =>
        Effect.sync(() => void faults.push({ plugins: [], message: `Cannot load plugins from ${path}: ${problem}` }))
      )
    )

  const scanned = new Set<string>()
  const scan = Effect.fnUntraced(function* (given: string, needsTrust: boolean) {
    const folder = (yield* locate(given))?.path
    if (folder === undefined || scanned.has(folder)) return
    scanned.add(folder)
    const paths = (yield* attempt(() => readdirSync(folder, { withFileTypes: true })))
      .filter((entry) => !NEVER_SCANNED.test(entry.name) && (!entry.isFile() || CODE.test(entry.name)))
      .map(({ name }) => join(folder, name))
    if (needsTrust && paths.length > 0 && !(yield* trusts(sources.trust, folder))) {
      return yield* Effect.logWarning(
        `The plugins in ${folder} were NOT LOADED, because that folder is not trusted. They would run as you. To load them, run: ${trustCommand(folder)}`
      )
    }
    yield* each(
      paths,
      Effect.fnUntraced(function* (path) {
        const found = yield* locate(path)
        if (found === undefined) return yield* Effect.logWarning(`${path} is a link to nothing, and was skipped.`)
        if (!found.isFolder && !CODE.test(path)) return
        if (!found.isFolder && !SINGLE_FILE.test(path)) {
          return yield* Effect.logWarning(
            `${path} does not end in .ts, .mts, .js or .mjs, and was skipped. If it is not a plugin, begin its name with "_".`
          )
        }
        if (needsTrust && !(yield* staysTrusted(sources.trust, folder, path))) return
        if (found.isFolder && (yield* locate(join(path, MANIFEST))) === undefined) {
          return yield* Effect.logWarning(
            `${path} has no ${MANIFEST}, and was skipped. If it is not a plugin, begin its name with "_".`
          )
        }
        const trustedIn = isWithin(folder, found.path) ? folder : found.path
        candidates.push({ ...found, foundAs: basename(path), ...(needsTrust ? { trustedIn } : {}) })
      })
    )
  })

  for (const path of new Set(sources.paths?.map((given) => resolve(given)).sort())) {
    yield* Effect.match(candidateAt(path), {
      onSuccess: (candidate) => candidates.push(candidate),
      onFailure: (problem) => faults.push(cannotLoad(path, problem))
    })
  }
  yield* each(
    sources.installed,
    Effect.fnUntraced(function* (given) {
      const project = (yield* locate(given))?.path ?? given
      for (const name of yield* dependenciesOf(project)) {
        const path = yield* pluginPackage(project, name)
        if (path !== undefined) candidates.push({ path, isFolder: true, foundAs: name })
      }
    })
  )
  yield* each(sources.userDirs, (folder) => scan(folder, false))
  yield* each(sources.workspaceDirs, (folder) => scan(folder, true))
  return { candidates, faults }
})
