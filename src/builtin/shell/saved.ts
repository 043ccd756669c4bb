/** Output that is too long for one result is kept in a sidecar, where the model can read the rest. */
import * as Effect from "effect/Effect"
import { clip, textOf } from "../../core/index.ts"
import { ToolCall, Turn } from "../../stage/index.ts"
import { keepText } from "../keepText.ts"
import { endOf } from "./Output.ts"
import { ShellError } from "./ShellError.ts"

export const SAVED = "shell-output"

const sidecar = Turn.useSync(({ tape }) => tape.sidecar(SAVED))

const callFor = (job: string, offset: number) => `shell_output ${JSON.stringify({ job, offset })}`

/** The text, or if it has over `most` characters, its start and its end, with how to read the middle. */
export const shorten = Effect.fnUntraced(function* (text: string, most: number) {
  if (text.length <= most) return text
  const half = Math.floor(most / 2)
  const [head, tail] = [clip(text, half), endOf(text, half)]
  const kept = textOf(yield* ToolCall.transform(text))
  const how = yield* Effect.match(keepText(SAVED, kept), {
    onSuccess: (id) => `Read them with ${callFor(id, kept.startsWith(head) ? head.length : 0)}`,
    onFailure: ({ message }) => `They could not be kept: ${message}`
  })
  return `${head}\n[${text.length - head.length - tail.length} characters are left out. ${how}]\n${tail}`
})

/** Whether an id is one that `shorten` gives. A running job's has no hyphen. */
export const isSaved = (id: string) => id.includes("-")

export const readSaved = Effect.fnUntraced(function* (id: string, offset: number, most: number) {
  const text = (yield* (yield* sidecar).get(id))?.data
  if (typeof text !== "string") return yield* new ShellError({ message: "This session has no output with that id." })
  if (offset >= text.length)
    return yield* new ShellError({ message: `The output has ${text.length} characters, so none is at ${offset}.` })
  const page = clip(text.slice(offset), most).toWellFormed()
  const next = offset + page.length
  if (next === text.length) return page
  return `${page}\n[${text.length - next} more of ${text.length} characters. Read on with ${callFor(id, next)}]`
})
