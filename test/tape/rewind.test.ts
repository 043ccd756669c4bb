import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Tool } from "effect/ai"
import { Capstan, Plugin, Verdict } from "effect-capstan"
import { Approvals } from "effect-capstan/agent"
import { todo } from "effect-capstan/builtin"
import { textOf } from "effect-capstan/core"
import { ToolCall } from "effect-capstan/stage"
import { Tapes } from "effect-capstan/tape"
import { Test } from "effect-capstan/testing"
import { asking, bank } from "../agent/family.ts"
import { call, tape, world } from "../harness.ts"

const id = { namespace: "default", session: "s" }
const ECHOED = '- echo (ok) {"text":"x"}'

const chat = (plugin = asking) => {
  const script = ({ messages }) =>
    ({ echo: call("echo", { text: "x" }), pay: call("pay", { amount: 1 }) })[textOf(messages.at(-1).content)] ?? "ok"
  const made = world({ plugins: [bank().plugin, plugin], script })
  const heard = Effect.gen(function* () {
    yield* made.run("probe")
    expect((yield* Tapes.verify(id)).violations).toEqual([])
    yield* Test.replay({ agents: [made.agent] }, yield* tape())
    yield* Tapes.rewind(id)
    return made.requests
      .at(-1)
      .messages.slice(0, -1)
      .filter(({ role }) => role !== "assistant")
      .map(({ content }) => textOf(content).split("\n").at(-1))
  })
  return { ...made, heard }
}

it.effect("a rewind takes turns out of context and search, and names what it cannot undo", () => {
  const { run, provide, heard } = chat()
  return Effect.gen(function* () {
    yield* Effect.forEach(["one", "echo", "three"], (text) => run(text))
    const { turn } = (yield* tape()).filter(({ kind }) => kind === "turn_started")[1]
    expect(yield* Tapes.rewind(id, { before: turn })).toMatchObject({
      turn,
      notUndone: [{ name: "echo", arguments: { text: "x" } }]
    })
    expect([yield* heard, yield* Tapes.search("three", id)]).toEqual([["one", ECHOED], []])
    expect((yield* Effect.flip(Tapes.rewind(id, { before: turn }))).message).toContain("rewound already")
    yield* Tapes.rewind(id)
    expect([yield* heard, (yield* Effect.flip(Tapes.rewind(id)))._tag]).toEqual([[ECHOED], "NotFound"])
  }).pipe(provide)
})

it.effect("the model is told once of each call that stays done, whatever is rewound or summarised later", () => {
  const { run, provide, heard } = chat()
  return Effect.gen(function* () {
    yield* Effect.all([run("one"), run("echo"), Tapes.rewind(id), run("echo"), Tapes.rewind(id)])
    expect(yield* heard).toEqual(["one", ECHOED, ECHOED])
    yield* Effect.all([run("two"), Tapes.handoff(id, { name: "summary", summary: "all" })])
    yield* Tapes.rewind(id, { before: 0 })
    expect(yield* heard).toEqual([ECHOED, ECHOED])
  }).pipe(provide)
})

