import { expect, it } from "@effect/vitest"
import { Deferred, Effect, Fiber, Redacted, Schema, Stream } from "effect"
import { Tool } from "effect/ai"
import { Capstan, Plugin, Turn } from "effect-capstan"
import { ProviderError, TurnState } from "effect-capstan/core"
import { call, dyingAfter, Echo, kinds, Pay, restarts, results, tape, world } from "../harness.ts"

const p = Plugin.make("p")
const resume = Capstan.resume({ session: "s" })
const down = Stream.fail(new ProviderError({ reason: "quota", message: "Down" }))
const paying = (request) => (results(request).length === 0 ? call("pay", { amount: 1 }) : results(request)[0].status)

it.effect.each([
  ["the prompt", (entry) => entry.message?.role === "user", Pay, "ok", 1],
  ["the reply and the intent", ({ kind }) => kind === "tool_started", Pay, "unknown", 1],
  ["an idempotent tool's intent", ({ kind }) => kind === "tool_started", Pay.annotate(Tool.Idempotent, true), "ok", 2],
  ["a read-only tool's whole step", ({ kind }) => kind === "tool_started", Pay.annotate(Tool.Readonly, true), "ok", 1],
  ["the result", (entry) => entry.message?.role === "tool", Pay, "ok", 1],
  ["the answer", (entry) => entry.message?.content[0]?.text === "ok", Pay, "ok", 1]
])("resume finishes a turn that died after %s", ([, point, tool, output, times]) =>
  Effect.gen(function* () {
    const { open, read } = restarts()
    let starts = 0
    const options = { plugins: [p.tool(tool, () => ++starts)], script: paying }
    const first = open({ ...options, wrap: dyingAfter(point) })
    yield* Effect.flip(first.provide(first.run()))
    expect(yield* open(options).provide(resume)).toMatchObject({ status: "done", output, prompt: "hi" })
    expect(starts).toBe(times)
    expect(kinds(yield* read()).filter((kind) => ["user", "assistant", "tool"].includes(kind))).toEqual([
      "user",
      "assistant",
      "tool",
      "assistant"
    ])
  })
)

it.effect("resume waits for a live holder, and does not recover its turn", () =>
  Effect.gen(function* () {
    const { open, read } = restarts()
    const [started, gate] = [yield* Deferred.make(), yield* Deferred.make()]
    const options = {
      plugins: [p.tool(Pay, () => Effect.andThen(Deferred.succeed(started, 1), Deferred.await(gate)))],
      script: paying
    }
    const live = open(options)
    const turn = yield* Effect.forkChild(live.provide(live.run()))
    yield* Deferred.await(started)
    const resuming = yield* Effect.forkChild(open(options).provide(resume), { startImmediately: true })
    yield* Deferred.succeed(gate, 1)
    expect([yield* Fiber.join(turn), (yield* Fiber.join(resuming)).output]).toEqual(["ok", "ok"])
    expect(kinds(yield* read())).not.toContain("turn_resumed")
  })
)

it.effect("there is nothing to resume in an empty session, or before the message is recorded", () => {
  const { run, provide } = world({ plugins: [p.buildPrompt("x", () => Effect.fail("no"))] })
  return Effect.gen(function* () {
    expect((yield* Effect.flip(resume)).message).toContain("no turn to resume")
    yield* Effect.flip(run())
    expect((yield* Effect.flip(resume)).message).toContain("Send it again")
  }).pipe(provide)
})

it.effect("a resumed turn has its envelope's plain data, and no secret or raw content is recorded", () =>
  Effect.gen(function* () {
    const { open, read } = restarts()
    const seen = []
    const plugins = [p.buildPrompt("redact", () => "clean").loadState("x", ({ envelope }) => void seen.push(envelope))]
    const loop = {}
    const envelope = {
      content: "secret",
      session: "s",
      user: { id: 7 },
      token: Redacted.make("secret"),
      at: new URL("http://secret/"),
      loop
    }
    loop.self = loop
    yield* Effect.flip(open({ plugins, script: [down] }).provide(Capstan.processInbound(envelope)))
    yield* open({ plugins }).provide(resume)
    expect(seen[1]).toEqual({ content: "clean", session: "s", user: { id: 7 } })
    expect(JSON.stringify(yield* read())).not.toContain("secret")
  })
)

