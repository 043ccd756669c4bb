import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { histories, image, mediaMessages, textMessages } from "./histories.ts"
import { always, anthropic, ask, assistant, call, chat, chunk, connect, result, sse, user } from "./loopback.ts"

const tools = [{ name: "fs.read", parameters: { type: "object", properties: { path: { type: "string" } } } }]

/** The bodies that a server receives for these requests. */
const sent = Effect.fnUntraced(function* (protocol, requests, options = {}) {
  const { model, server } = yield* connect(protocol, undefined, options)
  for (const request of requests) yield* ask(model, request)
  return server.requests.map(({ body }) => body)
})

const expectWellFormed = (value) =>
  JSON.stringify(value, (_, field) => (typeof field === "string" && expect(field.isWellFormed()).toBe(true), field))

const expectCalls = (calls) => {
  expect(new Set(calls.map(({ id }) => id)).size).toBe(calls.length)
  for (const { id, input, name } of calls) {
    expect(id).toMatch(/^[A-Za-z0-9]{9}$/)
    expect(name).toMatch(/^[\w-]{1,64}$/)
    expect(input.constructor).toBe(Object)
    expectWellFormed(input)
  }
}

describe("any history is one that a strict server accepts", () => {
  const requests = histories([...textMessages, ...mediaMessages], 150).map((messages) => ({ messages, tools }))

  it.live("Chat Completions", () =>
    Effect.gen(function* () {
      for (const { messages } of yield* sent(chat, requests, { dialect: { alternate: true } })) {
        expectWellFormed(messages)
        expect(messages.map(({ role }) => role[0]).join("")).toMatch(/^u(au|at+)*$/)
        const calls = messages.flatMap((message) => message.tool_calls ?? [])
        expectCalls(calls.map(({ function: f, id }) => ({ id, name: f.name, input: JSON.parse(f.arguments) })))
        let awaited = []
        for (const { content, role, tool_call_id, tool_calls = [] } of messages) {
          if (tool_calls.length === 0) expect(Array.isArray(content) ? content : content.trim()).not.toHaveLength(0)
          if (role === "tool") expect([tool_call_id, typeof content]).toEqual([awaited.shift(), "string"])
          else {
            expect(awaited).toEqual([])
            awaited = tool_calls.map(({ id }) => id)
          }
        }
        expect(awaited).toEqual([])
      }
    })
  )

  it.live("Anthropic", () =>
    Effect.gen(function* () {
      for (const body of yield* sent(anthropic, requests)) {
        const { messages } = body
        const ofType = (type, blocks) => blocks.filter((block) => block.type === type)
        const blocks = messages.flatMap(({ content }) => content)
        expectWellFormed(messages)
        expect(messages.map(({ role }) => role[0]).join("")).toMatch(/^u(au)*$/)
        expectCalls(ofType("tool_use", blocks))
        expect(ofType("thinking", blocks)).toEqual([])
        expect(ofType("tool_result", blocks)).toHaveLength(ofType("tool_use", blocks).length)
        for (const { text } of ofType("text", blocks)) expect(text).toMatch(/\S/)
        for (const block of blocks) if (block.is_error) expect(JSON.stringify(block)).not.toContain('"image"')
        messages.forEach(({ content }, at) => {
          expect(content).not.toHaveLength(0)
          ofType("tool_use", content).forEach(({ id }, n) => expect(messages[at + 1].content[n].tool_use_id).toBe(id))
        })
        expect(JSON.stringify(body).split("cache_control").length - 1).toBeLessThanOrEqual(4)
      }
    })
  )
})

