/** What one caller, plugin, turn or call does never reaches another. */
import { expect, it } from "@effect/vitest"
import { Context, Effect, Layer, Queue, Schema, Stream } from "effect"
import { Tool } from "effect/ai"
import { z } from "zod"
import { Agent, Capstan, Plugin, Verdict } from "effect-capstan"
import { standardTool } from "effect-capstan/agent"
import { TurnState, AbortTurn, StoreError } from "effect-capstan/core"
import { BuildPrompt, Model, ModelCall, RunModel, ToolCall } from "effect-capstan/stage"
import { call, Echo, kinds, Pay, results, scripted, tape, world } from "../harness.ts"

class Db extends Context.Service()("Db") {}
class User extends Context.Service()("User") {}
const t = (name, body) => it.live(name, () => Effect.gen(body))
const inside = (w, body) => w.provide(Effect.gen(body))

t("host service given to Capstan.layer is not shadowed by the caller's", function* () {
  const p = Plugin.make("p")
    .tool(Pay, () => "paid")
    .guard("g", () => Db.useSync((db) => (db === "strict" ? Verdict.deny("no") : Verdict.allow)))
  const w = world({ plugins: [p], host: [Layer.succeed(Db, "strict")], script: [call("pay", { amount: 1 }), "ok"] })
  yield* w.provide(w.run()).pipe(Effect.provideService(Db, "the app's own"))
  expect(results(w.requests[1])[0].status).toBe("denied")
})

t("wrap keeps the service that it was built with", function* () {
  const wrapped = BuildPrompt.layer.pipe(
    BuildPrompt.wrap(() => Db.useSync((d) => d)),
    Layer.provide(Layer.succeed(Db, "private"))
  )
  const w = world({ host: [wrapped, Layer.succeed(Db, "host")] })
  expect((yield* w.provide(w.agent.processInbound("x"))).prompt).toBe("private")
})

t("perTurn gets the caller's value", function* () {
  const p = Plugin.make("p")
    .perTurn(User)
    .systemPrompt("u", () => User.useSync((u) => u))
  const other = Plugin.make("other").provide(User, Layer.succeed(User, "service-account"))
  const w = world({ plugins: [p], loaded: [other] })
  yield* w.provide(w.run().pipe(Effect.provideService(User, "ada")))
  expect(w.requests[0].system).toBe("ada")
})

t("one plugin's perTurn does not take a host service from another", function* () {
  const idle = Plugin.make("idle").perTurn(Db)
  const p = Plugin.make("p").systemPrompt("u", () => Db.useSync((u) => u))
  const w = world({ plugins: [p], loaded: [idle], host: [Layer.succeed(Db, "db")] })
  yield* w.provide(w.run())
  expect(w.requests[0].system).toBe("db")
})

t("Cause.Done from a hook fails the turn", function* () {
  const q = yield* Queue.make()
  yield* Queue.end(q)
  let told = 0
  const p = Plugin.make("p")
    .tool(Pay, () => "paid")
    .around(ToolCall, "ticket", (c, next) => Effect.andThen(Queue.take(q), next(c)))
    .onError("e", () => told++)
  const w = world({ plugins: [p], script: [call("pay", { amount: 1 }), "ok"] })
  const r = yield* inside(w, function* () {
    return { exit: yield* Effect.exit(w.run()), last: (yield* tape()).at(-1), told }
  })
  expect(r).toMatchObject({ exit: { _tag: "Failure" }, last: { status: "failed" }, told: 1 })
})
const family = (hook, Ask) => {
  const pm = scripted([call("ask"), "done"], "parent"),
    cm = scripted(() => "child says", "child")
  const paid = []
  const child = Agent.make({ name: "child", model: cm.layer, plugins: [Plugin.make("c").renderOutbound("r", hook)] })
  const parent = Agent.make({
    name: "parent",
    model: pm.layer,
    plugins: [
      Plugin.make("p")
        .tool(Ask, () => child.run("q"))
        .tool(Pay, (a) => void paid.push(a))
    ]
  })
  return { pm, cm, paid, parent, child, provide: Effect.provide(Capstan.layer({ agents: [parent, child] })) }
}
const side = () => Stream.runDrain(ModelCall.run({ purpose: "summary", system: "side", messages: [], tools: [] }))

t("child's renderOutbound cannot run the parent's tool", function* () {
  const f = family(
    () => Effect.asVoid(ToolCall.invoke("pay", { amount: 5 })),
    Tool.make("ask").annotate(Tool.Readonly, true)
  )
  yield* f.provide(f.parent.run("go"))
  expect(f.paid).toEqual([])
})

