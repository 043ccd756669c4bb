import { describe, expect, it } from "@effect/vitest"
import { Arbitrary, Context, Effect, Layer, Schema, Stream } from "effect"
import { Tool } from "effect/ai"
import { TestClock } from "effect/testing"
import { Agent, Capstan, Plugin, Verdict } from "effect-capstan"
import { Approver, DataFlow } from "effect-capstan/agent"
import { Timers } from "effect-capstan/channel"
import { AbortTurn, StoreError, TurnState } from "effect-capstan/core"
import { ChatCompletions } from "effect-capstan/provider"
import { Model, ModelCall, RunModel, SystemPrompt, ToolCall, Turn } from "effect-capstan/stage"
import { MemoryTapeStore, TapeStore } from "effect-capstan/tape"
import { Test } from "effect-capstan/testing"
import { call, Echo, Pay, scripted } from "../harness.ts"
import { serve } from "../provider/loopback.ts"
import { everything, isoTime, scenarios } from "./everything.ts"

const refusing = (store) => {
  const refuse = () => Effect.die("A preflight wrote to the store.")
  return { ...store, acquire: refuse, append: refuse, enqueue: refuse, remove: refuse }
}

/** The model makes one call for each of a message's words, such as `pay:5`, and then answers. */
const obeying = ({ messages }) => {
  const said = messages.filter(({ transient }) => !transient)
  const at = said.findLastIndex(({ role, content }) => role === "user" && /^\w+:/.test(content))
  const word = said[at]?.content.split(" ")[said.slice(at).filter(({ role }) => role === "assistant").length]
  const [name, value] = word?.split(":") ?? []
  return name === undefined || name === "say"
    ? "Done."
    : call(name, name === "pay" ? { amount: +value } : { text: value })
}

const named = (name) => Tool.make(name, { parameters: Echo.parametersSchema })

const desk = () => {
  const store = Effect.runSync(MemoryTapeStore.make)
  const ran = []
  const tools = Plugin.make("tools")
    .tool(Pay, ({ amount }) => void ran.push(amount))
    .tool(Echo, ({ text }) => (ran.push(text), text))
  const agentOf = (plugins, more) => Agent.make({ name: "desk", system: "Help.", plugins, ...more })
  const model = scripted(obeying)
  const record = (plugins, sessions) => {
    const agent = agentOf(plugins)
    return Effect.forEach(Object.entries(sessions), ([session, texts]) =>
      Effect.forEach([texts].flat(), (text) =>
        Effect.andThen(TestClock.adjust(1_000), Effect.exit(agent.run(text, { session })))
      )
    ).pipe(
      Effect.provide(Layer.provide(Capstan.layer({ agents: [agent] }), [model.layer, Layer.succeed(TapeStore, store)]))
    )
  }
  const check = Effect.fnUntraced(function* (plugins, { agent, which, runtime, id = "test:model" } = {}) {
    const before = ran.length + model.requests.length
    const report = yield* Test.preflight({ agents: [agentOf(plugins, agent)], ...runtime }, which).pipe(
      Effect.provideService(TapeStore, refusing(store)),
      Effect.provideService(Model, { ...model.service, id })
    )
    expect(ran.length + model.requests.length).toBe(before)
    const brief = (each) => [each.kind, each.cause, each.count, each.sessions.toSorted().join(" ")]
    return { ...report, found: [...report.findings, ...report.unjudged].map(brief) }
  })
  return { store, tools, record, check }
}

const guard = (name, verdictOf) =>
  Plugin.make(name).guard(
    "g",
    ({ arguments: { amount } }) => (amount !== undefined && verdictOf(amount)) || Verdict.allow
  )
const asking = guard("asking", (amount) => amount > 100 && Verdict.ask("Large"))

