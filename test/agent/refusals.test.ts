import { expect, it } from "@effect/vitest"
import { Effect, Stream } from "effect"
import { Capstan, Plugin, Turn, Verdict } from "effect-capstan"
import { ProviderError } from "effect-capstan/core"
import { ModelCall } from "effect-capstan/stage"
import { call, Pay, reply, restarts, results, world } from "../harness.ts"

const refused = Stream.fail(new ProviderError({ reason: "invalid-request", message: "Refused" }))
const has = (request, text) => JSON.stringify(request.messages).includes(text)
const say = (text) =>
  Stream.make({ ...reply([{ type: "text", text }]), usage: { inputTokens: null, outputTokens: null } })
const limits = { contextTokens: 2_000 }
const fiveMore = (run) =>
  Effect.forEach([1, 2, 3, 4, 5], (n) => Effect.orElseSucceed(run(`hello ${n}`), (e) => e.message))

it.effect("a refused message in a nearly full context does not end the session", () => {
  const { run, provide } = world({ limits, script: (request) => (has(request, "BAD") ? refused : say("ok")) })
  return Effect.gen(function* () {
    yield* Effect.flip(run(`BAD ${"x".repeat(6_600)}`))
    expect((yield* fiveMore(run)).at(-1)).toBe("ok")
  }).pipe(provide)
})

it.effect("a reply that the provider refuses to take back does not end the session", () => {
  const { run, provide } = world({ script: (request, n) => (n === 0 ? "BAD" : has(request, "BAD") ? refused : "ok") })
  return Effect.gen(function* () {
    yield* run()
    expect((yield* fiveMore(run)).at(-1)).toBe("ok")
  }).pipe(provide)
})

it.effect("a message that only a later model refuses does not end the session", () =>
  Effect.gen(function* () {
    const { open } = restarts()
    const before = open()
    yield* before.provide(before.run("BAD"))
    const after = open({ script: (request) => (has(request, "BAD") ? refused : "ok") })
    expect((yield* after.provide(fiveMore(after.run))).at(-1)).toBe("ok")
  })
)

it.effect("a hook's canned answer does not become the summary of the conversation", () => {
  let isOver = false
  const quota = Plugin.make("quota").beforeLlmCall("cap", () => (isOver ? ModelCall.finish("Over quota.") : undefined))
  const script = (request) => say(request.purpose === "summary" ? "The code is 7391." : "ok")
  const { run, provide, requests } = world({ limits, plugins: [quota], script })
  return Effect.gen(function* () {
    yield* run(`The code is 7391. ${"x".repeat(5_000)}`)
    isOver = true
    yield* run("y".repeat(1_600))
    isOver = false
    yield* run("What is the code?")
    expect(requests.at(-1).messages[0].content.slice(0, 80)).toContain("7391")
  }).pipe(provide)
})

it.effect("an anchor that keeps from before the last one gives the same context after a restart", () =>
  Effect.gen(function* () {
    const marks = Plugin.make("marks").saveState("mark", ({ envelope }) =>
      Turn.use(({ tape }) => {
        if (envelope.content === "two") return tape.append({ kind: "anchor", name: "a" })
        return envelope.content === "three" ? tape.append({ kind: "anchor", name: "b", keepFrom: 0 }) : Effect.void
      })
    )
    const { open } = restarts()
    const [first, second] = [open({ plugins: [marks] }), open({ plugins: [marks] })]
    yield* first.provide(Effect.forEach(["one", "two", "three", "four"], (text) => first.run(text)))
    yield* second.provide(second.run("five"))
    const before = first.requests.at(-1).messages
    expect(second.requests[0].messages.slice(0, before.length)).toEqual(before)
  })
)

it.effect("resuming a turn whose prompt is hidden sends no empty request", () => {
  const hide = Plugin.make("hide").saveState("prompt", ({ status }) =>
    Turn.use(({ tape }) =>
      status === "failed"
        ? tape.append({ kind: "hidden", target: tape.entries.find(({ kind }) => kind === "message").position })
        : Effect.void
    )
  )
  const { run, provide, requests } = world({
    plugins: [hide],
    script: (request) => (has(request, "BAD") ? refused : "ok")
  })
  return Effect.gen(function* () {
    yield* Effect.flip(run("BAD"))
    yield* Effect.exit(Capstan.resume({ session: "s" }))
    expect(requests.map(({ messages }) => messages.length)).not.toContain(0)
  }).pipe(provide)
})

it.effect("resident content stays word for word through compaction, a wait and a restart in one turn", () =>
  Effect.gen(function* () {
    let version = 0
    const p = Plugin.make("p")
      .contentKind("notes", ({ previous }) => previous ?? `notes ${++version}`)
      .tool(Pay, () => "paid")
      .guard("ask", () => Verdict.ask("Sure?"))
    const script = (request) =>
      has(request, "pay now") && results(request).length === 0 ? call("pay", { amount: 1 }) : say("ok")
    const { open, read } = restarts()
    const [first, second] = [open({ limits, plugins: [p], script }), open({ limits, plugins: [p], script })]
    yield* first.provide(first.run("x".repeat(5_000)))
    const { pending } = yield* Effect.flip(first.provide(first.run(`pay now ${"y".repeat(1_600)}`)))
    expect((yield* read()).some(({ kind }) => kind === "anchor")).toBe(true)
    yield* second.provide(Capstan.approve(pending[0].id))
    expect(second.requests[0].messages[0]).toEqual(first.requests.at(-1).messages[0])
  })
)
