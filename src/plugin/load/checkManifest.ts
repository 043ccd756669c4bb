/** Holds a plugin's manifest to its code. It imports the plugin's modules, and runs no Layer or handler. */
import * as Effect from "effect/Effect"
import { basename, dirname, join, resolve } from "node:path"
import { PluginError } from "../../core/Errors.ts"
import type { AnyPlugin } from "../Contribution.ts"
import { blame, refuse } from "../faults.ts"
import { merge } from "../PluginSet.ts"
import type { Surface } from "../Surface.ts"
import { attempt, locate, portablePath, replaceFileSync } from "./disk.ts"
import { derive, driftOf, labelOf, type Surfaces, surfacesWith } from "./drift.ts"
import { fromManifest, refProblems } from "./fromManifest.ts"
import { decodeManifest, formatManifest, type Listed, MANIFEST, readManifest, refOf } from "./manifest.ts"
import { builderExports, builderIn, follow, importModule, isBuilder } from "./modules.ts"
import { effectProblems, entriesOf } from "./packages.ts"

/** The options of `checkManifest`. */
export interface CheckManifestOptions {
  /** Write the manifest if it is missing or has drifted. */
  readonly write?: boolean | undefined
  /** The module that exports the builder, relative to the folder. */
  readonly entry?: string | undefined
  /** The host's own surfaces, if the plugin contributes to any. */
  readonly surfaces?: ReadonlyArray<Surface> | undefined
}

/** The result of `checkManifest`: how a plugin's manifest differs from its builder. */
export interface ManifestCheck {
  /** The manifest's path. */
  readonly manifest: string
  /** How the manifest differed from the builder, before any writing. */
  readonly drift: ReadonlyArray<string>
  /** Whether the manifest was written. */
  readonly wrote: boolean
}

type Followed = ReadonlyMap<Listed, Effect.Success<ReturnType<typeof follow>>>

/** The builder, from the entry that is asked for, the manifest's refs, or the package's own entry. */
const findBuilder = Effect.fnUntraced(function* (folder: string, entry: string | undefined, followed: Followed) {
  for (const [{ ref }, { value }] of entry === undefined ? followed : []) {
    if (ref !== undefined && isBuilder(value)) return { builder: value, ref }
  }
  const isOptional = entry === undefined && followed.size > 0
  const entries = entry === undefined ? yield* entriesOf(folder) : [entry]
  for (const file of entries.map((each) => resolve(folder, each))) {
    const found = yield* locate(file)
    if (found === undefined || found.isFolder) continue
    const module = yield* importModule(found.path)
    if (isOptional && builderExports(module).length === 0) return undefined
    const { builder, exported } = yield* builderIn(module, file)
    return { builder, ref: refOf(folder, `${portablePath(folder, found.path)}#${exported}`) }
  }
  if (isOptional) return undefined
  return yield* Effect.fail(
    `it has no ${[...new Set(entries)].join(" or ")}. Build it first, or name its module as "exports" in package.json.`
  )
})

/** The refs that are not a builder's. One that leads nowhere is where the builder was, if it has a name of the builder's. */
const writtenByHand = (followed: Followed, builder: AnyPlugin): Followed => {
  const labels = new Set(builder.contributions.map(labelOf))
  const builders = new Set([...followed.keys()].filter((each) => labels.has(labelOf(each))).map(({ ref }) => ref?.text))
  return new Map(
    [...followed].filter(
      ([{ ref }, { value, missing }]) => ref && (missing === undefined ? !isBuilder(value) : !builders.has(ref.text))
    )
  )
}

/** What is wrong with the values that refs name. An Effect is not run, so what it gives is not known. */
const valueProblems = (followed: Followed, surfaces: Surfaces) =>
  Effect.forEach(followed, ([listed, { value, missing }]) => {
    const surface = surfaces.get(listed.surface)
    const judge = Effect.flatMap(
      attempt(() => surface?.adopt?.(value, listed) ?? value),
      (adopted) =>
        !listed.ref || !surface || surface.is(adopted) || Effect.isEffect(adopted)
          ? Effect.void
          : Effect.fail(`it must be ${surface.expects}.`)
    )
    return Effect.match(missing === undefined ? judge : Effect.fail(missing), {
      onSuccess: () => [],
      onFailure: (problem) => [`has a wrong ${labelOf(listed)}: ${problem}`]
    })
  }).pipe(Effect.map((problems) => problems.flat()))

const check = Effect.fnUntraced(function* (given: string, options: CheckManifestOptions) {
  const located = yield* locate(basename(given) === MANIFEST ? dirname(given) : given)
  if (located === undefined) return yield* Effect.fail("there is no such folder.")
  if (!located.isFolder) return yield* Effect.fail("it is a file. Only a plugin's folder has a manifest to check.")
  const folder = located.path
  const path = join(folder, MANIFEST)
  const surfaces = surfacesWith(options.surfaces)
  /** Fails as loading it would. */
  const validate = Effect.fnUntraced(function* (plugin: AnyPlugin, problems: ReadonlyArray<string>) {
    const faults = [...problems, ...(yield* effectProblems(folder))].map(blame(plugin.name, folder))
    yield* merge([{ plugin, origin: folder }], { surfaces: options.surfaces }, faults)
  })

  const read = yield* readManifest(folder)
  const decoded = read && decodeManifest(folder, read)
  // What cannot be understood is not overwritten.
  if (decoded) yield* refuse(decoded.problems.map(blame(decoded.manifest.name, folder)))
  const existing = decoded?.manifest
  const followed: Followed = new Map(
    yield* Effect.forEach(existing?.contributions ?? [], (listed) =>
      Effect.map(listed.ref ? follow(listed.ref) : Effect.succeed({}), (result) => [listed, result] as const)
    )
  )

  const found = yield* findBuilder(folder, options.entry, followed)
  if (found === undefined) {
    const withoutRef = { ...existing!, contributions: existing!.contributions.filter(({ ref }) => !ref) }
    const problems = [...(yield* refProblems(withoutRef, surfaces)), ...(yield* valueProblems(followed, surfaces))]
    yield* validate(fromManifest(existing!, surfaces), problems)
    return { manifest: path, drift: [], wrote: false }
  }

  const byHand = writtenByHand(followed, found.builder)
  const source = { ...found, isByHand: (listed: Listed) => byHand.has(listed) }
  const derived = derive(source, folder, surfaces, existing)
  // A builder may be for a host whose surfaces are not known here.
  const contributions = derived.contributions.filter((each) => surfaces.has(each.surface) || byHand.has(each))
  yield* validate(fromManifest({ ...derived, contributions }, surfaces), yield* valueProblems(byHand, surfaces))
  const drift = existing ? driftOf(source, existing, surfaces) : [`there is no ${MANIFEST}`]
  const wrote = options.write === true && drift.length > 0
  if (wrote) yield* attempt(() => replaceFileSync(path, formatManifest(derived)))
  return { manifest: path, drift, wrote }
})

/**
 * Derives the manifest of the plugin in a folder from its builder, and compares the two by meaning. A manifest with no
 * builder is checked by resolving each ref. It fails for what writing the manifest would not mend.
 */
export const checkManifest = (
  folder: string,
  options: CheckManifestOptions = {}
): Effect.Effect<ManifestCheck, PluginError> =>
  Effect.mapError(check(folder, options), (problem) => {
    if (problem instanceof PluginError) return problem
    const path = resolve(folder)
    return new PluginError({ plugins: [path], message: `Cannot check the plugin ${path}: ${problem}` })
  })
