import { expect, it } from "@effect/vitest"
import { Context, Deferred, Effect, Fiber, Layer, Schema } from "effect"
import { Tool } from "effect/ai"
import { Capstan, Plugin, Verdict } from "effect-capstan"
import { Approvals, Approver, Decision } from "effect-capstan/agent"
import { StoreError } from "effect-capstan/core"
import { ToolCall } from "effect-capstan/stage"
import { Tapes, TapeStore } from "effect-capstan/tape"
import { call, dyingAfter, Pay, restarts, results, world } from "../harness.ts"
import * as family from "./family.ts"

const asking = Plugin.make("limit").guard("pay", ({ name }) => (name === "pay" ? Verdict.ask("Sure?") : Verdict.allow))
const inbound = { content: "pay", session: "s" }

const desk = (...amounts) => {
  const { open, store } = restarts()
  const paid = []
  const bank = Plugin.make("bank").tool(Pay, ({ amount }) => void paid.push(amount))
  const script = (request) => (results(request).length === 0 ? amounts.map((amount) => call("pay", { amount })) : "end")
  const at = (work, { extra = [], ...options } = {}) =>
    open({ plugins: [bank, ...extra], loaded: [asking], script, ...options }).provide(work)
  return { paid, at, store }
}

it.effect("a denial that was accepted first stands, though an Approver then says yes", () =>
  Effect.gen(function* () {
    const { paid, at, store } = desk(500)
    const [asked, yes] = [yield* Deferred.make(), yield* Deferred.make()]
    const approver = Layer.succeed(Approver, ({ id }) =>
      Effect.andThen(Deferred.succeed(asked, id), Deferred.await(yes))
    )
    const turn = yield* Effect.forkChild(at(Capstan.processInbound(inbound), { host: [approver] }))
    const denial = yield* Approvals.answer(yield* Deferred.await(asked), { approved: false }).pipe(
      Effect.provideService(TapeStore, store),
      Effect.exit
    )
    yield* Deferred.succeed(yes, true)
    yield* Fiber.join(turn)
    expect(paid).toEqual(denial._tag === "Success" ? [] : [500])
  })
)

it.effect("an answer given through a control tool is the one that a person's approval releases", () => {
  const Submit = Tool.make("submit", { parameters: Schema.Struct({ answer: Schema.String }) })
  const quiz = Plugin.make("quiz")
    .controlTool(
      Submit,
      () =>
        ({ answer }) =>
          Decision.finish(answer)
    )
    .guard("review", () => Verdict.ask("Check it"), { on: ["finish"] })
  const { provide, requests } = world({ plugins: [quiz], script: [call("submit", { answer: "42" }), "Anything else?"] })
  return Effect.gen(function* () {
    const { pending } = yield* Capstan.processInbound(inbound)
    expect(pending).toMatchObject([{ arguments: { text: "42" } }])
    const { status, output } = yield* Capstan.approve(pending[0].id)
    expect({ status, output, calls: requests.length }).toEqual({ status: "done", output: "42", calls: 1 })
  }).pipe(provide)
})

it.effect("inside a tenant's turn, approvals are that tenant's, as turns and resume are", () =>
  Effect.gen(function* () {
    const { paid, at } = desk(500)
    yield* at(Capstan.processInbound(inbound))
    const approveAll = Plugin.make("admin").tool(Tool.make("approve_all"), () =>
      Effect.flatMap(
        Approvals.list(),
        Effect.forEach(({ id }) => Effect.as(Capstan.approve(id), id))
      )
    )
    const script = (request) => (results(request).length === 0 ? call("approve_all") : "end")
    yield* at(Capstan.processInbound({ content: "go", session: "t" }, { namespace: "acme" }), {
      extra: [approveAll],
      script
    })
    expect(paid).toEqual([])
  })
)

it.effect("after a crash at an Approver's prompt, resume asks the Approver", () =>
  Effect.gen(function* () {
    const { paid, at } = desk(500)
    const host = [Layer.succeed(Approver, () => true)]
    const wrap = dyingAfter(({ kind }) => kind === "approval_requested")
    yield* Effect.flip(at(Capstan.processInbound(inbound), { host, wrap }))
    const { status } = yield* at(Capstan.resume({ session: "s" }), { host })
    expect([status, paid]).toEqual(["done", [500]])
  })
)

it.effect("an approved call survives one failed commit before it starts", () =>
  Effect.gen(function* () {
    const { paid, at } = desk(500)
    const [{ id }] = (yield* at(Capstan.processInbound(inbound))).pending
    const wrap = (store) => ({
      ...store,
      append: (lease, entries, consume) =>
        entries.some(({ kind }) => kind === "tool_started")
          ? Effect.fail(new StoreError({ reason: "io", message: "Busy" }))
          : store.append(lease, entries, consume)
    })
    yield* Effect.flip(at(Capstan.approve(id), { wrap }))
    const { status } = yield* at(Capstan.approve(id))
    expect([status, paid]).toEqual(["done", [500]])
  })
)

it.effect("another caller's repeat of a key does not run the first caller's approved call as themselves", () => {
  class User extends Context.Service<User, string>()("User") {}
  const payers = []
  const bank = Plugin.make("bank")
    .perTurn(User)
    .tool(Pay, () => User.useSync((user) => void payers.push(user)))
  const script = (request) => (results(request).length === 0 ? call("pay", { amount: 500 }) : "end")
  const { agent, provide } = world({ plugins: [bank], loaded: [asking], script })
  const as = (user) => Effect.provideService(agent.run("pay", { key: "1", caller: user }), User, user)
  return Effect.gen(function* () {
    const { pending } = yield* Effect.flip(as("ada"))
    yield* Approvals.answer(pending[0].id, { approved: true })
    yield* Effect.exit(as("bob"))
    expect(payers).not.toContain("bob")
  }).pipe(provide)
})

it.effect("interrupting one approved call leaves its sibling waiting for its own answer", () =>
  Effect.gen(function* () {
    const { at } = desk(500, 600)
    const [first, second] = (yield* at(Capstan.processInbound(inbound))).pending
    const reached = yield* Deferred.make()
    const slow = Plugin.make("slow").around(ToolCall, "hang", () =>
      Effect.andThen(Deferred.succeed(reached, 1), Effect.never)
    )
    const resuming = yield* Effect.forkChild(at(Capstan.approve(first.id), { extra: [slow] }))
    yield* Deferred.await(reached)
    yield* Fiber.interrupt(resuming)
    expect(yield* at(Approvals.list())).toMatchObject([{ id: second.id }])
  })
)

it.effect("an id that a copy of its session has too is refused until the session is named", () =>
  Effect.gen(function* () {
    const { done, plugin } = family.bank()
    const root = family.named("root", plugin, family.asking)
    const { open } = family.household({ root: [call("pay", { amount: 1 })] }, { agents: [root] })
    const [{ id }] = (yield* Effect.flip(root.run("hi", { session: "s" })).pipe(open())).pending
    yield* Tapes.archive({ namespace: "default", session: "s" }).pipe(open())
    expect((yield* Effect.flip(Capstan.approve(id)).pipe(open())).message).toContain("Name the session")
    yield* Capstan.approve(id, { session: "s" }).pipe(open())
    expect(done).toEqual([1])
  })
)
