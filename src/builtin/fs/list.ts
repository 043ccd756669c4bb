/** One page of a directory's entries. */
import * as Effect from "effect/Effect"
import type { Dirent } from "node:fs"
import { readdir } from "node:fs/promises"
import { onDisk, refuse, Workspace } from "./Workspace.ts"

export const PAGE_ENTRIES = 1000

/** A name with a line break in it is quoted, so that it cannot pass for two. */
const lineOf = (entry: Dirent) => {
  const name = /\p{Cc}/u.test(entry.name) ? JSON.stringify(entry.name) : entry.name
  return name + (entry.isDirectory() ? "/" : entry.isSymbolicLink() ? "@" : "")
}

interface Request {
  readonly path?: string | undefined
  readonly offset?: number | undefined
  readonly limit?: number | undefined
}

export const list = Effect.fnUntraced(function* ({ limit = PAGE_ENTRIES, offset = 1, path = "." }: Request) {
  const { real, stats } = yield* Workspace.use(({ locate }) => locate(path))
  if (!stats.isDirectory()) return yield* refuse(path, "is not a directory. Use fs.read for a file.")
  const all = (yield* onDisk(path, () => readdir(real, { withFileTypes: true }))).map(lineOf).sort()
  if (all.length === 0) return "[The directory is empty.]"
  if (offset > all.length) return yield* refuse(path, `ends at entry ${all.length}, before the offset ${offset}.`)
  const last = Math.min(offset - 1 + Math.min(limit, PAGE_ENTRIES), all.length)
  const page = all.slice(offset - 1, last).join("\n")
  if (last === all.length) return page
  return `${page}\n\n[Entries ${offset} to ${last} of ${all.length}. List on with offset ${last + 1}.]`
})
