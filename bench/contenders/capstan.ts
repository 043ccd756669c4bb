/**
 * Capstan with its defaults, five hooks and a guard. This folder is a package of its own, so it reaches the public
 * API by the files that `exports` names.
 */
import * as Tool from "effect/ai/Tool"
import * as Arr from "effect/Array"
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
import { ModelCall, ToolCall } from "../../src/stage/index.ts"
import {
  type Draft,
  MemoryTapeStore,
  messagesOf,
  readTape,
  SqliteTapeStore,
  Tapes,
  TapeStore
} from "../../src/tape/index.ts"
import type { Rig } from "../Benchmark.ts"
import type { Add, Contender, History, Open } from "../Contender.ts"
import { API_KEY, CONTEXT_TOKENS, MAX_STEPS, MODEL, SYSTEM, TOOL } from "../mock/script.ts"

const namespace = "bench"
const AGENT = "adder"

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

/** A message, with the entries that a real turn leaves around it. */
const draftsOf = ({ role, content }: History[number], index: number): ReadonlyArray<Draft> => {
  const turn = `given-${Math.floor(index / 2)}`
  return role === "user"
    ? [
        { kind: "turn_started", turn, agent: AGENT },
        { kind: "message", message: { role, content } }
      ]
    : [
        { kind: "model_call", durationMs: 1, usage: { inputTokens: 10, outputTokens: 5 }, finish: "stop" },
        { kind: "message", message: { role, content: [{ type: "text", text: content }] } },
        { kind: "turn_ended", turn, status: "done" }
      ]
}

const give = Effect.fnUntraced(function* (session: string, history: History) {
  const store = yield* TapeStore
  const lease = yield* store.acquire({ namespace, session })
  const entries = history.flatMap(draftsOf).map((draft, position) => ({ position, at: Date.now(), ...draft }))
  for (const batch of Arr.chunksOf(entries, 500)) yield* store.append(lease, batch)
}, Effect.scoped)

/** How many middleware to add around each stage. They only count their calls. */
interface Wrapping {
  readonly model?: number
  readonly tool?: number
}

const open = async (
  store: Layer.Layer<TapeStore, unknown>,
  { baseUrl }: Rig,
  add: Add,
  { model: aroundModel = 0, tool: aroundTool = 0 }: Wrapping = {}
): Promise<Contender> => {
  const seen = { requests: 0, replies: 0, calls: 0, results: 0, saves: 0, verdicts: 0, wrapped: 0 }
  const note = (what: keyof typeof seen, happened = true) => {
    if (happened) seen[what]++
  }
  let plugin = Plugin.make("bench")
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
  for (let added = 0; added < aroundModel; added++) {
    plugin = plugin.around(ModelCall, `model-${added}`, (request, next) => (note("wrapped"), next(request)))
  }
  for (let added = 0; added < aroundTool; added++) {
    plugin = plugin.around(ToolCall, `tool-${added}`, (call, next) => (note("wrapped"), next(call)))
  }
  const agent = Agent.make({
    name: AGENT,
    system: SYSTEM,
    plugins: [plugin],
    budget: { steps: MAX_STEPS },
    limits: { contextTokens: CONTEXT_TOKENS }
  })
  const model = ChatCompletions.layer({ model: MODEL, baseUrl, apiKey: Redacted.make(API_KEY) })
  const runtime = ManagedRuntime.make(Capstan.layer({ agents: [agent] }).pipe(Layer.provide([store, model])))
  await runtime.context()

  let sessions = 0
  return {
    session: async (history) => {
      const session = `session-${sessions++}`
      if (history.length > 0) await runtime.runPromise(give(session, history))
      return (content, onText) =>
        runtime.runPromise(
          Stream.runForEach(agent.stream({ content, session }, { namespace }), (event) =>
            event.kind === "text" ? Effect.sync(() => onText(event.delta)) : Effect.void
          )
        )
    },
    search: async (word) => (await runtime.runPromise(Tapes.search(word, { namespace }))).length,
    close: () => runtime.dispose(),
    check: async ({ given, toolCalls, turns }) => {
      const stored = await runtime.runPromise(storedMessages)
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
          wrapped: aroundModel * steps + aroundTool * toolCalls,
          stored: given + 2 * steps
        }
      )
    }
  }
}

export const inMemory =
  (wrapping?: Wrapping): Open =>
  (rig, add) =>
    open(MemoryTapeStore.layer, rig, add, wrapping)

export const onSqlite: Open = (rig, add) =>
  open(SqliteTapeStore.layer({ filename: join(rig.folder, "tapes.db") }), rig, add)
