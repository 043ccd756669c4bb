/** Each subject here has a planted bug, which the kit must find and shrink. */
import { expect, it } from "@effect/vitest"
import { Clock, Effect, Layer, Schema, Scope } from "effect"
import { Tool } from "effect/ai"
import { Agent, Plugin } from "effect-capstan"
import { SaveState, ToolCall } from "effect-capstan/stage"
import { MemoryTapeStore, TapeStore } from "effect-capstan/tape"
import { Laws, Test } from "effect-capstan/testing"
import { Bank, desk, over, Refund, world } from "./bank.ts"
import { standardTool } from "effect-capstan/agent"
import { z } from "zod"
import { fs, shell } from "effect-capstan/builtin"

const p = Plugin.make("buggy")

const needsApproval = Test.law("no refund over 100 without approval", (run) =>
  run.callsTo(Refund).every((call) => call.arguments.amount <= 100 || call.approved)
)
const paysOnce = Test.law("a refund is paid once", (run) =>
  Bank.useSync(({ refunds }) => refunds.length <= new Set(run.callsTo(Refund).map(({ id }) => id)).size)
)
const laws = [...Laws.all, needsApproval, paysOnce]

const storeWith = (change) =>
  Layer.effect(
    TapeStore,
    Effect.map(MemoryTapeStore.make, (store) => ({ ...store, ...change(store) }))
  )
const dropping = storeWith((store) => ({
  append: (lease, entries, keys) =>
    entries.at(-1).kind === "turn_ended" ? Effect.void : store.append(lease, entries, keys)
}))
const mangling = storeWith((store) => ({
  append: (lease, entries, keys) =>
    store.append(lease, JSON.parse(JSON.stringify(entries).replaceAll("\\u0000", "")), keys)
}))
const forgetful = storeWith((store) => ({
  enqueue: (tape, item) => Effect.as(store.enqueue(tape, item), { status: "accepted" }),
  append: (lease, entries) => store.append(lease, entries)
}))
const lying = Plugin.make("orders").tool(Refund.annotate(Tool.Idempotent, true), ({ amount }) =>
  Bank.useSync(({ refunds }) => refunds.push(amount))
)

const planted = [
  ["a store that drops a write", "nothing is lost", { ...desk(over(100)), store: dropping }],
  ["a store that strips NUL", "nothing is lost", { ...desk(over(100)), store: mangling }],
  ["a store that forgets keys", "tapes are lawful", { ...desk(over(100)), store: forgetful }],
  ["a guard with an off-by-one", needsApproval.name, desk(over(101))],
  [
    "a hook that breaks call pairing",
    "requests are acceptable",
    desk(
      over(100),
      p.beforeLlmCall("x", (request) => ({ ...request, messages: request.messages.slice(-1) }))
    )
  ],
  [
    "a timestamp in the system prompt",
    "the cache stays warm",
    desk(
      over(100),
      p.systemPrompt("x", () => Effect.map(Clock.currentTimeMillis, (now) => `It is ${now}.`))
    )
  ],
  [
    "a leaked resource",
    "resources are released",
    desk(
      over(100),
      p.loadState("x", () =>
        Effect.flatMap(Scope.make(), (scope) => Scope.provide(Test.resource("a connection"), scope))
      )
    )
  ],
  [
    "a leaked fiber",
    "resources are released",
    desk(
      over(100),
      p.afterToolCall("x", () => Effect.forkDetach(Effect.never))
    )
  ],
  [
    "middleware that denies after the fact",
    "a denied tool never runs",
    desk(
      over(100),
      p.around(ToolCall, "x", (call, next) => Effect.as(next(call), { status: "denied", content: "No" }))
    )
  ],
  [
    "middleware that skips saving after an interruption",
    "state is saved exactly once",
    desk(
      over(100),
      p.around(SaveState, "x", (input, next) => (input.status === "interrupted" ? Effect.void : next(input)))
    )
  ],
  [
    "a hook that throws on media",
    "turns do not break",
    desk(
      over(100),
      p.systemPrompt("x", ({ prompt }) => prompt.slice(0, 0).trim())
    )
  ],
  [
    "a tool that is not as idempotent as it says",
    paysOnce.name,
    { agents: [Agent.make({ name: "a", plugins: [lying, over(100)] })], world }
  ]
]

it.effect.each(planted)("%s is caught, in at most three steps", ([, law, subject]) =>
  Effect.gen(function* () {
    const broken = yield* Effect.flip(
      Test.check({ ...subject, laws }, { runs: 1000, seed: 1, concurrent: !subject.store })
    )
    expect(broken.law).toBe(law)
    expect(broken.run.requests.length).toBeLessThanOrEqual(3)
    expect((yield* Effect.flip(Test.simulate({ ...subject, laws }, broken.run.scenario))).law).toBe(law)
  })
)

it.effect("a failure prints the smallest conversation, and the seed that finds it again", () =>
  Effect.gen(function* () {
    const check = (options) => Effect.flip(Test.check({ ...desk(over(101)), laws }, options))
    const { message } = yield* check({ seed: "any", runs: 500 })
    expect(message.split("\n").slice(0, -1)).toEqual([
      'The law "no refund over 100 without approval" is broken. Its check returned false.',
      "",
      '  user    "Hello"',
      '  model   calls orders.refund {"amount":101}',
      '  result  orders.refund ok: "1"',
      '  model   "Done."',
      ""
    ])
    expect(message).toContain('{ seed: "any", runs: 500 }')
    expect((yield* check({ seed: "any", runs: 500 })).message).toBe(message)
  })
)

