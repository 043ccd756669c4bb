/** An image, or one page of a text file. Only that page is ever in memory, so a text may be of any size. */
import * as Prompt from "effect/ai/Prompt"
import type * as Tool from "effect/ai/Tool"
import type * as Toolkit from "effect/ai/Toolkit"
import * as Effect from "effect/Effect"
import { isUtf8 } from "node:buffer"
import { type FileError, onDisk, refuse } from "./FileError.ts"
import { imageTypeOf, SIGNATURE_BYTES } from "./image.ts"
import { LARGEST_IMAGE, MEBI, PAGE_BYTES, PAGE_LINES } from "./limits.ts"
import { see } from "./seen.ts"
import { openToRead, printable, readAt, requireFile, Workspace } from "./Workspace.ts"

const NEWLINE = 0x0a

type ReadText = (position: number, length: number) => Effect.Effect<Buffer, FileError>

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
const skip = Effect.fnUntraced(function* (readText: ReadText, count: number) {
  let [skipped, position, isMidLine] = [0, 0, false]
  while (skipped < count) {
    const bytes = yield* readText(position, MEBI)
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

const readPage = Effect.fnUntraced(function* (readText: ReadText, { limit = PAGE_LINES, offset = 1, path }: Request) {
  const { position, skipped } = yield* skip(readText, offset - 1)
  // One byte past the page shows whether anything follows it.
  const bytes = yield* readText(position, PAGE_BYTES + 1)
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
})

export const read = Effect.fnUntraced(function* (request: Request, { modelOutput }: Toolkit.HandlerContext<Tool.Any>) {
  const { path } = request
  const { locate, noteRead } = yield* Workspace
  const found = yield* Effect.tap(locate(path), requireFile)
  const { files, info, real } = found
  yield* noteRead(real, path)
  // Taken first, so that a change during the read is noticed later.
  const record = yield* see(found)
  const size = Number(info.size)
  const file = yield* onDisk(path, openToRead(files, real))
  const readBytes = (position: number, length: number) => onDisk(path, readAt(file, position, length))

  const mediaType = imageTypeOf(yield* readBytes(0, SIGNATURE_BYTES))
  if (mediaType === undefined) {
    const binary = `is binary or UTF-16 (${size} bytes). Only UTF-8 text, PNG, JPEG, GIF and WebP can be read.`
    const readText: ReadText = (position, length) =>
      Effect.filterOrFail(
        readBytes(position, length),
        (bytes) => !bytes.includes(0),
        () => refuse(path, binary)
      )
    return yield* Effect.tap(readPage(readText, request), record)
  }
  if (size > LARGEST_IMAGE)
    return yield* refuse(path, `is an image of ${size} bytes, and the limit is ${LARGEST_IMAGE}. Make a smaller copy.`)
  const text = `[${printable(path)}: ${mediaType}, ${size} bytes]`
  yield* modelOutput([Prompt.textPart({ text }), Prompt.filePart({ mediaType, data: yield* readBytes(0, size) })])
  return yield* Effect.as(record, text)
}, Effect.scoped)