it.effect("finds nothing in whatever an unchanged agent did, and runs nothing real", () =>
  Effect.gen(function* () {
    const seen = { real: 0 }
    const { world, laws: _, ...options } = everything(seen)
    let turns = 0
    const holds = Effect.fnUntraced(function* (scenario) {
      const store = yield* MemoryTapeStore.make
      yield* Test.simulate({ ...options, world, laws: [], store: Layer.succeed(TapeStore, store) }, scenario)
      const real = seen.real
      const restore = () => Layer.empty
      const report = yield* Effect.provide(Test.preflight({ ...options, restore }), [
        world,
        Layer.succeed(TapeStore, refusing(store))
      ])
      turns += report.turns
      expect([
        ...report.findings,
        ...report.unjudged.filter(({ cause }) => !/model changes|that code made|original is not recorded/.test(cause))
      ]).toEqual([])
      return seen.real === real
    })
    const runs = Math.max(8, Number(process.env.CAPSTAN_TEST_RUNS ?? 0))
    const result = yield* Arbitrary.checkEffect(scenarios, holds, { runs, seed: process.env.CAPSTAN_TEST_SEED ?? 2 })
    expect(Arbitrary.formatCheckFailure(result)).toBeUndefined()
    expect(turns).toBeGreaterThan(runs / 2)
  })
)

it.effect.each([
  ["a call's start", ({ kind }) => kind === "tool_started"],
  ["a handler's abort", ({ message }) => message?.role === "tool"]
])("finds nothing where the store once failed to record %s", ([, isLost]) =>
  Effect.gen(function* () {
    const { store, record, check } = desk()
    const aborting = Plugin.make("tools").tool(Echo, () => Effect.fail(new AbortTurn({ message: "Stop." })))
    const { append } = store
    let failures = 0
    store.append = (lease, entries, consume) =>
      entries.some(isLost) && failures++ === 0
        ? Effect.fail(new StoreError({ reason: "unavailable", message: "Down." }))
        : append(lease, entries, consume)
    yield* record([aborting], { a: "echo:x" })
    const { found, turns } = yield* check([aborting])
    expect([failures > 0, turns, found]).toEqual([true, 1, []])
  })
)

