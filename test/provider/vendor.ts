/** A server on loopback that speaks all three protocols as a reasoning model, and keeps the vendors' rules. */
import { Effect } from "effect"
import { always, chunk, serve, sse, streaming } from "./loopback.ts"
import { prefixOf, protocolOf, ruleBrokenBy, signatureAfter } from "./rules.ts"

/** Each writes the events of `{ thought, text, calls, isCut }`. */
const writers = {
  completions: ({ thought, text, calls, isCut }, _body, tokens) => [
    chunk({ reasoning_content: thought }),
    chunk({ content: text }),
    ...calls.map(({ id, name, json }, index) =>
      chunk({ tool_calls: [{ index, id, function: { name, arguments: json } }] })
    ),
    {
      ...chunk({}, isCut ? "length" : calls.length > 0 ? "tool_calls" : "stop"),
      usage: { prompt_tokens: tokens, completion_tokens: 10 }
    },
    "[DONE]"
  ],

  responses: ({ thought, text, calls, isCut }, { include }, tokens) => {
    const encrypted_content = include?.includes("reasoning.encrypted_content") ? `sealed:${thought}` : undefined
    const phase = calls.length > 0 ? "commentary" : "final_answer"
    const output = [
      { id: "rs_1", type: "reasoning", summary: [{ type: "summary_text", text: thought }], encrypted_content },
      { id: "msg_1", type: "message", phase, content: [{ type: "output_text", text }] },
      ...calls.map(({ id, name, json }) => ({ id: "fc_1", type: "function_call", call_id: id, name, arguments: json }))
    ]
    return [
      ...output.map((item, output_index) => ({ type: "response.output_item.done", output_index, item })),
      {
        type: isCut ? "response.incomplete" : "response.completed",
        response: { usage: { input_tokens: tokens, output_tokens: 10 } }
      }
    ]
  },

  messages: ({ thought, text, calls, isCut }, body, tokens) => {
    const blocks = [
      [
        { type: "thinking", thinking: "" },
        { type: "thinking_delta", thinking: thought },
        { type: "signature_delta", signature: signatureAfter(body) }
      ],
      [
        { type: "text", text: "" },
        { type: "text_delta", text }
      ],
      ...calls.map(({ id, name, json }) => [
        { type: "tool_use", id, name },
        { type: "input_json_delta", partial_json: json }
      ])
    ]
    const stop_reason = isCut ? "max_tokens" : calls.length > 0 ? "tool_use" : "end_turn"
    return [
      { type: "message_start", message: { usage: { input_tokens: tokens } } },
      ...blocks.flatMap(([content_block, ...deltas], index) => [
        { type: "content_block_start", index, content_block },
        ...deltas.map((delta) => ({ type: "content_block_delta", index, delta }))
      ]),
      { type: "message_delta", delta: { stop_reason }, usage: { output_tokens: 10 } },
      { type: "message_stop" }
    ]
  }
}

/** A model of each protocol, as `--model` takes it, that has that protocol's strictest rules. */
export const MODELS = ["openai:gpt-5.4", "responses:gpt-6-luna", "anthropic:claude-sonnet-5-5"]

/**
 * `script(step, request)` gives `{ text, calls, isCut }`, or `{ status, message }` for an error. Steps count the
 * replies so far. A request for a summary is answered without the script. `cacheMisses` holds each step whose request
 * did not start with the whole of the request before.
 */
export const strictVendor = Effect.fnUntraced(function* (script) {
  const seen = { refusals: [], cacheMisses: [], summaries: 0, steps: 0 }
  let before = []

  const respond = (response, request, count) => {
    const { body, raw } = request
    const broken = ruleBrokenBy(request)
    if (broken) seen.refusals.push(broken)
    const isSummary = !body.tools && /summar/i.test(prefixOf(body).slice(0, 2).join())
    const reply = broken
      ? { status: 400, message: broken }
      : isSummary
        ? { text: `Summary ${++seen.summaries}.` }
        : script(seen.steps, request)
    if (reply.status) return always({ error: { message: reply.message, code: reply.code } }, reply.status)(response)
    if (!isSummary) {
      const prefix = prefixOf(body)
      if (before.some((item, at) => item !== prefix[at])) seen.cacheMisses.push(seen.steps)
      before = prefix
      seen.steps++
    }
    const calls = (reply.calls ?? []).map(({ name, ...args }, index) => ({
      id: `call_${count}_${index}`,
      name,
      json: JSON.stringify(args)
    }))
    const whole = { thought: `Thought ${count}.`, text: "One moment.", ...reply, calls }
    streaming(response).end(sse(...writers[protocolOf(request)](whole, body, Math.ceil(raw.length / 4))))
  }
  const { baseUrl, requests } = yield* serve(respond)
  return Object.assign(seen, { baseUrl, requests })
})
