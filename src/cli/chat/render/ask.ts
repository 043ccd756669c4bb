/** A call that waits for a person. Nothing is cut short or left out: what is shown is what would run. */
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as TextDiff from "effect/TextDiff"
import { substitute, usesCrlf, withLf } from "../../../builtin/fs/substitute.ts"
import type { Pending } from "../../../core/StreamEvent.ts"
import type { Offer } from "../../permissions/offer.ts"
import { exactJson, exactText, oneLine, printable } from "../../render/text.ts"
import { chop, fit, type Lines, type Look, marked, narrower, paint, type Style, wrap } from "./look.ts"

/** The file that a call would change: its text, or why that is not known. */
export type Before = { readonly text: string } | "absent" | "unreadable"

const isWrite = Schema.is(Schema.Struct({ path: Schema.String, content: Schema.String }))
const Edit = Schema.Struct({
  oldText: Schema.NonEmptyString,
  newText: Schema.String,
  all: Schema.optional(Schema.Boolean)
})
const isOneEdit = Schema.is(Schema.Struct({ path: Schema.String, ...Edit.fields }))
const isEdits = Schema.is(Schema.Struct({ path: Schema.String, edits: Schema.NonEmptyArray(Edit) }))
const isEdit = (given: unknown) => isOneEdit(given) || isEdits(given)
const isCommand = Schema.is(Schema.Struct({ command: Schema.String }))
const hasChoices = Schema.is(Schema.Struct({ choices: Schema.Array(Schema.String) }))

/** The path of the file that a call would change. */
export const pathIn = ({ name, arguments: given }: Pending) =>
  (name === "fs.write" && isWrite(given)) || (name === "fs.edit" && isEdit(given)) ? given.path : undefined

/** The replies that a question suggests. */
export const choicesIn = ({ needsReply, arguments: given }: Pending) =>
  needsReply && hasChoices(given) ? given.choices : []

/** A row that only goes on with the line above has `↪`, so that it cannot pass for a line of its own. */
const exact = (look: Look, mark: string, line: string, ...styles: ReadonlyArray<Style>): Lines =>
  chop(narrower(look, 2), exactText(line).replaceAll("\t", "→   ")).map((row, at) =>
    at === 0 ? paint(look, `${mark} ${row}`, ...styles) : `${paint(look, "↪", "dim")} ${paint(look, row, ...styles)}`
  )

const SIGNS: Record<string, Style> = { "+": "green", "-": "red", "\\": "dim" }

/** The lines of a unified diff, in colour. */
export const diffLines = (look: Look, lines: Lines): Lines =>
  lines.flatMap((line) => {
    if (line.startsWith("@@ ")) return exact(look, "@@", line.slice(3), "dim")
    const style = SIGNS[line.charAt(0)]
    return style ? exact(look, line.charAt(0), line.slice(1), style) : exact(look, " ", line.replace(/^ /, ""))
  })

const diff = (look: Look, before: string, after: string, context = 3) => {
  const text = TextDiff.unified(TextDiff.lines(before, after, { maxEdits: 500 }), { context })
  return text === "" ? [paint(look, "No line changes.", "dim")] : diffLines(look, text.split("\n").slice(0, -1))
}

/** The tools keep a file's byte order mark and line ends, so those are no change. */
const asToolsSee = (text: string) => withLf(text.replace(/^\uFEFF/, ""))

const change = (look: Look, { arguments: given, name }: Pending, before: Before): Lines => {
  const note = (text: string) => wrap(look, paint(look, text, "dim"))
  if (name === "fs.edit" && isEdit(given)) {
    const edits = isEdits(given) ? given.edits : [given]
    if (!Predicate.isString(before)) {
      const original = asToolsSee(before.text)
      const edited = substitute(original, edits)
      if (Result.isSuccess(edited)) return diff(look, original, edited.success)
    }
    const signed = (sign: string, text: string) =>
      withLf(text)
        .split("\n")
        .map((line) => sign + line)
    return edits.flatMap(({ all, newText, oldText }) => [
      ...(all && isEdits(given) ? note("Wherever it occurs:") : []),
      ...diffLines(look, [...signed("-", oldText), ...signed("+", newText)])
    ])
  }
  if (!isWrite(given)) return []
  if (Predicate.isString(before)) {
    const what = before === "absent" ? "A new file." : "It replaces a file that cannot be shown here."
    return [...note(what), ...diff(look, "", given.content)]
  }
  return usesCrlf(before.text)
    ? diff(look, asToolsSee(before.text), asToolsSee(given.content))
    : diff(look, before.text.replace(/^\uFEFF/, ""), given.content)
}

