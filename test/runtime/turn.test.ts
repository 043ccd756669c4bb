import { expect, it } from "@effect/vitest"
import { Data, Deferred, Effect, Fiber, Layer, Stream } from "effect"
import { Agent, Capstan, Plugin, Turn } from "effect-capstan"
import { ProviderError, TurnState } from "effect-capstan/core"
import * as Stages from "effect-capstan/stage"
import { MemoryTapeStore, TapeStore } from "effect-capstan/tape"
import { call, Echo, kinds, Pay, results, scripted, tape, world } from "../harness.ts"

class Mine extends Data.TaggedError("Mine") {}
const refused = Stream.fail(new ProviderError({ reason: "authentication", message: "Bad key" }))
const echo = Plugin.make("echo").tool(Echo, ({ text }) => text)

it.effect("a runtime needs only a model", () =>
  Effect.gen(function* () {
    const result = yield* Capstan.processInbound({ content: "hi", channel: "cli", chatId: 7 })
    expect(result).toMatchObject({ session: "cli:7", status: "done", prompt: "hi", output: "hello" })
    expect(result.outbounds).toEqual([{ content: "hello", session: "cli:7", channel: "cli", chatId: 7 }])
  }).pipe(Effect.provide(Capstan.layer().pipe(Layer.provide(scripted(["hello"]).layer))))
)

it.effect("a turn is written as it goes, and the next one remembers it", () => {
  let during
  const spy = Plugin.make("spy").tool(Echo, () => Effect.map(tape(), (entries) => ((during = kinds(entries)), "x")))
  const { run, provide, requests } = world({ plugins: [spy], script: [call("echo", { text: "x" }), "one", "two"] })
  return Effect.gen(function* () {
    expect([yield* run("a"), yield* run("b")]).toEqual(["one", "two"])
    expect(during).toEqual(["turn_started", "setup", "user", "model_call", "assistant", "tool_started"])
    expect(kinds(yield* tape()).slice(6)).toEqual(
      "tool model_call assistant turn_ended turn_started user model_call assistant turn_ended".split(" ")
    )
    expect(requests[2].messages.slice(0, 3)).toEqual(requests[1].messages)
    expect(requests[2].tools).toBe(requests[0].tools)
  }).pipe(provide)
})

it.effect("sessions are fresh unless named, and belong to their namespace", () => {
  const { agent, provide, requests } = world()
  return Effect.gen(function* () {
    yield* Effect.all([agent.run("a"), agent.run("b")])
    for (const namespace of ["x", "y", "x"]) yield* agent.run("c", { session: "s", namespace })
    expect(requests.map((request) => request.messages.length)).toEqual([1, 1, 1, 1, 3])
  }).pipe(provide)
})

it.effect("turns on one session queue in arrival order", () => {
  const slow = (request) => Stream.unwrap(Effect.as(Effect.yieldNow, scripted(["ok"]).service.stream(request)))
  const { run, provide, requests } = world({ script: slow })
  return Effect.gen(function* () {
    yield* Effect.forEach(["a", "b", "c"], (text) => run(text), { concurrency: 3 })
    expect(requests[2].messages.map(({ content }) => content[0].text ?? content)).toEqual(["a", "ok", "b", "ok", "c"])
  }).pipe(provide)
})

it.effect("the stream gives each event, and ends with one final", () => {
  const { agent, provide } = world({ plugins: [echo], script: [call("echo", { text: "x" }), "done"] })
  return Effect.gen(function* () {
    const events = yield* Stream.runCollect(agent.stream("hi"))
    expect(events.map(({ kind }) => kind)).toEqual(["usage", "tool_call", "tool_result", "text", "usage", "final"])
    expect(events[1]).toMatchObject({ name: "echo", arguments: { text: "x" }, id: events[2].id })
    expect(events.at(-1)).toMatchObject({ text: "done", status: "done", pending: [], usage: { inputTokens: 20 } })
  }).pipe(provide)
})

it.effect("reasoning is streamed, and is no part of the answer", () => {
  const thought = Stream.make({ kind: "reasoning", delta: "Hm" })
  const { agent, provide } = world({ script: [Stream.concat(thought, scripted(["Yes"]).service.stream({}))] })
  return Effect.map(provide(Stream.runCollect(agent.stream("hi"))), (events) =>
    expect(events).toMatchObject([{ kind: "reasoning", delta: "Hm" }, { delta: "Yes" }, {}, { text: "Yes" }])
  )
})

