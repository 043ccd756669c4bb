import { expect, it } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Tool } from "effect/ai"
import { Agent, Plugin, Verdict } from "effect-capstan"
import { askUser, fs, schedule, shell, spill, tapes, todo, web } from "effect-capstan/builtin"
import { requestAt, Tapes, violationsIn } from "effect-capstan/tape"
import { Test } from "effect-capstan/testing"
import { call, restarts, results } from "../harness.ts"

const parameters = Schema.Struct({ id: Schema.String })
const tools = Array.from({ length: 1000 }, (_, n) =>
  Tool.make(`service${n % 20}.action${n}`, {
    description: n === 777 ? "Refund an invoice." : `Does thing ${n}.`,
    parameters
  })
)
const many = Plugin.make("many").sessionPack("all", () => ({
  tools: tools.map((tool) => Plugin.tool(tool, () => `ran ${tool.name}`))
}))
const find = (query) => call("agent.find_tools", { query })
const names = ({ tools }) => tools.map(({ name }) => name)

it.effect("of 1,000 tools the model finds one and calls it past the guards, and the list changes only then", () =>
  Effect.gen(function* () {
    const { open, read } = restarts()
    const guard = Plugin.make("guard").guard("g", (action) =>
      action.arguments.id === "no" ? Verdict.deny("No.") : Verdict.allow
    )
    const plugins = [many, guard, askUser, fs, schedule, shell, spill, tapes, todo, web]
    const refund = (id) => call("service17.action777", { id })
    const first = open({ plugins, script: [find("refunding invoices"), refund("no"), refund("1"), "done"] })
    yield* first.provide(first.run())
    const second = open({ plugins, script: [call("service1.action1", { id: "1" }), "done"] })
    yield* second.provide(second.run())

    const [start, ...later] = [...first.requests, ...second.requests]
    expect(JSON.stringify(start).length / 4).toBeLessThan(4000)
    expect(names(start)).toEqual(expect.arrayContaining(["fs.edit", "shell.run", "agent.find_tools"]))
    for (const request of later) expect(names(request)).toEqual([...names(start), "service17.action777"])
    expect(results(later.at(-1)).map(({ status }) => status)).toEqual(["ok", "denied", "ok", "ok"])
    const entries = yield* read()
    const steps = entries.filter(({ kind }) => kind === "model_call")
    expect(steps.map(({ position }) => names(requestAt(entries, position)))).toEqual([start, ...later].map(names))
    expect(violationsIn(entries)).toEqual([])
    yield* Test.replay({ agents: [Agent.make({ name: "test", plugins })] }, entries)
  })
)

it.effect("searches never take a request over the limit, and find nothing outside the rights", () =>
  Effect.gen(function* () {
    const script = [find("service1"), find("service2_action2"), find("service2"), find("refund"), "done"]
    const { run, provide, requests } = restarts().open({
      plugins: [many],
      rights: ["service1.*", "service2.*"],
      limits: { tools: 10 },
      script
    })
    yield* provide(run())
    expect(requests.map(({ tools }) => tools.length)).toEqual([1, 9, 10, 10, 10])
    expect({ ...results(requests[4]).map(({ content }) => content) }).toMatchObject({
      1: "You can now call: service2_action2.",
      3: "No tool matches. Try other words."
    })
  })
)

it.effect("what a pack says of hidden tools comes with the first search that loads one, under their real prefix", () =>
  Effect.gen(function* () {
    const drive = Plugin.make("drive").sessionPack("drive", () => ({
      tools: ["list", "get"].map((name) => Plugin.tool(Tool.make(`mcp.My Drive.${name}`), () => "ran")),
      residents: { "mcp.My Drive": "Prefer ids.", notes: "Be brief." }
    }))
    const { open, read } = restarts()
    const agent = { plugins: [many, drive], limits: { tools: 4 } }
    const { run, provide, requests } = open({ ...agent, script: [find("refund"), find("list"), find("get"), "done"] })
    yield* provide(run())
    expect(JSON.stringify(requests[1].messages).match(/Be brief|Prefer ids/g)).toEqual(["Be brief"])
    expect(requests[0].tools.at(-1).description).toContain("mcp_My_Drive_ (2)")
    expect(results(requests[3]).map(({ content }) => content)).toEqual([
      "You can now call: service17_action777.",
      expect.stringMatching(/^You can now call: mcp_My_Drive_list\w+\.\n\nPrefer ids\.$/),
      expect.stringMatching(/^You can now call: mcp_My_Drive_get\w+\.$/)
    ])
    yield* Test.replay({ agents: [Agent.make({ name: "test", ...agent })] }, yield* read())
  })
)

it.effect("a rewind takes back a search, so the next one brings what the pack says again", () =>
  Effect.gen(function* () {
    const drive = Plugin.make("drive").sessionPack("drive", () => ({
      tools: ["list", "get"].map((name) => Plugin.tool(Tool.make(`mcp.drive.${name}`), () => "ran")),
      residents: { "mcp.drive": "Prefer ids." }
    }))
    const { open, read } = restarts()
    const agent = { plugins: [many, drive], limits: { tools: 4 } }
    const { run, provide, requests } = open({ ...agent, script: [find("list"), "done", find("list"), "done"] })
    yield* provide(Effect.all([run(), Tapes.rewind({ namespace: "default", session: "s" }), run()]))
    expect(names(requests[2])).toEqual(names(requests[0]))
    expect(results(requests[3])[0].content).toContain("Prefer ids.")
    yield* Test.replay({ agents: [Agent.make({ name: "test", ...agent })] }, yield* read())
  })
)
