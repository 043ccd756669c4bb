import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Capstan, Plugin } from "effect-capstan"
import { MemoryTapeStore, requestAt, Tapes, TapeStore, violationsIn } from "effect-capstan/tape"
import { dyingAfter } from "../harness.ts"
import { id, inMemory, runtimeOn } from "./sessions.ts"

const start = (turn = "t", fields = {}) => ({ kind: "turn_started", turn, agent: "a", ...fields })
const end = (status = "done", turn = "t") => ({ kind: "turn_ended", turn, status })
const resume = (turn = "t") => ({ kind: "turn_resumed", turn })
const user = { kind: "message", message: { role: "user", content: "hi" } }
const step = (rewrite?) => ({
  kind: "model_call",
  durationMs: 0,
  usage: { inputTokens: 1, outputTokens: 1 },
  rewrite
})
const calls = {
  kind: "message",
  message: { role: "assistant", content: [{ type: "tool_call", id: "c", name: "n", arguments: "{}" }] }
}
const result = { kind: "message", message: { role: "tool", callId: "c", name: "n", status: "ok", content: "" } }
const finished = { kind: "tool_finished", callId: "d", name: "n", status: "ok", content: "" }
const run = (fields = {}) => ({ kind: "tool_started", callId: "c", name: "n", arguments: { a: 1 }, ...fields })
const ask = { ...run(), kind: "approval_requested", id: "q", reason: "", guards: [] }
const answer = (approved) => ({ kind: "approval_answered", id: "q", approved })
const opening = [start(), user, step()]
const called = [...opening, calls]
const check = (drafts) => violationsIn(drafts.map((draft, position) => ({ position, at: 0, ...draft })))

it.each([
  [1, /stands where entry 1 should/, [start(), { ...user, position: 2 }]],
  [1, /damaged/, [start(), { kind: "message" }]],
  [1, /hides entry 0/, [start(), { kind: "hidden", target: 0 }]],
  [1, /refers to entry 5/, [{ kind: "anchor", name: "n", keepFrom: 5 }]],
  [2, /no result/, [...called, step()]],
  [2, /not an open call/, [...called, result, result]],
  [2, /second result/, [...called, finished, finished]],
  [2, /Two open calls/, [...called, calls]],
  [3, /starts again/, [...called, run(), run()]],
  [3, /after its result/, [...called, result, run({ repeatable: true })]],
  [3, /before its approval/, [...called, ask, run()]],
  [3, /denied/, [...called, ask, answer(false), run()]],
  [3, /other arguments/, [...called, ask, answer(true), run({ arguments: { a: 2 } })]],
  [3, /another tool/, [...called, ask, answer(true), run({ name: "other" })]],
  [3, /answered twice/, [...called, ask, answer(false), answer(true)]],
  [4, /changes the system prompt/, [...opening, step({ by: [], system: "other" })]],
  [4, /changes the tools/, [...opening, step({ by: [], tools: [{ name: "n", parameters: {} }] })]],
  [4, /changes message 0/, [...called, result, step({ by: [], messages: [[1, 3]] })]],
  [4, /cannot be rebuilt/, [...opening, step({ by: ["p/h"], messages: [[0, 2]] })]],
  [4, /cannot be rebuilt/, [...opening, step({ by: ["p/h"], tools: ["unknown"] })]],
  [5, /before turn "t" has ended/, [start(), start("u")]],
  [5, /before turn "t" has ended/, [start(), resume()]],
  [5, /is not running/, [start(), end("done", "u")]],
  [5, /is not running/, [start(), end(), end()]],
  [5, /is resumed/, [start(), end(), resume()]],
  [5, /is resumed/, [start(), end("failed"), start("u"), end("failed", "u"), resume()]],
  [5, /outside any turn/, [start(), end(), user]],
  [6, /already started the turn at 0/, [start("t", { key: "k" }), end(), start("u", { key: "k" })]]
])("law %i is broken by the last entry: %s", (law, message, drafts) => {
  const position = drafts.at(-1).position ?? drafts.length - 1
  expect(check(drafts)).toEqual([{ law, position, message: expect.stringMatching(message) }])
  expect(check(drafts.slice(0, -1))).toEqual([])
})

