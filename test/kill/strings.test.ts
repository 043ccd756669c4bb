import { expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { Agent, Capstan, Plugin } from "effect-capstan"
import { ChatCompletions } from "effect-capstan/provider"
import { MemoryTapeStore, readTape, TapeStore } from "effect-capstan/tape"
import { Echo } from "../harness.ts"
import { environment } from "../provider/loopback.ts"
import { durable, lacks, POSTGRES, scratch } from "../tape/stores.ts"
import { messagesBy, ofKind } from "./checks.ts"
import { strictProvider } from "./provider.ts"

const texts = [
  "NUL \0 inside, and last \0",
  "\0",
  "high \ud83d alone",
  "\ude00 low first, and high last \ud83d",
  "lines\u2028and\u2029paragraphs\u0085\r\n\r",
  "astral 😀 𠮷 \u{10ffff}",
  "\ufeffmarks \ufffe\uffff e\u0301 \u202e",
  String.raw`escapes as text: \ud83d \\ud83d \u0000 "\"` + "\\\ud83d",
  Array.from({ length: 0x10000 }, (_, unit) => String.fromCharCode(unit)).join("")
]

const echo = Plugin.make("p").tool(Echo, ({ text }) => text)
const agent = Agent.make({ name: "echo", system: "Echo.", plugins: [echo], limits: { contextTokens: 1e6 } })

for (const backend of ["memory", "sqlite", "jsonl", POSTGRES])
  it.live.skipIf(lacks(backend))(`any string reads back from ${backend}, and a provider accepts it`, () =>
    Effect.gen(function* () {
      const memory = Layer.succeed(TapeStore, yield* MemoryTapeStore.make)
      const store = durable[backend]?.(yield* scratch) ?? memory
      let current
      const script = (_, step) => (step === 0 ? { calls: [{ name: "echo", text: current }] } : { text: current })
      const { baseUrl, requests, refusals } = yield* strictProvider(script, Infinity)
      const runtime = Layer.provide(Capstan.layer({ agents: [agent] }), [
        store,
        ChatCompletions.layer({ model: "strict", baseUrl })
      ])

      // Each turn opens the store anew, so that its request is made from what was stored.
      for (current of texts) {
        const turn = agent.run(current, { session: "s", key: current.slice(0, 100) })
        expect(yield* Effect.provide(Effect.andThen(turn, turn), runtime)).toBe(current)
      }
      const entries = yield* Effect.provide(readTape({ namespace: "default", session: "s" }), store)
      expect(ofKind(entries, "tool_started").map((entry) => entry.arguments.text)).toEqual(texts)
      expect(refusals).toEqual([])
      const sent = requests.at(-1).body.messages
      for (const role of ["user", "tool"]) {
        expect(messagesBy(entries, role).map(({ content }) => content)).toEqual(texts)
        const received = sent.filter((message) => message.role === role).map(({ content }) => content)
        expect(received).toEqual(texts.map((text) => text.toWellFormed()))
      }
    }).pipe(environment())
  )
