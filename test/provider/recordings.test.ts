import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { callsOf, textOf } from "../../src/core/Message.ts"
import {
  always,
  anthropic,
  ask,
  build,
  cannedClient,
  chat,
  connect,
  responses,
  result,
  serve,
  split,
  user
} from "./loopback.ts"

const material = process.env.CAPSTAN_TEST_MATERIAL
const read = (...path) => readFileSync(join(material, "wire", ...path))
const list = (folder, ending) => {
  if (!material) return []
  const names = readdirSync(join(material, "wire", folder)).filter((name) => name.endsWith(ending))
  if (names.length === 0) throw new Error(`No recordings in ${folder}`)
  return names
}

const finishes = { end_turn: "stop", tool_use: "tool_calls", max_tokens: "length", incomplete: "length", null: "stop" }

const parsed = (text) => {
  try {
    return JSON.parse(text || "{}")
  } catch {
    return text
  }
}

const check = (heard, expected) => {
  expect(heard.reasoning).toBe(expected.reasoning)
  if (expected.error) {
    expect(heard.reply).toBeUndefined()
    expect(heard.error.message).toContain(expected.error)
    return
  }
  expect(heard.error).toBeUndefined()
  const { finish, message, usage } = heard.reply
  if (expected.finish === "refusal") expect(heard.text).toMatch(/blocked/)
  else expect(heard.text).toBe(expected.text + (expected.refusal ?? ""))
  expect(textOf(message.content)).toBe(heard.text)
  const thoughts = message.content.filter((part) => part.type === "reasoning")
  expect(thoughts.map((part) => part.text).join("")).toBe(expected.reasoning)
  expect(callsOf(message).map(({ id, name, arguments: text }) => ({ id, name, arguments: parsed(text) }))).toEqual([
    ...expected.toolCalls,
    ...(expected.incompleteToolCalls ?? [])
  ])
  const completed = expected.toolCalls.length > 0 ? "tool_calls" : "stop"
  expect(finish).toBe(expected.refusal ? "refusal" : ({ ...finishes, completed }[expected.finish] ?? expected.finish))
  expect(usage).toMatchObject({ inputTokens: expected.inputTokens, outputTokens: expected.outputTokens })
  if (expected.cachedInputTokens) expect(usage.cacheReadTokens).toBe(expected.cachedInputTokens)
  expect(message.content.flatMap((part) => part.phase ?? [])).toEqual(expected.phases ?? [])
}

describe("recorded provider traffic", () => {
  if (!material) it.skip("needs CAPSTAN_TEST_MATERIAL")

  for (const [folder, protocol] of Object.entries({
    "chat-completions": chat,
    "anthropic-messages": anthropic,
    responses
  })) {
    for (const name of list(folder, ".sse")) {
      const bytes = read(folder, name)
      const expected = JSON.parse(read(folder, name.replace(".sse", ".expected.json")))
      // Thinking that a server counts only in the total is output too.
      const total = Number([...bytes.toString().matchAll(/"total_tokens": ?(\d+)/g)].at(-1)?.[1])
      if (total > expected.inputTokens + expected.outputTokens) expected.outputTokens = total - expected.inputTokens

      it.live(`${folder}/${name} is read, and its blobs go back only to its model`, () =>
        Effect.gen(function* () {
          const { model, server } = yield* connect(protocol, always(bytes))
          const heard = yield* ask(model)
          check(heard, expected)
          if (expected.error) return
          const stored = JSON.parse(JSON.stringify(heard.reply.message))
          const messages = [user("Hello"), stored, ...callsOf(stored).map(({ id }) => result(id, "ok"))]
          yield* ask(model, { messages })
          yield* ask(model, { messages, model: "another" })
          // Responses has no use for a summary that comes with nothing encrypted.
          const isSummaryOnly = folder === "responses" && !expected.signatures && !bytes.includes("reasoning_text")
          const reasoning = expected.reasoning && !isSummaryOnly ? [JSON.stringify(expected.reasoning)] : []
          for (const blob of [...reasoning, ...(expected.signatures ?? []), ...(expected.redactedThinking ?? [])]) {
            expect(server.requests[1].raw).toContain(blob)
            expect(server.requests[2].raw).not.toContain(blob)
          }
        })
      )

      it.live(`${folder}/${name} reads the same however it is split, and never succeeds when cut`, () =>
        Effect.gen(function* () {
          let pieces
          const { baseUrl } = yield* serve(always("The canned client was not used", 500))
          const layer = protocol.layer({ model: "m", baseUrl })
          const model = yield* build(
            Layer.provide(
              layer,
              cannedClient(() => pieces)
            )
          )
          const crlf = Buffer.from(`\ufeff${bytes.toString().replaceAll("\n", "\r\n")}`)
          for (const [body, longest] of [
            [bytes, bytes.length < 4000 ? 1 : 24],
            [crlf, 61],
            [bytes, 200],
            [bytes, 900]
          ]) {
            pieces = split(body, longest + 6, longest)
            check(yield* ask(model), expected)
          }
          const ending = bytes
            .toString("latin1")
            .search(/"(finish|stop)_reason": ?"\w|\[DONE\]|event: error|response\.(completed|incomplete)/)
          for (const share of [0, 0.002, 0.3, 0.7, 1]) {
            pieces = [bytes.subarray(0, Math.floor(ending * share))]
            expect((yield* ask(model)).error).toMatchObject({ reason: "incomplete" })
          }
        })
      )
    }
  }

  for (const name of list("responses", ".requests.json")) {
    it.live(`responses/${name}: what goes back is what the real server accepted`, () =>
      Effect.gen(function* () {
        const [first, second] = JSON.parse(read("responses", name))
        const accepted = second.input.slice(first.input.length)
        const { model, server } = yield* connect(responses, always(read("responses", name.replace(/req.*/, "sse"))))
        const { message } = (yield* ask(model)).reply
        const outputs = accepted.filter(({ type }) => type === "function_call_output")
        yield* ask(model, { messages: [user("Hello"), message, ...outputs.map((o) => result(o.call_id, o.output))] })
        const essence = ({
          type = "message",
          role,
          phase,
          encrypted_content,
          call_id,
          name,
          output,
          arguments: json
        }) => [type, role, phase, encrypted_content, call_id, name, output, json && JSON.parse(json)].filter(Boolean)
        expect(server.requests[1].body.input.slice(1).map(essence)).toEqual(accepted.map(essence))
      })
    )
  }

  for (const name of list("errors", ".json")) {
    it.live(`errors/${name} has its class`, () =>
      Effect.gen(function* () {
        const { body, dialect, expected, headers, status } = JSON.parse(read("errors", name))
        const { model } = yield* connect(
          dialect === "anthropic-messages" ? anthropic : chat,
          always(body, status, headers)
        )
        const { error } = yield* ask(model, { maxTokens: 10 })
        expect(error).toMatchObject({ reason: expected, status })
        expect(error.message).toContain(JSON.parse(body).error.message.replace(/\s+/g, " ").slice(0, 200))
      })
    )
  }
})
