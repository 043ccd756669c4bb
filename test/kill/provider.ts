/** A Chat Completions server on loopback that refuses what a strict provider would, and what would spoil its cache. */
import { Effect } from "effect"
import { setImmediate } from "node:timers/promises"
import { isDeepStrictEqual } from "node:util"
import { always, chunk, serve, sse, streaming } from "../provider/loopback.ts"
import { ruleBrokenBy } from "../provider/rules.ts"

/** The adapter mends a broken history with these, which would hide the runtime's fault. */
const STAND_IN = /^\(empty\)$|No result was recorded|^Result of an earlier call/

const isWellFormed = (value) =>
  typeof value === "string" ? value.isWellFormed() : Object.values(value ?? {}).every(isWellFormed)

const flawIn = (messages) => {
  const ids = new Set()
  const awaited = []
  for (const { role, content, tool_calls: calls = [], tool_call_id: answered } of messages) {
    if (calls.length === 0 && !content?.trim()) return `an empty ${role} message`
    if (STAND_IN.test(content)) return `a stand-in for a ${role} message`
    if (role === "tool" && awaited.shift() !== answered) return `a result out of place, for ${answered}`
    if (role !== "tool" && awaited.length > 0) break
    for (const { id, function: called } of calls) {
      if (ids.has(id)) return `a second call ${id}`
      if (!isWellFormed(JSON.parse(called.arguments))) return "a lone surrogate"
      ids.add(id)
      awaited.push(id)
    }
  }
  if (awaited.length > 0) return `no result for ${awaited[0]}`
  if (!isWellFormed(messages)) return "a lone surrogate"
  return messages.at(-1).role === "assistant" ? "nothing to reply to" : undefined
}

const summaryIn = ({ messages }) => Number(/Summary (\d+)\.$/.exec(messages[1].content)?.[1] ?? 0)

/** Why a request is refused, if it is. `before` is the last step's request. */
export const refusalOf = (request, before?) => {
  const flaw = flawIn(request.messages)
  if (flaw !== undefined || before === undefined) return flaw
  const kept = summaryIn(request) > summaryIn(before) ? 1 : before.messages.length
  const start = ({ tools, messages }) => [tools, messages.slice(0, kept)]
  return isDeepStrictEqual(start(request), start(before)) ? undefined : "it does not extend the request before"
}

/** Every reply numbers its calls from zero, as some providers do. */
const deltasOf = ({ text = "One moment.", calls = [] }) => [
  ...text.split(/(?<= )/).map((content) => ({ content })),
  ...calls.map(({ name, ...args }, index) => ({
    tool_calls: [{ index, id: `call_${index}`, function: { name, arguments: JSON.stringify(args) } }]
  }))
]

/** `script(prompt, step)` gives `{text, calls}` or a promise of it. A step counts the requests made for that prompt. */
export const strictProvider = Effect.fnUntraced(function* (script, contextTokens) {
  const refusals = []
  const steps = new Map()
  let before
  let summaries = 0

  const replyTo = (body) => {
    if (body.tools === undefined) return { text: `Summary ${++summaries}.` }
    before = body
    const prompt = body.messages.findLast(({ role }) => role === "user").content
    steps.set(prompt, (steps.get(prompt) ?? -1) + 1)
    return script(prompt, steps.get(prompt))
  }

  const respond = async (response, { body, raw, url }) => {
    const tokens = Math.ceil(raw.length / 4)
    const message =
      tokens > 2 * contextTokens
        ? "it was never compacted"
        : (ruleBrokenBy({ url, body }) ?? refusalOf(body, body.tools && before))
    if (message !== undefined) {
      refusals.push(message)
      return always({ error: { type: "invalid_request_error", message } }, 400)(response)
    }
    const reply = await replyTo(body)
    streaming(response)
    for (const delta of deltasOf(reply)) await setImmediate(response.write(sse(chunk(delta))))
    const usage = { prompt_tokens: tokens, completion_tokens: 10 }
    response.end(sse({ ...chunk({}, reply.calls ? "tool_calls" : "stop"), usage }, "[DONE]"))
  }
  const { baseUrl, requests } = yield* serve(respond)
  return { baseUrl, requests, refusals }
})
