import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { callsOf } from "../../src/core/Message.ts"
import { always, anthropic, ask, chat, chunk, connect, sse } from "./loopback.ts"

const hear = (protocol, body) => Effect.flatMap(connect(protocol, always(body)), ({ model }) => ask(model))
const fragment = (index, id, name, written) => ({ index, id, function: { name, arguments: written } })
const _ = undefined

describe("Chat Completions tool calls", () => {
  const two = ['a f {"x":1}', 'b g {"y":2}']
  const cases = {
    interleaved: [
      [
        [0, "a", "f", '{"x"'],
        [1, "b", "g", '{"y"'],
        [0, _, _, ":1}"],
        [1, _, _, ":2}"]
      ],
      two
    ],
    "with no index": [
      [
        [_, "a", "f", '{"x"'],
        [_, _, _, ":1}"],
        [_, "b", "g", '{"y":2}']
      ],
      two
    ],
    "all at index 0": [
      [
        [0, "a", "f", '{"x":1}'],
        [0, "b", "g", '{"y"'],
        [0, _, _, ":2}"]
      ],
      two
    ],
    "with no ids": [
      [
        [0, "", "f", '{"x":1}'],
        [0, "", "f", '{"x":2}']
      ],
      [' f {"x":1}', ' f {"x":2}']
    ],
    "that share an id": [
      [
        [0, "a", "f", "{}"],
        [1, "a", "f", "{}"]
      ],
      ["a f {}", "a f {}"]
    ],
    "that repeat their id and name": [
      [
        [0, "a", "f", '{"x"'],
        [0, "a", "f", ":1}"]
      ],
      [two[0]]
    ],
    "with a new id on each fragment": [
      [
        [0, "a", "f", '{"x"'],
        [0, "z", _, ":1}"]
      ],
      [two[0]]
    ],
    "with a name in pieces": [
      [
        [0, "a", "fs_", ""],
        [0, _, "read", "{}"]
      ],
      ["a fs_read {}"]
    ],
    "with an object for arguments": [[[0, "a", "f", { x: 1 }]], [two[0]]],
    "that open with {}": [
      [
        [0, "a", "f", "{}"],
        [0, _, _, '{"x":1}']
      ],
      [two[0]]
    ],
    "that are restated whole": [
      [
        [0, "a", "f", '{"x"'],
        [0, _, _, ":1}"],
        [0, "a", "f", '{"x":1}']
      ],
      [two[0]]
    ]
  }
  for (const [name, [fragments, expected]] of Object.entries(cases)) {
    it.live(`are joined: ${name}`, () =>
      Effect.gen(function* () {
        const events = fragments.map((one) => chunk({ tool_calls: [fragment(...one)] }))
        const { reply } = yield* hear(chat, sse(...events) + chat.end)
        expect(callsOf(reply.message).map((call) => `${call.id} ${call.name} ${call.arguments}`)).toEqual(expected)
        expect(reply.finish).toBe("tool_calls")
      })
    )
  }

  it.live("are incomplete when the end mark follows half a call and no finish reason", () =>
    Effect.gen(function* () {
      const { error } = yield* hear(chat, sse(chunk({ tool_calls: [fragment(0, "a", "f", '{"x"')] }), "[DONE]"))
      expect(error.reason).toBe("incomplete")
    })
  )
})

describe("a reply is read", () => {
  const whole = { choices: [{ message: { content: "Hi" }, finish_reason: "stop" }] }
  const cases = {
    "with no end mark": [chat, sse(chunk({ content: "Hi" }, "stop"))],
    "with no blank lines": [chat, (chat.start + chat.end).replaceAll("\n\n", "\n")],
    "with no space after data:": [chat, (chat.start + chat.end).replaceAll("data: ", "data:")],
    "among heartbeats and nulls": [
      chat,
      `: hi\n\n${sse("ping", { choices: null, error: null })}${chat.start}${chat.end}`
    ],
    "once when its last chunk repeats it": [chat, chat.start + sse(whole, "[DONE]")],
    "from a Chat Completions server that does not stream": [chat, whole],
    "from a Messages server that does not stream": [anthropic, { content: [{ type: "text", text: "Hi" }] }],
    "past events and blocks of unknown kinds": [
      anthropic,
      sse({ type: "novel" }, { type: "content_block_start", index: 9, content_block: { type: "server_tool_use" } }) +
        anthropic.start +
        anthropic.end
    ]
  }
  for (const [name, [protocol, body]] of Object.entries(cases)) {
    it.live(name, () =>
      Effect.gen(function* () {
        const { reply, text } = yield* hear(protocol, body)
        expect([text, reply.finish, reply.message.content]).toEqual(["Hi", "stop", [{ type: "text", text: "Hi" }]])
      })
    )
  }
})

it.live("a refusal is text, even when the model gives no words", () =>
  Effect.gen(function* () {
    for (const [protocol, body, text] of [
      [chat, sse(chunk({ refusal: "No." }, "stop")), "No."],
      [chat, sse(chunk({}, "content_filter")), "The model refused to answer."],
      [anthropic, anthropic.end.replace("end_turn", "refusal"), "The model refused to answer."]
    ]) {
      const heard = yield* hear(protocol, body)
      expect(heard).toMatchObject({ text, reply: { finish: "refusal", message: { content: [{ text }] } } })
    }
  })
)

it.live("a finish reason that reports a failure is a retryable error", () =>
  Effect.gen(function* () {
    for (const word of ["error", "insufficient_system_resource"]) {
      expect((yield* hear(chat, chat.start + sse(chunk({}, word), "[DONE]"))).error.reason).toBe("server")
    }
  })
)

it.live("cached tokens are counted as input", () =>
  Effect.gen(function* () {
    const usage = { input_tokens: 1, cache_read_input_tokens: 10, cache_creation_input_tokens: 100, output_tokens: 5 }
    const { reply } = yield* hear(anthropic, anthropic.start + sse({ type: "message_delta", usage }) + anthropic.end)
    expect(reply.usage).toEqual({ inputTokens: 111, outputTokens: 5, cacheReadTokens: 10, cacheWriteTokens: 100 })
  })
)