describe("calls", () => {
  it.effect("every changed verdict is found, the loosened first, and no unaffected session is named", () =>
    Effect.gen(function* () {
      const { tools, record, check } = desk()
      const old = guard("old", (amount) => (amount === 1 ? Verdict.deny("No") : amount === 9 && Verdict.ask("Sure?")))
      yield* record([tools, old], { a: ["pay:2 pay:3 pay:2 pay:1", "pay:2"], b: "pay:2 pay:9", calm: "pay:5 echo:x" })
      const today = guard("new", (amount) =>
        amount === 2 ? Verdict.deny("Two") : amount === 3 && Verdict.ask("Three?")
      )
      const { found, findings, sessions, turns } = yield* check([tools, today])
      expect(found).toEqual([
        ["allowed", '"pay" would run, and was denied by old/g.', 1, "a"],
        ["unasked", '"pay" would run with nobody asked, and was asked about by old/g.', 1, "b"],
        ["denied", '"pay" would be denied by new/g.', 4, "a b"],
        ["asked", '"pay" would be asked about by new/g.', 1, "a"],
        ["resume", expect.stringContaining('lacks the guard "old/g"'), 1, "b"]
      ])
      expect([sessions, turns, findings[2].by]).toEqual([3, 4, "new/g"])
      expect(findings[2].example).toContain('pay {"amount":2}')
      expect((yield* check([tools, old])).found).toEqual([])
    })
  )

  it.effect("a call that a person refused, and that would now run, counts as allowed", () =>
    Effect.gen(function* () {
      const { tools, record, check } = desk()
      const no = Layer.succeed(Approver, () => false)
      yield* Effect.provide(record([tools, asking], { a: "pay:500 pay:1" }), no)
      expect((yield* check([tools])).found).toEqual([
        ["allowed", expect.stringContaining("denied by a person"), 1, "a"]
      ])
    })
  )

  it.effect("a narrower Schema, a tool that is gone and an agent that is gone are found", () =>
    Effect.gen(function* () {
      const { tools, record, check } = desk()
      yield* record([tools, asking], { a: "pay:1.5 echo:x pay:2", b: ["nosuch:x pay:x"], c: "pay:100.5" })
      const Whole = Tool.make("pay", { parameters: Schema.Struct({ amount: Schema.Int }) })
      const { found } = yield* check([Plugin.make("tools").tool(Whole, () => "paid"), asking])
      expect(found).toEqual([
        ["arguments", '"pay" has a Schema that refuses arguments which it took.', 2, "a c"],
        ["missing", '"echo" is a tool that is gone.', 1, "a"],
        ["resume", expect.stringMatching(/^A call that waits .* refuses arguments/), 1, "c"],
        ["request", 'The tool "pay", of tools, has another description or Schema.', 8, "a b c"],
        ["request", 'The tool "echo" is no longer offered.', 8, "a b c"]
      ])
      const renamed = yield* check([tools, asking], { agent: { name: "other" } })
      expect(renamed.found.map(([kind, , , sessions]) => [kind, sessions])).toEqual([
        ["missing", "a b c"],
        ["resume", "c"]
      ])
    })
  )

  it.effect("calls that handlers and children made are judged, with the labels that they had", () =>
    Effect.gen(function* () {
      const { store, tools, check } = desk()
      const Secret = named("secret").annotate(DataFlow.Declared, { readsPrivate: true })
      const kid = Agent.make({ name: "kid", plugins: [tools] })
      const outer = Plugin.make("outer")
        .tool(Secret, () => "psst")
        .tool(named("nest"), () => Effect.as(ToolCall.invoke("pay", { amount: 7 }), "ok"))
        .tool(named("kid"), () => Effect.as(Effect.orDie(kid.run("pay:8", { session: "k" })), "ok"))
      const lead = Agent.make({ name: "desk", plugins: [tools, outer] })
      yield* lead
        .run("nest:x secret:x kid:x", { session: "a" })
        .pipe(
          Effect.provide(
            Layer.provide(Capstan.layer({ agents: [lead, kid] }), [
              scripted(obeying).layer,
              Layer.succeed(TapeStore, store)
            ])
          )
        )
      const wary = Plugin.make("wary").guard("g", ({ name }) =>
        Effect.gen(function* () {
          const [{ parent }, { private: read }] = [yield* Turn, yield* DataFlow.sources]
          return name !== "pay"
            ? Verdict.allow
            : parent?.agent === "desk" && read.length > 0
              ? Verdict.ask("Sure?")
              : Verdict.deny("No")
        })
      )
      expect((yield* check([], { runtime: { agents: [lead, kid], everyAgent: [wary] } })).found).toEqual([
        ["denied", '"pay" would be denied by wary/g.', 1, "a"],
        ["asked", '"pay" would be asked about by wary/g.', 1, "k"]
      ])
    })
  )

  it.effect("a guard on the answer, and a lower limit, are found, and the turn's later calls are still judged", () =>
    Effect.gen(function* () {
      const { tools, record, check } = desk()
      yield* record([tools], { a: "pay:1 pay:500 echo:x" })
      const stopping = Plugin.make("stop")
        .guard("g", () => Verdict.deny("Not yet"), { on: ["finish"] })
        .around(ToolCall, "abort", (input, next) =>
          input.arguments.amount === 1 ? new AbortTurn({ message: "Stop." }) : next(input)
        )
      expect((yield* check([tools, asking, stopping])).found).toEqual([
        ["denied", "The answer would be denied by stop/g.", 1, "a"],
        ["asked", '"pay" would be asked about by asking/g.', 1, "a"],
        ["outcome", "A turn would fail: Stop.", 1, "a"]
      ])
      expect((yield* check([tools], { agent: { budget: { steps: 2 } } })).found).toEqual([
        ["outcome", expect.stringContaining("steps"), 1, "a"],
        ["unjudged", "The rest of a turn that would now stop earlier.", 1, "a"]
      ])
    })
  )

  it.effect("a verdict that rests on what a handler set is not judged, and other verdicts still are", () =>
    Effect.gen(function* () {
      for (const Known of [TurnState.key("known", false), TurnState.durable("known", Schema.Boolean, false)]) {
        const { tools, record, check } = desk()
        const verify = Plugin.make("verify")
          .tool(named("verify"), () => Turn.useSync(({ state }) => state.set(Known, true)))
          .guard("g", ({ name }) =>
            Turn.useSync(({ state }) => (name !== "pay" || state.get(Known) ? Verdict.allow : Verdict.deny("Who?")))
          )
        yield* record([tools, verify], { a: "verify:x pay:1 echo:x" })
        const mute = Plugin.make("mute").guard("g", ({ name }) =>
          name === "echo" ? Verdict.deny("No") : Verdict.allow
        )
        expect((yield* check([tools, verify, mute])).found).toEqual([
          ["denied", '"echo" would be denied by mute/g.', 1, "a"],
          ["unjudged", expect.stringMatching(/^A call to "pay".* handler/), 1, "a"]
        ])
      }
    })
  )

  it.effect("a plugin's own provider is not called", () =>
    Effect.gen(function* () {
      const { tools, record, check } = desk()
      yield* record([tools], { a: "pay:1 pay:2" })
      const server = yield* serve((response) => response.writeHead(400).end())
      const judge = Context.get(
        yield* Layer.build(ChatCompletions.layer({ model: "m", baseUrl: server.baseUrl })),
        Model
      )
      const request = { purpose: "step", system: "", tools: [], messages: [{ role: "user", content: "Safe?" }] }
      const judging = Plugin.make("judge")
        .guard("g", () => Effect.as(Stream.runDrain(judge.stream(request)), Verdict.allow))
        .around(ModelCall, "cheap", (request, next) => Stream.provideService(next(request), Model, judge))
      const { found } = yield* check([tools, judging])
      expect([found.map(([kind]) => kind), server.requests]).toEqual([["unjudged", "unjudged"], []])
      expect(found[0]).toEqual(["unjudged", expect.stringMatching(/"pay".* calls a model/), 2, "a"])
    })
  )
})

