/** What differs, as a diff that is safe to print. */
import * as Data from "effect/Data"
import * as TextDiff from "effect/TextDiff"
import { hash } from "node:crypto"
import { isDeepStrictEqual } from "node:util"
import type { Message } from "../../core/Message.ts"
import type { ModelRequest } from "../../core/ModelRequest.ts"

/** The error of `Test.replay` when today's agent does not do what the recorded one did. */
export class ReplayDiffers extends Data.TaggedError("ReplayDiffers")<{
  /** Where the replay differed and in what, followed by the diff. */
  readonly message: string
  /**
   * What differed: a `request`, a call's `verdict`, the turn's `ending`, or something `unrecorded` that the tape has no
   * answer to.
   */
  readonly what: "request" | "verdict" | "ending" | "unrecorded"
  /** The turn that differed, counting from 1. */
  readonly turn: number
  /** The step that differed, counting from 1. */
  readonly step: number
}> {}

const [WIDTH, LONGEST_RUN, MOST_LINES, MOST_EDITS] = [160, 12, 80, 200]

const UNSEEN = /[^\P{Cc}\n]|[\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu

export const printable = (text: string) =>
  text.replace(UNSEEN, (unseen) => `\\u${unseen.codePointAt(0)!.toString(16).padStart(4, "0")}`)

const FULL_LINE = new RegExp(`.{${WIDTH}}(?=.)`, "gu")

/** A long line is folded, so that a change is seen wherever in the line it is. */
const textOf = (lines: ReadonlyArray<string>) =>
  printable(lines.map((line) => `${line}\n`).join("")).replace(FULL_LINE, "$&\n")

const atMost = (most: number, lines: ReadonlyArray<string>, sign = "") =>
  lines.length <= most ? lines : [...lines.slice(0, most), `${sign}(${lines.length - most} more lines)`]

/** A unified diff of bounded size. It is empty if the lines are the same. */
export const diffOf = (recorded: ReadonlyArray<string>, replayed: ReadonlyArray<string>) => {
  if (isDeepStrictEqual(recorded, replayed)) return ""
  const edits = TextDiff.lines(textOf(recorded), textOf(replayed), { maxEdits: MOST_EDITS })
  const runs: Array<Array<string>> = []
  for (const line of TextDiff.unified(edits, { fromFile: "recorded", toFile: "replayed" }).split("\n").slice(0, -1)) {
    if (runs.at(-1)?.[0]?.[0] === line[0]) runs.at(-1)!.push(line)
    else runs.push([line])
  }
  const lines = runs.flatMap((run) => atMost(LONGEST_RUN, run, run[0]![0]))
  return atMost(MOST_LINES, lines).join("\n")
}

const indented = (text: string) => text.replace(/^/gm, "  ")

export const linesOfContent = (content: Message["content"]): Array<string> =>
  typeof content === "string"
    ? [indented(content)]
    : content.map((part) => {
        if (part.type === "tool_call") return indented(`calls ${part.name} ${part.arguments}`)
        if ("text" in part) return indented(part.type === "text" ? part.text : `(reasoning) ${part.text}`)
        return indented(`(${part.mediaType}, ${hash("sha256", part.data).slice(0, 8)})`)
      })

const linesOfRequest = ({ system, tools, messages, ...settings }: ModelRequest) => [
  ...Object.entries(settings)
    .map(([name, value]) => `[${name}] ${JSON.stringify(value)}`)
    .sort(),
  "[system]",
  indented(system),
  ...tools.flatMap(({ name, description = "", parameters }) => [
    `[tool ${name}] ${description}`,
    indented(JSON.stringify(parameters, undefined, 2))
  ]),
  ...messages.flatMap((message) => [
    message.role === "tool" ? `[result of ${message.name}: ${message.status}]` : `[${message.role}]`,
    ...linesOfContent(message.content)
  ])
]

/** The diff of two requests, which is empty only if a provider would be sent the same. */
export const diffOfRequests = (recorded: ModelRequest, given: ModelRequest) => {
  // An older tape has the output Schema only in its system prompt.
  const { output: _, ...withoutOutput } = given
  const replayed = recorded.output === undefined ? withoutOutput : given
  if (isDeepStrictEqual(recorded, replayed)) return ""
  const [before, after] = [JSON.stringify(recorded, undefined, 2), JSON.stringify(replayed, undefined, 2)]
  const plain: [ModelRequest, ModelRequest] = [JSON.parse(before), JSON.parse(after)]
  if (isDeepStrictEqual(...plain)) return ""
  return diffOf(linesOfRequest(plain[0]), linesOfRequest(plain[1])) || diffOf([before], [after])
}