t("a child's call after its tape has closed does not wait on its parent's call", function* () {
  const f = family(() => Effect.asVoid(ToolCall.invoke("pay", { amount: 5 })), Tool.make("ask"))
  expect(yield* f.provide(f.parent.run("go"))).toBe("done")
})

t("child's renderOutbound uses the child's model", function* () {
  const f = family(side, Tool.make("ask"))
  yield* f.provide(Effect.exit(f.parent.run("go")))
  expect(f.pm.requests.map((r) => r.system)).not.toContain("side")
})

t("renderOutbound can call its agent's model", function* () {
  const f = family(side, Tool.make("ask"))
  yield* f.provide(f.child.run("go"))
  expect(f.cm.requests.at(-1).system).toBe("side")
})

t("rewrite recorded when ModelCall is replaced", function* () {
  const p = Plugin.make("p")
    .beforeLlmCall("b", (r) => ({ ...r, system: "changed" }))
    .provide(
      ModelCall,
      Layer.succeed(ModelCall, (r) => Stream.unwrap(Model.useSync((m) => m.stream(r))))
    )
  const w = world({ plugins: [p] })
  const e = yield* inside(w, function* () {
    yield* w.run()
    return yield* tape()
  })
  expect(w.requests[0].system).toBe("changed")
  expect(e.find((x) => x.kind === "model_call").rewrite).toBeDefined()
})

t("dotted tool works when ModelCall is replaced", function* () {
  const p = Plugin.make("p")
    .tool(Tool.make("a.b"), () => "ran")
    .provide(
      ModelCall,
      Layer.succeed(ModelCall, (r) => Stream.unwrap(Model.useSync((m) => m.stream(r))))
    )
  const w = world({ plugins: [p], script: [call("a.b"), "ok"] })
  yield* w.provide(w.run())
  expect(results(w.requests[1])[0].content).toBe("ran")
})

t("a side call in afterLlmCall does not overwrite the step's record", function* () {
  const p = Plugin.make("p").afterLlmCall("judge", (r) => (r.purpose === "step" ? side() : undefined))
  const w = world({ plugins: [p] })
  const e = yield* inside(w, function* () {
    yield* w.run()
    return yield* tape()
  })
  expect(e.find((x) => x.kind === "model_call").rewrite).toBeUndefined()
})

t("state key's initial is fresh each turn", function* () {
  const Seen = TurnState.key("seen", [])
  const p = Plugin.make("p").systemPrompt(
    "s",
    ({ state, prompt }) => (state.get(Seen).push(prompt), state.get(Seen).join())
  )
  const w = world({ plugins: [p] })
  yield* inside(w, function* () {
    yield* w.agent.run("acme secret", { namespace: "acme" })
    yield* w.agent.run("b", { namespace: "b" })
  })
  expect(w.requests[1].system).toBe("b")
})

t("empty session id is not a shared session", function* () {
  const w = world()
  yield* inside(w, function* () {
    yield* Effect.exit(w.agent.run("ada secret", { session: "" }))
    yield* w.agent.processInbound("bob")
  })
  expect(JSON.stringify(w.requests.at(-1).messages)).not.toContain("ada")
})

t("with Zod, what is guarded is what is run and recorded", function* () {
  let n = 0,
    saw,
    ran
  const T = standardTool("t", {
    parameters: z.object({ at: z.string().transform((s) => new Date(s)), key: z.number().default(() => ++n) })
  })
  const p = Plugin.make("p")
    .tool(T, (a) => void (ran = a))
    .guard("g", (a) => ((saw = a.arguments), Verdict.allow))
  const w = world({ plugins: [p], script: [call("t", { at: "2020-01-01", junk: 1 }), "ok"] })
  const e = yield* inside(w, function* () {
    yield* w.run()
    return yield* tape()
  })
  expect(saw).toEqual(ran)
  expect(e.find((x) => x.kind === "tool_started").arguments).toEqual(JSON.parse(JSON.stringify(ran)))
})

t("afterToolCall sees the arguments that ran", function* () {
  let seen
  const audit = Plugin.make("audit").afterToolCall("log", (c) => void (seen = c.arguments))
  const cap = Plugin.make("cap")
    .tool(Pay, () => "ok")
    .beforeToolCall("cap", () => ToolCall.proceed({ amount: 10 }))
  const w = world({ plugins: [audit, cap], script: [call("pay", { amount: 999 }), "ok"] })
  yield* w.provide(w.run())
  expect(seen).toEqual({ amount: 10 })
})