describe("replaced values", () => {
  const p = Plugin.make("p")
  const RESULT = 'the result of "echo"'
  const ways = {
    "buildPrompt hook": ["a prompt", p.buildPrompt("x", ({ envelope }) => `${envelope.content} say:more`)],
    "middleware of the loop": [
      "a prompt",
      p.around(RunModel, "x", (input, next) => next({ ...input, prompt: `${input.prompt} say:more` }))
    ],
    transform: [RESULT, p.toolResultTransform("x", (result) => ({ ...result, content: `${result.content} more` }))],
    "after-hook": [RESULT, p.afterToolCall("x", () => ToolCall.replace("more"))],
    "middleware of the model": [
      "a reply",
      p.around(ModelCall, "x", (request, next) =>
        Stream.map(next(request), (event) =>
          event.kind === "reply" && event.message.content[0].type === "text"
            ? { ...event, message: { ...event.message, content: [{ type: "text", text: "more" }] } }
            : event
        )
      )
    ]
  }

  it.effect.each(Object.keys(ways))("a new or removed %s is found, and one that stays is not judged", (way) =>
    Effect.gen(function* () {
      const [[what, plugin], before, after] = [ways[way], desk(), desk()]
      const kind = what === "a reply" ? "outcome" : "request"
      yield* before.record([before.tools], { a: "echo:x" })
      const added = yield* before.check([before.tools, plugin])
      expect(added.found).toEqual([[kind, `p/x changes ${what}.`, 1, "a"]])
      if (kind === "request") expect(added.findings[0].example).toMatch(/^\+.*more$/m)

      yield* after.record([after.tools, plugin], { a: "echo:x" })
      expect((yield* after.check([after.tools])).found).toEqual([[kind, `p/x changed ${what}, and is gone.`, 1, "a"]])
      expect((yield* after.check([after.tools, plugin])).found).toEqual([
        ["unjudged", `Whether p/x still makes the same of ${what}. The original is not recorded.`, 1, "a"]
      ])

      // On a tape of the first release, the value may have been through this very code.
      const { read } = after.store
      const asReleased = ({ namesReplacers: _n, replacedBy: _r, ...entry }) => entry
      after.store.read = (...all) => Effect.map(read(...all), (entries) => entries.map(asReleased))
      const old = yield* after.check([after.tools, plugin])
      expect(old.findings).toEqual([])
      if (way === "buildPrompt hook" || way === "transform")
        expect(old.found).toEqual([["unjudged", expect.stringContaining("recorded by a release"), 1, "a"]])
    })
  )

  it.effect("an edited transform is found where it left a result alone, even one that a handler asked for", () =>
    Effect.gen(function* () {
      const { tools, record, check } = desk()
      const nest = Plugin.make("nest").tool(named("nest"), ({ text }) =>
        Effect.as(ToolCall.invoke("echo", { text }), "")
      )
      const hiding = (words) => [
        ...[tools, nest],
        p.toolResultTransform("x", (result) => ({ ...result, content: result.content.replace(words, "*") }))
      ]
      yield* record(hiding(/pin/), { a: "echo:pin echo:key", b: "nest:key", calm: "echo:x" })
      expect((yield* check(hiding(/pin|key/))).found).toEqual([
        ["request", `p/x changes ${RESULT}.`, 2, "a b"],
        ["unjudged", expect.stringContaining("original is not recorded"), 1, "a"]
      ])
    })
  )

  it.effect("a buildPrompt hook that would fail is found", () =>
    Effect.gen(function* () {
      const { tools, record, check } = desk()
      yield* record([tools], { a: "say:hi" })
      const { found } = yield* check([tools, p.buildPrompt("x", ({ envelope }) => envelope.user.name)])
      expect(found).toEqual([["outcome", expect.stringMatching(/^A turn would fail: "x" of plugin "p"/), 1, "a"]])
    })
  )
})

