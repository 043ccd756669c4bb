import { describe, expect, it } from "@effect/vitest"
import { Arbitrary, Clock, Effect, Layer, Schema, Stream } from "effect"
import { Agent, Capstan, Plugin, Verdict } from "effect-capstan"
import { Approver, Decision } from "effect-capstan/agent"
import { tapes } from "effect-capstan/builtin"
import { TurnState } from "effect-capstan/core"
import { Demo } from "effect-capstan/provider"
import { Model, ModelCall, ToolCall, ToolHandler } from "effect-capstan/stage"
import { MemoryTapeStore, Tapes, TapeStore } from "effect-capstan/tape"
import { Test } from "effect-capstan/testing"
import { TestClock } from "effect/testing"
import { parseLines } from "../cli/capstan.ts"
import { sandbox } from "../cli/warm.ts"
import { desk, Look, over, Refund, refunding, world } from "./bank.ts"
import { counting, everything, isoTime, scenarios, Slow } from "./everything.ts"

const refund = (amount) => Test.call(Refund, { amount })
const record = (subject, ...turns) =>
  Effect.map(Test.simulate({ ...subject, laws: [] }, { turns }), ({ tapes }) => tapes[0].entries)
const oneRefund = { envelope: "Refund me", replies: [refund(50), "Refunded."] }
const differs = (...args: Parameters<typeof Test.replay>) => Effect.flip(Test.replay(...args))
const plugin = Plugin.make("changed")

