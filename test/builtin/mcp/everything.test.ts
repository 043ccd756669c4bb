import { expect, it } from "@effect/vitest"
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js"
import { Effect, Layer, Stream } from "effect"
import { Capstan, Plugin } from "effect-capstan"
import { Approver } from "effect-capstan/agent"
import { Surfaces } from "effect-capstan/plugin"
import { randomUUID } from "node:crypto"
import { join } from "node:path"
import { EVERYTHING, having, listen } from "./servers.ts"

const overHttp = Effect.gen(function* () {
  const { createServer } = yield* Effect.promise(() => import(join(EVERYTHING, "server/index.js")))
  const { server, cleanup } = createServer()
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID })
  yield* Effect.acquireRelease(
    Effect.promise(() => server.connect(transport)),
    () => Effect.sync(cleanup)
  )
  const { url } = yield* listen((request, response) => transport.handleRequest(request, response))
  return { settings: { url }, server }
})
const overStdio = Effect.succeed({ settings: { command: process.execPath, args: [join(EVERYTHING, "index.js")] } })

const slash = Effect.map(Capstan.contributions(Surfaces.slashCommand), ([{ value }]) => value)

it.live.each([
  ["stdio", overStdio],
  ["HTTP", overHttp]
])("the reference server works over %s", ([, start]) =>
  Effect.gen(function* () {
    const [questions, replies] = [[], ["name=Ada; integer=many", "name=Ada; integer=7; check=yes"]]
    const approver = ({ reason }) => (questions.push(reason), { approved: true, reply: replies.shift() })
    const { settings } = yield* start
    const { agent, logs, provide, requests, use } = having(
      { e: settings },
      { host: [Layer.succeed(Approver, approver)] }
    )
    const said = (name, args) => Effect.map(use(`mcp.e.${name}`, args), ({ content }) => content)
    yield* Effect.gen(function* () {
      expect(JSON.parse(yield* said("get-structured-content", { location: "Chicago" }))).toHaveProperty("humidity")
      expect(requests[0].messages[0].content).toMatch(/^The MCP server "e" says.*Everything Server/s)
      expect(yield* said("list_resources")).toMatch(/architecture\.md.*dynamic\/text\/\{resourceId\}/s)
      expect(yield* said("read_resource", { uri: "demo://resource/dynamic/text/3" })).toMatch(/^Resource 3/)
      expect(yield* said("read_resource", { uri: "demo://none" })).toMatch(/refused the call.*not found/)

      expect(yield* said("trigger-elicitation-request")).toMatch(/"accept".*"name": "Ada"/s)
      expect(questions).toEqual([
        expect.stringMatching(/^The MCP server "e" asks: Please provide.*name \(/s),
        expect.stringContaining("does not fit: integer must be integer")
      ])

      const long = JSON.stringify(["mcp.e.trigger-long-running-operation", { duration: 0.02, steps: 2 }])
      const events = yield* Stream.runCollect(agent.stream(long, { include: ["progress"] }))
      expect(events.filter(({ kind }) => kind === "progress").map(({ content }) => content)).toEqual(["1/2", "2/2"])

      const { moreCommands, run } = yield* slash
      expect(yield* run({})).toMatch(/^e: connected, \d+ tools, 4 prompts$/)
      const [simple, weather] = yield* moreCommands(["simple-prompt"])
      expect([simple.name, weather.name]).toEqual(["e:simple-prompt", "args-prompt"])
      for (const argument of ['"New York" New York', "state='New York' New York"])
        expect(yield* weather.run({ argument })).toEqual({ prompt: "What's weather in New York, New York?" })
      expect(yield* Effect.flip(weather.run({ argument: "" }))).toBe('It needs "city". It takes: <city> [state]')
      expect(logs).toEqual([expect.stringContaining("refused the call")])
    }).pipe(provide)
  })
)

it.live("a change and a question that belong to no HTTP request are heard", () =>
  Effect.gen(function* () {
    const { server, settings } = yield* overHttp
    const host = [Layer.succeed(Approver, () => ({ approved: true, reply: "yes" }))]
    const { offered, provide, use } = having({ e: settings }, { host })
    yield* Effect.gen(function* () {
      yield* use("mcp.e.echo", { message: "Hi" })
      server.registerTool("late", {}, async () => {
        const requestedSchema = { type: "object", properties: {} }
        return {
          content: [
            { type: "text", text: (await server.server.elicitInput({ message: "Sure?", requestedSchema })).action }
          ]
        }
      })
      // The server's ping follows its notification on the same stream.
      yield* Effect.promise(() => server.server.ping())
      expect(yield* offered).toContain("mcp.e.late")
      expect((yield* use("mcp.e.late")).content).toBe("accept")
    }).pipe(provide)
  })
)

it.effect("/mcp says why a server failed, and gives way to a plugin's own", () =>
  Effect.gen(function* () {
    const typed = Effect.flatMap(slash, ({ run }) => run({}))
    expect(yield* having({ s: { url: "ftp://x" } }).provide(typed)).toMatch(/^s: failed\n {2}Its "url" must/)
    expect(yield* having({}).provide(typed)).toMatch(/no MCP servers/)
    const loaded = [Plugin.make("own").slashCommand("MCP", () => "Mine")]
    expect(yield* having({}, { loaded }).provide(typed)).toBe("Mine")
  })
)
