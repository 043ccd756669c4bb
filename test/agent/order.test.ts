import { expect, it } from "@effect/vitest"
import { Effect, Latch, Schema } from "effect"
import { Tool } from "effect/ai"
import { Agent, Capstan, Plugin, Verdict } from "effect-capstan"
import { Precheck, Touches } from "effect-capstan/agent"
import { Laws, Test } from "effect-capstan/testing"
import { household, named, start, team } from "./family.ts"
import { call, restarts, results, tape, world } from "../harness.ts"

const parameters = Schema.Struct({ text: Schema.String })
const Write = Tool.make("write", { parameters }).annotate(Touches, "page")
const Read = Tool.make("read").annotate(Touches, "page").annotate(Tool.Readonly, true)
const write = (text) => call("write", { text })
const contents = (request) => results(request).map(({ content }) => content)

const slowly = Effect.repeat(Effect.yieldNow, { times: 20 })
const page = (writer = Write) => {
  const state = { text: "old" }
  const plugin = Plugin.make("page")
    .tool(writer, ({ text }) => Effect.map(slowly, () => (state.text = text)))
    .tool(Read, () => Effect.map(slowly, () => state.text))
  return { state, plugin }
}
const asking = Plugin.make("asking").guard("write", ({ name }) => (name === "write" ? Verdict.ask("?") : Verdict.allow))

it.effect("calls that touch the same thing take effect in the order given", () =>
  Effect.gen(function* () {
    const script = [[call("read"), write("a"), call("read"), write("b"), write("c"), call("read")], "done"]
    const { run, provide, requests } = world({ plugins: [page().plugin], script })
    yield* provide(run())
    expect(contents(requests[1])).toEqual(["old", "a", "a", "b", "c", "c"])
  })
)

it.effect("reads run together, and so do calls that touch something else or nothing", () =>
  Effect.gen(function* () {
    const tools = [Read, Tool.make("other").annotate(Touches, "other"), Tool.make("free")]
    const [allHere, arrived] = [Latch.makeUnsafe(), []]
    const meet = () => Effect.andThen(arrived.push(1) === 5 ? allHere.open : allHere.await, Effect.succeed("met"))
    const plugin = tools.reduce((each, tool) => each.tool(tool, meet), Plugin.make("meeting"))
    const script = [["read", "read", "other", "free", "free"].map((name) => call(name)), "done"]
    const { run, provide } = world({ plugins: [plugin], script })
    expect(yield* provide(run())).toBe("done")
  })
)

it.effect.each([
  ["in order", [0, 1], true, ["a", "a", "b", "b"]],
  ["the later first", [1, 0], true, ["a", "a", "b", "b"]],
  ["the first denied", [1, 0], false, ["A person denied this.", "old", "b", "b"]]
])("a call waits behind one that waits for a person, through restarts: %s", ([, order, isApproved, expected]) =>
  Effect.gen(function* () {
    const { open } = restarts()
    const { state, plugin } = page()
    const plugins = [plugin, asking]
    const first = open({ plugins, script: [[write("a"), call("read"), write("b"), call("read")]] })
    const { pending } = yield* first.provide(first.agent.processInbound({ content: "go", session: "s" }))
    expect(pending.map((each) => each.arguments.text)).toEqual(["a", "b"])
    const answer = (at) => (at === 0 && !isApproved ? Capstan.deny : Capstan.approve)(pending[at].id)

    expect((yield* open({ plugins }).provide(answer(order[0]))).pending).toHaveLength(1)
    expect(state.text).toBe(order[0] === 0 ? "a" : "old")
    const last = open({ plugins })
    yield* last.provide(answer(order[1]))
    expect(contents(last.requests[0])).toEqual(expected)
  })
)

