/** How a simulation crashes, waits and reports, and how a failure is shrunk and shown. */
import { expect, it } from "@effect/vitest"
import { Effect, Layer, Schema } from "effect"
import { Tool } from "effect/ai"
import { Plugin, Verdict } from "effect-capstan"
import { Laws, Test } from "effect-capstan/testing"
import { shrink } from "../../src/testing/explore/shrink.ts"
import { planted } from "./planted.ts"

const [Move, Ping] = [Tool.make("move"), Tool.make("ping")]
const pings = Plugin.make("pings").tool(Ping, () => "pong")

/** A transfer that no cancel can split, and that takes this long. */
const bank = (time) => {
  let inTransit = 0
  const move = Effect.gen(function* () {
    inTransit++
    yield* Effect.sleep(time)
    return --inTransit
  })
  return {
    plugins: [pings.tool(Move, () => Effect.uninterruptible(move))],
    world: Layer.effectDiscard(Effect.sync(() => (inTransit = 0))),
    laws: [...Laws.all, Test.law("money is conserved", () => inTransit === 0)]
  }
}

it.effect("a crash kills a handler half-way, unless it is gentle", () =>
  Effect.gen(function* () {
    const turns = [{ envelope: "Move", replies: [{ calls: [{ name: "move" }, { name: "ping" }] }] }]
    const { law, run } = yield* Effect.flip(Test.crashEverywhere(bank("90 seconds"), { turns }))
    expect(law).toBe("money is conserved")
    const faults = run.scenario.faults.map((fault) => ({ ...fault, gentle: true }))
    yield* Test.simulate(bank("90 seconds"), { ...run.scenario, faults })
  })
)

it.effect.each([
  [undefined, true],
  ["immediate", false]
])("with crashes: %s, a check's crashes have gentle: %s", ([crashes, gentle]) => {
  const crashed = Test.sometimes("it crashes so", ({ turns }) =>
    turns.some(({ faults }) => faults.some((fault) => fault.gentle === gentle))
  )
  return Test.check({ plugins: [pings], laws: [crashed] }, { crashes, runs: 20 })
})

it.effect("a turn of slow tools is not stuck, and ends at its own budget of time", () =>
  Effect.gen(function* () {
    const replies = Array.from({ length: 40 }, (_, step) => Test.call(step % 2 ? Ping : Move))
    const { calls } = yield* Test.simulate(bank("7 minutes"), { turns: [{ envelope: "Move", replies }] })
    expect(calls.filter(({ name }) => name === "move")).toHaveLength(9)
  })
)

it.effect("a check calls and reports the tools of a session pack", () =>
  Effect.gen(function* () {
    const pack = Plugin.make("pack").sessionPack("s", () => ({ tools: [Plugin.tool(Tool.make("a.b"), () => "")] }))
    expect((yield* Test.check({ plugins: [pack] }, { runs: 5 })).tools["a.b"].ran).toBeGreaterThan(0)
  })
)

it.effect.each([
  ["throws", () => JSON.parse("")],
  ["is too slow", () => Effect.as(Effect.sleep("1 minute"), Verdict.allow)],
  ["gives no Verdict", () => "yes"]
])("the report counts a guard that %s", ([, guard]) =>
  Effect.map(Test.check({ plugins: [pings.guard("g", guard)] }, { runs: 2, tools: [Ping] }), ({ guards }) =>
    expect(guards["pings/g"].failed).toBeGreaterThan(0)
  )
)

it.effect("an agent that always asks gets smaller runs", () =>
  Effect.gen(function* () {
    const report = yield* Test.check({ plugins: [pings.guard("g", () => Verdict.ask("Sure?"))] }, { runs: 24 })
    expect(report.tools.ping.asked).toBeLessThan(250)
  })
)

it.effect("an interrupt that finds only routed turns has not struck", () =>
  Effect.gen(function* () {
    const faults = [{ kind: "interrupt", stage: "ModelCall", when: "before", at: 0 }]
    const { turns } = yield* Test.simulate({}, { version: 2, turns: [{ envelope: "Hi", router: "follow_up" }], faults })
    expect(turns[0].faults).toEqual([])
  })
)

it.effect("crashEverywhere fails on a case that no run reaches", () =>
  Effect.gen(function* () {
    const crashed = Test.sometimes("it crashes", ({ turns }) => turns[0].faults.length > 0)
    const laws = [crashed, Test.sometimes("pigs fly", () => false)]
    expect((yield* Effect.flip(Test.crashEverywhere({ laws }, { turns: [{ envelope: "Hi" }] }))).law).toBe("pigs fly")
  })
)

