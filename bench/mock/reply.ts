/** The mock model. It keeps no state, and refuses a request that leaves out any part of the turn. */
import { deepStrictEqual, ok, strictEqual } from "node:assert"
import { randomUUID } from "node:crypto"
import { burst, checksumWith, COMMAND_MODEL, counted, SYSTEM, TOOL } from "./script.ts"

interface Message {
  readonly role: string
  readonly content?: string | null | ReadonlyArray<{ readonly text: string }>
  readonly tool_calls?: ReadonlyArray<{ readonly id: string; readonly function: { readonly arguments: string } }>
  readonly tool_call_id?: string
}

export interface Request {
  readonly model: string
  readonly stream?: boolean
  readonly messages: ReadonlyArray<Message>
  readonly tools?: ReadonlyArray<{ readonly function: { readonly name: string } }>
}

const textOf = ({ content }: Message) =>
  typeof content === "string" ? content : (content ?? []).map((p) => p.text).join("")

/** Each step adds one to the sum before it, so no call repeats. */
const operands = (step: number) => ({ a: step, b: 1 })

/** How many steps these messages hold. Each must be the call that was asked for, and its right result. */
const stepsIn = (messages: ReadonlyArray<Message>) => {
  strictEqual(messages.length % 2, 0, "A call or a result is missing.")
  for (let step = 0; step < messages.length / 2; step++) {
    const [call, result] = [messages[2 * step]!.tool_calls?.[0], messages[2 * step + 1]!]
    ok(call !== undefined && call.id === result.tool_call_id, `Step ${step} is not a call and its result.`)
    deepStrictEqual(JSON.parse(call.function.arguments), operands(step), `Step ${step} has the wrong arguments.`)
    strictEqual(textOf(result), String(step + 1), `Step ${step} has the wrong result.`)
  }
  return messages.length / 2
}

const checkAgent = ({ messages: [system], model, tools = [] }: Request) => {
  const isScripted = model !== COMMAND_MODEL
  const prompt = system?.role === "system" || system?.role === "developer" ? textOf(system) : ""
  ok(isScripted ? prompt === SYSTEM : prompt !== "", "The system prompt is missing.")
  ok(isScripted ? tools[0]?.function.name === TOOL.name : tools.length > 0, "The tool is missing.")
}

const decide = (request: Request) => {
  ok(request.stream, "The request does not stream.")
  checkAgent(request)
  const messages = request.messages.slice(request.model === COMMAND_MODEL ? -1 : 1)
  const at = messages.findLastIndex(({ role }) => role === "user")
  const [, verb, count, padding] = /^(count|burst) (\d{1,6})( .*)?$/.exec(at < 0 ? "" : textOf(messages[at]!)) ?? []
  ok(verb !== undefined, "The prompt is not in the script.")
  if (verb === "burst") return { deltas: burst(Number(count)).map((content) => ({ content })), finish: "stop" }
  const step = stepsIn(messages.slice(at + 1))
  if (step >= Number(count)) {
    const said = messages.slice(0, at + 1).filter(({ role }) => role !== "tool")
    const content = counted(messages.length, said.map(textOf).reduce(checksumWith, 0), padding)
    return { deltas: [{ content }], finish: "stop" }
  }
  const asked = { name: TOOL.name, arguments: JSON.stringify(operands(step)) }
  const call = { index: 0, id: `call_${randomUUID().slice(0, 23)}`, type: "function", function: asked }
  return { deltas: [{ tool_calls: [call] }], finish: "tool_calls" }
}

/** The body of a streamed Chat Completions response. */
export const reply = (request: Request) => {
  const { deltas, finish } = decide(request)
  const common = { id: `chatcmpl-${randomUUID()}`, object: "chat.completion.chunk", created: 1, model: request.model }
  const chunks = [
    { choices: [{ index: 0, delta: { role: "assistant", content: "" }, finish_reason: null }] },
    ...deltas.map((delta) => ({ choices: [{ index: 0, delta, finish_reason: null }] })),
    { choices: [{ index: 0, delta: {}, finish_reason: finish }] },
    { choices: [], usage: { prompt_tokens: 10, completion_tokens: 5, total_tokens: 15 } }
  ]
  return [...chunks.map((chunk) => JSON.stringify({ ...common, ...chunk })), "[DONE]"]
    .map((data) => `data: ${data}\n\n`)
    .join("")
}
