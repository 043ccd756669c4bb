import { expect, it } from "@effect/vitest"
import { Context, Deferred, Effect, Fiber, Latch, Layer, Stream } from "effect"
import { Tool } from "effect/ai"
import { Agent, Capstan, Plugin, Turn, Verdict } from "effect-capstan"
import { Approvals, Approver } from "effect-capstan/agent"
import { askUser } from "effect-capstan/builtin"
import { ProviderError } from "effect-capstan/core"
import { ToolCall } from "effect-capstan/stage"
import { Tapes } from "effect-capstan/tape"
import { Laws, Test } from "effect-capstan/testing"
import { call, dyingAfter, results } from "../harness.ts"
import { asking, bank, household, named, sorted, start, team } from "./family.ts"

const inS = { content: "hi", session: "s" }
const of = (kind) => (entries) => entries.filter((entry) => entry.kind === kind)
const Work = Tool.make("work")

it.effect("children run at once, each on its own tape, and the parent totals their usage", () =>
  Effect.gen(function* () {
    const both = Latch.makeUnsafe()
    let arrived = 0
    const meet = Plugin.make("meet").tool(Work, () => (++arrived === 2 && both.openUnsafe(), both.await))
    const sent = []
    const out = Plugin.make("out").dispatchOutbound("keep", ({ outbound }) => sent.push(outbound.content))
    const [a, b] = [named("a", meet), named("b", meet)]
    const root = named("root", team("team", a).agent(b, { tool: "ask_b" }))
    const scripts = {
      root: [[start("a", "A's task"), call("ask_b", { task: "B's" })]],
      a: [call("work"), "A"],
      b: [call("work"), "B"]
    }
    const { open, read, requestsOf } = household(scripts, { agents: [root], plugins: [out] })

    const events = yield* Stream.runCollect(root.stream(inS, { caller: "ada" })).pipe(open())
    expect(events.at(-1)).toMatchObject({ text: "A, B", usage: { inputTokens: 60, outputTokens: 12 } })
    expect(
      of("usage")(events)
        .map(({ agent }) => agent ?? "root")
        .sort()
    ).toEqual("a a b b root root".split(" "))
    expect(of("text")(events)).toHaveLength(1)
    expect(sent).toEqual(["A, B"])
    expect(requestsOf("a")[0].messages).toEqual([{ role: "user", content: "A's task" }])

    const [link] = of("child_started")(yield* read("s"))
    expect(link).toMatchObject({ agent: "a", session: `s/${link.callId}` })
    expect((yield* read(link.session))[0]).toMatchObject({
      caller: "ada",
      parent: { session: "s", callId: link.callId }
    })
  })
)

it.effect("a child has its own stages and its root's per-turn services, and gets no inbound by name", () => {
  class User extends Context.Service<User, string>()("User") {}
  const who = Plugin.make("who")
    .perTurn(User)
    .tool(Work, () =>
      Effect.map(Effect.all([User, Turn]), ([user, turn]) => `${user} ${turn.agent} ${turn.parent.agent}`)
    )
  const loud = Plugin.make("loud").afterToolCall("loud", (_, { content }) => ToolCall.replace(`${content}!`))
  const root = named("root", team("team", named("kid", who)), loud)
  const { open } = household({ root: [start("kid")], kid: [call("work")] }, { agents: [root] })
  return Effect.gen(function* () {
    expect(yield* Effect.provideService(root.run("hi"), User, "ada")).toBe("ada kid root!")
    expect(yield* Effect.flip(Capstan.processInbound("hi", { agent: "kid" }))).toMatchObject({ _tag: "NotFound" })
  }).pipe(open())
})

it.effect("guards judge a child's start, and its calls at every depth", () => {
  const { done, plugin } = bank()
  const seen = []
  const guards = Plugin.make("guards")
    .guard("pay", ({ name }) => (name === "pay" ? Verdict.deny("No.") : Verdict.allow))
    .guard(
      "start",
      (action) => (seen.push(action.agent), action.task === "evil" ? Verdict.deny("Evil.") : Verdict.allow),
      { on: ["child"] }
    )
  const root = named("root", team("one", named("kid", team("two", named("grand", plugin)))))
  const scripts = {
    root: [[start("kid"), start("kid", "evil")]],
    kid: [start("grand")],
    grand: [call("pay", { amount: 1 })]
  }
  return Effect.gen(function* () {
    expect(yield* root.run("hi")).toBe(
      'Denied by the guard "guards/pay": No., Denied by the guard "guards/start": Evil.'
    )
    expect([done, sorted(seen)]).toEqual([[], ["grand", "kid", "kid"]])
  }).pipe(household(scripts, { agents: [root], plugins: [guards] }).open())
})

