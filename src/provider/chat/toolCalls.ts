/** Joins the fragments of streamed tool calls. Servers omit, reuse and repeat indexes, ids and names. */
import type * as Schema from "effect/Schema"
import type { ToolCallPart } from "../../core/Message.ts"
import { count, fields, isObjectText, json, string } from "../wire/json.ts"

interface Call {
  readonly index: number | undefined
  id: string
  name: string
  arguments: string
  opaque: Schema.Json | undefined
}

const read = (value: unknown): Call => {
  const fragment = fields(value)
  const { arguments: written, name } = fields(fragment.function)
  return {
    index: count(fragment.index),
    id: string(fragment.id),
    name: string(name),
    arguments: written instanceof Object ? JSON.stringify(written) : string(written),
    opaque: json(fragment.extra_content)
  }
}

/** Whether a fragment says again, whole, what has been streamed already. */
const restates = (call: Call, next: Call) =>
  next.id !== "" &&
  next.index !== undefined &&
  next.id === call.id &&
  next.name === call.name &&
  next.arguments === call.arguments &&
  isObjectText(call.arguments)

/** Whether a fragment that is addressed like `call` opens another. Only one with a name can. */
const opensAnother = (call: Call, next: Call) => {
  if (next.name === "" || call.name === "") return false
  if (next.id !== "" && call.id !== "" && next.id !== call.id) return true
  if (next.name !== call.name) return next.index === undefined || call.arguments !== ""
  return (
    next.arguments.trimStart().startsWith("{") && call.arguments.trimEnd().endsWith("}") && isObjectText(call.arguments)
  )
}

export const toolCalls = () => {
  const calls: Array<Call> = []

  const addressed = ({ id, index }: Call) =>
    (id === ""
      ? undefined
      : calls.findLast((call) => call.id === id && (index === undefined || call.index === index))) ??
    (index === undefined ? calls.at(-1) : calls.findLast((call) => call.index === index))

  return {
    add: (fragment: unknown): void => {
      const next = read(fragment)
      const call = addressed(next)
      if (call !== undefined && restates(call, next)) return
      if (call === undefined || opensAnother(call, next)) {
        calls.push(next)
        return
      }
      call.id ||= next.id
      if (next.name !== call.name) call.name += next.name
      // Some servers open a call with `{}`, and stream its arguments after that.
      if (call.arguments === "{}" && next.arguments.startsWith("{")) call.arguments = ""
      call.arguments += next.arguments
      call.opaque ??= next.opaque
    },
    parts: (): ReadonlyArray<ToolCallPart> =>
      calls
        .filter((call) => call.id !== "" || call.name !== "" || call.arguments !== "")
        .map(({ arguments: written, id, name, opaque }) => ({
          type: "tool_call",
          id,
          name,
          arguments: written,
          ...(opaque !== undefined && { opaque })
        }))
  }
}
