/** Replaces a file's content, all at once or not at all. */
import * as Effect from "effect/Effect"
import type { File, FileSystem } from "effect/FileSystem"
import * as Hash from "effect/Hash"
import * as Option from "effect/Option"
import * as Semaphore from "effect/Semaphore"
import { randomUUID } from "node:crypto"
import { dirname, join } from "node:path"
import type { Turn } from "../../stage/index.ts"
import type { TapeStore } from "../../tape/index.ts"
import { type FileError, onDisk, refuse } from "./FileError.ts"
import { Journal } from "./Journal.ts"
import { see, versionOf } from "./seen.ts"
import { refuseDisguise } from "./sensitive.ts"
import { type Location, type Place, requireFile, Workspace } from "./Workspace.ts"

/** A file's new content, and what to tell the model. */
export interface Change {
  readonly text: string
  readonly answer: string
  /** Whether the session will know all that the file holds. */
  readonly isKnown: boolean
}

/** A file always has the same one, in every runtime of this process. */
const locks = Array.from({ length: 64 }, () => Semaphore.makeUnsafe(1))
export const lockOf = (real: string) => locks[Math.abs(Hash.string(real.toLowerCase())) % locks.length]!

export const infoOf = ({ files, path, real }: Location) =>
  onDisk(
    path,
    Effect.catchReason(files.stat(real), "PlatformError", "NotFound", () => Effect.undefined)
  )

/** Writes a file that is to be renamed over one `like` this. Otherwise it goes with the scope. */
export const writeDraft = Effect.fnUntraced(function* (
  files: FileSystem,
  draft: string,
  bytes: Buffer,
  like: File.Info | undefined
) {
  yield* Effect.addFinalizer(() => Effect.ignore(files.remove(draft)))
  yield* Effect.scoped(
    Effect.flatMap(files.open(draft, { flag: "wx", mode: like ? 0o600 : 0o666 }), (file) =>
      Effect.andThen(bytes.length === 0 ? Effect.void : file.writeAll(bytes), file.sync)
    )
  )
  if (like === undefined) return
  const owner = Option.all([like.uid, like.gid])
  // Only some users may give a file away.
  if (Option.isSome(owner)) yield* Effect.ignore(files.chown(draft, ...owner.value))
  yield* files.chmod(draft, like.mode)
})

/** Gives the draft, and the folders that had to be made for it. */
const writeBeside = Effect.fnUntraced(function* ({ files, real }: Place, text: string, before: File.Info | undefined) {
  const folders: Array<string> = []
  for (let at = dirname(real); at !== dirname(at) && !(yield* files.exists(at)); at = dirname(at)) folders.push(at)
  yield* files.makeDirectory(dirname(real), { recursive: true })
  const draft = join(dirname(real), `.${randomUUID()}.tmp`)
  yield* writeDraft(files, draft, Buffer.from(text), before && { ...before, mode: before.mode & 0o777 })
  return { draft, folders }
})

export type Decide = (
  place: Place,
  before: File.Info | undefined
) => Effect.Effect<Change, FileError, TapeStore | Turn | Workspace>

const placeOf = Effect.fnUntraced(function* (path: string) {
  const { place, workspace } = yield* Workspace
  const at = yield* place(path)
  if (/[\\/]$/.test(path)) return yield* refuse(path, "names a directory. Give a file's name.")
  yield* refuseDisguise(workspace, at)
  return at
})

const prepare = Effect.fnUntraced(function* (place: Place, decide: Decide) {
  const { files, path, real } = place
  const before = yield* infoOf(place)
  if (before !== undefined) {
    yield* requireFile({ ...place, info: before })
    // A rename would replace it whatever its mode.
    if ((before.mode & 0o222) === 0) return yield* refuse(path, "is read-only.")
    yield* onDisk(path, files.access(real, { writable: true }))
  }
  const change = yield* decide(place, before)
  if (!change.text.isWellFormed()) return yield* refuse(path, "would hold half of a character, so it was not changed.")
  return { ...change, before }
})

const commit = Effect.fnUntraced(function* (place: Place, decide: Decide, callId: string) {
  const { files, path, real } = place
  const { answer, before, isKnown, text } = yield* prepare(place, decide)
  const { draft, folders } = yield* Effect.uninterruptible(onDisk(path, writeBeside(place, text, before)))
  const record = isKnown ? yield* see({ ...place, info: yield* onDisk(path, files.stat(draft)) }, text) : Effect.void
  const journal = yield* Effect.serviceOption(Journal)
  const note = Option.isSome(journal) ? yield* journal.value({ place, callId, draft, folders }) : ""
  if (versionOf(yield* infoOf(place)) !== versionOf(before))
    return yield* refuse(path, "was changed by another program meanwhile, and was left so. Read it again.")
  yield* Effect.uninterruptible(Effect.andThen(onDisk(path, files.rename(draft, real)), record))
  return answer + note
}, Effect.scoped)

/** Changes of one file take turns, so `decide` sees what the last one left. */
export const replace = (path: string, decide: Decide, callId = "") =>
  Effect.flatMap(placeOf(path), (at) => lockOf(at.real).withPermit(commit(at, decide, callId)))

/** Fails as `replace` would, and changes nothing. */
export const rehearse = (path: string, decide: Decide) => Effect.flatMap(placeOf(path), (at) => prepare(at, decide))
