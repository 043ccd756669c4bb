/**
 * A user's program, which is copied beside each version: `desk.ts write|die|carry-on STORE`. The release writes
 * sessions and then dies in a tool, and today's build carries them on. Only `carryOn` may use what the release lacks.
 */
import { Effect, Layer, Schedule, Schema, Stream } from "effect"
import { Tool } from "effect/ai"
import { Agent, Capstan, Plugin, Turn, Verdict } from "effect-capstan"
import { Approvals } from "effect-capstan/agent"
import { Router } from "effect-capstan/channel"
import { textOf, TurnState } from "effect-capstan/core"
import { Demo } from "effect-capstan/provider"
import { JsonlTapeStore, PostgresTapeStore, SqliteTapeStore, Tapes, TapeStore } from "effect-capstan/tape"
import { Test } from "effect-capstan/testing"
import assert from "node:assert/strict"
import { readFileSync, writeFileSync } from "node:fs"

const [phase = "", where = ""] = process.argv.slice(2)
const namespace = "default"
const idOf = (session: string) => ({ namespace, session })
const turns = TurnState.durable("turns", Schema.Finite, 0)
const ran: Array<string> = []

/** While the tool runs, a second message is queued behind it. Then the process is killed. */
let shipping: Effect.Effect<unknown> = Effect.void

const desk = Plugin.make("desk")
  .sidecar("notes")
  .contentKind("hours", "Open from nine to five.")
  .tool(Tool.make("pay"), () => `paid ${ran.push("pay")}`)
  .tool(Tool.make("ship"), () => Effect.as(shipping, `shipped ${ran.push("ship")}`))
  .tool(Tool.make("count"), () => Turn.use(({ state }) => Effect.succeed(`turn ${state.get(turns)}`)))
  .tool(Tool.make("notes"), () =>
    Turn.use(({ tape }) => Effect.map(tape.sidecar("notes").read(), (all) => `${all.length} notes`))
  )
  .agent(Agent.make({ name: "clerk" }), { tool: "clerk" })
  .guard("ask", ({ tool }) => (tool.name === "pay" ? Verdict.ask("Money") : Verdict.allow))
  .buildPrompt("count", ({ state }) => state.set(turns, state.get(turns) + 1))
  .saveState("note", ({ output }) => Turn.use(({ tape }) => tape.sidecar("notes").append(output)))

const agents = [Agent.make({ name: "desk", plugins: [desk] })]

/** It calls the tool that the user names, and repeats the result. */
const model = Demo.layer({
  script: ({ messages, purpose }) => {
    const last = messages.at(-1)!
    if (purpose === "summary") return "They spoke of marmalade."
    if (last.role === "tool") return `${last.status}: ${textOf(last.content)}`
    const name = ["pay", "ship", "count", "notes", "clerk"].find((name) => last.content === name)
    return name === undefined
      ? "Noted."
      : { calls: [{ name, arguments: name === "clerk" ? { task: "File it." } : {} }] }
  }
})

const say = (session: string, content: unknown, key?: string) => Capstan.processInbound({ content, session }, { key })

const stored = TapeStore.use((store) =>
  Effect.flatMap(Tapes.list(namespace), (all) =>
    Effect.forEach(all, ({ session }) => Effect.map(store.read(idOf(session)), (entries) => ({ session, entries })))
  )
)

const write = Effect.gen(function* () {
  yield* say("long", "我的订单 😀 is a teapot", "first")
  yield* say("long", [
    { type: "text", text: "Look." },
    { type: "image", mediaType: "image/png", data: "AAAA".repeat(1_000) }
  ])
  yield* say("long", "clerk")
  yield* Capstan.approve((yield* say("long", "pay")).pending[0]!.id, { by: "ada" })
  yield* Capstan.compact({ session: "long" })
  yield* say("long", "count")
  yield* say("waiting", "pay")
  yield* Approvals.answer((yield* say("answered", "pay")).pending[0]!.id, { approved: true })
  // The search fills the store's index.
  yield* Tapes.search("teapot", { namespace })
  writeFileSync("export.jsonl", yield* Stream.mkString(Tapes.export(idOf("long"))))
})

const die = Effect.gen(function* () {
  const router = yield* Router
  shipping = Effect.gen(function* () {
    yield* router.submit("count", idOf("killed"))
    writeFileSync("before.json", JSON.stringify(yield* Effect.provideContext(stored, services)))
    process.kill(process.pid, "SIGKILL")
  }).pipe(Effect.orDie)
  const services = yield* Effect.context<TapeStore>()
  yield* router.submit("ship", idOf("killed"))
  yield* router.idle(idOf("killed"))
}).pipe(Effect.provide(Router.layer({ recover: false })))