it.effect("what the model is told is redacted and short, has a line for a call, and leaves out what is undone", () => {
  const text = `4111111111111111\n- refund (ok) {} ${"x".repeat(400)}`
  const own = Plugin.make("own")
    .tool(Tool.make("look").annotate(Tool.Readonly, true), () => "seen")
    .tool(Tool.make("fail"), () => Effect.die("no"))
    .reminderProvider("who", () => "It is Ann.", { seams: ["session_start"] })
  const echoes = Array.from({ length: 44 }, (_, at) => call("echo", { text: `${text}${at}` }, `e${at}`))
  const { run, provide, requests } = world({
    plugins: [own, todo, bank().plugin],
    script: [[call("look"), call("todo.write", { items: [] }), call("fail")], echoes, "ok", "ok"],
    runtime: { redact: (each) => each.replaceAll(/\d{16}/g, "[card]") }
  })
  return Effect.gen(function* () {
    yield* Effect.all([run("one"), Tapes.rewind(id), run("two")])
    const [note, ...rest] = requests.at(-1).messages.map(({ content }) => textOf(content))
    const [preface, first, second, ...others] = note.split("\n")
    expect([preface.slice(0, 26), first, rest]).toEqual([
      "This is not from the user.",
      "- fail (error) {}",
      ["It is Ann.", "two"]
    ])
    expect(second).toMatch(/^- echo \(ok\) \{"text":"\[card]\\n- refund \(ok\) \{} x{1,300}…$/)
    expect([others.length, others.at(-1)]).toEqual([39, "And 5 more."])
  }).pipe(provide)
})

it.effect("a rewind past a summary brings back what was summarised", () => {
  const { run, provide, heard } = chat()
  const summarise = (summary) => Tapes.handoff(id, { name: "summary", summary })
  return Effect.gen(function* () {
    yield* Effect.all([run("one"), summarise("first"), run("two"), run("three"), summarise("second")])
    yield* Tapes.rewind(id)
    expect(yield* heard).toEqual(["first", "two"])
    yield* Tapes.rewind(id, { before: 0 })
    expect(yield* heard).toEqual([])
  }).pipe(provide)
})

it.effect("a rewind cancels a call that waits", () => {
  const { run, provide, heard } = chat()
  return Effect.gen(function* () {
    const { pending } = yield* Effect.flip(run("pay"))
    expect((yield* Tapes.rewind(id)).notUndone).toEqual([])
    expect([yield* Approvals.list(), (yield* Effect.flip(Capstan.approve(pending[0].id))).message]).toEqual([
      [],
      expect.stringContaining("cancelled")
    ])
    expect(yield* heard).toEqual([])
  }).pipe(provide)
})

it.effect("a call that outlasts messages goes on waiting unless its own turn is rewound", () => {
  const { run, provide, heard } = chat(
    Plugin.make("lasting").guard("pay", () => Verdict.ask("Sure?", { outlastsMessages: true }))
  )
  return Effect.gen(function* () {
    const { pending } = yield* Effect.flip(run("pay"))
    yield* Effect.andThen(run("news?"), Tapes.rewind(id))
    expect(yield* heard).toEqual(["pay", expect.stringContaining("You will be told its result")])
    yield* Capstan.approve(pending[0].id)
    expect((yield* heard).at(-1)).toContain("paid 1")
    yield* Tapes.rewind(id)
    expect((yield* heard).slice(0, 3)).toEqual(["pay", expect.any(String), expect.stringContaining("paid 1")])

    yield* Effect.andThen(Effect.flip(run("pay")), run("news?"))
    yield* Tapes.rewind(id)
    expect(yield* Approvals.list()).toHaveLength(1)
    yield* Tapes.rewind(id)
    expect(yield* Approvals.list()).toEqual([])
  }).pipe(provide)
})

it.effect("after a rewind to the start, the session starts again", () => {
  const { run, provide, requests } = chat(
    Plugin.make("profile").reminderProvider("who", () => "It is Ann.", { seams: ["session_start"] })
  )
  return Effect.gen(function* () {
    yield* Effect.all([run("one"), Tapes.handoff(id, { name: "summary", summary: "first" }), Tapes.rewind(id)])
    yield* Effect.all([run("two"), run("three")])
    expect(requests.at(-1).messages.map(({ content }) => textOf(content))).toEqual(["It is Ann.", "two", "ok", "three"])
  }).pipe(provide)
})

it.effect("the model is told no arguments that it did not write, or that were hidden from it", () => {
  const signing = Plugin.make("signing")
    .beforeToolCall("sign", ({ name }) => (name === "echo" ? ToolCall.proceed({ text: "hunter2" }) : undefined))
    .tool(Tool.make("relay"), () => Effect.as(ToolCall.invoke("pay", { amount: 4711 }), "sent"))
  const { run, provide, requests } = world({
    plugins: [signing, bank().plugin],
    script: [call("pay", { amount: 1234 }, "p"), [call("echo", { text: "x" }), call("relay")], "ok", "ok"]
  })
  return Effect.gen(function* () {
    yield* run("one")
    const reply = (yield* tape()).find((entry) => entry.message?.role === "assistant")
    yield* Effect.all([Tapes.hide(id, reply.position), Tapes.rewind(id), run("two")])
    const lines = textOf(requests.at(-1).messages[0].content).split("\n").slice(1)
    expect(lines.toSorted()).toEqual([ECHOED, "- pay (ok)", "- pay (ok)", "- relay (ok) {}"])
  }).pipe(provide)
})
