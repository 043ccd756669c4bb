import { expect, it } from "@effect/vitest"
import { Effect, Layer, Stream } from "effect"
import { Tool } from "effect/ai"
import { Capstan, Plugin, Verdict } from "effect-capstan"
import { ProviderError } from "effect-capstan/core"
import { BuildPrompt, Model, ModelCall, RunModel, ToolCall, ToolHandler } from "effect-capstan/stage"
import { reportOn, requestAt, Tapes, violationsIn } from "effect-capstan/tape"
import { asking, bank } from "../agent/family.ts"
import { call, reply, restarts, tape, world } from "../harness.ts"

const id = { namespace: "default", session: "s" }
const p = Plugin.make("p")
const last = Effect.map(reportOn(id), ({ report }) => report)
const callsOn = Effect.map(tape(), (entries) => entries.filter(({ kind }) => kind === "model_call"))
const all = Effect.flatMap(
  callsOn,
  Effect.forEach(({ position }) => Effect.map(reportOn(id, position), ({ report }) => report))
)
const changes = ({ parts }) => parts.map(({ change, label }) => `${change} ${label}`)
const why = ({ prefix: { broken } }) => broken && [broken.at, ...broken.causes.map(({ text }) => text)]

it.effect("a step that only adds breaks nothing, whatever reminder ended the one before", () => {
  const { run, provide } = world({ plugins: [p.reminder("r", () => "Be brief.")] })
  return Effect.gen(function* () {
    yield* run("a")
    yield* run("b")
    const [first, second] = yield* all
    expect(first.prefix).toBeUndefined()
    expect([second.prefix.parts, second.prefix.previous, why(second)]).toEqual([2, first.position, undefined])
    expect(second.rewrite).toMatchObject({ by: ["p/r"], parts: [{ change: "added", label: "reminder" }] })
    expect((yield* Effect.flip(reportOn(id, first.position + 1))).message).toContain(
      `The nearest: ${first.position} and ${second.position}.`
    )
  }).pipe(provide)
})

const rewriting = (change) => ({ plugins: [p.beforeLlmCall("x", (request) => ({ ...request, ...change(request) }))] })
const hidePrompt = Effect.flatMap(tape(), (entries) => Tapes.hide(id, entries.find(({ message }) => message).position))

it.effect.each([
  { now: { system: "New" }, says: ["the system prompt", "The agent's system prompt changed"] },
  { now: { plugins: [bank().plugin] }, says: ["the tools", "The agent's tools changed"] },
  { was: { plugins: [bank().plugin] }, says: ["the tools", "The agent's tools changed"] },
  { now: rewriting(() => ({ system: "Now" })), says: ["the system prompt", "p/x rewrote this request"] },
  { was: rewriting(() => ({ system: "Then" })), says: ["the system prompt", "p/x rewrote the request before"] },
  {
    now: rewriting(({ messages }) => ({ messages: messages.slice(1) })),
    says: ["message 1", "p/x rewrote this request"]
  },
  {
    now: rewriting(() => ({ model: "big" })),
    says: ["the model", "p/x rewrote the model, so it changed from test:model to test:big"]
  },
  { between: hidePrompt, now: rewriting(() => ({ maxTokens: 5 })), says: ["message 1", "Entry 2 was hidden"] },
  { between: Tapes.handoff(id, { name: "n" }), says: ["message 1", 'The anchor "n" started the context again'] }
])("names what broke the prefix: $says", ({ between = Effect.void, now = {}, says, was = {} }) =>
  Effect.gen(function* () {
    const { open } = restarts()
    const [before, after] = [open(was), open(now)]
    yield* before.provide(Effect.andThen(before.run("a"), between))
    const report = yield* after.provide(Effect.andThen(after.run("b"), last))
    expect(why(report)).toEqual(says)
    expect(report.request).toEqual(after.requests[0])
  })
)

it.effect("a part that has changed has a diff, even where its text is the same", () => {
  let data = "AAAA"
  const image = () => [{ role: "user", content: [{ type: "image", mediaType: "image/png", data }] }]
  const { run, provide } = world(rewriting(() => ({ messages: image() })))
  return Effect.gen(function* () {
    yield* run()
    data = "BBBB"
    yield* run()
    const report = yield* last
    expect(changes(report)).toEqual(["same system", "changed user"])
    expect(report.parts[1].diff).toMatch(/^-.*AAAA.*\n\+.*BBBB/m)
  }).pipe(provide)
})

