import { expect, it, vi } from "@effect/vitest"
import { Effect, Fiber, Layer } from "effect"
import { McpServer } from "effect/ai"
import { HttpRouter } from "effect/http"
import { Capstan, Plugin, Verdict } from "effect-capstan"
import { Approvals, Approver } from "effect-capstan/agent"
import { MemoryTapeStore, TapeStore } from "effect-capstan/tape"
import { Test } from "effect-capstan/testing"
import { join } from "node:path"
import { elicit } from "../../../src/builtin/mcp/elicit.ts"
import { dyingAfter, results, tape } from "../../harness.ts"
import { having, listen, scriptedServer } from "./servers.ts"
import { stateless } from "./statelessServer.ts"

const form = (properties, required = []) => ({
  message: "Well?",
  requestedSchema: { type: "object", properties, required }
})
const NAME = form({ name: { type: "string" } })
const asking = (request = NAME, session = "s") => ({ content: JSON.stringify(["mcp.s.asks", request]), session })
const replying = (reply) => Layer.succeed(Approver, (request) => ({ approved: true, reply: reply(request) }))

const overHttp = Effect.gen(function* () {
  const { dispose, handler } = HttpRouter.toWebHandler(stateless(McpServer.layerHttp, { path: "/mcp" }), {
    disableLogger: true
  })
  yield* Effect.addFinalizer(() => Effect.promise(dispose))
  const { url } = yield* listen(async (request, response) => {
    const { headers, method } = request
    const answer = await handler(new Request(url, { headers, method, body: (await request.toArray()).join("") }))
    response.writeHead(answer.status, Object.fromEntries(answer.headers)).end(await answer.text())
  })
  return { url }
})
const overStdio = Effect.succeed({ command: process.execPath, args: [join(import.meta.dirname, "statelessServer.ts")] })

it.live.each([
  ["stdio", overStdio],
  ["HTTP", overHttp]
])("a server of revision 2026-07-28 works over %s, and can ask", ([, start]) =>
  Effect.gen(function* () {
    const { logs, provide, requests, use } = having({ s: yield* start }, { host: [replying(() => "Ada")] })
    for (const { content } of yield* provide(Effect.replicateEffect(use("mcp.s.greet"), 2)))
      expect(content).toContain("Hello Ada")
    expect([requests[0].messages[0].content, logs]).toEqual([expect.stringContaining("Be kind."), []])
  })
)

it.live.each([false, true])("with no Approver the turn waits for the reply (after a restart: %s)", (isRestarted) =>
  Effect.gen(function* () {
    const { noted, settings } = scriptedServer(["asks"])
    const store = Layer.succeed(TapeStore, yield* MemoryTapeStore.make)
    const { agent, provide, requests } = having({ s: settings }, { host: [store] })
    const ask = Effect.gen(function* () {
      const { pending } = yield* agent.processInbound(asking())
      expect(pending).toMatchObject([
        { needsReply: true, reason: expect.stringMatching(/Well\?.*start the tool again/s) }
      ])
      yield* Approvals.answer(pending[0].id, { approved: true, reply: "Ada" })
    })
    const resume = Effect.andThen(Capstan.resume({ session: "s" }), tape())
    const entries = yield* isRestarted
      ? Effect.andThen(provide(ask), provide(resume))
      : provide(Effect.andThen(ask, resume))
    expect(results(requests.at(-1))[0].content).toBe('{"action":"accept","content":{"name":"Ada"}}')
    expect(noted("called")).toHaveLength(isRestarted ? 2 : 1)
    expect(yield* Test.replay({ agents: [agent], config: { mcp: { s: settings } } }, entries)).toMatchObject({
      turns: 1
    })
  })
)

it.live("the server hears at once when its waiting question is denied or cancelled", () => {
  const { noted, settings } = scriptedServer(["asks"])
  const { agent, provide, requests } = having({ s: settings })
  const heard = (key) => Effect.promise(() => vi.waitUntil(() => noted(key).length > 0, 10_000))
  return Effect.gen(function* () {
    const { pending } = yield* agent.processInbound(asking())
    yield* Approvals.answer(pending[0].id, { approved: false })
    yield* Capstan.resume({ session: "s" })
    expect(results(requests.at(-1))[0].status).toBe("denied")
    yield* heard("answered")

    yield* agent.processInbound(asking())
    yield* agent.run("hi", { session: "s" })
    yield* heard("cancelled")
    expect([noted("answered"), noted("cancelled")]).toEqual([[{ action: "decline" }], [true]])
  }).pipe(provide)
})

