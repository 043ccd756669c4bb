/** What the command does with a call that waits for a time or an event. */
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Router } from "effect-capstan/channel"
import { reopen } from "../../src/cli/chat/reopen.ts"
import { ask } from "../../src/cli/mcp/ask.ts"
import { spansOf } from "../../src/inspector/details/spans.ts"
import { desk, here } from "../channel/desk.ts"
import { pass, script, settle, shipping } from "../channel/shipping.ts"
import { openai, runOn, sandbox, withServer } from "./capstan.ts"
import { plugin } from "./pluginFiles.ts"

const settings = { workspace: "default" }
const depot = () => desk({ plugins: [shipping().plugin], script })

it("a chat in a pipe goes on past a wait, and ends the sleep of a child in the background", { timeout: 90_000 }, () => {
  const imports = `import { Schema } from "effect"
    import { Tool } from "effect/ai"
    import { Agent } from "effect-capstan"
    import { Wait } from "effect-capstan/agent"
    const tool = (name) => Tool.make(name).annotate(Tool.Readonly, true)`
  const chain = `.tool(tool("ship"), () => Wait.forEvent("shipped", Schema.String, { timeout: "1 day" }))
    .tool(tool("blink"), () => Wait.sleep(1))
    .agent(Agent.make({ name: "kid", plugins: ["depot"] }), { background: true })`
  const replies = [
    ["has answered", openai.says("Reported.")],
    ["has started", openai.says("Started.")],
    ["Ship it", openai.calls("ship", {})],
    ["Delegate", openai.calls("agent_start", { agent: "kid", task: "Blink", background: true })],
    ["Blink", openai.calls("blink", {})]
  ]
  let served
  const respond = (response) => {
    const said = JSON.stringify(
      served.requests.find((each) => !each.isTaken && (each.isTaken = true)).body.messages.at(-1)
    )
    const [, body = openai.says("Done.")] = replies.find(([cue]) => said.includes(cue)) ?? []
    response.writeHead(200, { "content-type": "text/event-stream" }).end(body)
  }
  return withServer([respond], async (server) => {
    served = server
    const { start } = sandbox({ "home/plugins/depot.mjs": plugin("depot", chain, imports) })
    const { child, ended, sees } = start(["chat", ...runOn(server).slice(1), "--plugin", "depot"], { input: null })
    child.stdin.write("Ship it\nDelegate\n")
    await sees(/Reported/)
    child.stdin.end()
    expect(await ended).toMatchObject({ status: 0, stderr: expect.stringContaining('waits for the event "shipped"') })
  })
})

it.effect("a chat that carries on the end of a wait does not cancel the call", () => {
  const d = depot()
  return Effect.gen(function* () {
    yield* d.open()(Effect.andThen(d.say("ship"), d.idle))
    // The process ends with the event stored and its resume queued.
    const stuck = (store) => ({ ...store, acquire: () => Effect.never })
    const deliver = Router.use((router) => router.deliver("shipped", { parcel: "P1" }, here))
    yield* d.open({ wrap: stuck, stopTimeout: 0 })(deliver)
    yield* Effect.gen(function* () {
      yield* (yield* reopen(here.session, settings)).carryOn
      yield* Effect.andThen(settle, d.idle)
    }).pipe(d.open({ recover: false }))
    expect(d.replies().at(-1)).toBe("re: parcel P1")
  })
})

it.effect("a chat that opens a session finds an approval which a timer's turn has left waiting", () => {
  const d = depot()
  return Effect.gen(function* () {
    yield* Effect.all([d.say("tick", { at: 1000 }), d.say("pay"), pass(1000), d.idle])
    expect(d.replies().at(-1)).toBe("re: tick")
    expect((yield* reopen(here.session, settings)).pending).toMatchObject([{ name: "pay" }])
  }).pipe(d.open())
})

it.effect("neither an MCP client nor the inspector is told that a wait is for a person", () => {
  const d = depot()
  return Effect.gen(function* () {
    const { text } = yield* ask({ message: "nap", ...here }, { settings, isDurable: true })
    expect(text).toMatch(/needs no person.*It waits until/s)
    yield* pass("1 day")
    const waits = spansOf({ entries: yield* d.read() }, here.session).filter(({ kind }) => kind === "wait")
    expect(waits.map(({ label, detail }) => `${label}: ${detail}`)).toEqual(["sleep: time up", "sleep: waiting"])
  }).pipe(d.open())
})