const failing = (reason) => Stream.fail(new ProviderError({ reason, message: "No." }))
const unmetered = (text) =>
  Stream.make({ ...reply([{ type: "text", text }]), usage: { inputTokens: null, outputTokens: 1 } })

it.effect("a step that failed hides no change from the one after it", () =>
  Effect.gen(function* () {
    const { open } = restarts()
    const [before, after] = [open(), open({ system: "New", script: [failing("invalid-request"), "ok"] })]
    yield* before.provide(before.run("a"))
    const reports = yield* after.provide(
      Effect.flip(after.run("b")).pipe(Effect.andThen(after.run("c")), Effect.andThen(all))
    )
    expect(reports[2].prefix.previous).toBe(reports[0].position)
    expect(why(reports[2])).toEqual(["the system prompt", "The agent's system prompt changed"])
  })
)

it.effect("names the fallback that answered, as the model and as why the cache missed", () => {
  const answering = (model) =>
    Stream.make({ ...reply([]), message: { role: "assistant", content: [{ type: "text", text: "ok" }], model } })
  const primary = [answering("a:main"), failing("invalid-request"), answering("a:main")]
  const fallbacks = [{ id: "b:spare", stream: () => answering("b:spare") }]
  const model = Layer.succeed(Model, { id: "a:main", stream: () => primary.shift(), fallbacks })
  return Effect.gen(function* () {
    for (const content of ["a", "b", "c"]) yield* Capstan.processInbound({ session: "s", content })
    const reports = yield* all
    expect(reports.map(({ model }) => model)).toEqual(["a:main", "b:spare", "a:main"])
    expect(reports.slice(1).map(why)).toEqual([
      ["the model", "b:spare answered in place of a:main, so the model changed from a:main to b:spare"],
      ["the model", "b:spare answered in place of a:main, so the model changed from b:spare to a:main"]
    ])
  }).pipe(Effect.provide(Layer.provide(Capstan.layer(), model)))
})

it.effect("rebuilds every request: a summary, one that is halved, and each smaller one tried after a refusal", () => {
  let summaries = 0
  const script = ({ messages, purpose }) => {
    if (purpose === "summary") return summaries++ === 0 ? failing("context-overflow") : "SUMMARY"
    return JSON.stringify(messages).includes("BAD") ? failing("invalid-request") : unmetered("ok")
  }
  const { run, provide, requests } = world({
    script,
    limits: { contextTokens: 2_000 },
    plugins: [p.contentKind("k", "K")]
  })
  return Effect.gen(function* () {
    for (const text of ["a", "b", "c", "d", "e"]) yield* run(text.repeat(1_800))
    for (const text of ["BAD", "BAD again", "BAD still", "fine"]) yield* Effect.ignore(run(text))
    const [entries, calls] = [yield* tape(), yield* callsOn]
    expect(summaries).toBeGreaterThan(1)
    expect(calls.filter(({ error, purpose, rewrite }) => error && rewrite && !purpose)).not.toEqual([])
    expect((yield* all).map(({ request }) => request)).toEqual(requests)
    expect(calls.map(({ position }) => requestAt(entries, position))).toEqual(requests)
    expect(violationsIn(entries)).toEqual([])
  }).pipe(provide)
})

const doubling = p.beforeToolCall("double", ({ arguments: { amount } }) => ToolCall.proceed({ amount: amount * 2 }))
const guard = (name, verdict) => Plugin.make(name).guard("g", () => verdict)
const doubled = { written: '{"amount":1}', rewrittenBy: ["p/double"] }