it.effect("a child keeps its place among the calls that touch what its descendants do", () =>
  Effect.gen(function* () {
    const { plugin } = page()
    const top = named("top", plugin, asking, team("a", named("mid", team("b", named("low", plugin)))))
    const scripts = { top: [[write("a"), start("mid"), write("b")]], mid: [start("low")], low: [call("read")] }
    const { open } = household(scripts, { agents: [top] })
    const { pending } = yield* open()(Capstan.processInbound("go"))
    yield* open()(Capstan.approve(pending[1].id))
    expect((yield* open()(Capstan.approve(pending[0].id))).output).toBe("a, a, b")
  })
)

it.effect("children run together, and one that touches nothing runs beside a write", () => {
  const [allHere, arrived] = [Latch.makeUnsafe(), []]
  const meet = () => Effect.andThen(arrived.push(1) === 3 ? allHere.open : allHere.await, Effect.succeed("met"))
  const [writing, free] = [Plugin.make("w").tool(Write, meet), Plugin.make("f").tool(Tool.make("free"), meet)]
  const top = named("top", writing, team("a", named("writer", writing), named("idler", free)))
  const run = (calls) =>
    household({ top: [calls], writer: [write("a")], idler: [call("free")] }, { agents: [top] }).open()(
      Effect.suspend(() => ((arrived.length = 0), allHere.closeUnsafe(), top.run("go")))
    )
  return Effect.gen(function* () {
    expect(yield* run([start("writer"), start("writer"), start("writer")])).toBe("met, met, met")
    expect(yield* run([write("a"), start("idler"), start("idler")])).toBe("met, met, met")
  })
})

it.effect("the order holds through crashes, approvals and new messages", () => {
  const inOrder = Test.law("a write starts only when the calls before it have ended", ({ tapes }) =>
    tapes.every(({ entries }) => {
      let open = []
      return entries.every(({ kind, message, callId, name }) => {
        if (message?.role === "assistant") open = message.content.filter(({ type }) => type === "tool_call")
        if (message?.role === "tool") open = open.filter(({ id }) => id !== message.callId)
        const before = open.slice(
          0,
          Math.max(
            0,
            open.findIndex(({ id }) => id === callId)
          )
        )
        return (
          kind !== "tool_started" ||
          !before.some((each) => each.name === "write" || (name === "write" && each.name === "read"))
        )
      })
    })
  )
  return Test.check({ plugins: [page().plugin, asking], laws: [...Laws.all, inOrder] }, { runs: 25 })
})

it.effect("nobody is asked about a call that fails its precheck, and a replay runs no precheck", () =>
  Effect.gen(function* () {
    const checked = []
    const check = ({ text }) => (checked.push(text), text === "bad" ? Effect.fail(new Error("Hopeless.")) : Effect.void)
    const denying = Plugin.make("denying").guard("no", (action) =>
      action.arguments.text === "secret" ? Verdict.deny("No.") : Verdict.allow
    )
    const plugins = [page(Write.annotate(Precheck, check)).plugin, asking, denying]
    const { agent, provide, requests } = world({ plugins, script: [[write("secret"), write("bad")], "done"] })
    const entries = yield* provide(Effect.andThen(agent.run("go", { session: "s" }), tape()))
    expect(results(requests[1])).toMatchObject([{ status: "denied" }, { status: "error", content: "Hopeless." }])
    yield* Test.replay({ agents: [Agent.make({ name: "test", plugins })] }, entries)
    expect(checked).toEqual(["bad"])
  })
)

it.effect("the parts of a thing run together, and keep their order with the whole", () =>
  Effect.gen(function* () {
    const { plugin, state } = page()
    const [bothHere, arrived] = [Latch.makeUnsafe(), []]
    const meet = () => Effect.as(arrived.push(1) === 2 ? bothHere.open : bothHere.await, state.text)
    const part = (name) => Tool.make(name).annotate(Touches, `page/${name}`)
    const script = [[write("a"), call("top"), call("foot")], "done"]
    const plugins = [plugin.tool(part("top"), meet).tool(part("foot"), meet)]
    const { run, provide, requests } = world({ plugins, script })
    yield* provide(run())
    expect(contents(requests[1])).toEqual(["a", "a", "a"])
  })
)