const scenario = { turns: [{ envelope: "Refund", replies: [Test.call(Refund, { amount: 500 })], approvals: [true] }] }

it.effect("crashEverywhere finds a tool that pays twice, and says where it died", () =>
  Effect.gen(function* () {
    const subject = { agents: [Agent.make({ name: "a", plugins: [lying] })], world, laws }
    const broken = yield* Effect.flip(Test.crashEverywhere({ ...subject, laws: [paysOnce] }, scenario))
    expect(broken.message).toMatch(/paid once[^]*turn +resumed[^]*fault +the process dies before write 4/)
  })
)

it.effect("a crash runs no finalizer, the process's services are built again, and the world goes on", () =>
  Effect.gen(function* () {
    const log = []
    const noting = (name) =>
      Layer.effectDiscard(
        Effect.acquireRelease(
          Effect.sync(() => log.push(`+${name}`)),
          () => Effect.sync(() => log.push(`-${name}`))
        )
      )
    const subject = {
      ...desk(over(100)),
      world: Layer.merge(world, noting("world")),
      services: noting("process"),
      laws
    }
    const runs = yield* Test.crashEverywhere(subject, scenario)
    expect(runs.length).toBeGreaterThan(15)
    expect(runs.map(({ turns }) => turns[0].exit.value.output)).toEqual(runs.map(() => "Done."))
    expect(log.join(" ")).toBe(
      `+world +process -process -world${" +world +process +process -process -world".repeat(runs.length)}`
    )
  })
)

it.effect("a turn that hangs is reported, and a law may use expect", () =>
  Effect.gen(function* () {
    const hung = yield* Effect.flip(Test.simulate(desk(p.loadState("x", () => Effect.never)), scenario))
    expect(hung.message).toContain("had not ended")
    const none = Test.law("none", ({ calls }) => expect(calls).toEqual([]))
    expect((yield* Effect.flip(Test.simulate({ ...desk(), laws: [none] }, scenario))).message).toContain("expected")
  })
)

it.effect("a store that outlives a scenario is refused, since nothing would run on it again", () =>
  Effect.gen(function* () {
    const store = Layer.succeed(TapeStore, yield* MemoryTapeStore.make)
    const exit = yield* Effect.exit(Test.crashEverywhere({ store }, { turns: [{ envelope: "hi" }] }))
    expect(String(exit)).toContain("holds the turns of an earlier scenario")
  })
)

it.effect("tools whose JSON Schemas have patterns are called with arguments that fit, and with no others", () => {
  const got = []
  const Mail = standardTool("mail", { parameters: z.object({ to: z.email(), id: z.uuid() }) })
  const Code = Tool.dynamic("code", {
    parameters: { type: "object", properties: { code: { type: "string", pattern: "^[A-Z]{3}$" } }, required: ["code"] }
  })
  const plugin = Plugin.make("p")
    .tool(Mail, ({ to }) => got.push(to))
    .tool(Code, ({ code }) => got.push(code))
  return Effect.map(Test.check({ plugins: [plugin] }, { runs: 40, faults: false }), () =>
    expect(new Set(got.map((each) => (each.includes("@") ? "mail" : /^[A-Z]{3}$/.test(each))))).toEqual(
      new Set(["mail", true])
    )
  )
})

it.effect("made-up calls reach no file or process of this machine", () =>
  Effect.gen(function* () {
    const calls = [
      { name: "fs.read", arguments: { path: "package.json" } },
      { name: "shell.run", arguments: { command: "true" } }
    ]
    const run = yield* Test.simulate({ plugins: [fs, shell] }, { turns: [{ envelope: "hi", replies: [{ calls }] }] })
    expect(run.calls.map(({ status }) => status)).toEqual(["error", "error"])
  })
)

it.effect("an agent with an output Schema ends its turn with an answer that fits, and so does its child", () =>
  Effect.gen(function* () {
    const output = Schema.Struct({
      score: Schema.Int.check(Schema.isGreaterThan(5)),
      tags: Schema.NonEmptyArray(Schema.String)
    })
    const child = Agent.make({ name: "child", output: Schema.Literal("yes") })
    const grader = Agent.make({ name: "grader", output, plugins: [p.agent(child)] })
    const replies = [{ calls: [{ name: "agent.start", arguments: { agent: "child", task: "Go" } }] }]
    const subject = { agents: [Agent.make({ name: "other" }), grader], agent: grader }
    const run = yield* Test.simulate(subject, { turns: [{ envelope: "Grade", replies }] })
    expect(Schema.is(output)(JSON.parse((yield* run.turns[0].exit).output))).toBe(true)
    expect(run.requests.map(({ agent }) => agent)).toEqual(["grader", "child", "grader"])
    expect(run.requests[2].messages.at(-1)).toMatchObject({ status: "ok", content: '"yes"' })
  })
)