it.effect("a child can only narrow its parent's rights", () => {
  const { done, plugin } = bank()
  const kid = Agent.make({
    name: "kid",
    system: "kid",
    plugins: [plugin, Plugin.make("w").tool(Work, () => done.push("work"))],
    rights: ["ec*", "pay"]
  })
  const root = Agent.make({ name: "root", system: "root", plugins: [team("team", kid)], rights: ["echo", "work"] })
  const scripts = {
    root: [start("kid")],
    kid: [[call("pay", { amount: 1 }), call("work"), call("echo", { text: "x" })]]
  }
  const { open, requestsOf } = household(scripts, { agents: [root] })
  return Effect.gen(function* () {
    yield* root.run("hi")
    expect(done).toEqual(["x"])
    expect(requestsOf("kid")[0].tools.map(({ name }) => name)).toEqual(["echo"])
    expect(results(requestsOf("kid")[1]).map(({ status }) => status)).toEqual(["denied", "denied", "ok"])
  }).pipe(open())
})

it.effect("an agent that a tool's code runs is a child too, and keeps those rights whoever resumes it", () =>
  Effect.gen(function* () {
    const { done, plugin } = bank()
    const kid = named("kid", plugin)
    const tool = Plugin.make("tool").tool(Work, () => kid.run("go", { session: "k" }))
    const root = Agent.make({ name: "root", system: "root", plugins: [tool], rights: ["work", "pay"] })
    const scripts = { root: [call("work")], kid: [call("pay", { amount: 1 }), call("echo", { text: "x" })] }
    const { open, read } = household(scripts, { agents: [root, kid], plugins: [asking] })
    expect(yield* root.processInbound(inS).pipe(open())).toMatchObject({ status: "done", usage: { inputTokens: 30 } })
    expect(of("child_ended")(yield* read("s"))).toMatchObject([{ session: "k", status: "waiting" }])
    yield* Effect.flatMap(Approvals.list(), ([{ id }]) => Capstan.approve(id)).pipe(open())
    expect(done).toEqual([1])
  })
)

const deep = (options = {}) => {
  const { done, plugin } = bank()
  const root = named("root", team("one", named("kid", team("two", named("grand", plugin)))))
  const grand = [call("echo", { text: "before" }), [call("pay", { amount: 1 }), call("pay", { amount: 2 })]]
  const home = household(
    { root: [start("kid")], kid: [start("grand")], grand },
    { agents: [root], plugins: [asking], ...options }
  )
  return { done, root, ...home }
}

it.effect(
  "a grandchild's approvals reach the root, and each is answered in another process with nothing repeated",
  () =>
    Effect.gen(function* () {
      const { done, root, open, onStore, requests, read } = deep()
      const { pending } = yield* Effect.flip(root.run("hi", { session: "s" })).pipe(open())
      expect(pending).toMatchObject([1, 2].map((amount) => ({ agent: "grand", name: "pay", arguments: { amount } })))
      expect(yield* onStore(Approvals.list())).toMatchObject([{ session: "s" }, { session: "s" }])
      const [{ session }] = of("child_started")(yield* read("s"))
      expect((yield* Effect.flip(Capstan.resume({ session })).pipe(open())).message).toContain(
        'Resume its parent, the session "s"'
      )

      expect(yield* Capstan.approve(pending[1].id).pipe(open())).toMatchObject({
        status: "waiting",
        pending: [pending[0]]
      })
      const last = yield* Capstan.deny(pending[0].id, { reason: "Too much" }).pipe(open())
      expect(last).toMatchObject({
        output: "before, A person denied this: Too much, paid 2",
        usage: { inputTokens: 70 }
      })
      expect([done, requests.length]).toEqual([["before", 2], 7])
      expect(yield* root.resume({ session: "s" }).pipe(open())).toBe(last.output)
      for (const each of yield* onStore(Tapes.list("default")))
        expect((yield* onStore(Tapes.verify({ namespace: "default", session: each.session }))).violations).toEqual([])
    })
)

