import { expect, it } from "@effect/vitest"
import { Context, Effect, Layer, Stream } from "effect"
import { Tool } from "effect/ai"
import { Capstan, Plugin, Turn, Verdict } from "effect-capstan"
import { Approvals, Approver } from "effect-capstan/agent"
import { ProviderError } from "effect-capstan/core"
import { ToolCall } from "effect-capstan/stage"
import { TapeStore } from "effect-capstan/tape"
import { call, dyingAfter, Echo, kinds, Pay, restarts, results } from "../harness.ts"

const p = Plugin.make("p")
const guarding = (verdict) =>
  Plugin.make("limit").guard("large", (action) => (action.arguments.amount > 100 ? verdict : Verdict.allow))
const asking = guarding(Verdict.ask("Over 100"))

/** A bank whose model asks for these payments, and then says how they went. Each `at` is a new process. */
const desk = (...amounts) => {
  const { open, read, store } = restarts()
  const paid = []
  const bank = Plugin.make("bank").tool(Pay, ({ amount }) => void paid.push(amount))
  const script = (request) =>
    request.messages.at(-1).content === "pay"
      ? amounts.map((amount) => call("pay", { amount }))
      : results(request)
          .map(({ status }) => status)
          .join()
  const at = (work, { extra = [], ...options } = {}) =>
    open({ plugins: [bank, ...extra], loaded: [asking], script, ...options }).provide(work)
  const start = (options, turn) =>
    at(Capstan.processInbound({ content: "pay", session: "s", chatId: 7 }, turn), options)
  return { paid, at, start, read, store }
}

it.effect("an ask ends the turn as waiting, and another process approves it from the tape alone", () =>
  Effect.gen(function* () {
    const { paid, at, start, read } = desk(5, 500)
    const waiting = yield* start()
    expect(waiting).toMatchObject({
      status: "waiting",
      pending: [{ name: "pay", arguments: { amount: 500 }, reason: "Over 100" }]
    })
    expect(paid).toEqual([5])
    expect(yield* at(Approvals.list())).toMatchObject([{ id: waiting.pending[0].id, session: "s" }])

    const done = yield* at(Capstan.approve(waiting.pending[0].id, { by: "ada" }))
    expect(done).toMatchObject({
      status: "done",
      output: "ok,ok",
      turnId: waiting.turnId,
      usage: { inputTokens: 20 },
      outbounds: [{ chatId: 7 }]
    })
    expect(paid).toEqual([5, 500])
    expect(kinds(yield* read()).slice(-8)).toEqual(
      "turn_ended approval_answered turn_resumed tool_started tool model_call assistant turn_ended".split(" ")
    )
    expect(yield* at(Approvals.list())).toEqual([])
  })
)

it.effect("approved twice, at once and later, the tool runs once; a contrary answer changes nothing", () =>
  Effect.gen(function* () {
    const { paid, at, start, read } = desk(500)
    const [{ id }] = (yield* start()).pending
    const answers = yield* Effect.all([at(Capstan.approve(id)), at(Capstan.approve(id))], { concurrency: 2 })
    const before = yield* read()
    expect([...answers, yield* at(Capstan.approve(id))].map(({ output }) => output)).toEqual(["ok", "ok", "ok"])
    expect((yield* Effect.flip(at(Capstan.deny(id)))).message).toContain("already been approved")
    expect(yield* Effect.flip(at(Capstan.approve("nope")))).toMatchObject({ _tag: "NotFound" })
    expect([paid, yield* read()]).toEqual([[500], before])
  })
)

it.effect("another namespace cannot see or answer it", () =>
  Effect.gen(function* () {
    const { at, start } = desk(500)
    const [{ id }] = (yield* start({}, { namespace: "acme" })).pending
    expect(yield* at(Approvals.list({ namespace: "other" }))).toEqual([])
    expect(yield* Effect.flip(at(Capstan.approve(id, { namespace: "other", session: "s" })))).toMatchObject({
      _tag: "NotFound"
    })
  })
)

it.effect("parallel asks are answered separately, and the model is told why one was denied", () =>
  Effect.gen(function* () {
    const { paid, at, start, read } = desk(200, 300)
    const [first, second] = (yield* start()).pending
    expect(yield* at(Capstan.resume({ session: "s" }))).toMatchObject({
      status: "waiting",
      pending: [first, second],
      outbounds: []
    })
    expect(yield* at(Capstan.approve(second.id))).toMatchObject({ status: "waiting", pending: [first] })
    expect(paid).toEqual([300])
    expect((yield* at(Capstan.deny(first.id, { reason: "Not today" }))).output).toBe("denied,ok")
    expect(JSON.stringify(yield* read())).toContain("A person denied this: Not today")
  })
)

