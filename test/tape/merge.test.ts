import { expect } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Capstan, Plugin } from "effect-capstan"
import { TurnState } from "effect-capstan/core"
import { tapes } from "effect-capstan/builtin"
import { requestAt, Tapes } from "effect-capstan/tape"
import { call, dyingAfter } from "../harness.ts"
import { failure, id, inMemory, onStores, runtimeOn } from "./sessions.ts"

const fork = Tapes.fork(id(), { as: "f" })
const merge = Tapes.merge(id("f"))
const positionOf = (text, session) =>
  Effect.map(Tapes.read(id(session)), (all) => all.find(({ message }) => message?.content === text).position)
const sentIn = (session) =>
  Effect.map(Tapes.read(id(session)), (all) => all.flatMap(({ position }) => requestAt(all, position) ?? []))

onStores("a fork has the turns, sidecar entries and keys up to its cut", function* ({ say, context, notes }) {
  const { turnId } = yield* say("one", "s", { key: "k" })
  yield* Effect.forEach(["two", "pay"], (text) => say(text))
  expect(yield* Tapes.fork(id(), { at: turnId })).toMatchObject({ session: "s.fork-1", turn: turnId })
  expect((yield* say("one", "s.fork-1", { key: "k" })).turnId).toBe(turnId)
  expect([yield* notes("s.fork-1"), yield* context("s.fork-1")]).toEqual([["one"], ["one"]])
  expect(yield* context((yield* Tapes.fork(id())).session)).toEqual(["one", "two"])
  expect((yield* Tapes.fork(id(), { at: yield* positionOf("one") })).turn).toBe(turnId)
  expect(yield* failure(Tapes.fork(id(), { at: yield* positionOf("pay") }))).toMatch(/is not complete/)
  for (const at of ["nope", 999]) expect(yield* failure(Tapes.fork(id(), { at }))).toMatch(/^NotFound/)
  for (const as of ["s", ""]) expect(yield* failure(Tapes.fork(id(), { as }))).toMatch(/^InvalidInput/)
})

onStores("a merge takes completed turns, each once, with their sidecars and keys", function* (runtime) {
  const { say, context, notes, requests } = runtime
  yield* say("one")
  yield* fork
  yield* say("parent", "s", { key: "both" })
  yield* Effect.ignore(say("fail", "f"))
  const { turnId } = yield* say("echo", "f", { key: "k" })
  yield* say("twin", "f", { key: "both" })
  const { pending } = yield* say("pay", "f")
  expect(yield* merge).toEqual({ parent: "s", turns: 3, left: 1 })
  const once = yield* Tapes.read(id())
  expect([yield* merge, yield* Tapes.read(id())]).toEqual([{ parent: "s", turns: 0, left: 1 }, once])
  expect((yield* say("echo", "s", { key: "k" })).turnId).toBe(turnId)
  yield* Capstan.approve(pending[0].id)
  expect(yield* merge).toEqual({ parent: "s", turns: 1, left: 0 })
  expect(yield* sentIn("s")).toEqual(requests)
  const said = ["one", "parent", "fail", "echo", "twin", "pay"]
  expect([(yield* notes()).slice(0, 6), yield* context()]).toEqual([said, said])
  expect(yield* notes((yield* Tapes.fork(id(), { at: turnId })).session)).toEqual(said.slice(0, 4))
})

inMemory("a merge is refused unless the parent is the same one, and between turns", function* ({ say, store }) {
  yield* say("one")
  yield* fork
  yield* say("two", "f")
  expect(yield* failure(Tapes.merge(id()))).toMatch(/is not a fork/)
  yield* say("pay")
  expect(yield* failure(merge)).toMatch(/is waiting/)
  const dying = yield* runtimeOn(dyingAfter(({ kind }) => kind === "tool_started")(store))
  yield* Effect.ignore(dying.say("echo"))
  expect(yield* failure(merge)).toMatch(/was cut short/)
  yield* Tapes.reset(id())
  expect(yield* failure(merge)).toMatch(/^NotFound/)
  yield* say("one")
  expect(yield* failure(merge)).toMatch(/no longer starts with/)
})

