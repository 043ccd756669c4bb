/** The record of each change to a file. It is committed before the change is made, so no crash can lose it. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Stream from "effect/Stream"
import { hash } from "node:crypto"
import { basename } from "node:path"
import { Turn } from "../../stage/index.ts"
import { type TapeId, Tapes } from "../../tape/index.ts"
import { onDisk, refuse } from "../fs/FileError.ts"
import type { Imminent } from "../fs/Journal.ts"
import { MEBI } from "../fs/limits.ts"
import { infoOf } from "../fs/replace.ts"
import { type Location, readStart } from "../fs/Workspace.ts"
import { nameIn } from "../paths.ts"
import { CHANGES } from "./plugin.ts"
import { readKey, seal, unseal } from "./seal.ts"

const LARGEST = 16 * MEBI
export const OVER_LIMIT = `over ${LARGEST / MEBI} MiB, the most that can be undone`

/** What is at a path: a file's mode and hash, or one of these. */
export type State = string
export const [ABSENT, TOO_LARGE, NO_FILE] = ["absent", "too large", "no file"]

export const inspect = Effect.fnUntraced(function* (place: Location) {
  const info = yield* infoOf(place)
  if (info?.type !== "File") return { info, state: info ? NO_FILE : ABSENT }
  if (Number(info.size) > LARGEST) return { info, state: TOO_LARGE }
  const bytes = yield* onDisk(place.path, readStart(place.files, place.real, Number(info.size)))
  return { info, bytes, state: `${info.mode & 0o7777} ${hash("sha256", bytes)}` }
})

/** Its paths are relative to the workspace, unless they are outside it. */
interface Facts {
  readonly path: string
  readonly callId: string
  /** Orders the changes of a session and its children. */
  readonly order: number
  readonly before: State
  readonly after: State
  /** The mode that the file had. */
  readonly mode: number | undefined
  /** The name of the draft beside the file, which a crash may have left there. */
  readonly draft: string
  readonly folders: ReadonlyArray<string>
}

export interface Change extends Facts {
  /** The bytes that the file had. */
  readonly content: () => Buffer
}

let lastOrder = 0

export const save = Effect.fnUntraced(function* (change: Imminent, workspace: string, keyFile: string) {
  const { place, callId } = change
  const key = yield* Effect.result(readKey(keyFile, "create"))
  if (Result.isFailure(key))
    return yield* Effect.as(Effect.logWarning(`A change to a file cannot be undone. ${key.failure}`), "")
  const [before, after] = [yield* inspect(place), yield* inspect({ ...place, real: change.draft })]
  lastOrder = Math.max(lastOrder + 1, (yield* Clock.currentTimeMillis) * 1000)
  const facts: Facts = {
    path: nameIn(workspace, place.real),
    callId,
    order: lastOrder,
    before: before.state,
    after: after.state,
    mode: before.info && before.info.mode & 0o7777,
    draft: basename(change.draft),
    folders: change.folders.map((folder) => nameIn(workspace, folder))
  }
  const data = seal(
    key.success,
    Buffer.concat([Buffer.from(`${JSON.stringify(facts)}\n`), before.bytes ?? Buffer.of()])
  )
  // Redaction passes over the data of a file part.
  const part = { type: "file", mediaType: "application/octet-stream", data }
  yield* Effect.mapError((yield* Turn).tape.sidecar(CHANGES).append(part), ({ message }) =>
    refuse(place.path, `was not changed, because no copy of it could be saved: ${message}`)
  )
  return [facts.before, facts.after].includes(TOO_LARGE) ? `\n[The file is ${OVER_LIMIT}.]` : ""
})

/** A copy is opened again when it is needed, so that only one is held whole at a time. */
const open = (key: Buffer | undefined, part: unknown): Change | undefined => {
  if (key === undefined || !Predicate.hasProperty(part, "data") || !Predicate.isString(part.data)) return undefined
  const { data } = part
  const bytes = unseal(key, data)
  if (bytes === undefined) return undefined
  const end = bytes.indexOf("\n")
  const facts: Facts = JSON.parse(bytes.toString("utf8", 0, end)) // Only `save` has the key.
  return { ...facts, content: () => unseal(key, data)!.subarray(end + 1) }
}

/** The changes that a session made at these positions. One that this key cannot open is `undefined`. */
export const changesIn = (id: TapeId, positions: ReadonlySet<number>, key: Buffer | undefined) =>
  Tapes.sidecar(id, CHANGES).pipe(
    Stream.filter(({ before }) => positions.has(before - 1)),
    Stream.map(({ data }) => open(key, data)),
    Stream.runCollect
  )