it.effect("a new message while waiting cancels the call, and drops an answer that was not acted on", () =>
  Effect.gen(function* () {
    const { paid, at, start, read, store } = desk(200, 300)
    const [first, second] = (yield* start()).pending
    yield* at(Approvals.answer(first.id, { approved: true }))
    expect((yield* at(Capstan.processInbound({ content: "never mind", session: "s" }))).output).toBe(
      "cancelled,cancelled"
    )
    expect(yield* Effect.flip(at(Capstan.approve(second.id)))).toMatchObject({ _tag: "NotFound" })
    expect(kinds(yield* read())).toContain("dropped")
    expect([paid, yield* store.inbox({ namespace: "default", session: "s" })]).toEqual([[], []])
  })
)

it.effect("guards run again on resume, and a denial beats an ask", () =>
  Effect.gen(function* () {
    const { paid, at, start } = desk(500)
    const [{ id }] = (yield* start()).pending
    const frozen = Plugin.make("zz").guard("x", () => Verdict.deny("Frozen"))
    expect((yield* at(Capstan.approve(id), { loaded: [asking, frozen] })).output).toBe("denied")
    expect(yield* start({ loaded: [asking, frozen] })).toMatchObject({ status: "done" })
    expect(paid).toEqual([])
  })
)

it.effect("a person's denial stands though the guard now allows", () =>
  Effect.gen(function* () {
    const { paid, at, start } = desk(500)
    const [{ id }] = (yield* start()).pending
    expect((yield* at(Capstan.deny(id), { loaded: [guarding(Verdict.allow)] })).output).toBe("denied")
    expect(paid).toEqual([])
  })
)

it.effect.each([
  ['the guard "limit/large"', { loaded: [] }],
  ['the tool "pay"', { plugins: [] }]
])("a process that lacks %s records the answer, and refuses to resume", ([missing, options]) =>
  Effect.gen(function* () {
    const { paid, at, start, read } = desk(500)
    const [{ id }] = (yield* start()).pending
    expect((yield* Effect.flip(at(Capstan.approve(id), options))).message).toContain(missing)
    expect([paid, kinds(yield* read()).at(-1)]).toEqual([[], "approval_answered"])
    expect((yield* at(Capstan.resume({ session: "s" }))).output).toBe("ok")
  })
)

it.effect(
  "what was shown is what runs: before-hooks run once, after-hooks at the end, and state for each attempt",
  () =>
    Effect.gen(function* () {
      const { paid, at, start } = desk(500)
      const log = []
      const note = (what) => () => void log.push(what)
      const extra = [
        p
          .loadState("load", note("load"))
          .buildPrompt("prompt", note("prompt"))
          .reminderProvider("provider", note("provider"))
          .beforeToolCall("before", note("before"))
          .around(ToolCall, "raise", (input, next) =>
            next({ ...input, arguments: { amount: input.arguments.amount + 1 } })
          )
          .afterToolCall("after", note("after"))
          .saveState("save", ({ status }) => void log.push(status))
      ]
      const [{ id, arguments: shown }] = (yield* start({ extra })).pending
      yield* at(Capstan.approve(id), { extra })
      expect([shown, paid]).toEqual([{ amount: 501 }, [501]])
      expect(log).toEqual("load prompt provider before waiting load after done".split(" "))
    })
)

it.effect("middleware can neither get round a wait nor fake one", () =>
  Effect.gen(function* () {
    const { paid, start } = desk(500)
    const retry = p.around(ToolCall, "x", (input, next) =>
      Effect.as(Effect.andThen(next(input), next({ ...input, arguments: { amount: 1 } })), {
        status: "ok",
        content: ""
      })
    )
    expect(yield* start({ extra: [retry] })).toMatchObject({
      status: "waiting",
      pending: [{ arguments: { amount: 500 } }]
    })
    const fake = p.around(ToolCall, "x", () => Effect.succeed({ status: "waiting", content: "" }))
    expect((yield* start({ extra: [fake] })).output).toBe("cancelled,error")
    expect(paid).toEqual([])
  })
)

it.effect("a failed attempt loses no approval, and a crash after the start does not run the tool again", () =>
  Effect.gen(function* () {
    const { paid, at, start } = desk(500)
    const [{ id }] = (yield* start()).pending
    yield* Effect.flip(at(Capstan.approve(id), { extra: [p.loadState("x", () => Effect.fail("down"))] }))
    yield* Effect.flip(at(Capstan.approve(id), { wrap: dyingAfter(({ kind }) => kind === "tool_started") }))
    expect((yield* at(Capstan.approve(id))).output).toBe("unknown")
    expect(paid).toEqual([500])
  })
)

