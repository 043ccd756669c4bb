/** One page of a text file. Only that page is ever in memory, so a file may be of any size. */
import * as Effect from "effect/Effect"
import { isUtf8 } from "node:buffer"
import { constants, open } from "node:fs/promises"
import { type FileError, onDisk, refuse, Workspace } from "./Workspace.ts"

export const PAGE_LINES = 2000
const PAGE_BYTES = 64 * 1024
const SCAN_BYTES = 1024 * 1024
const NEWLINE = 0x0a

/** What was checked may since have been swapped for a link, or for a pipe that would never open. */
const FLAGS = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK

type ReadAt = (position: number, length: number) => Effect.Effect<Buffer, FileError>

const openText = Effect.fnUntraced(function* (path: string) {
  const { real, stats } = yield* Workspace.use(({ locate }) => locate(path))
  if (stats.isDirectory()) return yield* refuse(path, "is a directory. Use fs.list to see what it holds.")
  if (!stats.isFile()) return yield* refuse(path, "is a pipe, socket or device. Only regular files can be read.")
  const file = yield* Effect.acquireRelease(
    onDisk(path, () => open(real, FLAGS)),
    (file) => Effect.ignore(onDisk(path, () => file.close()))
  )
  const readAt: ReadAt = (position, length) =>
    onDisk(path, () => file.read(Buffer.alloc(length), 0, length, position)).pipe(
      Effect.map(({ buffer, bytesRead }) => buffer.subarray(0, bytesRead)),
      Effect.filterOrFail(
        (bytes) => !bytes.includes(0),
        () => refuse(path, `is binary or UTF-16 (${stats.size} bytes). Only UTF-8 text can be read.`)
      )
    )
  return readAt
})

/** How many whole lines there are, up to `most`, and where the last of them ends. */
const wholeLines = (bytes: Buffer, most: number) => {
  let [lines, end] = [0, 0]
  for (let at = bytes.indexOf(NEWLINE); at !== -1 && lines < most; at = bytes.indexOf(NEWLINE, end)) {
    lines++
    end = at + 1
  }
  return { lines, end }
}

/** Passes over `count` lines, or as many as there are. */
const skip = Effect.fnUntraced(function* (readAt: ReadAt, count: number) {
  let [skipped, position, isMidLine] = [0, 0, false]
  while (skipped < count) {
    const bytes = yield* readAt(position, SCAN_BYTES)
    if (bytes.length === 0) return { position, skipped: skipped + Number(isMidLine) }
    const { end, lines } = wholeLines(bytes, count - skipped)
    skipped += lines
    position += skipped === count ? end : bytes.length
    isMidLine = end < bytes.length
  }
  return { position, skipped }
})

interface Request {
  readonly path: string
  readonly offset?: number | undefined
  readonly limit?: number | undefined
}

export const read = Effect.fnUntraced(function* ({ limit = PAGE_LINES, offset = 1, path }: Request) {
  const readAt = yield* openText(path)
  const { position, skipped } = yield* skip(readAt, offset - 1)
  // One byte past the page shows whether anything follows it.
  const bytes = yield* readAt(position, PAGE_BYTES + 1)
  if (bytes.length === 0) {
    if (offset === 1) return "[The file is empty.]"
    return yield* refuse(path, `ends at line ${skipped}, before the offset ${offset}.`)
  }

  const most = Math.min(limit, PAGE_LINES)
  const { end, lines } = wholeLines(bytes.subarray(0, PAGE_BYTES), most)
  const isLastPage = bytes.length <= PAGE_BYTES && (lines < most || end === bytes.length)
  if (!isLastPage && lines === 0) {
    // Decoding as a stream leaves out a character that the cut would split.
    const start = new TextDecoder().decode(bytes.subarray(0, PAGE_BYTES), { stream: true })
    return `${start}\n[Line ${offset} is cut at ${PAGE_BYTES / 1024} KiB. Any next line is at offset ${offset + 1}.]`
  }
  const page = isLastPage ? bytes : bytes.subarray(0, end)
  const notes = [
    isUtf8(page) ? "" : "\n[Some bytes are not UTF-8, and are shown as \uFFFD.]",
    isLastPage ? "" : `\n[Lines ${offset} to ${offset + lines - 1}. Read on with offset ${offset + lines}.]`
  ]
  return new TextDecoder().decode(page) + notes.join("")
}, Effect.scoped)
