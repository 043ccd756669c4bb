/**
 * Which files a session has read, and what each held then. That is kept in a sidecar, so it outlasts compaction and
 * restarts. Nothing is kept unless the config's `overwrite` is `read`.
 */
import * as Effect from "effect/Effect"
import type { File } from "effect/FileSystem"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import { hash } from "node:crypto"
import { Turn } from "../../stage/index.ts"
import { readTape, rewoundIn } from "../../tape/index.ts"
import { onDisk } from "./FileError.ts"
import { LARGEST_TEXT } from "./limits.ts"
import { type Found, readStart, SEEN, Workspace } from "./Workspace.ts"

/** Paths are kept as hashes too, which no redaction alters. */
const hashOf = (data: string | Buffer) => hash("sha256", data).slice(0, 32)

export const versionOf = (info: File.Info | undefined) =>
  info && [Option.getOrNull(info.ino), info.size, Option.getOrNull(info.mtime)?.getTime()].join()

/** A file that was only touched, or saved again as it was, has the same one, unless it is too large to hash. */
const fingerprintOf = ({ files, info, path, real }: Found) =>
  Number(info.size) > LARGEST_TEXT
    ? Effect.succeed(hashOf(versionOf(info)!))
    : Effect.map(onDisk(path, readStart(files, real, Number(info.size))), hashOf)

const sidecar = Turn.useSync(({ tape }) => tape.sidecar(SEEN))

/** Takes note of the file as it is now, or with this text. The Effect that it gives records that the session knows it. */
export const see = Effect.fnUntraced(function* (file: Found, text?: string) {
  if ((yield* Workspace).overwrite === "any") return Effect.void
  const isHashed = text !== undefined && Number(file.info.size) <= LARGEST_TEXT
  const fingerprint = isHashed ? hashOf(text) : yield* fingerprintOf(file)
  return Effect.asVoid(Effect.orDie((yield* sidecar).append({ [hashOf(file.real)]: fingerprint })))
})

/** The fingerprint that a file had when the session last saw it, in a turn that has not been rewound. */
const lastSeen = Effect.fnUntraced(function* (key: string) {
  const { namespace, session, tape } = yield* Turn
  for (const { before, data } of (yield* (yield* sidecar).read()).toReversed()) {
    if (!Predicate.hasProperty(data, key)) continue
    const isHeld = tape.entries[0] !== undefined && tape.entries[0].position <= before
    const since = isHeld ? tape.entries : yield* readTape({ namespace, session }, { from: before })
    if (!rewoundIn(since)(before - 1)) return data[key]
  }
  return undefined
}, Effect.orDie)

/** Why the session may not overwrite this file, to follow its name, or `undefined` if it may. */
export const whyUnknown = Effect.fnUntraced(function* (file: Found) {
  if ((yield* Workspace).overwrite === "any" || Number(file.info.size) === 0) return undefined
  const last = yield* lastSeen(hashOf(file.real))
  if (last === undefined) return "exists, and this session has not read it"
  return last === (yield* fingerprintOf(file)) ? undefined : "has changed since this session read it"
})