it.effect.each([false, true])("an Approver answers a child in line; after waiting: %s", (hasWaited) =>
  Effect.gen(function* () {
    const { done, root, open } = deep()
    const asked = []
    const run = root.run("hi", { session: "s", key: "k" })
    if (hasWaited) yield* Effect.flip(run).pipe(open())
    yield* run.pipe(open({ host: [Layer.succeed(Approver, ({ agent }) => (asked.push(agent), true))] }))
    expect([sorted(done), asked]).toEqual([
      ["1", "2", "before"],
      ["grand", "grand"]
    ])
  })
)

it.effect("a process that lacks the child's guard keeps the answer, and a new message cancels the rest", () =>
  Effect.gen(function* () {
    const { done, root, open, onStore } = deep()
    const { pending } = yield* root.processInbound(inS).pipe(open())
    expect((yield* Effect.flip(Capstan.approve(pending[0].id)).pipe(open({ plugins: [] }))).message).toContain(
      'lacks the guard "asking/pay"'
    )
    expect(yield* Capstan.resume({ session: "s" }).pipe(open())).toMatchObject({ pending: [pending[1]] })
    expect(yield* root.processInbound(inS).pipe(open())).toMatchObject({ status: "done" })
    expect(yield* onStore(Approvals.list())).toEqual([])
    expect(yield* Effect.flip(Capstan.approve(pending[1].id)).pipe(open())).toMatchObject({ _tag: "NotFound" })
    expect(done).toEqual(["before", 1])
  })
)

it.effect("a child whose tape has been deleted is not started afresh", () =>
  Effect.gen(function* () {
    const { done, root, open, onStore, read } = deep()
    const { pending } = yield* root.processInbound(inS).pipe(open())
    const [{ session }] = of("child_started")(yield* read("s"))
    yield* onStore(Tapes.delete({ namespace: "default", session }))
    expect((yield* Capstan.approve(pending[0].id).pipe(open())).output).toContain("is gone")
    expect(done).toEqual(["before"])
  })
)

it.effect("a child that a crash stopped goes on where it was", () =>
  Effect.gen(function* () {
    const { done, root, open, requestsOf } = deep({ plugins: [] })
    const run = root.run("hi", { key: "k" })
    yield* Effect.flip(run).pipe(open({ wrap: dyingAfter(({ message }) => message?.content === "before") }))
    expect(yield* run.pipe(open())).toBe("before, paid 1, paid 2")
    expect([done, requestsOf("root").length, requestsOf("kid").length]).toEqual([["before", 1, 2], 2, 2])
  })
)

it.effect("a child's failure is a result, and the details of a defect stay out of it", () => {
  const broken = Plugin.make("broken").loadState("x", () => Effect.die("secret"))
  const root = named("root", team("team", named("a"), named("b", broken)))
  const refusal = Stream.fail(new ProviderError({ reason: "quota", message: "No credit." }))
  return Effect.map(root.run("hi"), (answer) =>
    expect(answer).toBe('Agent "a" failed: No credit., Agent "b" failed unexpectedly.')
  ).pipe(household({ root: [[start("a"), start("b")]], a: [refusal] }, { agents: [root] }).open())
})

it.effect("a child that code starts cannot wait", () => {
  const { done, plugin } = bank()
  const root = named(
    "root",
    team("team", named("kid", plugin)).tool(Work, () =>
      Effect.map(ToolCall.invoke("agent.start", { agent: "kid", task: "x" }), (r) => r.content)
    )
  )
  return Effect.gen(function* () {
    expect(yield* root.run("hi")).toContain("stopped to wait for a person")
    expect([done, yield* Approvals.list()]).toEqual([[], []])
  }).pipe(
    household({ root: [call("work")], kid: [call("pay", { amount: 1 })] }, { agents: [root], plugins: [asking] }).open()
  )
})

it.effect("interruption reaches a child's tool and a child's model call, and leaves every tape whole", () =>
  Effect.gen(function* () {
    const [inTool, inModel] = [Deferred.makeUnsafe(), Deferred.makeUnsafe()]
    const stopped = []
    const hang = (entered, what) =>
      Effect.andThen(Deferred.succeed(entered, undefined), Effect.never).pipe(
        Effect.onInterrupt(() => Effect.sync(() => stopped.push(what)))
      )
    const root = named(
      "root",
      team(
        "team",
        named(
          "a",
          Plugin.make("slow").tool(Work, () => hang(inTool, "tool"))
        ),
        named("b")
      )
    )
    const scripts = {
      root: [[start("a"), start("b")]],
      a: [call("work")],
      b: [Stream.fromEffect(hang(inModel, "model"))]
    }
    const { open, read } = household(scripts, { agents: [root] })
    const fiber = yield* Effect.forkChild(root.run("hi", { session: "s" }).pipe(open()))
    yield* Effect.all([Deferred.await(inTool), Deferred.await(inModel)])
    yield* Fiber.interrupt(fiber)
    expect(sorted(stopped)).toEqual(["model", "tool"])
    const ends = of("child_ended")(yield* read("s"))
    expect(ends).toHaveLength(2)
    for (const session of ["s", ...ends.map((each) => each.session)])
      expect((yield* read(session)).at(-1)).toMatchObject({ kind: "turn_ended", status: "interrupted" })
  })
)