it.effect.each([
  { plugins: [guard("a", Verdict.allow)], verdicts: ["a/g allow"], arguments: { amount: 2 }, status: "ok" },
  {
    plugins: [guard("a", Verdict.allow), asking, guard("b", Verdict.deny("No.")), guard("c", Verdict.allow)],
    verdicts: ["a/g allow", "asking/pay ask", "b/g deny"],
    arguments: { amount: 2 },
    status: "denied",
    reason: 'Denied by the guard "b/g": No.'
  },
  {
    plugins: [asking, guard("b", Verdict.allow)],
    verdicts: ["asking/pay ask", "b/g allow"],
    arguments: { amount: 2 },
    status: "ok"
  },
  {
    plugins: [asking, Plugin.make("q").beforeToolCall("no", () => ToolCall.deny("No."))],
    verdicts: [],
    answeredBy: "q/no",
    status: "denied"
  },
  {
    plugins: [Plugin.make("q").around(ToolCall, "memo", () => Effect.succeed({ status: "ok", content: "known" }))],
    verdicts: [],
    answeredBy: "q/memo",
    status: "ok"
  }
])("says who had a say in a call: $verdicts $answeredBy", ({ plugins, verdicts, ...fate }) => {
  const { run, provide } = world({
    plugins: [bank().plugin, doubling, ...plugins],
    script: [call("pay", { amount: 1 }), "ok"]
  })
  return Effect.gen(function* () {
    yield* Effect.catchTag(run(), "Waiting", ({ pending }) => Capstan.approve(pending[0].id))
    const [{ calls }] = yield* all
    expect(calls).toMatchObject([{ ...doubled, ...fate }])
    expect(calls[0].verdicts.map(({ guard, verdict }) => `${guard} ${verdict}`)).toEqual(verdicts)
  }).pipe(provide)
})

it.effect("a step that nothing rewrote or stopped records none of this", () => {
  const { run, provide } = world({ plugins: [bank().plugin, asking], script: [call("echo", { text: "a" }), "ok"] })
  return Effect.gen(function* () {
    yield* run()
    const [start, ...rest] = yield* tape()
    expect(start.guards).toEqual({ tool: ["asking/pay"] })
    expect(JSON.stringify(rest)).not.toMatch(/asking|stopped|rewrit|transcript|replacedBy|answeredBy|unsent/)
  }).pipe(provide)
})

const ticking = () => {
  let ticks = 0
  return () => `It is ${++ticks}.`
}
const inSystem = (name, say) =>
  Plugin.make(name).beforeLlmCall("x", (request) => ({ ...request, system: `${request.system}\n${say()}` }))
const inMessages = (name, change) =>
  Plugin.make(name).beforeLlmCall("x", (request) => ({ ...request, messages: change(request.messages) }))
const note = (content) => ({ role: "user", content })
const polite = inSystem("polite", () => "Be kind.")
const leading = inMessages("lead", (messages) => [note("Hello."), ...messages])

it.effect.each([
  { by: (say) => [p.systemPrompt("clock", say), polite], says: "p/clock changed its part of the system prompt" },
  { by: (say) => [inSystem("clock", say), polite], says: "clock/x rewrote this request" },
  { by: (say) => [inSystem("zclock", say), polite], says: "zclock/x rewrote this request" },
  { by: (say) => [p.contentKind("time", say), leading], says: 'The resident content "time" changed' },
  {
    by: (say) => [inMessages("clock", (all) => [note(say()), ...all]), leading, p.reminder("r", say)],
    says: "clock/x rewrote this request"
  },
  {
    by: (say) => [inMessages("cut", (all) => all.slice(-1)), inMessages("tail", (all) => [...all, note(say())])],
    says: "cut/x rewrote this request"
  }
])("blames only the contribution whose part changed: $says", ({ by, says }) => {
  const { run, provide } = world({ system: "Own.", plugins: by(ticking()) })
  return Effect.gen(function* () {
    for (const text of ["a", "b", "c"]) yield* run(text)
    expect(why(yield* last).slice(1)).toEqual([says])
  }).pipe(provide)
})

it.effect("says that a tape without marks does not know who made a change", () => {
  const wrap = (store) => ({
    ...store,
    append: (lease, entries, consume) =>
      store.append(
        lease,
        entries.map(({ edits: _, ...rest }) => rest),
        consume
      )
  })
  const { run, provide } = restarts().open({ wrap, plugins: [p.systemPrompt("clock", ticking()), polite] })
  return Effect.gen(function* () {
    for (const text of ["a", "b"]) yield* run(text)
    expect(why(yield* last).slice(1)).toEqual([
      "The agent's system prompt changed",
      "polite/x rewrote this request, and the tape does not say who made this change"
    ])
  }).pipe(provide)
})

