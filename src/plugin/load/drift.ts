/** A builder and its manifest: deriving one from the other, and saying how they differ in meaning. */
import * as Arr from "effect/Array"
import * as Equal from "effect/Equal"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import { isAbsolute } from "node:path"
import type { AnyPlugin, Contribution } from "../Contribution.ts"
import type { Declared, Surface } from "../Surface.ts"
import * as builtInSurfaces from "../surfaces.ts"
import { portablePath } from "./disk.ts"
import type { Listed, Manifest, Ref } from "./manifest.ts"

export type Surfaces = ReadonlyMap<string, Surface>

/** Capstan's surfaces and the host's, by name. */
export const surfacesWith = (own: ReadonlyArray<Surface> = []): Surfaces =>
  new Map([...builtInSurfaces.all, ...own].map((surface) => [surface.name, surface]))

/** What tells a contribution from the others of its plugin, in words. */
export const labelOf = ({ surface, name, options: { stage } }: Declared): string =>
  `${surface} ${JSON.stringify(name)}${Predicate.isString(stage) ? ` at ${stage}` : ""}`

/** What a contribution with no ref stands for. Options that are wrong stand for nothing, and merging names them. */
export const valueWithoutRef = (declared: Declared, folder: string, surfaces: Surfaces): unknown =>
  Result.getOrUndefined(Result.try(() => surfaces.get(declared.surface)?.withoutRef?.(declared, folder)))

/** The value that the builder was handed, which can be read with nothing run. */
const givenTo = ({ acquire }: Contribution) =>
  Exit.isExit(acquire) && Exit.isSuccess(acquire) ? acquire.value : undefined

/** A contribution as a manifest lists it: with no ref where its options, or a relative `path`, say everything. */
const listingOf = (contribution: Contribution, ref: Ref, folder: string, surfaces: Surfaces): Listed => {
  const { acquire: _, ...declared } = contribution
  const given = givenTo(contribution)
  const isPath = Predicate.isString(given) && isAbsolute(given)
  const options = isPath ? { ...declared.options, path: portablePath(folder, given) } : declared.options
  const bare = { ...declared, options, ref: undefined }
  const meant = valueWithoutRef(bare, folder, surfaces)
  const isEnough = meant !== undefined && (given === undefined || meant === given || (isPath && isSame(meant, given)))
  return isEnough ? bare : { ...declared, ref }
}

const isSame = (meant: unknown, path: string) => Predicate.isString(meant) && portablePath(meant, path) === "./"

/** A builder, and where a manifest finds it. */
export interface Source {
  readonly builder: AnyPlugin
  readonly ref: Ref
  /** Whether a contribution of the manifest has a value of its own, which does not come from a builder. */
  readonly isByHand: (listed: Listed) => boolean
}

/** The manifest of a builder. What an earlier one has by hand is kept. */
export const derive = (source: Source, folder: string, surfaces: Surfaces, earlier?: Manifest): Manifest => {
  const { builder, ref, isByHand } = source
  const byHand = new Map(earlier?.contributions.filter(isByHand).map((each) => [labelOf(each), each]))
  const derived = builder.contributions.map((each) => {
    const { acquire: _, ...declared } = each
    const own = byHand.get(labelOf(each))
    return own === undefined ? listingOf(each, ref, folder, surfaces) : { ...declared, ref: own.ref }
  })
  const labels = new Set(derived.map(labelOf))
  const kept = byHand.size > 0 ? earlier : undefined
  return {
    name: builder.name,
    folder,
    requiresCapstan: builder.requiresCapstan,
    requiredKeys: Arr.union(builder.requiredKeys, kept?.requiredKeys ?? []),
    perTurnKeys: Arr.union(builder.perTurnKeys, kept?.perTurnKeys ?? []),
    contributions: [...derived, ...[...byHand.values()].filter((each) => !labels.has(labelOf(each)))]
  }
}

const show = (value: unknown) => JSON.stringify(value) ?? "not set"

const differs = (what: string, inBuilder: unknown, inManifest: unknown) =>
  Equal.equals(inBuilder, inManifest)
    ? []
    : [`${what} is ${show(inBuilder)} in the builder, and ${show(inManifest)} in the manifest`]

const asSet = (keys: ReadonlyArray<string>) => Arr.dedupe(keys).sort()

/** Each way in which a manifest says something other than its builder does. */
export const driftOf = (source: Source, manifest: Manifest, surfaces: Surfaces): Array<string> => {
  const { builder, ref, isByHand } = source
  const { folder } = manifest
  const wanted = derive(source, folder, surfaces, manifest)
  const listed = new Map(manifest.contributions.map((each) => [labelOf(each), each]))
  const labels = new Set(wanted.contributions.map(labelOf))

  const ofContribution = (own: Contribution, index: number) => {
    const label = labelOf(own)
    const found = listed.get(label)
    if (found === undefined) return [`the manifest omits the ${label}`]
    const derived = wanted.contributions[index]!
    const priority = differs(`the priority of the ${label}`, own.priority, found.priority)
    if (found.ref === undefined) {
      const [meant, given] = [derived, found].map((each) => valueWithoutRef(each, folder, surfaces))
      return [
        ...priority,
        ...(derived.ref ? [`the ${label} has no ref`] : differs(`the value of the ${label}`, meant, given))
      ]
    }
    return [
      ...priority,
      ...(isByHand(found) || sameRef(found.ref, ref)
        ? []
        : differs(`the ref of the ${label}`, ref.text, found.ref.text)),
      ...asSet([...Object.keys(own.options), ...Object.keys(found.options)]).flatMap((key) =>
        differs(`"${key}" of the ${label}`, own.options[key], found.options[key])
      )
    ]
  }

  const layers = builder.contributions.filter((each) => Layer.isLayer(givenTo(each))).map(labelOf)
  const inBoth = new Set(layers.filter((label) => listed.has(label)))
  return [
    ...differs("the name", wanted.name, manifest.name),
    ...differs("requires-capstan", wanted.requiresCapstan, manifest.requiresCapstan),
    ...differs("requires", asSet(wanted.requiredKeys), asSet(manifest.requiredKeys)),
    ...differs("per-turn", asSet(wanted.perTurnKeys), asSet(manifest.perTurnKeys)),
    ...builder.contributions.flatMap(ofContribution),
    ...[...listed.keys()].filter((label) => !labels.has(label)).map((label) => `the builder has no ${label}`),
    ...manifest.contributions
      .filter((each) => listed.get(labelOf(each)) !== each)
      .map((each) => `the manifest repeats the ${labelOf(each)}`),
    ...differs(
      "the order of Layers",
      [...inBoth],
      [...listed.keys()].filter((label) => inBoth.has(label))
    )
  ]
}

export const sameRef = (one: Ref, other: Ref): boolean => one.file === other.file && one.exported === other.exported
