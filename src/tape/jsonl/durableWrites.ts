/** Writes that are on the disk when they return, and that leave the file as it was when they fail. */
import * as Effect from "effect/Effect"
import * as Fs from "node:fs"
import { dirname } from "node:path"
import type { StoreError } from "../../core/Errors.ts"
import { fileError, onDisk } from "../store/fileErrors.ts"
import type { Ending, Line } from "./LineFile.ts"

export const OWNER_ONLY = 0o600

/** Opens, changes and syncs. Only the sync waits for the disk, so only it leaves the event loop. */
const synced = (path: string, flags: string, change: (fd: number) => void) =>
  Effect.acquireUseRelease(
    onDisk(path, () => Fs.openSync(path, flags, OWNER_ONLY)),
    (fd) =>
      Effect.andThen(
        onDisk(path, () => change(fd)),
        Effect.callback<void, StoreError>((resume) =>
          Fs.fsync(fd, (cause) => resume(cause ? Effect.fail(fileError(path, cause)) : Effect.void))
        )
      ),
    (fd) => Effect.sync(() => Fs.closeSync(fd))
  )

/** Windows cannot sync a directory. */
export const syncDirectory = (path: string) =>
  process.platform === "win32" ? Effect.void : synced(path, "r", () => {})

export const makeDirectory = Effect.fnUntraced(function* (path: string) {
  const first = yield* onDisk(path, () => Fs.mkdirSync(path, { recursive: true, mode: 0o700 }))
  if (first === undefined) return
  for (let made = path; made.length >= first.length; made = dirname(made)) yield* syncDirectory(dirname(made))
})

const removeIfAble = (path: string) => Effect.ignore(onDisk(path, () => Fs.rmSync(path, { force: true })))

/** The file has all of its old text, or all of the new. */
export const replaceFile = (path: string, text: string) => {
  const draft = `${path}.new`
  return synced(draft, "w", (fd) => Fs.writeFileSync(fd, text)).pipe(
    Effect.andThen(onDisk(path, () => Fs.renameSync(draft, path))),
    Effect.andThen(syncDirectory(dirname(path))),
    Effect.onError(() => removeIfAble(draft))
  )
}

/** The file appears whole, or not at all. */
export const createFile = (path: string, text: string) =>
  Effect.onError(replaceFile(path, text), () => removeIfAble(path))

/** With it go what a repair moved aside, and what an unfinished creation left. */
export const removeFile = (path: string) =>
  Effect.andThen(
    onDisk(path, () => [`${path}.torn`, `${path}.new`, path].forEach((it) => Fs.rmSync(it, { force: true }))),
    syncDirectory(dirname(path))
  )

export const cutTo = (path: string, size: number) => synced(path, "r+", (fd) => Fs.ftruncateSync(fd, size))

/** Overwrites a line with spaces, which readers skip. */
export const blankOut = (path: string, { start, end }: Line) =>
  synced(path, "r+", (fd) => Fs.writeSync(fd, " ".repeat(end - start), start))

export const appendTo = (path: string, ending: Ending, text: string) =>
  synced(path, "a", (fd) => Fs.writeFileSync(fd, ending.newline ? text : `\n${text}`)).pipe(
    // Should this fail too, the next writer finds a torn end, and repairs it.
    Effect.onError(() => Effect.ignore(cutTo(path, ending.size)))
  )

/** Moves what an unfinished write left into a file of its own, and says so. */
export const repair = Effect.fnUntraced(function* (path: string, ending: Ending | undefined) {
  if (ending?.torn === undefined) return
  const { where, bytes } = ending.torn
  yield* synced(`${path}.torn`, "a", (fd) => Fs.writeFileSync(fd, Buffer.concat([bytes, Buffer.from("\n")])))
  yield* cutTo(path, ending.size)
  yield* Effect.logWarning(`${where}: repaired a torn write, by moving its ${bytes.length} bytes to ${path}.torn`)
})
