/**
 * Capstan with its defaults, five hooks and a guard. This folder is a package of its own, so it reaches the public
 * API by the files that `exports` names.
 */
import * as Tool from "effect/ai/Tool"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as ManagedRuntime from "effect/ManagedRuntime"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { deepStrictEqual } from "node:assert"
import { join } from "node:path"
import { Agent, Capstan, Plugin, Verdict } from "../../src/index.ts"
import { ChatCompletions } from "../../src/provider/index.ts"
import { MemoryTapeStore, messagesOf, readTape, SqliteTapeStore, TapeStore } from "../../src/tape/index.ts"
import type { Rig } from "../Benchmark.ts"
import type { Add, Contender, Open } from "../Contender.ts"
import { API_KEY, MODEL, SYSTEM, TOOL } from "../mock/script.ts"

const namespace = "bench"

const AddTool = Tool.make(TOOL.name, {
  description: TOOL.description,
  parameters: Schema.Struct({ a: Schema.Finite, b: Schema.Finite }),
  success: Schema.Finite
})

const storedMessages = Effect.gen(function* () {
  const store = yield* TapeStore
  let count = 0
  for (const { session } of yield* store.list(namespace)) {
    count += messagesOf(yield* readTape({ namespace, session })).length
  }
  return count
})

const open = async (store: Layer.Layer<TapeStore, unknown>, { baseUrl }: Rig, add: Add): Promise<Contender> => {
  const seen = { requests: 0, replies: 0, calls: 0, results: 0, saves: 0, verdicts: 0 }
  const note = (what: keyof typeof seen, happened = true) => {
    if (happened) seen[what]++
  }
  const plugin = Plugin.make("bench")
    .tool(AddTool, add)
    .beforeLlmCall("requests", () => note("requests"))
    .afterLlmCall("replies", (_request, { reply }) => note("replies", reply !== undefined))
    .beforeToolCall("calls", () => note("calls"))
    .afterToolCall("results", (_call, { status }) => note("results", status === "ok"))
    .saveState("saves", () => note("saves"))
    .guard("verdicts", () => {
      note("verdicts")
      return Verdict.allow
    })
  const agent = Agent.make({ name: "adder", system: SYSTEM, plugins: [plugin] })
  const model = ChatCompletions.layer({ model: MODEL, baseUrl, apiKey: Redacted.make(API_KEY) })
  const runtime = ManagedRuntime.make(Capstan.layer({ agents: [agent] }).pipe(Layer.provide([store, model])))
  await runtime.context()

  let sessions = 0
  return {
    session: () => {
      const sessionId = `session-${sessions++}`
      return (content, onText) =>
        runtime.runPromise(
          Stream.runForEach(agent.stream({ content, sessionId }, { namespace }), (event) =>
            event.kind === "text" ? Effect.sync(() => onText(event.delta)) : Effect.void
          )
        )
    },
    close: async ({ toolCalls, turns }) => {
      const stored = await runtime.runPromise(storedMessages)
      await runtime.dispose()
      const steps = turns + toolCalls
      deepStrictEqual(
        { ...seen, stored },
        {
          requests: steps,
          replies: steps,
          calls: toolCalls,
          results: toolCalls,
          saves: turns,
          verdicts: toolCalls,
          stored: 2 * steps
        }
      )
    }
  }
}

export const inMemory: Open = (rig, add) => open(MemoryTapeStore.layer, rig, add)

export const onSqlite: Open = (rig, add) =>
  open(SqliteTapeStore.layer({ filename: join(rig.folder, "tapes.db") }), rig, add)