const answersIn = (session: string) =>
  Effect.map(Tapes.read(idOf(session)), (entries) =>
    entries
      .flatMap((entry) => (entry.kind === "message" && entry.message.role === "assistant" ? entry.message.content : []))
      .flatMap((part) => (part.type === "text" ? [part.text] : []))
  )

const untilAnswers = (session: string, count: number) =>
  Effect.repeat(answersIn(session), { schedule: Schedule.spaced(50), until: (all) => all.length >= count })

const carryOn = Effect.gen(function* () {
  const before: Effect.Success<typeof stored> = JSON.parse(readFileSync("before.json", "utf8"))
  const sessions = before.map(({ session }) => session)
  const verifyAll = Effect.forEach(sessions, (session) =>
    Effect.map(Tapes.verify(idOf(session)), ({ violations }) => assert.deepEqual(violations, [], session))
  )
  const replay = (session: string) =>
    Effect.flatMap(Stream.mkString(Tapes.export(idOf(session))), (text) => Test.replay({ agents }, text))
  const search = (word: string) =>
    Effect.map(Tapes.search(word, { namespace }), (hits) =>
      hits.map(({ entry, session }) => `${session} ${entry.kind}`)
    )

  assert.equal(sessions.length, 5, "four sessions and a child")
  assert.deepEqual((yield* Tapes.list(namespace)).map(({ session }) => session).toSorted(), sessions.toSorted())
  yield* verifyAll
  assert.deepEqual([yield* search("teapot"), yield* search("marmalade")], [["long message"], ["long anchor"]])
  assert.equal((yield* replay("long")).turns, 5)
  for (const session of ["waiting", "answered", "killed"]) assert.equal((yield* replay(session)).turns, 1)

  const [ask, ...others] = yield* Approvals.list()
  assert.deepEqual([ask?.session, others], ["waiting", []])
  assert.equal((yield* Capstan.approve(ask!.id)).output, "ok: paid 1")
  assert.equal((yield* Capstan.resume({ session: "answered" })).output, "ok: paid 2")

  yield* Tapes.import(Stream.make(readFileSync("export.jsonl", "utf8")), { namespace, as: "imported" })
  for (const session of ["long", "imported"]) {
    assert.equal((yield* say(session, "我的订单 😀 is a teapot", "first")).output, "Noted.")
    assert.equal(
      (yield* say(session, "count")).output,
      "ok: turn 6",
      "the state is kept, and the used key took no turn"
    )
    assert.match((yield* say(session, "notes")).output, /^ok: 7 notes/)
    assert.equal((yield* say(session, "clerk")).output, "ok: Noted.")
  }

  yield* Effect.gen(function* () {
    const [unknown, queued] = yield* untilAnswers("killed", 2)
    assert.match(`${unknown}\n${queued}`, /^unknown: [^]*\nok: turn \d$/)
    yield* Router.use((router) => router.submit("A timer.", { ...idOf("waiting"), at: Date.now() + 200 }))
    assert.deepEqual(yield* untilAnswers("waiting", 2), ["ok: paid 1", "Noted."])
    yield* Router.use((router) => router.drain("10 seconds"))
  }).pipe(Effect.provide(Router.layer()))
  assert.deepEqual(ran, ["pay", "pay"], "the tool that was killed does not run again")

  yield* verifyAll
  assert.equal((yield* replay("long")).turns, 8)
  const after = yield* stored
  for (const { entries, session } of before)
    assert.deepEqual(after.find((tape) => tape.session === session)?.entries.slice(0, entries.length), entries)
})

const leaseTimeout = "2 seconds"
const store =
  {
    sqlite: () => SqliteTapeStore.layer({ filename: "tapes.db", leaseTimeout }),
    jsonl: () => JsonlTapeStore.layer({ directory: "tapes" })
  }[where]?.() ?? PostgresTapeStore.layer({ url: where, leaseTimeout })

const program = Effect.gen(function* () {
  yield* phase === "write" ? write : phase === "die" ? die : carryOn
})

await Effect.runPromise(
  program.pipe(Effect.timeout("2 minutes"), Effect.provide(Layer.provide(Capstan.layer({ agents }), [store, model])))
)