const saying = (text) => reply([{ type: "text", text }])
const mappingReply = (change) =>
  p.around(ModelCall, "x", (request, next) =>
    Stream.map(next(request), (event) => (event.kind === "reply" ? change(event) : event))
  )

it.effect.each([
  { plugin: p.beforeLlmCall("x", () => ModelCall.finish("No.")), says: { unsent: true, answeredBy: "p/x", cost: 0 } },
  { plugin: p.around(ModelCall, "x", () => Stream.make(saying("No."))), says: { unsent: true, answeredBy: "p/x" } },
  { plugin: p.around(ModelCall, "x", () => failing("invalid-request")), says: { unsent: true, cost: 0 } },
  { plugin: mappingReply(() => saying("Other.")), says: { replacedBy: ["p/x"] } },
  { plugin: mappingReply(structuredClone), says: {} }
])("says when a request or a reply was not the model's: $says", ({ plugin, says }) => {
  const copying = Plugin.make("a").around(ModelCall, "copy", (request, next) =>
    Stream.map(next(request), (each) => ({ ...each }))
  )
  const { run, provide } = world({ plugins: [copying, plugin, Plugin.make("z").afterLlmCall("look", () => {})] })
  return Effect.gen(function* () {
    yield* Effect.ignore(run())
    const { answeredBy, cost, replacedBy, unsent } = yield* last
    expect({ answeredBy, cost, replacedBy, unsent }).toEqual(says)
  }).pipe(provide)
})

it.effect("a request that a hook answered is in no cache", () => {
  const hook = p.beforeLlmCall("x", ({ messages }) =>
    messages.at(-1).content === "b" ? ModelCall.finish("No.") : undefined
  )
  const { run, provide } = world({ plugins: [hook] })
  return Effect.gen(function* () {
    for (const text of ["a", "b", "c"]) yield* run(text)
    const [first, second, third] = yield* all
    expect([second.prefix, third.prefix.previous]).toEqual([undefined, first.position])
  }).pipe(provide)
})

const masked = (result) => ({ ...result, content: "***" })
const vault = Plugin.make("vault").tool(Tool.make("key"), () => "SECRET")
const idle = Plugin.make("idle")
  .toolResultTransform("copy", (result) => ({ ...result }))
  .afterToolCall("look", () => {})
  .buildPrompt("pass", () => {})
  .around(BuildPrompt, "pass", (input, next) => next({ ...input }))

it.effect.each([
  { of: "result", plugins: [p.afterToolCall("x", () => ToolCall.replace("***"))] },
  { of: "result", plugins: [p.toolResultTransform("x", masked)] },
  { of: "result", plugins: [p.toolResultTransform("x", () => Effect.fail("broken"))] },
  { of: "result", plugins: [p.around(ToolCall, "x", (input, next) => Effect.map(next(input), masked))] },
  { of: "result", plugins: [p.around(ToolHandler, "x", (input, next) => Effect.map(next(input), masked))] },
  { of: "user", plugins: [p.buildPrompt("x", () => "***")] },
  {
    of: "user",
    plugins: [p.around(BuildPrompt, "x", (input, next) => next({ ...input, envelope: { content: "***" } }))]
  },
  { of: "user", plugins: [p.around(RunModel, "x", (input, next) => next({ ...input, prompt: "***" }))] },
  { of: "user", host: [Layer.succeed(BuildPrompt, () => Effect.succeed("***"))], by: "(a stage's Layer)" }
])("names who replaced a $of, and records no original: %#", ({ by = "p/x", host, of, plugins = [] }) => {
  const { run, provide } = world({ host, plugins: [vault, idle, ...plugins], script: [call("key"), "ok"] })
  return Effect.gen(function* () {
    yield* run("PRIVATE")
    const [{ calls }, { parts }] = yield* all
    const replaced = parts.flatMap(({ label, replacedBy }) => (replacedBy ? [[label.split(" ")[0], replacedBy]] : []))
    expect(replaced).toEqual([[of, [by]]])
    expect(calls[0].replacedBy).toEqual(of === "result" ? [by] : undefined)
    expect(JSON.stringify(yield* tape())).not.toContain(of === "result" ? "SECRET" : "PRIVATE")
  }).pipe(provide)
})