it.effect("a child's question waits across a restart, and takes a reply", () =>
  Effect.gen(function* () {
    const root = named("root", team("team", named("kid", askUser)))
    const { open } = household(
      { root: [start("kid")], kid: [call("user.ask", { question: "Which?" })] },
      { agents: [root] }
    )
    const { pending } = yield* root.processInbound(inS).pipe(open())
    expect(pending).toMatchObject([{ agent: "kid", reason: "Which?", needsReply: true }])
    const [{ id }] = pending
    expect((yield* Effect.flip(Capstan.approve(id)).pipe(open())).message).toContain("takes a reply")
    expect(yield* Capstan.approve(id, { reply: "Blue" }).pipe(open())).toMatchObject({ output: "Blue" })
    expect((yield* Effect.flip(Capstan.approve(id, { reply: "Red" })).pipe(open())).message).toContain(
      "already been answered"
    )
  })
)

it.effect.each([
  ["two agents of one name", [team("one", named("root"))], 'Two agents are named "root"'],
  ["a child's unknown plugin", [team("one", named("kid", "nope"))], 'Agent "kid" activates the plugin "nope"'],
  ["a taken tool name", [bank().plugin, Plugin.make("one").agent(named("kid"), { tool: "pay" })], 'tool name "pay"'],
  ["a tool named as the start", [team("one", named("kid")).tool(Tool.make("agent_start"), () => 1)], "Rename that"]
])("start-up refuses %s", ([, plugins, message]) =>
  Effect.map(Effect.flip(Effect.void.pipe(household({}, { agents: [named("root", ...plugins)] }).open())), (error) =>
    expect(error.message).toContain(message)
  )
)

const subject = () => ({
  agents: [named("root", team("one", named("kid", bank().plugin, askUser, team("two", named("grand", "bank")))))],
  plugins: [asking]
})
const scenario = {
  turns: [
    {
      envelope: "hi",
      replies: [{ calls: [{ name: "agent.start", arguments: { agent: "kid", task: "x" } }] }],
      children: {
        kid: [
          {
            calls: [
              { name: "agent.start", arguments: { agent: "grand", task: "y" } },
              { name: "pay", arguments: { amount: 1 } }
            ]
          }
        ],
        grand: [{ calls: [{ name: "pay", arguments: { amount: 2 } }] }]
      },
      approvals: [true, true]
    }
  ]
}

it.effect("a tree with approvals survives a crash at each write", () =>
  Effect.gen(function* () {
    const runs = yield* Test.crashEverywhere(subject(), scenario)
    expect(runs.length).toBeGreaterThan(60)
    for (const { turns, calls } of runs) {
      expect(turns[0].exit).toMatchObject({ value: { status: "done" } })
      const paid = calls.filter(({ name }) => name === "pay")
      expect(
        paid.every(({ approved }) => approved) &&
          new Set(paid.map((each) => each.arguments.amount)).size === paid.length
      ).toBe(true)
    }
  })
)

it.effect("a tree keeps the laws under hostile models at every depth", () => {
  let reached = 0
  const unapproved = Test.law("no payment without approval", ({ calls }) => {
    const paid = calls.filter(({ name }) => name === "pay")
    reached += paid.length
    return paid.every(({ approved }) => approved)
  })
  return Effect.map(Test.check({ ...subject(), laws: [...Laws.all, unapproved] }, { runs: 40 }), () =>
    expect(reached).toBeGreaterThan(5)
  )
})

it.effect("a parent's session replays without its children", () =>
  Effect.gen(function* () {
    const { tapes } = yield* Test.simulate(subject(), scenario)
    const { entries } = tapes.find(({ session }) => !session.includes("/"))
    expect(yield* Test.replay(subject(), entries)).toEqual({ turns: 1, requests: 2 })
  })
)