it.each([
  ["a repeatable call starts again", [...called, run({ repeatable: true }), run({ repeatable: true })]],
  ["an answer comes between attempts", [...called, ask, end("waiting"), answer(true), resume(), run(), result, step()]],
  ["a hook rewrites one request", [...opening, step({ by: ["p/h"], system: "other" }), step()]],
  ["a message is hidden", [...opening, { kind: "hidden", target: 1 }, step()]],
  ["a summary is no step", [...opening, { ...step({ by: [], system: "other" }), purpose: "summary" }, step()]],
  ["a kind is unknown", [{ kind: "from_the_future" }, start()]]
])("no law is broken when %s", (_, drafts) => expect(check(drafts)).toEqual([]))

inMemory("every step's request is rebuilt, through hooks, anchors, kills and approvals", function* ({ store }) {
  let resident
  const meddling = Plugin.make("meddling")
    .contentKind("notes", () => resident)
    .reminder("r", (view) => (view.replies.length > 0 ? "Remember" : undefined))
    .beforeLlmCall("cut", (request) =>
      request.messages.length % 3 === 0 ? { ...request, maxTokens: 9, tools: request.tools.slice(1) } : request
    )
  const { say, requests, provide } = yield* runtimeOn(store, { plugins: [meddling], limits: { contextTokens: 2000 } })
  resident = "Resident"
  for (const text of ["echo", "a ".repeat(1500), "b ".repeat(1500), "c ".repeat(3300), "echo"]) yield* say(text)
  const { pending } = yield* say("pay")
  yield* Tapes.handoff(id(), { name: "while waiting" })
  yield* provide(Capstan.approve(pending[0].id))
  yield* say("one")
  yield* Tapes.handoff(id(), { name: "between turns" })
  resident = undefined
  yield* say("echo")
  const dying = yield* runtimeOn(dyingAfter(({ kind }) => kind === "tool_started")(store))
  yield* Effect.ignore(dying.say("echo"))
  const before = requests.length
  yield* provide(Capstan.resume(id()))

  const entries = yield* Tapes.read(id())
  const sent = requests.toSpliced(before, 0, ...dying.requests)
  expect(sent.some(({ purpose }) => purpose === "summary")).toBe(true)
  expect(entries.flatMap(({ position }) => requestAt(entries, position) ?? [])).toEqual(sent)
})

const long = (end) => ({ kind: "message", message: { role: "user", content: `${"x".repeat(100)}${end}` } })
const residents = { kind: "residents", contents: [{ kind: "k", content: "r" }] }

it.each([
  ["a late result", [...called, step(), result, step()], [6]],
  [
    "a transient message",
    [start(), { ...user, message: { ...user.message, transient: true } }, user, step(), step()],
    [4]
  ],
  [
    "resident content that lapses",
    [start(), residents, { kind: "anchor", name: "n" }, step(), end(), start("u"), step()],
    [6]
  ],
  [
    "a long message that differs at its end",
    [start(), long(1), step(), step({ by: [], messages: [long(2).message] })],
    [3]
  ],
  ["a long message that is sent again", [start(), long(1), step(), step({ by: [], messages: [long(1).message] })], []],
  [
    "a run past a hidden message",
    [
      ...opening,
      user,
      step({ by: ["p"], messages: [[0, 2]] }),
      { kind: "hidden", target: 1 },
      step({ by: ["p"], messages: [[0, 2]] })
    ],
    [6]
  ]
])("law 4 judges %s", (_, drafts, positions) =>
  expect(check(drafts).flatMap(({ law, position }) => (law === 4 ? position : []))).toEqual(positions)
)

it.effect("verify reads a page at a time", () =>
  Effect.gen(function* () {
    const reminded = step({ by: ["p/r"], messages: [[0, 1], user.message] })
    const turn = [start(), user, step(), calls, result, step(), reminded, end()]
    const store = yield* MemoryTapeStore.make
    const tape = Array.from({ length: 2000 }, (_, position) => ({ position, at: 0, ...turn[position % turn.length] }))
    yield* store.append(yield* store.acquire(id()), tape)
    const sizes = []
    const read = (...args) => Effect.tap(store.read(...args), ({ length }) => Effect.sync(() => sizes.push(length)))
    const verified = yield* Effect.provideService(Tapes.verify(id()), TapeStore, { ...store, read })
    expect(verified).toEqual({ length: 2000, violations: [] })
    expect(Math.max(...sizes)).toBe(257)
  })
)