it.effect("a failed turn streams its error and a final, then fails", () => {
  const { agent, provide } = world({ script: [refused] })
  return Effect.gen(function* () {
    const events = []
    const error = yield* Effect.flip(Stream.runForEach(agent.stream("hi"), (e) => Effect.sync(() => events.push(e))))
    expect(error.reason).toBe("authentication")
    expect(events).toMatchObject([
      { kind: "error", retrying: false, error: { kind: "provider", message: "Bad key" } },
      { kind: "final", status: "failed" }
    ])
  }).pipe(provide)
})

it.effect("closing the stream early stops the turn there, and leaves the session usable", () => {
  const seen = []
  const plugin = Plugin.make("p")
    .tool(Pay, () => void seen.push("paid"))
    .saveState("save", ({ status }) => void seen.push(status))
  const { agent, run, provide, requests } = world({ plugins: [plugin], script: [call("pay", { amount: 1 }), "next"] })
  return Effect.gen(function* () {
    const events = agent.stream({ content: "hi", session: "s" })
    yield* Stream.runDrain(Stream.takeUntil(events, ({ kind }) => kind === "tool_call"))
    expect(seen).toEqual(["interrupted"])
    expect((yield* tape()).at(-1)).toMatchObject({ kind: "turn_ended", status: "interrupted" })
    expect(yield* run()).toBe("next")
    expect(results(requests[1])).toMatchObject([{ status: "cancelled" }])
  }).pipe(provide)
})

it.effect("an interruption keeps finished results, cancels the rest, and fires no after-hook or onError", () =>
  Effect.gen(function* () {
    const started = yield* Deferred.make()
    const seen = []
    const plugin = echo
      .tool(Pay, () => Effect.andThen(Deferred.succeed(started, 1), Effect.never))
      .afterToolCall("after", ({ name }) => void seen.push(name))
      .onError("error", () => void seen.push("error"))
    const script = [[call("echo", { text: "x" }), call("pay", { amount: 1 })], "next"]
    const { run, provide, requests } = world({ plugins: [plugin], script })
    yield* Effect.gen(function* () {
      const fiber = yield* Effect.forkChild(run())
      yield* Deferred.await(started)
      yield* Fiber.interrupt(fiber)
      yield* run()
    }).pipe(provide)
    expect(results(requests[1]).map(({ status }) => status)).toEqual(["ok", "cancelled"])
    expect(seen).toEqual(["echo"])
  })
)

it.effect("a turn that a dead process left open is closed before the next", () => {
  const { run, provide, requests } = world()
  const entries = [
    { kind: "turn_started", turn: "t", agent: "test" },
    { kind: "message", message: { role: "user", content: "pay" } },
    { kind: "message", message: { role: "assistant", content: [call("pay", {}, "a"), call("pay", {}, "b")] } },
    { kind: "tool_started", callId: "a", name: "pay", arguments: {} }
  ].map((entry, position) => ({ ...entry, position, at: 0 }))
  return Effect.gen(function* () {
    const store = yield* TapeStore
    const lease = store.acquire({ namespace: "default", session: "s" })
    yield* Effect.scoped(Effect.flatMap(lease, (held) => store.append(held, entries)))
    yield* run()
    expect(results(requests[0]).map(({ status }) => status)).toEqual(["unknown", "cancelled"])
    expect((yield* tape())[6]).toMatchObject({ kind: "turn_ended", turn: "t", status: "interrupted" })
  }).pipe(provide)
})

it.effect("hooks, guards and tools share one Turn and its state", () => {
  const Count = TurnState.key("count", 0)
  const bump = Turn.useSync(({ state }) => state.set(Count, state.get(Count) + 1))
  const plugin = Plugin.make("p")
    .loadState("load", () => Count.of(10))
    .beforeToolCall("hook", () => bump)
    .guard("guard", () => Effect.as(bump, { kind: "allow" }))
    .tool(Echo, () =>
      Effect.andThen(
        bump,
        Turn.useSync((turn) => `${turn.agent} ${turn.session} ${turn.caller.id}`)
      )
    )
  const { agent, provide, requests } = world({ plugins: [plugin], script: [call("echo", { text: "" }), "ok"] })
  return Effect.gen(function* () {
    const envelope = { content: "hi", session: "s", caller: { id: "forged" } }
    const result = yield* agent.processInbound(envelope, { caller: { id: "ann" } })
    expect(result.state.get(Count)).toBe(13)
    expect(results(requests[1])[0].content).toBe("test s ann")
    expect((yield* tape())[0].caller).toEqual({ id: "ann" })
  }).pipe(provide)
})

const stages =
  "ResolveSession LoadState BuildPrompt RunModel SystemPrompt BuildContext ModelCall ToolCall ToolHandler SaveState RenderOutbound DispatchOutbound".split(
    " "
  )
const streaming = new Set(["RunModel", "ModelCall"])

