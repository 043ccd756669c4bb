import { expect, it } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Agent, Capstan } from "effect-capstan"
import { textOf } from "effect-capstan/core"
import { Tapes } from "effect-capstan/tape"
import { Test } from "effect-capstan/testing"
import { call, dyingAfter, scripted } from "../harness.ts"
import { asking, bank, household, named, start, team } from "./family.ts"

const id = { namespace: "default", session: "s" }
const to = (agent) => call("agent.handoff", { agent })

const office = ({ first, second, scripts } = {}) => {
  const { done, plugin } = bank()
  const billing = Agent.make({ name: "billing", system: "billing", plugins: [plugin], handoffs: ["triage"], ...second })
  const triage = Agent.make({ name: "triage", system: "triage", handoffs: [billing], ...first })
  const asked = ({ messages }) =>
    textOf(messages.findLast((each) => each.role === "user" && !textOf(each.content).startsWith("This is not")).content)
  const all = {
    triage: (request) => (asked(request) === "back" ? "triage here" : to("billing")),
    billing: (request) => {
      const last = request.messages.at(-1)
      if (last.role === "tool") return textOf(last.content)
      return { back: to("triage"), pay: call("pay", { amount: 1 }) }[asked(request)] ?? "billing here"
    },
    ...scripts
  }
  const agents = [triage, billing]
  const home = household(all, { agents })
  const say = (text, options, how) => home.open(how)(triage.run(text, { session: "s", ...options }))
  const sound = Effect.gen(function* () {
    expect((yield* home.onStore(Tapes.verify(id))).violations).toEqual([])
    yield* Test.replay({ agents }, yield* home.read("s"))
  })
  return { ...home, triage, agents, done, say, sound }
}

it.effect("another agent finishes the turn, and keeps the session until it hands it back", () => {
  const { say, read, requestsOf, sound, open, triage } = office()
  return Effect.gen(function* () {
    expect([yield* say("hello", { key: "k" }), yield* say("again"), requestsOf("triage").length]).toEqual([
      "billing here",
      "billing here",
      1
    ])
    const entries = yield* read("s")
    expect(entries.filter(({ message }) => message?.content === "hello")).toHaveLength(1)
    expect(entries.filter(({ kind }) => kind === "turn_started").map(({ agent }) => agent)).toEqual([
      "triage",
      "billing"
    ])
    expect([yield* say("back"), yield* say("hello", { key: "k" })]).toEqual(["triage here", "billing here"])
    expect(yield* open()(triage.processInbound({ ...id, content: "hello" }))).toMatchObject({
      handedTo: "billing",
      usage: { inputTokens: 20 }
    })
    yield* sound
  })
})

it.effect("rights and the budget cannot widen, in that turn or a later one", () => {
  const { say, done } = office({ first: { rights: ["echo"] } })
  return Effect.gen(function* () {
    for (const _ of [1, 2]) expect(yield* say("pay")).toContain('no right to the tool "pay"')
    expect(done).toEqual([])
    expect((yield* Effect.flip(office({ first: { budget: { steps: 2 } } }).say("pay"))).reason).toBe("steps")
  })
})

it.effect.each(["decision", "state", "turn_resumed"])(
  "a crash after the %s is carried on by the right agent",
  (kind) => {
    const { say, requestsOf, sound } = office()
    return Effect.gen(function* () {
      yield* Effect.flip(say("hello", { key: "k" }, { wrap: dyingAfter((entry) => entry.kind === kind) }))
      expect([yield* say("hello", { key: "k" }), requestsOf("triage").length]).toEqual(["billing here", 1])
      yield* sound
    })
  }
)

it.effect("an approval after a handoff resumes the second agent", () => {
  const { say, open, done } = office({ first: { plugins: [asking] } })
  return Effect.gen(function* () {
    const { pending } = yield* Effect.flip(say("pay"))
    expect([(yield* open()(Capstan.approve(pending[0].id))).output, done]).toEqual(["paid 1", [1]])
  })
})

it.effect("the agent that has the session compacts it", () => {
  const own = scripted(() => "billing here")
  const { say, open } = office({ second: { model: own.layer } })
  return Effect.gen(function* () {
    yield* say("word ".repeat(500))
    yield* open()(Capstan.compact(id))
    expect(own.requests.map(({ purpose }) => purpose)).toEqual(["step", "summary"])
  })
})

it.effect("a child can hand off", () => {
  const { triage, agents, open } = office({ scripts: { lead: [start("triage")] } })
  const lead = named("lead", team("team", triage))
  return Effect.map(open({ agents: [lead, agents[1]] })(lead.run("Go")), (answer) =>
    expect(answer).toBe("billing here")
  )
})

it.effect("endless handoffs are stopped, and wrong ones are refused at the start", () =>
  Effect.gen(function* () {
    const failure = (options) => Effect.map(Effect.flip(office(options).say("hello")), ({ message }) => message)
    expect(yield* failure({ scripts: { billing: () => to("triage") } })).toContain("handed off 8 times in one turn")
    expect(yield* failure({ first: { handoffs: ["biling"] } })).toContain('Did you mean "billing"?')
    expect(yield* failure({ first: { output: Schema.Finite } })).toContain("another output Schema")
  })
)

it.effect("a rewind gives the session back to the agent that had it", () => {
  const { say, onStore, requestsOf } = office()
  return Effect.map(Effect.all([say("hello"), onStore(Tapes.rewind(id)), say("back")]), ([, , answer]) =>
    expect([answer, requestsOf("billing").length]).toEqual(["triage here", 1])
  )
})
