import { expect, it } from "@effect/vitest"
import { Schema } from "effect"
import { viewOf } from "../../src/agent/View.ts"
import { incremental } from "../../src/core/data/incremental.ts"
import { guess } from "../../src/provider/chat/Dialect.ts"
import { chatCompletions } from "../../src/provider/chat/encoder.ts"
import { messagesOf } from "../../src/tape/context/conversation.ts"

it("a list that grows is folded once, and one that is changed in any other way afresh", () => {
  let added = 0
  const sum = incremental({ start: () => ({ n: 0 }), add: (state, { n }) => (added++, (state.n += n)) })
  const list = Array.from({ length: 40 }, () => ({ n: 1 }))
  expect([sum(list.slice(0, 30)).n, sum(list).n, added]).toEqual([30, 40, 40])
  list[20] = { n: 2 }
  expect([sum(list).n, sum(list.slice(0, 30)).n]).toEqual([41, 31])
})

const image = { type: "image", mediaType: "image/png", data: "AAAA" }
const callOf = (id) => ({ type: "tool_call", id: `c${id}`, providerId: `f:${id % 3}`, name: "f", arguments: "{}" })
const said = (message) => ({ kind: "message", message })

/** Mostly what a loop records, with some of everything that it does not. */
const tapeOf = (choices) => {
  const open = []
  const result = (callId, content) => said({ role: "tool", callId, name: "f", status: "ok", content })
  return choices.map((choice, position) => {
    const draft = () => {
      if (choice === 0) return { kind: "hidden", target: position >> 1 }
      if (choice === 1) return { kind: "anchor", name: "a", summary: `s${position}`, keepFrom: 0 }
      if (choice === 2) return { kind: "turn_started", turn: `t${position}`, agent: "a" }
      if (choice === 3) return result("stray", "é")
      if (choice > 6 && open.length > 0) return result(open.shift().id, choice % 2 ? "ok" : [image])
      if (choice % 2 === 0) return said({ role: "user", content: `u${position}é` })
      open.push(callOf(position), callOf(position + 100))
      return said({ role: "assistant", model: "p:m", content: open.slice(-2) })
    }
    return { position, at: 1, ...draft() }
  })
}

const choices = Schema.Array(Schema.Int.check(Schema.isBetween({ minimum: 0, maximum: 40 }))).check(
  Schema.isMinLength(60)
)

it.prop(
  "as a tape grows, its view, its messages and their request are those of a copy that is seen for the first time",
  [choices],
  ([chosen]) => {
    const { encode } = chatCompletions({ model: "m", id: "p:m", body: {} }, { ...guess("m"), alternate: true })
    const workedOut = (entries) => {
      const messages = messagesOf(entries)
      return [viewOf(entries), messages, encode({ system: chosen[0] % 2 ? "s" : "", tools: [], messages })]
    }
    const tape = tapeOf(chosen)
    const prefixes = tape.map((_, index) => tape.slice(0, index + 1))
    const plain = ([view, messages, bytes]) => JSON.stringify([view, messages, JSON.parse(String(bytes))])
    const afresh = prefixes.map((entries) => plain(workedOut(structuredClone(entries))))
    expect(prefixes.map(workedOut).map(plain)).toEqual(afresh)
  },
  { arbitrary: { seed: 1, runs: 20 } }
)