it.effect("a key gives one turn, however often and whenever it is sent", () =>
  Effect.gen(function* () {
    const { open, read } = restarts()
    const sent = []
    const options = {
      loaded: [p.dispatchOutbound("x", ({ outbound }) => void sent.push(outbound.content))],
      script: ({ messages }) => `re ${messages.at(-1).content}`
    }
    const send = (content, key) => open(options).provide(Capstan.processInbound({ content, session: "s" }, { key }))
    const all = yield* Effect.all([send("one", "k"), send("one", "k"), send("one", "k")], { concurrency: 3 })
    yield* send("two")
    all.push(yield* send("one", "k"))
    expect(all).toMatchObject(all.map(() => ({ output: "re one", turnId: all[0].turnId, usage: { inputTokens: 10 } })))
    expect(sent).toEqual(["re one", "re two"])
    expect((yield* Effect.flip(send("other", "k"))).message).toContain("another message, caller or agent")
    expect(kinds(yield* read()).filter((kind) => kind === "turn_started")).toHaveLength(2)
  })
)

it.effect("with a key, Effect.retry carries the turn on, and repeats no work", () => {
  let [starts, sends] = [0, 0]
  const plugin = p
    .tool(Pay, () => ++starts)
    .dispatchOutbound("x", () => (sends++ === 0 ? Effect.fail("offline") : undefined))
  const { agent, provide, requests } = world({
    plugins: [plugin],
    script: [down, call("pay", { amount: 1 }), down, "Paid"]
  })
  return Effect.gen(function* () {
    expect(yield* Effect.retry(agent.run("pay", { key: "k" }), { times: 5 })).toBe("Paid")
    expect([starts, sends, requests.at(-1).messages.length]).toEqual([1, 2, 3])
  }).pipe(provide)
})

it.effect("a key remembers a replacement's answer, and will not revive a turn that the session has left behind", () => {
  let runs = 0
  const { agent, provide } = world({
    plugins: [p.runModel("x", ({ prompt }) => (prompt === "bad" ? Effect.fail("no") : `run ${++runs}`))]
  })
  const run = (text, key) => agent.run(text, { session: "s", key })
  return Effect.gen(function* () {
    yield* Effect.flip(run("bad", "a"))
    expect([yield* run("good", "b"), yield* run("good", "b")]).toEqual(["run 1", "run 1"])
    expect((yield* Effect.flip(run("bad", "a"))).message).toContain("moved on")
  }).pipe(provide)
})

const Turns = TurnState.durable("turns", Schema.Int, 0)
const counter = p.saveState("count", ({ state }) => state.set(Turns, state.get(Turns) + 1))

it.effect("a durable key survives restarts, failures, anchors and turns that do not use it", () =>
  Effect.gen(function* () {
    const { open } = restarts()
    const anchoring = Plugin.make("q").loadState("x", () =>
      Turn.use(({ tape }) => tape.append({ kind: "anchor", name: "x" }))
    )
    const turn = (options) => open(options).provide(Capstan.processInbound({ content: "hi", session: "s" }))
    yield* turn({ plugins: [counter] })
    yield* Effect.flip(turn({ plugins: [counter], script: [down] }))
    yield* turn({ plugins: [anchoring] })
    expect((yield* turn({ plugins: [counter] })).state.get(Turns)).toBe(3)
  })
)

it.effect("a durable value has its Schema's type, and one that no longer fits starts again with a warning", () =>
  Effect.gen(function* () {
    const { open, read } = restarts()
    const seen = []
    const turn = (key) => {
      const { run, provide, logs } = open({
        plugins: [p.saveState("x", ({ state }) => void seen.push(state.get(key)))]
      })
      return Effect.as(provide(run()), logs)
    }
    yield* turn(TurnState.durable("k", Schema.Date, new Date(5)))
    yield* turn(TurnState.durable("k", Schema.Date, new Date(9)))
    expect(kinds(yield* read()).filter((kind) => kind === "state")).toHaveLength(1)
    expect(yield* turn(TurnState.durable("k", Schema.Int, 1))).toEqual([expect.stringContaining("no longer fits")])
    expect(seen).toEqual([new Date(5), new Date(5), 1])
  })
)

it.effect("what is too large is refused by name, and the session goes on", () => {
  const huge = "x".repeat(32 * 2 ** 20 + 1)
  const { run, agent, provide, requests } = world({
    plugins: [p.tool(Echo, () => huge)],
    script: [call("echo", { text: "" }), "ok"]
  })
  return Effect.gen(function* () {
    expect((yield* Effect.flip(run(huge))).message).toBe(
      "The message is 33554433 characters long, and the limit is 33554432."
    )
    for (const options of [{ session: huge }, { key: huge }, { namespace: "a\0b" }, { key: "" }]) {
      expect(yield* Effect.flip(agent.run("hi", options))).toMatchObject({ _tag: "InvalidInput" })
    }
    expect(yield* run()).toBe("ok")
    expect(results(requests[1])).toMatchObject([
      { status: "error", content: expect.stringContaining("the limit is 33554432") }
    ])
    expect(JSON.stringify(yield* tape()).length).toBeLessThan(5000)
  }).pipe(provide)
})
