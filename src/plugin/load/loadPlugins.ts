/** From sources to a `PluginSet`. Single files are evaluated; a plugin with a manifest is only read. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { basename, extname, join, resolve } from "node:path"
import { PluginError } from "../../core/Errors.ts"
import { didYouMean } from "../../core/text/nearest.ts"
import type { AnyPlugin } from "../Contribution.ts"
import { blame, type Fault } from "../faults.ts"
import { BUILT_IN, type Found, merge, type PluginSet, type SetOptions } from "../PluginSet.ts"
import { locate } from "./disk.ts"
import { surfacesWith } from "./drift.ts"
import { fromManifest, refProblems } from "./fromManifest.ts"
import { decodeManifest, MANIFEST, readManifest } from "./manifest.ts"
import { builderIn, importModule } from "./modules.ts"
import { effectProblems } from "./packages.ts"
import { type Candidate, candidateAt, cannotLoad, discover, type Sources, staysTrusted } from "./sources.ts"

/** The options of `loadPlugins`: where to find plugins, which to load, and their config. */
export interface LoadOptions extends SetOptions, Sources {
  /** Plugins that come with the host. `enabled` does not apply to them. */
  readonly builtins?: ReadonlyArray<AnyPlugin> | undefined
  /** The names of built-ins to leave out. */
  readonly withoutBuiltins?: ReadonlyArray<string> | undefined
  /**
   * The only plugins to load. Name a single file by its file name, with or without the extension, and any other plugin
   * by its name.
   */
  readonly enabled?: ReadonlyArray<string> | undefined
}

/** What a load has come to so far. */
const makeProgress = ({ enabled }: LoadOptions) => {
  const allowed = new Set(enabled)
  const seen = new Set<string>()
  return {
    found: new Array<Found>(),
    faults: new Array<Fault>(),
    /** The plugin that each path stands for: its own, and those of the modules that its manifest names. */
    names: new Map<string, string>(),
    admits: (...names: ReadonlyArray<string>) => {
      for (const name of names) seen.add(name)
      return enabled === undefined || names.some((name) => allowed.has(name))
    },
    unmatched: () => [...allowed].filter((name) => !seen.has(name)).sort(),
    seen
  }
}
type Progress = ReturnType<typeof makeProgress>

const loadFolders = Effect.fnUntraced(function* (
  candidates: ReadonlyArray<Candidate>,
  options: LoadOptions,
  { found, faults, names, admits }: Progress
) {
  const surfaces = surfacesWith(options.surfaces)
  const nameless: Array<Fault> = []

  const load = Effect.fnUntraced(function* ({ path: folder, trustedIn }: Candidate) {
    const isSafe = (path: string) =>
      trustedIn === undefined ? Effect.succeed(true) : staysTrusted(options.trust, trustedIn, path)
    if (!(yield* isSafe(join(folder, MANIFEST)))) return
    const read = yield* Effect.result(readManifest(folder))
    if (Result.isFailure(read) || read.success === undefined) {
      const lack = `it has no ${MANIFEST}. Write one with "capstan plugins check --write", and publish it with the package.`
      return void nameless.push(cannotLoad(folder, Result.isFailure(read) ? read.failure : lack))
    }
    if (!admits(read.success.name)) return
    const { manifest, problems } = decodeManifest(folder, read.success)
    const files = new Set(manifest.contributions.flatMap(({ ref }) => ref?.file ?? []))
    for (const file of files) if (!(yield* isSafe(file))) return
    found.push({ plugin: fromManifest(manifest, surfaces), origin: folder })
    for (const path of [folder, ...files]) names.set((yield* locate(path))?.path ?? path, manifest.name)
    const all = [...problems, ...(yield* refProblems(manifest, surfaces)), ...(yield* effectProblems(folder))]
    faults.push(...all.map(blame(manifest.name, folder)))
  })

  for (const candidate of candidates) {
    yield* Effect.catch(load(candidate), (problem) =>
      Effect.sync(() => faults.push(cannotLoad(candidate.path, problem)))
    )
  }
  return nameless
})

const loadFile = Effect.fnUntraced(
  function* (file: string, { found, names }: Progress) {
    const { builder } = yield* builderIn(yield* importModule(file), file)
    // The module behind a manifest is the same plugin, and so is a file that exports another's builder again.
    const isKnown = names.get(file) === builder.name || found.some(({ plugin }) => plugin === builder)
    if (!isKnown) found.push({ plugin: builder, origin: file })
    names.set(file, builder.name)
  },
  (load, file, { faults }) => Effect.catch(load, (problem) => Effect.sync(() => faults.push(cannotLoad(file, problem))))
)

/** One for each real path, in order. The first to be found is kept, and those that need trust are found last. */
const distinct = (candidates: ReadonlyArray<Candidate>) =>
  [...new Map(candidates.toReversed().map((each) => [each.path, each])).values()].sort((one, other) =>
    one.path < other.path ? -1 : 1
  )

const namesOfSet = new WeakMap<PluginSet, ReadonlyMap<string, string>>()

/**
 * Finds plugins in packages, files and folders, and merges them into a `PluginSet` for `Capstan.layer`. It fails with
 * one `PluginError` that lists every fault.
 *
 * @example
 * const plugins = yield* loadPlugins({ paths: ["./plugins/orders.ts"] })
 * const Live = Capstan.layer({ plugins })
 */
export const loadPlugins = Effect.fn("loadPlugins")(function* (
  options: LoadOptions = {}
): Effect.fn.Return<PluginSet, PluginError> {
  const { builtins = [], withoutBuiltins = [] } = options
  const progress = makeProgress(options)
  const { found, faults, admits } = progress

  const builtinNames = builtins.map(({ name }) => name)
  admits(...builtinNames)
  for (const plugin of builtins) if (!withoutBuiltins.includes(plugin.name)) found.push({ plugin, origin: BUILT_IN })
  for (const name of withoutBuiltins.filter((each) => !builtinNames.includes(each))) {
    const message = `There is no built-in plugin "${name}" to leave out.${didYouMean(name, builtinNames)}`
    faults.push({ plugins: [name], message })
  }

  const { candidates, faults: unfound } = yield* discover(options)
  const nameless = yield* loadFolders(distinct(candidates.filter(({ isFolder }) => isFolder)), options, progress)
  const files = candidates.filter(
    ({ isFolder, foundAs }) => !isFolder && admits(foundAs, basename(foundAs, extname(foundAs)))
  )
  for (const { path } of distinct(files)) yield* loadFile(path, progress)

  const unmatched = progress.unmatched()
  for (const name of unmatched) {
    yield* Effect.logWarning(`"${name}" is enabled, and no such plugin was found.${didYouMean(name, progress.seen)}`)
  }
  // A manifest whose name cannot be read may be one that is enabled, unless all of those were found.
  const unnamed = options.enabled === undefined || unmatched.length > 0 ? nameless : []
  const set = yield* merge(found, options, [...unfound, ...unnamed, ...faults])
  namesOfSet.set(set, progress.names)
  return set
})

/** The name of the plugin at one of the `paths` that `loadPlugins` made a set from. */
export const nameAt = (set: PluginSet, path: string): Effect.Effect<string, PluginError> =>
  candidateAt(path).pipe(
    Effect.flatMap((candidate) => {
      const name = namesOfSet.get(set)?.get(candidate.path)
      return name === undefined ? Effect.fail('it is not among those that are "enabled".') : Effect.succeed(name)
    }),
    Effect.mapError((problem) => new PluginError(cannotLoad(resolve(path), problem)))
  )