for (const protocol of [chat, anthropic]) {
  describe(protocol.name, () => {
    const step = [user("Look"), assistant([call("aaaaaaaaa")]), result("aaaaaaaaa", [image])]

    it.live("reads a message and a list of tools only the first time that they are sent", () =>
      Effect.gen(function* () {
        let reads = 0
        const counted = (object, field) =>
          new Proxy(object, { get: (target, key) => ((reads += key === field ? 1 : 0), target[key]) })
        const request = { messages: step.map((m) => counted(m, "content")), tools: [counted(tools[0], "parameters")] }
        const { model } = yield* connect(protocol)
        yield* ask(model, request)
        expect(reads).toBeGreaterThan(0)
        reads = 0
        yield* ask(model, { ...request, messages: [...request.messages, user("More")] })
        expect(reads).toBe(0)
      })
    )

    it.live("sends the image in a result, and keeps a result whose call was trimmed away", () =>
      Effect.gen(function* () {
        const [whole, trimmed] = yield* sent(protocol, [{ messages: step }, { messages: [result("x", "42 rows")] }])
        expect(JSON.stringify(whole)).toContain(image.data)
        expect(trimmed.messages).toMatchObject([{ role: "user" }])
        expect(JSON.stringify(trimmed)).toContain("42 rows")
      })
    )

    it.live("describes every tool as an object, under its wire name", () =>
      Effect.gen(function* () {
        const union = { anyOf: [{ properties: { k: { const: 1 } } }, { properties: { k: { const: 2 }, v: {} } }] }
        const odd = [
          { name: "a.b", parameters: { not: { type: "null" } } },
          { name: "c", parameters: union }
        ]
        const [body] = yield* sent(protocol, [{ tools: odd }])
        expect(
          body.tools.map((t) => (t.function ? [t.function.name, t.function.parameters] : [t.name, t.input_schema]))
        ).toEqual([
          ["a_b", { type: "object", properties: {} }],
          ["c", { type: "object", properties: { k: { anyOf: [{ const: 1 }, { const: 2 }] }, v: {} } }]
        ])
      })
    )
  })
}

describe("Anthropic", () => {
  it.live("puts cache breakpoints on the tools, the system prompt, and this request's and the last one's end", () =>
    Effect.gen(function* () {
      const said = assistant([{ type: "text", text: "ok" }])
      const messages = [user("1"), said, user("2"), said, user("3")]
      const [body] = yield* sent(anthropic, [{ system: "Be brief.", tools, messages, toolChoice: "required" }])
      const marked = (block) => block.cache_control?.type === "ephemeral"
      expect([body.tools[0], body.system[0]].map(marked)).toEqual([true, true])
      expect(body.messages.map(({ content }) => marked(content[0]))).toEqual([false, false, true, false, true])
      expect(body.tool_choice).toEqual({ type: "any" })
    })
  )

  it.live("keeps a transient message out of the cache", () =>
    Effect.gen(function* () {
      const [body] = yield* sent(anthropic, [{ messages: [user("1"), { ...user("Reminder"), transient: true }] }])
      expect(body.messages[0].content.map((block) => "cache_control" in block)).toEqual([true, false])
    })
  )

  it.live("lowers its default output limit for a model that cannot write that much", () =>
    Effect.gen(function* () {
      const { model, server } = yield* connect(anthropic, (response, { body }) =>
        body.max_tokens > 4096
          ? always({ error: { message: `max_tokens: ${body.max_tokens} > 4096, which is the maximum` } }, 400)(response)
          : response.end(anthropic.start + anthropic.end)
      )
      expect((yield* ask(model)).text).toBe("Hi")
      expect((yield* ask(model, { maxTokens: 5000 })).error.reason).toBe("invalid-request")
      expect(server.requests.map(({ body }) => body.max_tokens)).toEqual([16384, 4096, 5000])
    })
  )
})

