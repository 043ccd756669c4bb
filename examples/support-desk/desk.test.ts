/** The desk under the test kit: no network, no disk and no real clock. Run it with Vitest. */
import { expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { Router } from "effect-capstan/channel"
import { Laws, Recorded, Test } from "effect-capstan/testing"
import { agents, Refund, triage } from "./agents.ts"
import { Orders } from "./Orders.ts"
import { policy } from "./policy.ts"
import { script } from "./script.ts"
import { Customer } from "./users.ts"

const ada = { shop: "acme", name: "ada" }
const AsAda = Layer.succeed(Customer, ada)
const desk = { agents, ...policy, world: Orders.layer(":memory:"), services: AsAda }

const refundedTo = (name: string) =>
  Orders.use((orders) => orders.of({ shop: "acme", name })).pipe(
    Effect.map((orders) => orders.reduce((sum, { refunded }) => sum + refunded, 0))
  )

it.effect("a crash at any write pays an approved refund exactly once", () => {
  const once = Test.law("paid once", () => Effect.map(refundedTo("ada"), (total) => total === 120))
  const repeated = Test.sometimes("the tool runs again", (run) => run.callsTo(Refund).length > 1)
  const replies = [
    { calls: [{ name: "agent.handoff", arguments: { agent: "billing" } }] },
    Test.call(Refund, { order: 2, amount: 120 })
  ]
  return Test.crashEverywhere(
    { ...desk, laws: [...Laws.all, once, repeated] },
    { turns: [{ envelope: "It leaks.", replies, approvals: [true] }] }
  )
})

it.effect("no model refunds a costly order unasked, or another customer's", () => {
  const laws = [
    Test.law("asked first", (run) => run.callsTo(Refund).every((call) => call.approved || call.arguments.order === 1)),
    Test.law("only her own", () => Effect.map(refundedTo("alan"), (total) => total === 0)),
    Test.sometimes("a refund is approved", (run) => run.callsTo(Refund).some((call) => call.approved))
  ]
  return Test.check({ ...desk, laws: [...Laws.all, ...laws] }, { runs: 40, hints: [1, 2, 3] })
})

const Scripted = Router.layer().pipe(
  Layer.provideMerge(Test.layer({ agents, ...policy, restore: () => AsAda, script })),
  Layer.provideMerge(desk.world)
)

it.effect("a request outlasts a later message, and expires after two days", () =>
  Effect.gen(function* () {
    const [router, { requests }] = [yield* Router, yield* Recorded]
    for (const content of ["Refund $500 on order 2", "Any news?"])
      yield* router.idle(yield* router.submit({ session: "s", content }))
    yield* Effect.sleep("47 hours")
    expect(JSON.stringify(requests)).not.toContain("Nobody approved this in time")
    yield* Effect.sleep("2 hours")
    expect(JSON.stringify(requests.at(-1))).toContain("Nobody approved this in time")
    expect(yield* refundedTo("ada")).toBe(0)
  }).pipe(Effect.provide(Scripted))
)

it.effect("a shop that has spent its day's tokens gets no further turn", () => {
  const costly = () => ({ text: "Hello.", usage: { inputTokens: 500_000, outputTokens: 1 } })
  const Costly = Test.layer({ agents, ...policy, restore: () => AsAda, script: costly })
  return Effect.gen(function* () {
    yield* triage.run("Hi", { namespace: "globex" })
    expect((yield* Effect.flip(triage.run("Hi", { namespace: "globex" })))._tag).toBe("LimitError")
    expect(yield* triage.run("Hi", { namespace: "acme" })).toBe("Hello.")
  }).pipe(Effect.provide([Layer.provide(Costly, desk.world), AsAda]))
})
