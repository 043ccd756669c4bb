/**
 * Writes test/fixtures/format-N for the current format: one session, with every kind of entry, in each durable store
 * and as an export. Run it with `node --conditions=effect-capstan-source scripts/fixtures.ts`.
 */
import { Effect, Layer, Schema, Stream } from "effect"
import { Tool } from "effect/ai"
import { Agent, Capstan, Plugin, Turn, Verdict } from "effect-capstan"
import { Approvals, Decision } from "effect-capstan/agent"
import { Router } from "effect-capstan/channel"
import { TurnState } from "effect-capstan/core"
import { Demo } from "effect-capstan/provider"
import { ToolCall } from "effect-capstan/stage"
import { JsonlTapeStore, SqliteTapeStore, Tapes } from "effect-capstan/tape"
import { mkdirSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { FORMAT_VERSION } from "../src/tape/TapeStore.ts"

const folder = join(import.meta.dirname, `../test/fixtures/format-${FORMAT_VERSION}`)
const id = { namespace: "default", session: "s" }
const turns = TurnState.durable("turns", Schema.Finite, 0)

const desk = Plugin.make("desk")
  .sidecar("notes")
  .contentKind("hours", "Open from nine to five.")
  .tool(Tool.make("pay"), () => "paid")
  .tool(Tool.make("inner"), () => "found")
  .tool(Tool.make("outer"), () => Effect.map(ToolCall.invoke("inner", {}), ({ content }) => content))
  .controlTool(Tool.make("stop"), () => () => Decision.finish("Stopped."))
  .agent(Agent.make({ name: "clerk" }), { tool: "clerk" })
  .guard("ask", ({ tool }) => (tool.name === "pay" ? Verdict.ask("Money") : Verdict.allow))
  .buildPrompt("count", ({ state }) => state.set(turns, state.get(turns) + 1))
  .saveState("note", ({ output }) => Turn.use(({ tape }) => tape.sidecar("notes").append(output)))

const model = Demo.layer({
  script: ({ messages }) => {
    const { role, content } = messages.at(-1)!
    const name = ["pay", "outer", "stop", "clerk"].find((name) => role === "user" && content === name)
    return name === undefined
      ? "Noted."
      : { calls: [{ name, arguments: name === "clerk" ? { task: "File it." } : {} }] }
  }
})

const say = (content: string, key?: string) => Capstan.processInbound({ content, session: id.session }, { key })

const session = Effect.gen(function* () {
  yield* say("我的订单 😀", "first")
  yield* say("outer")
  yield* say("stop")
  yield* say("clerk")
  yield* Capstan.approve((yield* say("pay")).pending[0]!.id, { by: "ada" })
  yield* Approvals.answer((yield* say("pay")).pending[0]!.id, { approved: true })
  const routed = Router.use((router) => Effect.andThen(router.submit("Never mind.", id), router.idle(id)))
  yield* Effect.provide(routed, Router.layer({ recover: false }))
  yield* Tapes.handoff(id, { name: "phase", summary: "One payment is made.", state: { order: 7 } })
  yield* Tapes.fork(id, { as: "fork" })
  yield* Capstan.processInbound({ content: "From the fork.", session: "fork" })
  yield* Tapes.merge({ ...id, session: "fork" })
  yield* say("A mistake.")
  const mistake = (yield* Tapes.read(id)).findLast((entry) => entry.kind === "message" && entry.message.role === "user")
  yield* Tapes.hide(id, mistake!.position)
  // It ends waiting, with the answer still in its inbox.
  yield* Approvals.answer((yield* say("pay")).pending[0]!.id, { approved: true })
  return yield* Stream.mkString(Tapes.export(id))
})

const Live = Capstan.layer({ agents: [Agent.make({ name: "test", plugins: [desk] })] }).pipe(Layer.provide(model))
const text = await Effect.runPromise(Effect.provide(session, Live))

rmSync(folder, { recursive: true, force: true })
mkdirSync(folder, { recursive: true })
writeFileSync(join(folder, "export.jsonl"), text)
// The search leaves SQLite's index filled, so that it is part of the fixture.
const copy = Effect.andThen(Tapes.import(Stream.make(text), id), Tapes.search("payment", id))
await Effect.runPromise(Effect.provide(copy, SqliteTapeStore.layer({ filename: join(folder, "sqlite/tapes.db") })))
await Effect.runPromise(Effect.provide(copy, JsonlTapeStore.layer({ directory: join(folder, "jsonl") })))