describe("an unchanged agent replays", () => {
  it.effect(
    "whatever was simulated, and nothing real runs",
    () =>
      Effect.gen(function* () {
        const seen = { real: 0 }
        const subject = everything(seen)
        const met = new Set()
        const holds = Effect.fnUntraced(function* (scenario) {
          const run = yield* Test.simulate(subject, scenario)
          const real = seen.real
          for (const tape of run.tapes.filter(({ entries }) => entries.some(({ kind }) => kind === "message"))) {
            yield* Test.replay(subject, tape.entries, tape)
            for (const { kind, name, status, error, purpose } of tape.entries)
              met.add(kind).add(`${kind} ${purpose ?? error?.tag ?? status ?? name}`)
          }
          return seen.real === real
        })
        const runs = Math.max(80, Number(process.env.CAPSTAN_TEST_RUNS ?? 0))
        const result = yield* Arbitrary.checkEffect(scenarios, holds, {
          runs,
          seed: process.env.CAPSTAN_TEST_SEED ?? 1
        })
        expect(Arbitrary.formatCheckFailure(result)).toBeUndefined()
        const wanted = [
          ...["turn_resumed", "approval_answered", "decision", "tool_finished", "state", "anchor phase"],
          ...["anchor compaction", "model_call ProviderError", "turn_ended interrupted", "turn_ended StoreError"]
        ]
        expect(wanted.filter((each) => !met.has(each))).toEqual([])
      }),
    600_000
  )

  it.effect("after a crash at any write", () =>
    Effect.gen(function* () {
      const subject = desk(over(100), tapes)
      const handoff = { calls: [{ name: "tape.handoff", arguments: { name: "next", summary: "So far." } }] }
      const calls = [refund(500), refund(5), handoff].flatMap((reply) => reply.calls)
      const turns = [{ envelope: "Go", replies: [{ calls }], approvals: [true] }, { envelope: "Again" }]
      for (const run of yield* Test.crashEverywhere(subject, { turns })) {
        expect(yield* Test.replay(subject, run.tapes[0].entries)).toEqual({ turns: 2, requests: 3 })
      }
    })
  )

  const live = (options, script, work) =>
    Effect.provide(
      Effect.andThen(work, Stream.mkString(Tapes.export({ namespace: "default", session: "s" }))),
      Layer.provide(Capstan.layer(options), Demo.layer({ script })).pipe(Layer.provideMerge(world))
    )

  it.effect("from an export, with several agents, answers in line, a hidden entry and a handoff", () =>
    Effect.gen(function* () {
      const asking = plugin.guard("answers", () => Verdict.ask("Check"), { on: ["finish"] })
      const agents = [Agent.make({ name: "a", system: "A." }), desk(over(10), asking).agents[0]]
      const [id, session] = [{ namespace: "default", session: "s" }, { session: "s" }]
      const answers = [true, { approved: false, reason: "Too much" }, false, true, true]
      const work = Effect.gen(function* () {
        yield* agents[0].run("Secret", session)
        yield* Tapes.hide(id, (yield* Tapes.read(id)).find(({ kind }) => kind === "message").position)
        yield* agents[1].run("Refund", session)
        yield* Tapes.handoff(id, { name: "next", summary: "So far." })
        yield* agents[0].run("Bye", session)
      }).pipe(Effect.provideService(Approver, () => answers.shift()))
      const text = yield* live({ agents }, ["One.", refund(50), "Two.", "Three.", "Four."], work)
      expect(answers).toEqual([])
      for (const form of [text, `\uFEFF${text.replaceAll("\n", "\r\n\r\n")}`, text.split("\n")]) {
        expect(yield* Test.replay({ agents, world }, form)).toEqual({ turns: 3, requests: 5 })
      }
      expect((yield* differs({ agents: [agents[0]], plugins: [asking] }, text)).message).toMatch(
        /^Turn 2.*no agent named "desk"/
      )
    })
  )

  it.effect("when the clock moved between a plugin's reading and the commit", () =>
    Effect.gen(function* () {
      const Seen = TurnState.durable("seen", Schema.Finite, 0)
      const late = (read) => Effect.tap(read, TestClock.adjust(7))
      const clocked = (reading) =>
        plugin
          .systemPrompt("now", () => reading(isoTime))
          .saveState("now", ({ state }) => Effect.map(reading(Clock.currentTimeMillis), (now) => state.set(Seen, now)))
      yield* TestClock.setTime(1_800_000_000_000)
      const agent = Agent.make({ name: "default", plugins: [clocked(late)] })
      const text = yield* live(
        { agents: [agent] },
        ["1", "2"],
        Effect.replicateEffect(agent.run("Hi", { session: "s" }), 2)
      )
      expect(yield* Test.replay({ plugins: [clocked((read) => read)] }, text)).toEqual({ turns: 2, requests: 2 })
    })
  )

  it.effect("a session that got past a provider's refusals", () =>
    Effect.gen(function* () {
      const faults = [1, 2, 3].map((at) => ({ kind: "model", at, reason: "invalid-request" }))
      const turns = ["One", "Two", "Three"].map((envelope) => ({ envelope }))
      const [{ entries }] = (yield* Test.simulate(desk(), { turns, faults })).tapes
      expect(entries.map(({ kind }) => kind)).toContain("hidden")
      expect(yield* Test.replay(desk(), entries)).toEqual({ turns: 3, requests: 4 })
    })
  )

  it.effect("with no model, store, handler, observer or outbound of the subject's own", () =>
    Effect.gen(function* () {
      const looking = plugin.systemPrompt("look", () =>
        Effect.map(ToolCall.invoke(Look.name, { id: "7" }), (it) => it.content)
      )
      const entries = yield* record(desk(looking), oneRefund)
      const touched = []
      const touch = (what) => () =>
        Effect.andThen(
          Effect.sync(() => touched.push(what)),
          Effect.die(what)
        )
      const built = (what) => Layer.effectDiscard(touch(what)())
      const armed = Plugin.make("armed")
        .provide(Model, built("model"))
        .provide(TapeStore, built("store"))
        .provide(Approver, built("approver"))
        .provide(ToolHandler, Layer.succeed(ToolHandler, touch("handler")))
        .provide(ModelCall, built("model call"))
        .around(ToolHandler, "first", touch("middleware"), { priority: Number.MIN_SAFE_INTEGER })
        .dispatchOutbound("send", touch("outbound"), { priority: Number.MIN_SAFE_INTEGER })
        .observer("audit", touch("observer"))
      const agent = Agent.make({ name: "desk", plugins: [refunding, looking, armed], model: built("own model") })
      const around = yield* MemoryTapeStore.make
      const replayed = Test.replay({ agents: [agent], store: built("subject's store") }, entries)
      expect(yield* Effect.provideService(replayed, TapeStore, around)).toEqual({ turns: 1, requests: 2 })
      expect([touched, yield* around.list("default")]).toEqual([[], []])
    })
  )
})