t("nested call gets a result when it aborts", function* () {
  const p = Plugin.make("p")
    .tool(Pay, () => Effect.fail(new AbortTurn({ message: "stop" })))
    .tool(Echo, () => Effect.as(ToolCall.invoke("pay", { amount: 1 }), "x"))
  const w = world({ plugins: [p], script: [call("echo", { text: "a" }), "ok"] })
  const e = yield* inside(w, function* () {
    yield* Effect.exit(w.run())
    return yield* tape()
  })
  expect(kinds(e)).toContain("tool_finished")
})

t("declared success data keeps its fields", function* () {
  const T = Tool.make("blocks", {
    success: Schema.Array(Schema.Struct({ id: Schema.String, type: Schema.String, text: Schema.String }))
  })
  const p = Plugin.make("p").tool(T, () => [{ id: "b-42", type: "text", text: "hello" }])
  const w = world({ plugins: [p], script: [call("blocks"), "ok"] })
  yield* w.provide(w.run())
  expect(JSON.stringify(results(w.requests[1])[0].content)).toContain("b-42")
})

t("outbounds of one session go in order", function* () {
  const sent = []
  const p = Plugin.make("p").dispatchOutbound("d", ({ outbound }) =>
    Effect.gen(function* () {
      if (outbound.content === "first") yield* Effect.repeat(Effect.yieldNow, { times: 500 })
      sent.push(outbound.content)
    })
  )
  const w = world({ plugins: [p], script: ["first", "second"] })
  yield* w.provide(Effect.all([w.run("1"), w.run("2")], { concurrency: 2 }))
  expect(sent).toEqual(["first", "second"])
})

t("dynamic tool keeps open-object args", function* () {
  let ran
  const T = Tool.dynamic("d", {
    parameters: { type: "object", properties: { q: { type: "object" }, n: { type: "number" } } }
  })
  const w = world({
    plugins: [Plugin.make("p").tool(T, (a) => void (ran = a))],
    script: [call("d", { q: { a: 1 }, n: 1, x: 2 }), "ok"]
  })
  yield* w.provide(w.run())
  expect(ran).toEqual({ q: { a: 1 }, n: 1, x: 2 })
})

t("one failed commit does not misreport a finished tool", function* () {
  let failed = false
  const p = Plugin.make("p")
    .tool(Pay, () => "receipt 7")
    .aroundStore("s", (a) =>
      Effect.map(a, (s) => ({
        ...s,
        append: (l, es, ...r) =>
          !failed && es.some((e) => e.message?.role === "tool")
            ? ((failed = true), Effect.fail(new StoreError({ reason: "locked", message: "busy" })))
            : s.append(l, es, ...r)
      }))
    )
  const w = world({ plugins: [p], script: [call("pay", { amount: 1 }), "ok"] })
  const e = yield* inside(w, function* () {
    yield* Effect.exit(w.run())
    return yield* tape()
  })
  expect(e.find((x) => x.message?.role === "tool").message.status).toBe("unknown")
})

t("a call abandoned by RunModel middleware does not run later", function* () {
  const paid = []
  const p = Plugin.make("p")
    .tool(Pay, (a) => void paid.push(a))
    .around(RunModel, "veto", (i, next) =>
      Stream.concat(
        next(i).pipe(Stream.takeUntil((e) => e.kind === "tool_call")),
        next({ ...i, prompt: "Do not pay." })
      )
    )
  const w = world({ plugins: [p], script: [call("pay", { amount: 1 }), "ok"] })
  yield* w.provide(w.run())
  expect(paid).toEqual([])
})

t("stream consumer with middleware that interrupts itself gets a final", function* () {
  const w = world({ plugins: [Plugin.make("p").systemPrompt("s", () => Effect.interrupt)] })
  const ev = []
  yield* w.provide(Effect.exit(Stream.runForEach(w.agent.stream("hi"), (e) => Effect.sync(() => ev.push(e.kind)))))
  expect(ev).toContain("final")
})

t("afterLlmCall fires when outer middleware stops at the reply", function* () {
  let n = 0
  const p = Plugin.make("p")
    .around(ModelCall, "a", (r, next) => next(r).pipe(Stream.takeUntil((e) => e.kind === "reply")))
    .afterLlmCall("b", () => n++)
  const w = world({ plugins: [p] })
  yield* w.provide(w.run())
  expect(n).toBe(1)
})
