import { expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { Tool } from "effect/ai"
import { Agent, Capstan, Plugin } from "effect-capstan"
import { Decision } from "effect-capstan/agent"
import { call, Echo, results, scripted, world } from "../harness.ts"

const [a, b] = ["a", "b"].map((name) => Plugin.make(name))
const echo = Plugin.make("echo").tool(Echo, ({ text }) => text)
const script = (request) => (results(request).length === 0 ? call("echo", { text: "x" }) : "ok")
const finishing = () => () => Decision.finish()

/** Each contributes `mark`, so that it shows in a request. */
const marking = {
  tool: (plugin, mark, at) => plugin.tool(Tool.make(mark), () => "", at),
  agent: (plugin, mark, at) => plugin.agent(Agent.make({ name: mark }), at),
  content_kind: (plugin, mark, at) => plugin.contentKind(mark, mark, at),
  prompt_fragment: (plugin, mark, at) => plugin.promptFragment(mark, mark, at),
  control_tool: (plugin, mark, at) => plugin.controlTool(Tool.make(mark), finishing, at),
  reminder: (plugin, mark, at) => plugin.reminder(mark, () => mark, at),
  reminder_provider: (plugin, mark, at) => plugin.reminderProvider(mark, () => mark, at),
  tool_result_transform: (plugin, mark, at) =>
    plugin.toolResultTransform(mark, ({ status, content }) => ({ status, content: content + mark }), at),
  session_pack: (plugin, mark, at) => plugin.sessionPack(mark, () => ({ residents: { [mark]: mark } }), at),
  system_prompt: (plugin, mark, at) => plugin.systemPrompt(mark, () => mark, at)
}
const policy = (plugin, mark) =>
  plugin.policy(mark, ({ replies }) => (replies.length === 0 ? Decision.callModel(mark) : undefined))

const marksIn = (request) => [...new Set(JSON.stringify(request).match(/MARK\d/g))]

it.effect.each(Object.entries({ ...marking, policy }))("%s reaches only an agent that activates it", ([, add]) => {
  const model = scripted(script)
  const agents = [Agent.make({ name: "on", plugins: [echo, "a"] }), Agent.make({ name: "off", plugins: [echo] })]
  const layer = Layer.provide(Capstan.layer({ agents, plugins: [add(a, "MARK1")] }), model.layer)
  return Effect.forEach(agents, (agent) => Effect.map(agent.run("hi"), () => marksIn(model.requests.at(-1)))).pipe(
    Effect.map((marks) => expect(marks).toEqual([["MARK1"], []])),
    Effect.provide(layer)
  )
})

it.effect.each(Object.entries(marking))("%s is ordered by priority before plugin name", ([, add]) => {
  const { run, provide, requests } = world({
    plugins: [echo, add(a, "MARK1"), add(b, "MARK2", { priority: -1 })],
    script
  })
  return Effect.map(provide(run()), () => expect(marksIn(requests.at(-1))).toEqual(["MARK2", "MARK1"]))
})

it.effect("a provider and a sandbox that are only listed are never used", () => {
  const listed = a
    .provider("other", scripted(["from the listing"]).layer)
    .sandboxProvider("box", Effect.die("never picked"))
  const { run, provide } = world({ plugins: [listed], script: ["from the host"] })
  return Effect.map(provide(run()), (answer) => expect(answer).toBe("from the host"))
})

it.effect("a folder of skills must be given by its absolute path", () =>
  Effect.map(Effect.flip(world({ loaded: [a.skills("x", "./skills")] }).provide(Effect.void)), (error) =>
    expect(error).toMatchObject({ _tag: "PluginError", plugins: ["a"], message: expect.stringContaining("absolute") })
  )
)
