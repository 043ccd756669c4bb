import { expect, it } from "@effect/vitest"
import { Effect, Stream } from "effect"
import { Tool } from "effect/ai"
import { Capstan, Plugin } from "effect-capstan"
import { ProviderError } from "effect-capstan/core"
import { globSync, readFileSync } from "node:fs"
import { join } from "node:path"
// It is an example of a test, and so declares its own.
import "../../examples/plugins/block-shell.test.ts"
import callMetrics from "../../examples/plugins/call-metrics.ts"
import cancelRights from "../../examples/plugins/cancel-rights.ts"
import citeSources from "../../examples/plugins/cite-sources.ts"
import glossary from "../../examples/plugins/glossary.ts"
import jsonlStore from "../../examples/plugins/jsonl-store.ts"
import ping from "../../examples/plugins/ping.ts"
import tokenCap from "../../examples/plugins/token-cap.ts"
import turnCounter from "../../examples/plugins/turn-counter.ts"
import { call, restarts, results, world } from "../harness.ts"
import { temporaryFolder } from "../package/workspace.ts"

const folder = temporaryFolder()

const tools = Plugin.make("tools")
  .tool(Tool.make("orders.cancel"), () => "cancelled")
  .tool(Tool.make("shell.run"), () => "ran")
const both = [[call("orders.cancel"), call("shell.run")], "done"]
const statuses = (request) => results(request).map(({ status }) => status)
const refusal = Stream.fail(new ProviderError({ reason: "invalid-request", message: "No." }))

it.effect("glossary goes before the user's text, and before their parts", () =>
  Effect.gen(function* () {
    const { provide, requests, run } = world({ plugins: [glossary] })
    const part = { type: "text", text: "And this?" }
    yield* provide(Effect.andThen(run("What is a tape?"), run([part])))
    const [first, , second] = requests[1].messages
    expect(first.content).toMatch(/^In this project.*\n\nWhat is a tape\?$/)
    expect(second.content).toEqual([{ type: "text", text: expect.stringMatching(/^In this project/) }, part])
  })
)

it.effect("cite-sources adds to the system prompt only", () =>
  Effect.gen(function* () {
    const { provide, requests, run } = world({ system: "Help.", plugins: [citeSources] })
    yield* provide(run("hi"))
    expect(requests[0].system).toMatch(/^Help\.\n\nName the file/)
    expect(requests[0].messages).toMatchObject([{ content: "hi" }])
  })
)

it.effect.each([
  [undefined, 512],
  [4000, 512],
  [100, 100]
])("token-cap makes a request for %j", ([maxTokens, sent]) =>
  Effect.gen(function* () {
    const asking = Plugin.make("asking").beforeLlmCall("ask", (request) => ({ ...request, maxTokens }))
    const { provide, requests, run } = world({ plugins: [asking, tokenCap] })
    yield* provide(run())
    expect(requests[0].maxTokens).toBe(sent)
  })
)

it.effect.each([
  ["manager", "ok"],
  ["customer", "denied"],
  [undefined, "denied"]
])("cancel-rights answers the caller %j", ([caller, status]) =>
  Effect.gen(function* () {
    const { agent, provide, requests } = world({ plugins: [tools, cancelRights], script: both })
    yield* provide(agent.run("Cancel it", { caller }))
    expect(statuses(requests[1])).toEqual([status, "ok"])
  })
)

it.effect("call-metrics logs each call, and a failure too", () =>
  Effect.gen(function* () {
    const { logs, provide, run } = world({ plugins: [tools, callMetrics], script: [call("shell.run"), refusal] })
    yield* provide(Effect.flip(run()))
    expect(logs.map((line) => /message="(.*)"/.exec(line)[1])).toEqual([
      "model test:model: tool_calls in 0 ms",
      "tool shell.run: ok in 0 ms",
      "model call: error in 0 ms"
    ])
  })
)

it.effect("ping answers one prompt without the model", () =>
  Effect.gen(function* () {
    const { provide, requests, run } = world({ plugins: [ping] })
    expect(yield* provide(Effect.all([run("ping"), run("hi")]))).toEqual(["pong", "ok"])
    expect(requests).toHaveLength(1)
  })
)

it.effect("turn-counter counts each session's turns, a failed one included", () =>
  Effect.gen(function* () {
    const { agent, provide, requests, run } = world({ plugins: [turnCounter], script: ["a", refusal, "c", "d"] })
    yield* provide(Effect.all([run(), Effect.flip(run()), run(), agent.run("hi", { session: "other" })]))
    expect(requests.map(({ system }) => /turn (\d)/.exec(system)[1])).toEqual(["1", "2", "3", "1"])
  })
)

it.effect("turn-counter survives a restart, and counts a turn that waited once", () =>
  Effect.gen(function* () {
    const { open } = restarts()
    const plugins = [turnCounter, Plugin.make("pay").tool(Tool.make("pay", { needsApproval: true }), () => "paid")]
    const [first, second, third] = [[[call("pay")]], ["paid"], ["ok"]].map((script) => open({ plugins, script }))
    const { pending } = yield* first.provide(Effect.flip(first.run()))
    yield* second.provide(Capstan.approve(pending[0].id))
    yield* third.provide(third.run())
    const told = [first, second, third].map(({ requests }) => /turn (\d)/.exec(requests[0].system)[1])
    expect(told).toEqual(["1", "1", "2"])
  })
)

it.effect("jsonl-store keeps a session in files, from one runtime to the next", () =>
  Effect.gen(function* () {
    const runtime = { config: { "jsonl-store": { directory: folder } } }
    const { provide, requests, run } = world({ loaded: [jsonlStore], runtime })
    yield* provide(run("first"))
    yield* provide(run("second"))
    expect(requests[1].messages).toHaveLength(3)
    const files = globSync("**/*.jsonl", { cwd: folder })
    expect(files.map((file) => readFileSync(join(folder, file), "utf8")).join("")).toContain("second")
  })
)
