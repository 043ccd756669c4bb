/** Writing and editing. A file keeps its byte order mark and its line ends, which a model cannot be trusted to see. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as TextDiff from "effect/TextDiff"
import { isUtf8 } from "node:buffer"
import { clip } from "../../core/index.ts"
import { onDisk, refuse } from "./FileError.ts"
import { LARGEST_TEXT, PAGE_BYTES } from "./limits.ts"
import { missing } from "./near.ts"
import { type Decide, rehearse, replace } from "./replace.ts"
import { whyUnknown } from "./seen.ts"
import { type Edit, substitute, TOO_LARGE, usesCrlf, withLf } from "./substitute.ts"
import { type Found, type Place, printable, readStart, Workspace } from "./Workspace.ts"

const BOM = "\uFEFF"
const LONGEST_DIFF = 16_000

export interface Write {
  readonly path: string
  readonly content: string
}

const rewrite = ({ content }: Write): Decide =>
  Effect.fnUntraced(function* (place, before) {
    const { files, path, real } = place
    const unknown = before && (yield* whyUnknown({ ...place, info: before }))
    if (unknown !== undefined)
      return yield* refuse(path, `${unknown}, so it was not overwritten. Read it with fs_read first, or use fs_edit.`)
    const start = before ? (yield* onDisk(path, readStart(files, real, PAGE_BYTES))).toString() : ""
    const isCrlf = usesCrlf(start)
    const mark = start.startsWith(BOM) && !content.startsWith(BOM) ? BOM : ""
    const text = mark + (isCrlf ? content.replaceAll(/\r?\n/g, "\r\n") : content)
    const done = `${before ? "Replaced" : "Created"} ${printable(path)} (${Buffer.byteLength(text)} B)`
    const twin = before ? "" : yield* (yield* Workspace).suggest(place, { allowsTypos: false })
    return { text, answer: `${done}${isCrlf ? ", with the CRLF line ends that it had" : ""}.${twin}`, isKnown: true }
  })

const wholeText = Effect.fnUntraced(function* ({ files, info, path, real }: Found) {
  if (Number(info.size) > LARGEST_TEXT) return yield* refuse(path, `is ${TOO_LARGE}`)
  const bytes = yield* onDisk(path, readStart(files, real, Number(info.size)))
  if (bytes.includes(0)) return yield* refuse(path, "is binary or UTF-16. Only UTF-8 text can be edited.")
  if (!isUtf8(bytes)) return yield* refuse(path, "is not UTF-8, so an edit would damage it.")
  return bytes.toString()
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

export interface Edits {
  readonly path: string
  readonly oldText?: string | undefined
  readonly newText?: string | undefined
  readonly all?: boolean | undefined
  readonly edits?: ReadonlyArray<Edit> | undefined
}

const editsIn = ({ all, edits = [], newText, oldText }: Edits) => {
  if (edits.length > 0) return oldText === undefined && !newText && !all ? edits : undefined
  return oldText === undefined || newText === undefined ? undefined : [{ all, newText, oldText }]
}

/** Both a diff and a near match show the file's lines. */
const noteShown = ({ path, real }: Place) => Workspace.use(({ noteRead }) => noteRead(real, path))

const amend = (request: Edits): Decide =>
  Effect.fnUntraced(function* (place, info) {
    const { path } = place
    const { suggest } = yield* Workspace
    const wanted = editsIn(request)
    if (wanted === undefined)
      return yield* refuse(path, "was not changed. Give either oldText and newText, or only edits, with those in each.")
    if (info === undefined)
      return yield* refuse(path, `does not exist.${(yield* suggest(place)) || " Use fs_write to create it."}`)
    const whole = yield* wholeText({ ...place, info })
    const mark = whole.startsWith(BOM) ? BOM : ""
    const original = whole.slice(mark.length)
    const before = withLf(original)
    const after = substitute(before, wanted, missing)
    if (Result.isFailure(after)) return yield* Effect.andThen(noteShown(place), refuse(path, after.failure))
    const edits = TextDiff.lines(before, after.success, { maxEdits: Math.min(100 * wanted.length, 2000) })
    const diff = TextDiff.unified(edits, { fromFile: printable(path) })
    const cut = `${clip(diff, LONGEST_DIFF)}\n[The diff is cut here. The whole edit was made.]`
    return {
      text: mark + withOwnLineEnds(original, edits),
      answer: diff.length > LONGEST_DIFF ? cut : diff,
      isKnown: (yield* whyUnknown({ ...place, info })) === undefined
    }
  })

export const write = (request: Write, callId?: string) => replace(request.path, rewrite(request), callId)
export const edit = (request: Edits, callId?: string) =>
  replace(request.path, (place, info) => Effect.tap(amend(request)(place, info), noteShown(place)), callId)
export const checkWrite = (request: Write) => rehearse(request.path, rewrite(request))
export const checkEdit = (request: Edits) => rehearse(request.path, amend(request))