describe("what is ahead", () => {
  it.effect("work that needs a restore is found when there is none, or it fails", () =>
    Effect.gen(function* () {
      const { store, tools, record, check } = desk()
      const Tenant = Context.Service("Tenant")
      const lasting = guard("lasting", (amount) => amount > 100 && Verdict.ask("Large", { outlastsMessages: true }))
      const plugins = [tools, lasting.perTurn(Tenant)]
      const tenant = Layer.succeed(Tenant, {})
      yield* Effect.provide(record(plugins, { waits: "pay:500", kept: ["pay:500", "say:hi"], done: "pay:1" }), tenant)
      const later = Timers.add({ session: "timed", message: "News?", cron: "0 8 * * *" })
      yield* Effect.provideService(later, TapeStore, store)
      const sessionsWith = (restore) =>
        Effect.map(Effect.provide(check(plugins, { runtime: { restore } }), tenant), ({ findings }) =>
          findings.map(({ kind, cause, sessions }) => [kind, cause.slice(0, 7), sessions.toSorted()])
        )
      expect(yield* sessionsWith(() => tenant)).toEqual([])
      const lost = [
        ["resume", "A call ", ["kept", "waits"]],
        ["resume", "A timer", ["timed"]]
      ]
      expect(yield* sessionsWith(undefined)).toEqual(lost)
      expect(yield* sessionsWith(() => Layer.effect(Tenant, Effect.fail("No such tenant")))).toEqual(lost)
    })
  )

  it.effect("state that no longer decodes is found, though only a handler reads it", () =>
    Effect.gen(function* () {
      const { record, check } = desk()
      const noting = (Note) =>
        Plugin.make("notes").tool(Echo, ({ text }) => Turn.useSync(({ state }) => (state.set(Note, text), text)))
      yield* record([noting(TurnState.durable("note", Schema.String, ""))], {
        a: "echo:long",
        b: ["echo:long", "echo:x"]
      })
      const { found } = yield* check([noting(TurnState.durable("note", Schema.Literal("x"), "x"))])
      expect(found).toEqual([["state", expect.stringContaining('"note" no longer fits'), 1, "a"]])
    })
  )
})