/** What a call would do, and then as JSON each argument that this does not show. */
const body = (look: Look, request: Pending, before: Before): Lines => {
  const { name, arguments: given, needsReply, reason } = request
  const without = (...shown: ReadonlyArray<string>) =>
    Object.entries(given ?? {})
      .filter(([key]) => !shown.includes(key))
      .flatMap(([key, value]) => exact(look, " ", `${exactJson(key)}: ${exactJson(value)}`))
  const path = pathIn(request)
  if (path !== undefined) {
    const shown = name === "fs.write" ? ["content"] : isEdits(given) ? ["edits"] : ["oldText", "newText"]
    const title = exact(look, "±", exactJson(path).slice(1, -1), "bold")
    return [...title, ...without("path", ...shown), ...change(look, request, before)]
  }
  if (name === "shell.run" && isCommand(given)) {
    const lines = given.command.split("\n").flatMap((line, at) => exact(look, at === 0 ? "$" : ">", line, "bold"))
    return [...lines, ...without("command")]
  }
  if (needsReply) {
    const choices = choicesIn(request)
    return [
      ...wrap(look, paint(look, printable(reason), "bold")),
      ...choices.flatMap((choice, at) => marked(look, `${at + 1}.`, oneLine(choice))),
      ...without("question", ...(choices.length > 0 ? ["choices"] : []))
    ]
  }
  return JSON.stringify(given, null, 2)
    .split("\n")
    .flatMap((line) => exact(look, " ", line))
}

const barred = (look: Look) => (line: string) => `${paint(look, "┃", "yellow")} ${line}`

export const renderAsk = (look: Look, request: Pending, before: Before = "unreadable"): Lines => {
  const { agent, name, needsReply, reason } = request
  const inner = narrower(look, 2)
  const whose = agent === undefined ? "" : ` from the agent ${oneLine(agent)}`
  const title = needsReply ? `A question${whose}` : `Approve ${oneLine(name)}${whose}?`
  return [
    ...wrap(inner, paint(look, title, "bold", "yellow")),
    ...(needsReply ? [] : wrap(inner, paint(look, exactText(oneLine(reason)), "dim"))),
    "",
    ...body(inner, request, before)
  ].map(barred(look))
}

/** The start and the end of a call that has more lines than there is room for. */
export const abridged = (look: Look, lines: Lines, room: number): Lines => {
  if (room < 3) return lines.slice(0, room)
  const tail = Math.floor((room - 1) / 3)
  const head = room - 1 - tail
  const gap = fit(narrower(look, 2), `⋮ ${lines.length - head - tail} more lines. Scroll up for the whole call.`)
  return [...lines.slice(0, head), barred(look)(paint(look, gap, "yellow")), ...lines.slice(lines.length - tail)]
}

/** How to answer "always", and the rule that this adds. */
export const renderOffer = (look: Look, { covers, rule }: Offer): Lines => [
  ...wrap(look, paint(look, `a (this session) or w (this workspace) always allows ${covers}:`, "dim")),
  ...exact(look, " ", rule)
]

/** What became of an "always". */
export const renderOutcome = (look: Look, text: string): Lines => chop(narrower(look, 2), text).map(barred(look))

export const renderAnswer = (look: Look, approved: boolean, reason: string | undefined): Lines => {
  const text = approved ? "Allowed." : reason === undefined ? "Denied." : `Denied: ${printable(reason)}`
  return wrap(narrower(look, 2), text).map(barred(look))
}
