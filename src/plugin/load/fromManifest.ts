/** A manifest as a plugin. Making it imports nothing: each ref is imported when its value is acquired. */
import * as Effect from "effect/Effect"
import { PluginError } from "../../core/Errors.ts"
import type { AnyPlugin, Contribution } from "../Contribution.ts"
import { locate } from "./disk.ts"
import { driftOf, labelOf, sameRef, type Surfaces, valueWithoutRef } from "./drift.ts"
import type { Listed, Manifest, Ref } from "./manifest.ts"
import { follow, isBuilder } from "./modules.ts"

export const fromManifest = (manifest: Manifest, surfaces: Surfaces): AnyPlugin => {
  const { folder, contributions, ...plugin } = manifest
  const agreed = new Map<AnyPlugin, ReadonlyMap<string, Contribution>>()

  /** A builder's contributions, once it is known that the manifest says what the builder says. */
  const contributionsOf = Effect.fnUntraced(function* (builder: AnyPlugin, ref: Ref) {
    const known = agreed.get(builder)
    if (known !== undefined) return known
    const isByHand = (each: Listed) => each.ref !== undefined && !sameRef(each.ref, ref)
    const drift = driftOf({ builder, ref, isByHand }, manifest, surfaces)
    if (drift.length > 0) {
      return yield* new PluginError({
        plugins: [plugin.name],
        message: `Plugin "${plugin.name}" (${folder}) has a manifest that is out of date: ${drift.join("; ")}. In its folder, run: capstan plugins check --write`
      })
    }
    const own = new Map(builder.contributions.map((each) => [labelOf(each), each]))
    agreed.set(builder, own)
    return own
  })

  const acquire = Effect.fnUntraced(function* (listed: Listed) {
    if (listed.ref === undefined) return valueWithoutRef(listed, folder, surfaces)
    const { value, missing } = yield* follow(listed.ref)
    if (missing !== undefined) return yield* Effect.fail(missing)
    if (!isBuilder(value)) return value
    const own = (yield* contributionsOf(value, listed.ref)).get(labelOf(listed))
    return yield* own?.acquire ?? Effect.fail(`the builder at ${listed.ref.text} has no such contribution.`)
  })

  return {
    ...plugin,
    contributions: contributions.map((listed) => {
      const { ref: _, ...declared } = listed
      return { ...declared, acquire: Effect.suspend(() => acquire(listed)) }
    })
  }
}

/** The refs that are absent, or that lead to no file. */
export const refProblems = Effect.fnUntraced(function* ({ folder, contributions }: Manifest, surfaces: Surfaces) {
  const problems: Array<string> = []
  const seen = new Set<string>()
  for (const listed of contributions) {
    const { ref, surface } = listed
    if (ref === undefined) {
      if (!surfaces.has(surface) || valueWithoutRef(listed, folder, surfaces) !== undefined) continue
      problems.push(`gives the ${labelOf(listed)} no "ref". Add one, as in ref = "./file.js#export".`)
    } else if (!seen.has(ref.file)) {
      seen.add(ref.file)
      if ((yield* locate(ref.file))?.isFolder === false) continue
      problems.push(`gives the ${labelOf(listed)} the ref "${ref.text}", and there is no file ${ref.file}.`)
    }
  }
  return problems
})
