/** One page of a directory's entries. */
import * as Effect from "effect/Effect"
import type { DirectoryEntry } from "effect/FileSystem"
import { onDisk, refuse } from "./FileError.ts"
import { PAGE_ENTRIES } from "./limits.ts"
import { printable, Workspace } from "./Workspace.ts"

const lineOf = ({ name, type }: DirectoryEntry) =>
  printable(name) + (type === "Directory" ? "/" : type === "SymbolicLink" ? "@" : "")

interface Request {
  readonly path?: string | undefined
  readonly offset?: number | undefined
  readonly limit?: number | undefined
}

export const list = Effect.fnUntraced(function* ({ limit = PAGE_ENTRIES, offset = 1, path = "." }: Request) {
  const { files, info, real } = yield* Workspace.use(({ locate }) => locate(path))
  if (info.type !== "Directory") return yield* refuse(path, "is not a directory. Use fs_read for a file.")
  const all = (yield* onDisk(path, files.readDirectoryEntries(real))).map(lineOf).sort()
  if (all.length === 0) return "[The directory is empty.]"
  if (offset > all.length) return yield* refuse(path, `ends at entry ${all.length}, before the offset ${offset}.`)
  const last = Math.min(offset - 1 + Math.min(limit, PAGE_ENTRIES), all.length)
  const page = all.slice(offset - 1, last).join("\n")
  if (last === all.length) return page
  return `${page}\n\n[Entries ${offset} to ${last} of ${all.length}. List on with offset ${last + 1}.]`
})