inMemory("a hidden entry finds its target, even one merged earlier", function* ({ say, context }) {
  yield* Effect.forEach(["one", "two"], (text) => say(text))
  yield* fork
  yield* Effect.forEach([["parent"], ["three", "f"], ["four", "f"]], ([text, session]) => say(text, session))
  yield* merge
  for (const text of ["one", "four"]) yield* Tapes.hide(id("f"), yield* positionOf(text, "f"))
  yield* merge
  expect(yield* context()).toEqual(["two", "parent", "three"])
})

const handingOff = {
  plugins: [tapes],
  script: ({ messages }) =>
    messages.at(-1).content === "go" ? call("tape.handoff", { name: "n", summary: "S" }) : "ok"
}

inMemory("a fork's anchor holds in a parent that has said nothing since", function* ({ store }) {
  const { say, context, requests } = yield* runtimeOn(store, handingOff)
  yield* say("one")
  yield* fork
  yield* Effect.forEach(["two", "three", "go"], (text) => say(text, "f"))
  yield* merge
  const entries = yield* Tapes.read(id())
  const { keepFrom, turnFrom, request } = entries.find(({ kind }) => kind === "anchor")
  expect([turnFrom, request.position, keepFrom].map((position) => entries[position])).toMatchObject([
    { kind: "turn_started" },
    { message: { content: "go" } },
    { message: { role: "assistant" } }
  ])
  expect(entries.filter(({ rewrite }) => rewrite)).toEqual([])
  expect(yield* sentIn("s")).toEqual(requests)
  expect(yield* context()).toEqual([expect.stringMatching(/S$/), "go"])
})

inMemory("a fork's anchor does not take the parent's own turns out of context", function* ({ store }) {
  const { say, context, requests } = yield* runtimeOn(store, handingOff)
  yield* say("one")
  yield* fork
  yield* say("parent")
  yield* say("go", "f")
  yield* Tapes.hide(id("f"), (yield* Tapes.read(id("f"))).find(({ kind }) => kind === "anchor").position)
  yield* merge
  expect(yield* sentIn("s")).toEqual(requests)
  expect(yield* context()).toEqual(["one", "parent", "go"])
})

inMemory("merged steps still give the requests that were sent, whatever the parent's setup", function* ({ store }) {
  const talking = (text) =>
    Plugin.make("talk")
      .contentKind("notes", text)
      .reminder("r", () => "Remember")
  const first = yield* runtimeOn(store, { system: "A", plugins: [talking("a")] })
  const second = yield* runtimeOn(store, { system: "B", plugins: [talking("b"), tapes] })
  yield* first.say("one")
  yield* fork
  yield* second.say("parent")
  yield* first.say("echo", "f")
  yield* merge
  yield* second.say("after")
  expect(yield* sentIn("s")).toEqual([
    first.requests[0],
    second.requests[0],
    ...first.requests.slice(1),
    second.requests[1]
  ])
})

inMemory("a state key that the parent has changed stays the parent's", function* ({ store }) {
  const setting = Plugin.make("setting").buildPrompt("set", ({ envelope, state }) => {
    for (const [name, value] of Object.entries(JSON.parse(envelope.content))) {
      state.set(TurnState.durable(name, Schema.String, ""), value)
    }
  })
  const { say } = yield* runtimeOn(store, { plugins: [setting] })
  yield* say('{"a":"base","b":"base","c":"base"}')
  yield* fork
  yield* say('{"a":"parent","b":"parent"}')
  yield* say('{"b":"fork","c":"fork"}', "f")
  yield* merge
  expect((yield* say("{}")).state.toJSON()).toMatchObject({ a: "parent", b: "parent", c: "fork" })
})
