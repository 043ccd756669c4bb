/** Writing and editing. A file keeps its byte order mark and its line ends, which a model cannot be trusted to see. */
import * as Effect from "effect/Effect"
import type { File } from "effect/FileSystem"
import * as TextDiff from "effect/TextDiff"
import { isUtf8 } from "node:buffer"
import { clip } from "../../core/index.ts"
import { onDisk, refuse } from "./FileError.ts"
import { LARGEST_TEXT, MEBI, PAGE_BYTES } from "./limits.ts"
import { replace } from "./replace.ts"
import { type Place, printable, readStart } from "./Workspace.ts"

const BOM = "\uFEFF"
const LONGEST_DIFF = 16_000
const TOO_LARGE = `over ${LARGEST_TEXT / MEBI} MiB, which is too large to edit.`

const withLf = (text: string) => text.replaceAll("\r\n", "\n")

interface Write {
  readonly path: string
  readonly content: string
}

const rewrite = Effect.fnUntraced(function* (content: string, { files, path, real }: Place, before?: File.Info) {
  const start = before ? (yield* onDisk(path, readStart(files, real, PAGE_BYTES))).toString() : ""
  const isCrlf = start.includes("\r\n") && !/(?<!\r)\n/.test(start) && !start.includes("\0")
  const mark = start.startsWith(BOM) && !content.startsWith(BOM) ? BOM : ""
  const text = mark + (isCrlf ? content.replaceAll(/\r?\n/g, "\r\n") : content)
  const done = `${before ? "Replaced" : "Created"} ${printable(path)} (${Buffer.byteLength(text)} B)`
  return { text, answer: `${done}${isCrlf ? ", with the CRLF line ends that it had" : ""}.` }
})

export const write = ({ content, path }: Write) => replace(path, (place, before) => rewrite(content, place, before))

interface Edit {
  readonly path: string
  readonly oldText: string
  readonly newText: string
  readonly all?: boolean | undefined
}

const wholeText = Effect.fnUntraced(function* ({ files, path, real }: Place, info: File.Info | undefined) {
  if (info === undefined) return yield* refuse(path, "does not exist. Use fs.write to create it.")
  if (Number(info.size) > LARGEST_TEXT) return yield* refuse(path, `is ${TOO_LARGE}`)
  const bytes = yield* onDisk(path, readStart(files, real, Number(info.size)))
  if (bytes.includes(0)) return yield* refuse(path, "is binary or UTF-16. Only UTF-8 text can be edited.")
  if (!isUtf8(bytes)) return yield* refuse(path, "is not UTF-8, so an edit would damage it.")
  return bytes.toString()
})

const lineAt = (text: string, index: number) => text.slice(0, index).split("\n").length

const substitute = Effect.fnUntraced(function* (text: string, { all, path, ...given }: Edit) {
  const [oldText, newText] = [withLf(given.oldText), withLf(given.newText)]
  if (oldText === newText) return yield* refuse(path, "would not change: oldText and newText are the same.")
  const first = text.indexOf(oldText)
  if (first === -1)
    return yield* refuse(path, "does not hold oldText. Read the file, and copy the text exactly, with its indentation.")
  const second = text.indexOf(oldText, first + 1)
  if (second !== -1 && !all) {
    const where = `first at lines ${lineAt(text, first)} and ${lineAt(text, second)}`
    return yield* refuse(
      path,
      `holds oldText more than once, ${where}. Include more of the text around it, or set all.`
    )
  }
  const pieces = text.split(oldText)
  if (text.length + (pieces.length - 1) * (newText.length - oldText.length) > LARGEST_TEXT)
    return yield* refuse(path, `would be ${TOO_LARGE}`)
  return pieces.join(newText)
})

/** Applies a diff of LF text to the original. A line that stays keeps its end, and a new one takes its neighbour's. */
const withOwnLineEnds = (original: string, edits: ReadonlyArray<TextDiff.Edit<string>>) => {
  const lines = original.split(/(?<=\n)/)
  const ended = lines.filter((line) => line.endsWith("\n"))
  let [next, text] = [0, ""]
  for (const { _tag, items } of edits) {
    if (_tag === "Equal") text += lines.slice(next, next + items.length).join("")
    if (_tag !== "Insert") next += items.length
    else {
      const neighbour = ended[Math.max(Math.min(next, ended.length) - 1, 0)]
      text += items.join("").replaceAll("\n", neighbour?.endsWith("\r\n") ? "\r\n" : "\n")
    }
  }
  return text
}

const amend = Effect.fnUntraced(function* (request: Edit, place: Place, info: File.Info | undefined) {
  const whole = yield* wholeText(place, info)
  const mark = whole.startsWith(BOM) ? BOM : ""
  const original = whole.slice(mark.length)
  const before = withLf(original)
  const edits = TextDiff.lines(before, yield* substitute(before, request), { maxEdits: 100 })
  const diff = TextDiff.unified(edits, { fromFile: printable(place.path) })
  const cut = `${clip(diff, LONGEST_DIFF)}\n[The diff is cut here. The whole edit was made.]`
  return { text: mark + withOwnLineEnds(original, edits), answer: diff.length > LONGEST_DIFF ? cut : diff }
})

export const edit = (request: Edit) => replace(request.path, (place, info) => amend(request, place, info))