for (const name of stages) {
  const faults = {
    "a tagged error": () => Effect.fail(new Mine()),
    "a throw": () => Effect.sync(() => JSON.parse("{"))
  }
  for (const [what, fault] of Object.entries(faults)) {
    it.effect(`${what} around ${name} fails the turn after onError, and the session stays usable`, () => {
      let isArmed = true
      const [saves, errors] = [[], []]
      const plugin = echo
        .around(
          Stages[name],
          "fault",
          (input, next) => (!isArmed ? next(input) : streaming.has(name) ? Stream.fromEffect(fault()) : fault()),
          { priority: 1 }
        )
        .saveState("save", ({ status }) => void saves.push(status))
        .onError("report", ({ error }) => void errors.push(error))
      const script = ({ messages }) => (messages.at(-1).content === "go" ? call("echo", { text: "x" }) : "ok")
      const { run, provide, requests } = world({ plugins: [plugin], script })
      return Effect.gen(function* () {
        const error = yield* Effect.flip(run("go"))
        expect(error).toMatchObject(
          what === "a throw" ? { _tag: "StageError", stage: name, plugin: "echo" } : new Mine()
        )
        expect(errors).toEqual([error])
        const at = stages.indexOf(name)
        expect(saves).toEqual(at < 3 ? [] : at < 9 ? ["failed"] : ["done"])
        isArmed = false
        expect(yield* run("again")).toBe("ok")
        const { messages } = requests.at(-1)
        expect(results(requests.at(-1))).toHaveLength(messages.filter((m) => m.content[0]?.type === "tool_call").length)
      }).pipe(provide)
    })
  }

  it.effect(`${name} can be wrapped with no loader`, () => {
    let calls = 0
    const wrapped = Stages[name].layer.pipe(Stages[name].wrap((input, next) => (calls++, next(input))))
    const { run, provide } = world({ plugins: [echo], host: [wrapped], script: [call("echo", { text: "x" }), "ok"] })
    return Effect.gen(function* () {
      expect(yield* run()).toBe("ok")
      expect(calls).toBe(["BuildContext", "ModelCall"].includes(name) ? 2 : 1)
    }).pipe(provide)
  })
}

it.effect("bad inbounds are refused by name", () => {
  const { agent, run, provide } = world()
  return Effect.gen(function* () {
    expect((yield* Effect.flip(run("  \n"))).message).toBe("The message is empty.")
    expect((yield* Effect.flip(agent.processInbound(null))).kind).toBe("invalid_input")
    expect((yield* Effect.flip(agent.processInbound({ content: "x", chatId: {} }))).message).toMatch(/chatId/)
    expect((yield* Effect.flip(Capstan.processInbound("x", { agent: "nobody" }))).kind).toBe("not_found")
    expect((yield* Effect.flip(Agent.make({ name: "test" }).run("x"))).message).toMatch(/not given to Capstan.layer/)
    expect((yield* Effect.flip(agent.run("x", { session: "s", caller: 1n }))).kind).toBe("invalid_input")
    expect(yield* run()).toBe("ok")
  }).pipe(provide)
})

it.effect("a turn inside a turn has its own stages, the same tenant, and cannot take its parent's session", () => {
  const child = Agent.make({ name: "child", model: scripted(() => "from child").layer })
  const plugin = Plugin.make("p")
    .buildPrompt("loud", ({ envelope }) => envelope.content.toUpperCase())
    .tool(Echo, ({ text }) => child.run("quiet", { session: text }))
  const parent = Agent.make({ name: "parent", plugins: [plugin] })
  const model = scripted([[call("echo", { text: "c" }), call("echo", { text: "s" })], "ok"])
  return Effect.gen(function* () {
    yield* parent.run("hi", { session: "s", namespace: "acme" })
    expect(results(model.requests[1])).toMatchObject([
      { status: "ok", content: "from child" },
      { status: "error", content: expect.stringContaining("wait for it forever") }
    ])
    expect((yield* tape("c", "acme"))[2].message.content).toBe("quiet")
  }).pipe(Effect.provide(Capstan.layer({ agents: [parent, child] }).pipe(Layer.provide(model.layer))))
})

it.effect("a new runtime on the same store remembers the session", () =>
  Effect.gen(function* () {
    const host = [Layer.succeed(TapeStore, yield* MemoryTapeStore.make)]
    const [first, second] = [world({ host, plugins: [echo] }), world({ host, plugins: [echo] })]
    yield* first.provide(first.run("a"))
    const entries = yield* second.provide(Effect.andThen(second.run("b"), tape()))
    expect(second.requests[0].messages).toHaveLength(3)
    expect(kinds(entries).filter((kind) => kind === "setup")).toHaveLength(1)
  })
)