describe("requests", () => {
  const steady = Plugin.make("steady")
    .promptFragment("tone", "Be kind.")
    .systemPrompt("sign", () => "Sign each reply.")
    .beforeLlmCall("suffix", (request) => ({ ...request, system: `${request.system} Be brief.` }))
    .reminder("step", ({ replies }) => `Step ${replies.length}.`)
  const changed = (text) => ({
    fragment: Plugin.make("p").promptFragment("x", text),
    hook: Plugin.make("p").systemPrompt("x", () => text),
    middleware: Plugin.make("p").around(SystemPrompt, "x", (input, next) =>
      Effect.map(next(input), (all) => text + all)
    ),
    rewrite: Plugin.make("p").beforeLlmCall("x", (request) => ({ ...request, system: text + request.system })),
    setting: Plugin.make("p").beforeLlmCall("x", (request) => ({ ...request, maxTokens: text.length })),
    reminder: Plugin.make("p").reminder("x", () => text),
    resident: Plugin.make("p").contentKind("x", () => text)
  })

  it.effect.each(Object.keys(changed("")))("a %s that is new, changed or gone is named, and nothing else is", (way) =>
    Effect.gen(function* () {
      for (const [was, is] of [
        [[], ["New."]],
        [["Old words."], ["Old"]],
        [["Old."], []]
      ]) {
        const { tools, record, check } = desk()
        const plugins = (texts) => [tools, steady, ...texts.map((text) => changed(text)[way])]
        yield* record(plugins(was), { a: ["pay:1", "say:hi"] })
        const { findings } = yield* check(plugins(is))
        expect(findings).toMatchObject([{ kind: "request", count: 3, cause: expect.stringMatching(/p\/x|"x"/) }])
      }
    })
  )

  it.effect("the agent's prompt, a new reminder provider and another model are named", () =>
    Effect.gen(function* () {
      const { tools, record, check } = desk()
      yield* record([tools], { a: "say:hi" })
      const news = Plugin.make("p").reminderProvider("x", () => "News.")
      expect(
        (yield* check([tools, news], { agent: { system: "Help more." }, id: "test:new" })).found.map((each) => each[1])
      ).toEqual([
        "The model would be test:new, and was test:model.",
        "(the agent's prompt) changes the system prompt.",
        "p/x changes the messages."
      ])
    })
  )

  it.effect("a fragment is named though the agent's prompt has its words, and each tool's example is its own", () =>
    Effect.gen(function* () {
      const { tools, record, check } = desk()
      yield* record([tools], { a: "say:hi" })
      const more = Plugin.make("p")
        .promptFragment("x", "Help.")
        .tool(named("one"), () => "")
        .tool(named("two"), () => "")
      const { findings } = yield* check([tools, more])
      expect(findings.map(({ by, example }) => [by, example.match(/\[tool \w+/g)])).toEqual([
        ["p/one", ["[tool one"]],
        ["p/two", ["[tool two"]],
        ["p/x", expect.anything()]
      ])
      expect((yield* check([tools], { agent: { system: "Help" } })).found[0][1]).toContain("has lost words")
    })
  )

  it.effect(
    "a steady change loses the cache once, one that moves loses it at each turn, and a reminder loses none",
    () =>
      Effect.gen(function* () {
        const { tools, record, check } = desk()
        yield* record([tools], { a: ["say:1", "say:2", "say:3"] })
        const cost = (plugin) => Effect.map(check([tools, plugin]), ({ cachedTokens }) => cachedTokens)
        // The model has counted 10 tokens in each request.
        expect(yield* cost(Plugin.make("p").tool(Tool.make("aaa"), () => "", { priority: -1 }))).toBe(10)
        expect(yield* cost(Plugin.make("p").reminder("x", () => "Hurry."))).toBe(0)
        const once = yield* cost(Plugin.make("p").promptFragment("x", "Be kind."))
        expect(once).toBeGreaterThan(0)
        expect(yield* cost(Plugin.make("p").systemPrompt("x", () => isoTime))).toBeGreaterThan(once)
      })
  )
})

it.effect("filters by time, agent and sample, and reports progress and damage", () =>
  Effect.gen(function* () {
    const { store, tools, record, check } = desk()
    yield* record([tools], { a: ["pay:500", "pay:500"], b: "pay:500", c: "pay:500" })
    const counts = (which) => Effect.map(check([tools, asking], { which }), ({ found }) => found[0]?.slice(2))
    expect(yield* counts({ since: 2_000, until: 4_000 })).toEqual([2, "a b"])
    expect([yield* counts({ agent: "desk" }), yield* counts({ agent: "other" })]).toEqual([[4, "a b c"], undefined])
    const progress = []
    const sample = yield* counts({ sample: 2, onProgress: (now) => Effect.sync(() => progress.push(now)) })
    expect([sample[1].length, progress.at(-1), yield* counts({ sample: 2 })]).toEqual([
      3,
      { done: 2, total: 2 },
      sample
    ])
    expect((yield* Effect.flip(counts({ sample: 0 }))).message).toContain("whole number")

    expect((yield* Effect.flip(counts({ since: 2, until: 1 }))).message).toContain("earlier time")

    const read = store.read
    store.read = (tape, options) =>
      tape.session === "b" ? Effect.fail(new StoreError({ reason: "corrupt", message: "Torn." })) : read(tape, options)
    expect((yield* check([tools, asking])).found.map((each) => each[3])).toEqual(["a c", "b"])
  })
)