it.live("a crash after a reply in line does not run the tool again", () =>
  Effect.gen(function* () {
    const { noted, settings } = scriptedServer(["asks"])
    const store = yield* MemoryTapeStore.make
    const open = (store) => having({ s: settings }, { host: [Layer.succeed(TapeStore, store), replying(() => "Ada")] })
    const first = open(dyingAfter(({ kind }) => kind === "approval_answered")(store))
    yield* Effect.flip(first.provide(first.agent.processInbound(asking())))
    const second = open(store)
    yield* second.provide(Capstan.resume({ session: "s" }))
    expect([results(second.requests.at(-1))[0].status, noted("called")]).toEqual(["unknown", ["asks"]])
  })
)

it.live("a question is never put to the user of another call", () => {
  const { noted, settings } = scriptedServer(["asks", "steps"])
  const asked = []
  const { agent, provide } = having({ s: settings }, { host: [replying(({ name }) => (asked.push(name), "Ada"))] })
  const called = (count) => Effect.promise(() => vi.waitUntil(() => noted("called").length === count, 20_000))
  return Effect.gen(function* () {
    const other = yield* Effect.forkChild(agent.run('["mcp.s.steps",{"from":2}]', { session: "other" }))
    yield* called(1)
    const own = yield* Effect.forkChild(agent.processInbound(asking()))
    yield* called(2)
    process.kill(noted("started")[0], "SIGUSR2")
    yield* Fiber.joinAll([other, own])
    expect(asked).toEqual(["mcp.s.asks"])
  }).pipe(provide)
})

const size = { type: "string", oneOf: [{ const: "s", title: "Small" }] }
const several = form(
  { n: { type: "integer" }, size, tags: { type: "array" }, ok: { type: "boolean", default: false } },
  ["n"]
)
const accept = (content) => ({ action: "accept", content })

it.effect.each([
  [NAME, "x=1; y", accept({ name: "x=1; y" })],
  [several, " 3 ", accept({ n: 3, ok: false })],
  [several, "n=3; size=small; tags=a, b; ok=Yes", accept({ n: 3, size: "s", tags: ["a", "b"], ok: true })],
  [several, '{"n":3}', accept({ n: 3, ok: false })],
  [several, "n=3; sise=s", { action: "cancel" }],
  [several, undefined, { action: "decline" }],
  [form({}), "no", { action: "decline" }],
  [{ message: "Log in", mode: "url", url: "https://example.com" }, "yes", { action: "accept" }]
])("a reply fills the form: %#", ([request, reply, expected]) =>
  Effect.map(
    elicit(request, () => Effect.succeed(reply)),
    (result) => expect(result).toEqual(expected)
  )
)

it.live.each([true, false])("a reply does not answer a guard that now asks (approved: %s)", (approved) => {
  const { noted, settings } = scriptedServer(["asks"])
  const guard = Plugin.make("g").guard("g", () => (noted("called").length > 0 ? Verdict.ask("Sure?") : Verdict.allow))
  const store = Layer.succeed(TapeStore, Effect.runSync(MemoryTapeStore.make))
  const { agent, provide, requests } = having({ s: settings }, { plugins: [guard], host: [store] })
  const answering = (id, approval) => Effect.andThen(Approvals.answer(id, approval), Capstan.resume({ session: "s" }))
  return Effect.gen(function* () {
    const [question] = (yield* agent.processInbound(asking())).pending
    expect((yield* Capstan.resume({ session: "s" })).pending).toMatchObject([{ id: question.id }])
    const { pending } = yield* answering(question.id, { approved: true, reply: "Ada" })
    expect(pending).toMatchObject([{ reason: "Sure?" }])
    yield* answering(pending[0].id, { approved })
    expect(results(requests.at(-1))[0].content).toMatch(approved ? /Ada/ : /denied.*had started/)
    expect(noted("called")).toHaveLength(1)
  }).pipe(provide)
})
