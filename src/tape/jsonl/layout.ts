/** Where things are in a store's directory. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { hash } from "node:crypto"
import * as Fs from "node:fs"
import { join } from "node:path"
import { onDisk } from "../store/fileErrors.ts"
import { newerFormat, notOurs } from "../store/storeRules.ts"
import { FORMAT_VERSION, type TapeId } from "../TapeStore.ts"
import { createFile, OWNER_ONLY } from "./durableWrites.ts"
import { parseJson } from "./LineFile.ts"

const MARKER = "capstan-tapes.json"

/** A readable hint and a hash: short, distinct and safe on any file system, whatever the text. */
const fileName = (text: string) => {
  const hint =
    text
      .slice(0, 40)
      .toLowerCase()
      .match(/[a-z0-9]+/g) ?? []
  return [...hint, hash("sha256", JSON.stringify(text)).slice(0, 32)].join("-")
}

export const pathsOf = (directory: string, tape: TapeId) => {
  const folder = join(directory, fileName(tape.namespace))
  const base = join(folder, fileName(tape.session))
  return { folder, entries: `${base}.jsonl`, inbox: `${base}.inbox.jsonl`, fence: `${base}.fence` }
}

export const namesIn = (folder: string) =>
  Fs.statSync(folder, { throwIfNoEntry: false }) === undefined ? [] : Fs.readdirSync(folder)

/** The paths of a namespace's tapes. An editor's backup or a copy is not one. */
export const tapesIn = (directory: string, namespace: string) => {
  const folder = join(directory, fileName(namespace))
  return onDisk(folder, () =>
    namesIn(folder)
      .filter((name) => /^([a-z0-9]+-)*[0-9a-f]{32}\.jsonl$/.test(name))
      .map((name) => join(folder, name))
  )
}

/** The paths of a namespace's inbox files, or of every namespace's. */
export const inboxesIn = (directory: string, namespace: string | undefined) =>
  onDisk(directory, () =>
    (namespace === undefined ? namesIn(directory).filter((name) => /[0-9a-f]{32}$/.test(name)) : [fileName(namespace)])
      .map((name) => join(directory, name))
      .flatMap((folder) =>
        namesIn(folder).flatMap((name) => (/[0-9a-f]{32}\.inbox\.jsonl$/.test(name) ? join(folder, name) : []))
      )
  )

/** Fails unless this release can use the directory, and says whether its format is recorded yet. */
export const checkFormat = (directory: string) =>
  onDisk(directory, () => {
    if (Fs.statSync(directory, { throwIfNoEntry: false })?.isDirectory() === false) throw notOurs(directory)
    const path = join(directory, MARKER)
    if (!Fs.existsSync(path)) return false
    const marker = parseJson(Fs.readFileSync(path))
    if (!Predicate.isObject(marker) || !Predicate.isNumber(marker.capstan)) throw notOurs(path)
    if (marker.capstan > FORMAT_VERSION) throw newerFormat(directory, marker.capstan)
    return true
  })

export const recordFormat = (directory: string) =>
  Effect.flatMap(checkFormat(directory), (recorded) =>
    recorded ? Effect.void : createFile(join(directory, MARKER), `{"capstan":${FORMAT_VERSION}}\n`)
  )

/** Counts a tape's leases. It is not synced, since no lease outlives a power cut, and never empties the file. */
export const raiseFence = (path: string, floor: number) =>
  onDisk(path, () => {
    const fd = Fs.openSync(path, Fs.constants.O_RDWR | Fs.constants.O_CREAT, OWNER_ONLY)
    try {
      const fence = (Number.parseInt(Fs.readFileSync(fd, "utf8")) || floor) + 1
      Fs.ftruncateSync(fd, Fs.writeSync(fd, `${fence}\n`, 0))
      return fence
    } finally {
      Fs.closeSync(fd)
    }
  })