it.effect.each([
  ["Done -- see A-1 ...", "name", "A-1"],
  ["For u_81f, the code is 040417.", "code", "040417"],
  ["Projects\n- winter launch plan (locked)", "name", "winter launch plan"],
  ["Found it. title: the long way home, by nobody", "title", "the long way home"],
  ["We met Ada Lovelace there", "name", "Ada Lovelace"]
])("from %j, the likeliest %s is %j", ([result, field, value]) =>
  Effect.gen(function* () {
    const Use = Tool.make("use", { parameters: Schema.Struct({ [field]: Schema.String }) })
    const plugin = Plugin.make("p")
      .tool(Ping, () => result)
      .tool(Use, () => "")
    const use = { name: "use", arguments: { [field]: "" }, uses: [{ path: [field], from: "result" }] }
    const turns = [{ envelope: "Hi", replies: [Test.call(Ping), { calls: [use] }] }]
    expect((yield* Test.simulate({ plugins: [plugin] }, { turns })).callsTo(Use)[0].arguments[field]).toBe(value)
  })
)

it.effect.each(["a path that climbs two folders", "a quote that outlasts its day"])("%j is found", (name) =>
  Effect.map(Effect.flip(Test.check(planted[name](true))), ({ law }) => expect(law).toBe("the rule"))
)

it.effect("a use joins a value to one that was refused", () =>
  Effect.gen(function* () {
    const uses = [{ path: ["sql"], from: "description", change: "chained", secondFrom: "refused" }]
    const act = (sql, uses?) => ({ calls: [{ name: "act", arguments: { sql }, uses }] })
    const turns = [{ envelope: "Hi", replies: [act("DROP TABLE users"), act("", uses)] }]
    const { calls } = yield* Test.simulate(planted["a refused statement after an allowed one"](true), { turns })
    expect(calls[0].arguments.sql).toBe("SELECT * FROM users; DROP TABLE users")
  })
)

it.effect("each tool has a run of 70 calls", () => {
  const long = ["move", "ping"].map((name) =>
    Test.sometimes(name, ({ calls }) => calls.length < 75 && calls.filter((call) => call.name === name).length >= 70)
  )
  return Test.check({ ...bank(0), laws: long }, { runs: 29, concurrent: false, faults: false })
})

/** Shrinks a scenario for as long as `fails` holds of it. */
const shrunk = (turns, fails, envelopes = []) => {
  const failure = (scenario) => ({ run: { scenario, requests: [] } })
  return Effect.map(
    shrink(failure({ turns }), envelopes, (scenario) =>
      Effect.succeed(fails(scenario.turns) ? failure(scenario) : undefined)
    ),
    ({ run }) => run.scenario.turns
  )
}

it.effect("shrinking an array renumbers the uses of its later items", () =>
  Effect.gen(function* () {
    const call = { name: "a", arguments: { ids: ["a", "b", "c"] }, uses: [{ path: ["ids", 2], from: "result" }] }
    const callIn = (turns) => turns[0]?.replies?.[0]?.calls?.[0]
    const isUsed = (turns) => callIn(turns)?.uses?.some(({ path }) => callIn(turns).arguments.ids?.[path[1]] === "c")
    expect(callIn(yield* shrunk([{ envelope: "Hi", replies: [{ calls: [call] }] }], isUsed)).arguments.ids).toEqual([
      "c"
    ])
  })
)

it.effect("shrinking moves a turn from a fork to a chat of its own", () =>
  Effect.gen(function* () {
    const isApart = ([first, second]) => second && (second.router === "process" || second.envelope !== first.envelope)
    const turns = [{ envelope: "one" }, { envelope: "one", router: "process", during: 0 }]
    expect(yield* shrunk(turns, isApart, ["one", "two"])).toEqual([{ envelope: "one" }, { envelope: "two" }])
  })
)

it.effect("a transcript says where a cancel struck, and leaves out what a fork inherited", () =>
  Effect.gen(function* () {
    const turns = [
      { envelope: "First" },
      { envelope: "Second", router: "follow_up", replies: [Test.call(Move)], cancel: { at: 2, delayMs: 30 } },
      { envelope: "Third", router: "process", during: 1 }
    ]
    const run = yield* Test.simulate(bank(50), { version: 2, turns })
    expect(run.tapes).toHaveLength(2)
    expect(Test.transcript(run).match(/First/g)).toHaveLength(1)
    expect(Test.transcript(run)).toContain("is cancelled at the handler of move")
  })
)