describe("reasoning goes back as it came, and only to its model", () => {
  const block = (index, content_block) => ({ type: "content_block_start", index, content_block })
  const thinking = { type: "thinking", thinking: " SECRET\n", signature: "SECRET==" }
  const redacted = { type: "redacted_thinking", data: "SECRET" }
  const details = [{ type: "reasoning.encrypted", data: "SECRET", id: "p1" }]
  const extra_content = { google: { thought_signature: "SECRET" } }
  const called = (more = {}) => ({ tool_calls: [{ id: "p1", function: { name: "f", arguments: "{}" }, ...more }] })
  const cases = {
    "thinking blocks": [anthropic, sse(block(1, thinking), block(2, redacted)), { content: [thinking, redacted, {}] }],
    reasoning_content: [chat, sse(chunk({ reasoning_content: " SECRET\n" })), { reasoning_content: " SECRET\n" }],
    reasoning_details: [
      chat,
      sse(chunk({ reasoning_details: details, ...called() })),
      { reasoning_details: details, ...called() }
    ],
    "a signed call": [chat, sse(chunk(called({ extra_content }))), called({ extra_content })]
  }
  for (const [name, [protocol, events, expected]] of Object.entries(cases)) {
    it.live(name, () =>
      Effect.gen(function* () {
        const { model, server } = yield* connect(protocol, always(events + protocol.start + protocol.end))
        const { message } = JSON.parse(JSON.stringify((yield* ask(model)).reply))
        const content = message.content.map((part) =>
          part.id ? { ...part, id: "aaaaaaaaa", providerId: part.id } : part
        )
        const messages = [user("Hello"), { ...message, content }]
        yield* ask(model, { messages })
        yield* ask(model, { messages, model: "another" })
        expect(server.requests[1].body.messages[1]).toMatchObject(expected)
        expect(server.requests[2].raw).not.toContain("SECRET")
      })
    )
  }
})

describe("a Chat Completions server's dialect", () => {
  const thought = { type: "reasoning", text: "hm", opaque: { field: "reasoning" } }
  const messages = [
    user("1"),
    user("2"),
    assistant([thought, call("aaaaaaaaa")], "openai:m"),
    result("aaaaaaaaa", "ok")
  ]
  const objections = {
    "Unsupported parameter: 'max_tokens' is not supported with this model.": (b) => b.max_completion_tokens !== 9,
    "Unrecognized request argument supplied: stream_options": (b) => "stream_options" in b,
    "Conversation roles must alternate user/assistant": (b) => b.messages[1].role === "user",
    "'messages.2' : property 'reasoning' is unsupported": (b) => "reasoning" in b.messages.at(-2),
    "reasoning_content is missing in assistant tool call message": (b) => !("reasoning_content" in b.messages.at(-2)),
    "Function call is missing a thought_signature": (b) => !b.messages.at(-2).tool_calls[0].extra_content
  }

  it.live("is learnt from its objections, and remembered", () =>
    Effect.gen(function* () {
      const { model, server } = yield* connect(chat, (response, { body }) => {
        const message = Object.keys(objections).find((message) => objections[message](body))
        always(message ? { error: { message } } : chat.start + chat.end, message ? 400 : 200)(response)
      })
      for (const requests of [7, 8]) {
        expect((yield* ask(model, { messages, maxTokens: 9 })).text).toBe("Hi")
        expect(server.requests).toHaveLength(requests)
      }
    })
  )

  it.live("is not changed by a rewording that did not help", () =>
    Effect.gen(function* () {
      const message = "max_tokens and max_completion_tokens are not supported"
      const { model, server } = yield* connect(chat, always({ error: { message } }, 400), { maxTokens: 9 })
      yield* Effect.all([ask(model), ask(model)])
      expect(server.requests.map(({ body }) => body.max_tokens)).toEqual([9, undefined, 9, undefined])
    })
  )

  it.live("is guessed from the model's name", () =>
    Effect.gen(function* () {
      const bodies = yield* sent(
        chat,
        ["gpt-5", "o3", "qwen3"].map((model) => ({ model, maxTokens: 9 }))
      )
      expect(
        bodies.map((body) =>
          Object.keys(body)
            .filter((name) => name.startsWith("max"))
            .join()
        )
      ).toEqual(["max_completion_tokens", "max_completion_tokens", "max_tokens"])
    })
  )
})
