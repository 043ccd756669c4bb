/** The small things on the screen: a message, a call, a count. Each takes any text, and makes it printable. */
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import { contentAsText, counted } from "../../../builtin/wording.ts"
import { clip } from "../../../core/text/clip.ts"
import type { ToolStatus } from "../../../core/Message.ts"
import type { ToolResultEvent } from "../../../core/StreamEvent.ts"
import type { Usage } from "../../../core/Usage.ts"
import { oneLine, printable } from "../../render/text.ts"
import { diffLines } from "./ask.ts"
import {
  chop,
  fit,
  type Lines,
  type Look,
  marked,
  narrower,
  paint,
  type Style,
  untabbed,
  widest,
  wrap
} from "./look.ts"

const [SAID_LINES, SAID_LENGTH, RESULT_LINES, FAILURE_LINES, DIFF_LINES] = [12, 2000, 4, 10, 16]

export const note = (look: Look, text: string): Lines =>
  printable(text)
    .split("\n")
    .flatMap((line) => wrap(look, paint(look, line, "dim")))

export const problem = (look: Look, text: string): Lines => marked(look, paint(look, "✗", "red"), printable(text))

/** What the user said. Of a long paste, that is its start. */
export const said = (look: Look, text: string): Lines => {
  const whole = text.trim()
  const start = clip(whole, SAID_LENGTH).split("\n", SAID_LINES).join("\n")
  const rest = start === whole ? "" : paint(look, `\n… ${counted(whole.split("\n").length, "line")} in all`, "dim")
  return marked(look, paint(look, "›", "bold", "cyan"), paint(look, printable(start), "bold") + rest)
}

export const duration = (millis: number) => {
  if (millis < 999.5) return `${Math.round(millis)} ms`
  const seconds = Math.round(millis / 1000)
  return seconds < 60 ? `${(millis / 1000).toFixed(1)} s` : `${Math.floor(seconds / 60)} min ${seconds % 60} s`
}

const count = new Intl.NumberFormat("en")

/** Nothing is said of what is unknown. */
export const spending = ({ inputTokens, outputTokens, cacheReadTokens }: Usage, cost: number | undefined) => [
  ...(inputTokens ? [`${count.format(inputTokens)} tokens in`] : []),
  ...(cacheReadTokens ? [`${count.format(cacheReadTokens)} cached`] : []),
  ...(outputTokens ? [`${count.format(outputTokens)} out`] : []),
  ...(cost ? [`$${cost < 0.1 ? cost.toPrecision(2) : cost.toFixed(2)}`] : [])
]

/** The argument that says most about a call. */
const gist = (given: Schema.Json | undefined) => {
  const main = ["command", "pattern", "path", "url", "query", "question", "task"]
    .map((key) => (Predicate.hasProperty(given, key) ? given[key] : undefined))
    .find(Predicate.isString)
  return oneLine(clip(main ?? JSON.stringify(given ?? {}).replace(/^\{\}$/, ""), 1000))
}

export interface Call {
  readonly name: string
  readonly arguments?: Schema.Json | undefined
}

/** A call on one line. Its arguments give way to what comes after them. */
export const callLine = (look: Look, mark: string, call: Call, after: string) => {
  const room = look.width - 2 - (after === "" ? 0 : after.length + 2)
  const name = fit({ ...look, width: Math.max(room, 2) }, oneLine(call.name))
  const left = room - widest([name]) - 1
  const about = left < 4 ? "" : fit({ ...look, width: left }, gist(call.arguments))
  return `${mark} ${paint(look, name, "bold")}${about && ` ${about}`}${after && `  ${paint(look, after, "dim")}`}`
}

const MARKS: Record<ToolStatus, readonly [string, Style]> = {
  ok: ["✓", "green"],
  error: ["✗", "red"],
  denied: ["✗", "yellow"],
  cancelled: ["✗", "yellow"],
  unknown: ["?", "yellow"]
}

export const endedCall = (look: Look, call: Call, status: ToolStatus, millis?: number) => {
  const after = [status === "ok" ? [] : status, millis === undefined ? [] : duration(millis)].flat().join(" · ")
  return callLine(look, paint(look, ...MARKS[status]), call, after)
}

/** Some commands colour their output even in a pipe. Other control characters are still written out. */
// oxlint-disable-next-line no-control-regex
const uncoloured = (output: string) => output.replace(/\x1b\[[\d;]*m/g, "")

/** Text with its spacing as it is, and every line whole. */
export const verbatim = (look: Look, text: string): Lines =>
  printable(text)
    .split("\n")
    .flatMap((line) => chop(look, untabbed(line)))

/** The last lines of a command's output. Of a line that was written over, as a progress bar is, that is its last state. */
export const endOfOutput = (look: Look, output: string, most: number): Lines =>
  uncoloured(output)
    .trimEnd()
    .split("\n")
    .slice(-most)
    .map((line) => line.split("\r").findLast(Boolean) ?? "")
    .map((line) => `  ${paint(look, fit(narrower(look, 2), untabbed(printable(clip(line, 8 * look.width)))), "dim")}`)

/** Whether `preview` may leave some of a result out. */
export const isLong = ({ content }: ToolResultEvent) =>
  contentAsText(content)
    .trimEnd()
    .split("\n", RESULT_LINES + 2).length >
  RESULT_LINES + 1

/** The start of a result, or the end of a command's that has failed, since that says why. A change that was approved has been seen in full. */
export const preview = (look: Look, { name, status, content }: ToolResultEvent, wasAsked: boolean): Lines => {
  const inner = narrower(look, 2)
  const text = (name.startsWith("shell.") ? uncoloured(contentAsText(content)) : contentAsText(content)).trimEnd()
  const isDiff = name === "fs.edit" && status === "ok"
  if (text === "" || (isDiff && wasAsked) || (status === "denied" && wasAsked)) return []
  const all = text.split(/\r?\n/).slice(isDiff ? 2 : 0)
  if (name.startsWith("shell.") && status !== "ok" && all.length > RESULT_LINES) {
    const left = all.length - FAILURE_LINES
    const earlier = left > 0 ? note(inner, `… ${counted(left, "earlier line")}`) : []
    return [...earlier.map((line) => `  ${line}`), ...endOfOutput(look, text, FAILURE_LINES)]
  }
  const most = isDiff ? DIFF_LINES : name === "fs.read" && status === "ok" ? 0 : RESULT_LINES
  const start = all
    .slice(0, all.length === most + 1 && most > 0 ? most + 1 : most)
    .map((line) => clip(line, 4 * look.width))
  const shown = isDiff
    ? diffLines(inner, start)
    : status === "ok"
      ? start.map((line) => paint(look, fit(inner, untabbed(printable(line))), "dim"))
      : note(inner, start.join("\n"))
  const left = all.length - start.length
  const rest = left > 0 ? note(inner, start.length > 0 ? `… ${left} more lines` : counted(left, "line")) : []
  return [...shown, ...rest].map((line) => `  ${line}`)
}