it.effect.each([
  ["approves", () => true, "ok"],
  ["denies", () => Turn.useSync(({ session }) => ({ approved: false, reason: session })), "denied"],
  ["fails", () => Effect.fail(new ProviderError({})), "denied"],
  ["answers nonsense", () => "yes", "denied"]
])("an Approver that %s answers in line", ([, approver, output]) =>
  Effect.gen(function* () {
    const { start, read } = desk(500)
    expect(yield* start({ host: [Layer.succeed(Approver, approver)] })).toMatchObject({ status: "done", output })
    expect(kinds(yield* read()).filter((kind) => kind.startsWith("approval"))).toHaveLength(2)
  })
)

it.effect("an approval in line covers only those arguments", () =>
  Effect.gen(function* () {
    const { open } = restarts()
    const asked = []
    const twice = p
      .tool(Pay.annotate(Tool.Idempotent, true), () => "ok")
      .around(ToolCall, "x", (input, next) =>
        Effect.all([next(input), next(input), next({ ...input, arguments: { amount: 900 } })]).pipe(
          Effect.map((all) => all[2])
        )
      )
    const approver = Layer.succeed(Approver, (request) => (asked.push(request), true))
    const { run, provide } = open({
      plugins: [twice],
      loaded: [asking],
      host: [approver],
      script: [call("pay", { amount: 500 }), "ok"]
    })
    yield* provide(run())
    expect(asked.map((request) => request.arguments.amount)).toEqual([500, 900])
    expect(asked[0].id).not.toBe(asked[1].id)
  })
)

it.effect("a call from a handler cannot wait: it needs an Approver, or is denied", () =>
  Effect.gen(function* () {
    const { paid, start } = desk()
    const extra = [p.tool(Echo, () => Effect.map(ToolCall.invoke("pay", { amount: 500 }), ({ status }) => status))]
    const script = ({ messages }) =>
      messages.at(-1).role === "user" ? call("echo", { text: "" }) : messages.at(-1).content
    expect((yield* start({ extra, script })).output).toBe("denied")
    expect((yield* start({ extra, script, host: [Layer.succeed(Approver, () => true)] })).output).toBe("ok")
    expect(paid).toEqual([500])
  })
)

it.effect("a tool's needsApproval asks; run fails with Waiting, and with its key carries on", () =>
  Effect.gen(function* () {
    const { open } = restarts()
    const Launch = Tool.make("launch", { needsApproval: true })
    const { agent, provide, requests } = open({
      plugins: [p.tool(Launch, () => "up")],
      script: [call("launch"), "Launched"]
    })
    yield* Effect.gen(function* () {
      const run = agent.run("go", { key: "k" })
      const waiting = yield* Effect.flip(run)
      expect(waiting).toMatchObject({ _tag: "Waiting", pending: [{ name: "launch" }] })
      expect((yield* Effect.flip(run)).pending).toEqual(waiting.pending)
      yield* Approvals.answer(waiting.pending[0].id, { approved: true }, { session: waiting.session })
      expect([yield* run, requests.length]).toEqual(["Launched", 2])
    }).pipe(provide)
  })
)

it.effect("a resumed turn has the services of its recorded caller, and never the approver's", () =>
  Effect.gen(function* () {
    const User = Context.Service("User")
    const { at, start } = desk(500)
    const seen = []
    const extra = [
      p
        .perTurn(User)
        .afterToolCall("x", () => Effect.map(Effect.all([User, Turn]), ([user, turn]) => seen.push(user, turn.caller)))
    ]
    const [{ id }] = (yield* Effect.provideService(start({ extra }, { caller: "ada" }), User, "Ada")).pending
    const asBoss = Effect.provideService(Capstan.approve(id), User, "Boss")
    expect((yield* Effect.flip(at(asBoss, { extra }))).message).toContain('"restore"')
    yield* at(asBoss, { extra, runtime: { restore: (caller) => Layer.succeed(User, caller.toUpperCase()) } })
    expect(seen).toEqual(["ADA", "ada"])
  })
)

it.effect("a guard can ask before finishing", () =>
  Effect.gen(function* () {
    const { at, start, store } = desk()
    const options = {
      loaded: [p.guard("review", () => Verdict.ask("Read it first"), { on: ["finish"] })],
      script: ({ messages }) => (messages.length === 1 ? "Draft" : "Final")
    }
    const [draft] = (yield* start(options)).pending
    expect(draft).toMatchObject({ name: "finish", arguments: { text: "Draft" } })
    const [final] = (yield* at(Capstan.deny(draft.id), options)).pending
    yield* Effect.provideService(Approvals.answer(final.id, { approved: true }), TapeStore, store)
    const events = yield* at(Stream.runCollect(Capstan.resumeStream({ session: "s" })), options)
    expect(events.at(-1)).toMatchObject({ kind: "final", status: "done", text: "Final" })
  })
)