describe("a changed agent is reported", () => {
  it.effect("with a diff of the first request that differs", () =>
    Effect.gen(function* () {
      const entries = yield* record(desk(), { envelope: "Hi" }, oneRefund)
      const nagging = plugin.reminder("nag", ({ replies }) => (replies.length > 0 ? "Be quick." : undefined))
      const { message, ...error } = yield* differs(desk(nagging), entries)
      expect(error).toMatchObject({ _tag: "ReplayDiffers", what: "request", turn: 2, step: 2 })
      expect(message).toMatch(/^Turn 2, step 2: the request differs.\n\n--- recorded\n\+\+\+ replayed\n@@ .* @@\n/)
      expect(message).toMatch(/\n \[result of orders.refund: ok\]\n {3}1\n\+\[user\]\n\+ {2}Be quick.$/)
    })
  )

  const judging = (verdict, options?) => plugin.guard("new", () => verdict, options)
  const changes = {
    "a prompt": [plugin.promptFragment("tone", "Be kind."), "request", /step 1[^]*\n\+ {2}Be kind/],
    "a tool": [plugin.tool(Slow, () => ""), "request", /\+\[tool slow\]/],
    "a setting": [plugin.beforeLlmCall("cap", (it) => ({ ...it, maxTokens: 9 })), "request", /\+\[maxTokens\] 9/],
    "a field that is not shown": [
      plugin.beforeLlmCall("t", (it) => ({
        ...it,
        messages: it.messages.map((each) => ({ ...each, transient: true }))
      })),
      "request",
      /"transient": true/
    ],
    "a denial": [
      judging(Verdict.deny("No")),
      "verdict",
      /-orders.refund runs: {"amount":50}\n\+.* does not run: denied/
    ],
    "an ask": [judging(Verdict.ask("Sure?")), "verdict", /\+orders.refund needs approval/],
    "other arguments": [
      plugin.beforeToolCall("x", () => ToolCall.proceed({ amount: 5 })),
      "verdict",
      /\+.*"amount":5}/
    ],
    "a hook's reply": [plugin.beforeLlmCall("x", () => ModelCall.finish("Closed.")), "verdict", /\+ {2}Closed/],
    "an early end": [
      plugin.policy("x", ({ replies, openCalls }) =>
        replies.length > openCalls.length ? Decision.finish("") : undefined
      ),
      "ending",
      /ends, where the recorded one went on/
    ],
    "a late end": [judging(Verdict.deny("More"), { on: ["finish"] }), "ending", /step 3: the turn goes on/],
    "a failure": [plugin.around(ToolCall, "x", () => Effect.die("Broken")), "ending", /It fails with: .*Broken/],
    "a call from code": [
      plugin.loadState("x", () => Effect.asVoid(ToolCall.invoke(Refund.name, { amount: 1 }))),
      "unrecorded",
      /"orders.refund" with {"amount":1}, which has no recorded result/
    ],
    "a model call of a plugin's": [
      plugin.loadState("x", () =>
        Stream.runDrain(ModelCall.run({ purpose: "step", system: "", messages: [], tools: [] }))
      ),
      "unrecorded",
      /calls the model itself/
    ]
  }
  it.effect.each(Object.keys(changes))("for %s", (name) =>
    Effect.gen(function* () {
      const [changed, what, pattern] = changes[name]
      const error = yield* differs(desk(changed), yield* record(desk(), oneRefund))
      expect(error).toMatchObject({ what, turn: 1, message: expect.stringMatching(pattern) })
    })
  )

  it.effect("for what has been taken away or is saved differently", () =>
    Effect.gen(function* () {
      const without = (old, today = plugin, turn = oneRefund) =>
        Effect.map(
          Effect.flatMap(record(desk(old), turn), (entries) => differs(desk(today), entries)),
          (it) => it.message
        )
      expect(yield* without(judging(Verdict.deny("No")))).toMatch(/\+orders.refund runs/)
      expect(yield* without(over(1), plugin, { ...oneRefund, approvals: [true] })).toMatch(
        /-orders.refund needs approval/
      )
      expect(yield* without(plugin.reminderProvider("news", () => "News."))).toMatch(/- {2}News/)
      expect(yield* without(counting(1), counting(2), { envelope: "Hi" })).toMatch(/-state turns: 1\n\+state turns: 2/)
    })
  )

  it.effect("even in an attempt that was cut", () =>
    Effect.gen(function* () {
      const entries = yield* record(desk(), oneRefund)
      const cut = entries.slice(0, entries.findIndex(({ kind }) => kind === "tool_started") + 1)
      expect(yield* Test.replay(desk(), cut)).toEqual({ turns: 1, requests: 1 })
      expect(yield* differs(desk(judging(Verdict.deny("No"))), cut)).toMatchObject({ what: "verdict" })
    })
  )

  it.effect("in a message that is bounded and printable", () =>
    Effect.gen(function* () {
      const saying = (text) => desk(plugin.promptFragment("long", text))
      const long = (word) => saying(`${"x".repeat(200_000)}${word}\n${`${word} \u001b[2J\u202e\r\n\n`.repeat(5_000)}`)
      const { message } = yield* differs(long("new"), yield* record(long("old"), oneRefund))
      expect(message.length).toBeLessThan(14_000)
      expect(message).toMatch(/\n-x*old\n[^]*\+x*new\n[^]*\\u001b\[2J\\u202e\\u000d[^]*more lines/)
      expect(message).not.toMatch(/[^\n -~]/)
    })
  )
})

it.effect("what is not a whole recording is refused, with the cause", () =>
  Effect.gen(function* () {
    const entries = yield* record(desk(), oneRefund)
    const refusals = [
      ["", /not the header/],
      [[], /not the header/],
      ["notes.jsonl", /recording:1: this line is not JSON/],
      ['{"capstan":1,"export":"s","records":2}', /after 0 of 2 records/],
      [entries.slice(2), /from position 0/],
      [[entries[0], { position: 1, at: 0, kind: "message" }], /recording:3/],
      [entries.slice(0, 1), /nothing to replay/]
    ]
    for (const [recording, cause] of refusals) {
      expect(yield* differs(desk(), recording)).toMatchObject({
        _tag: "InvalidInput",
        message: expect.stringMatching(cause)
      })
    }
  })
)

it(
  "capstan tape replay needs no model, writes nothing, and exits with 1 and the diff",
  { timeout: 120_000 },
  async () => {
    const { capstan, tape } = sandbox({
      "work/kind.mjs": `import { Plugin } from "effect-capstan"\nexport default Plugin.make("kind").promptFragment("tone", "Be kind.")`
    })
    await capstan(["run", "Hi", "--model", "demo:echo", "--session", "s"])
    const replay = (...more) => capstan(["tape", "replay", "s", ...more])
    const before = await tape("s")
    expect(await replay()).toEqual({ status: 0, stdout: "s: 1 turn and 1 request, as recorded\n", stderr: "" })
    const changed = await replay("--plugin", "kind.mjs", "--json")
    expect(changed).toMatchObject({ status: 1, stderr: 'capstan: Session "s" does not replay as it was recorded.\n' })
    expect(parseLines(changed.stdout)).toMatchObject([
      { session: "s", same: false, what: "request", turn: 1, step: 1, message: expect.stringContaining("+  Be kind.") }
    ])
    expect(await tape("s")).toEqual(before)
  }
)
