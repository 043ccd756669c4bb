/** Puts files back. Each step is all or nothing, and doing it all again finishes what a killed process began. */
import * as Effect from "effect/Effect"
import { dirname, join, resolve } from "node:path"
import { Environment } from "../../stage/index.ts"
import { onDisk } from "../fs/FileError.ts"
import { infoOf, lockOf, writeDraft } from "../fs/replace.ts"
import { versionOf } from "../fs/seen.ts"
import type { Location } from "../fs/Workspace.ts"
import { destination } from "../paths.ts"
import { ABSENT, type Change, inspect, type State, TOO_LARGE } from "./changes.ts"

/** What became of a file. */
export type Outcome = "restored" | "removed" | "partly" | "changed" | "large" | "untouched"

/**
 * Goes back through a file's changes, the latest first, until it comes to something that another hand has done. A
 * change whose `before` is already there was never made, or has been undone.
 */
const goBack = (now: State, latestFirst: ReadonlyArray<Change>) => {
  let earliest: Change | undefined
  for (const change of latestFirst) {
    const state = earliest?.before ?? now
    if (change.before === TOO_LARGE || change.after === TOO_LARGE) return { earliest, obstacle: "large" as const }
    if (state !== change.after && state !== change.before) return { earliest, obstacle: "changed" as const }
    earliest = change
  }
  return { earliest }
}

/** Whether a path still leads where it did, with no link put in its way. */
const isDirect = ({ files, real }: Pick<Location, "files" | "real">) =>
  Effect.map(destination(files, real), (found) => found === real)

const restoreFile = Effect.fnUntraced(function* (place: Location, latestFirst: ReadonlyArray<Change>) {
  const { files, path, real } = place
  const folder = yield* Effect.orElseSucceed(files.stat(dirname(real)), () => undefined)
  if (!(yield* isDirect(place)) || (folder && folder.type !== "Directory")) return "changed"
  const draftOf = ({ draft }: Change) => join(dirname(real), draft)
  for (const change of latestFirst) yield* Effect.ignore(files.remove(draftOf(change)))

  const { info, state } = yield* inspect(place)
  if (state === latestFirst.at(-1)!.before && state !== TOO_LARGE) return "untouched"
  const { earliest, obstacle } = goBack(state, latestFirst)
  if (earliest === undefined || earliest.before === state) return obstacle ?? "untouched"
  // Only a file that a change has left comes this far, so `info` is there.
  const isRemoved = earliest.before === ABSENT
  if (!isRemoved)
    yield* onDisk(path, writeDraft(files, draftOf(earliest), earliest.content(), { ...info!, mode: earliest.mode! }))
  if (versionOf(yield* infoOf(place)) !== versionOf(info)) return "changed"
  yield* onDisk(path, isRemoved ? files.remove(real) : files.rename(draftOf(earliest), real))
  return obstacle === "changed" ? "partly" : (obstacle ?? (isRemoved ? "removed" : "restored"))
}, Effect.scoped)

/** Gives each file's outcome, or why it could not be put back. */
export const restore = Effect.fnUntraced(function* (changes: ReadonlyArray<Change>) {
  const { workspace, files: opened } = yield* Environment
  const files = yield* opened
  const byPath = Map.groupBy(
    changes.toSorted((a, b) => a.order - b.order),
    ({ path }) => path
  )
  const [outcomes, failures]: [Map<string, Outcome>, Array<string>] = [new Map(), []]
  for (const [path, own] of byPath) {
    const place = { files, path, real: resolve(workspace, path) }
    yield* Effect.match(lockOf(place.real).withPermit(restoreFile(place, own.toReversed())), {
      onSuccess: (outcome) => void outcomes.set(path, outcome),
      onFailure: ({ message }) => void failures.push(message)
    })
  }
  const folders = changes.flatMap((change) => change.folders.map((folder) => resolve(workspace, folder)))
  for (const real of folders.toSorted((a, b) => b.length - a.length)) {
    // Only a folder can be listed, and removing one fails unless it is empty.
    if (yield* isDirect({ files, real }))
      yield* Effect.ignore(Effect.andThen(files.readDirectory(real), files.remove(real)))
  }
  return { outcomes, failures }
})
