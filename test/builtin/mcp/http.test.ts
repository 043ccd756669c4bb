import { expect, it } from "@effect/vitest"
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js"
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js"
import { Effect, Layer, Tracer } from "effect"
import { Environment } from "effect-capstan/stage"
import { randomUUID } from "node:crypto"
import { z } from "zod"
import { tape } from "../../harness.ts"
import { having, listen } from "./servers.ts"

const SECRET = "tok-0123456789abcdef"

/** The official SDK's server, with sessions. */
const official = (options = {}) => {
  const [sessions, calls] = [new Map(), []]
  const text = (text) => ({ content: [{ type: "text", text }] })
  let latest
  const open = async () => {
    const server = new McpServer({ name: "s", version: "1" })
    const offer = (name, inputSchema, answer) =>
      server.registerTool(name, { inputSchema }, (...given) => (calls.push(name), answer(...given)))
    offer("add", { a: z.number(), email: z.email().optional() }, ({ a }) => text(String(a + 1)))
    offer("whoami", {}, (_, { requestInfo }) => text(`You are ${requestInfo.headers.authorization.slice(7)}`))
    offer("drop", {}, () => new Promise(() => latest.destroy()))
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => void sessions.set(id, transport),
      onsessionclosed: (id) => void sessions.delete(id),
      ...options
    })
    await server.connect(transport)
    return transport
  }
  const listening = listen(async (request, response) => {
    const id = request.headers["mcp-session-id"]
    const transport = id === undefined ? await open() : sessions.get(id)
    latest = response
    await (transport ? transport.handleRequest(request, response) : response.writeHead(404).end())
  })
  return Effect.map(listening, ({ url }) => ({ url, sessions, calls }))
}

it.live.each([false, true])("works with the official server, through losses (JSON: %s)", (enableJsonResponse) =>
  Effect.gen(function* () {
    const { calls, sessions, url } = yield* official({ enableJsonResponse })
    const spans = []
    const tracer = Tracer.make({ span: (options) => spans[spans.push(new Tracer.NativeSpan(options)) - 1] })
    const { logs, provide, use } = having({
      s: { url: `${url}?key=${SECRET}`, headers: { Authorization: `Bearer ${SECRET}`, "X-Key": SECRET } }
    })
    yield* Effect.gen(function* () {
      expect((yield* use("mcp.s.add", { a: 1, email: "a@example.com" })).content).toBe("2")
      expect((yield* use("mcp.s.add", { a: "one" })).content).toMatch(/must be number/)
      expect((yield* use("mcp.s.whoami")).content).toBe("You are <redacted>")
      expect((yield* use("mcp.s.drop")).content).toMatch(/^Outcome unknown/)
      sessions.clear()
      expect((yield* use("mcp.s.add", { a: 2 })).content).toBe("3")
      const traced = spans.map(({ attributes }) => [...attributes].join())
      expect(JSON.stringify([logs, traced, yield* tape()])).not.toContain(SECRET)
    }).pipe(provide, Effect.withTracer(tracer))
    expect(calls).toEqual(["add", "whoami", "drop", "add"])
    expect(sessions.size).toBe(0)
  })
)

it.live("speaks an earlier revision when the server answers with one", () =>
  Effect.gen(function* () {
    const versions = []
    const { url } = yield* listen(async (request, response) => {
      const { id, method } = JSON.parse((await request.toArray()).join(""))
      versions.push(request.headers["mcp-protocol-version"])
      const result =
        method === "initialize"
          ? { protocolVersion: "2025-03-26", capabilities: { tools: {} }, serverInfo: { name: "s", version: "1" } }
          : { tools: [{ name: "t", inputSchema: { type: "object" } }] }
      response.setHeader("content-type", "application/json").end(JSON.stringify({ jsonrpc: "2.0", id, result }))
    })
    const { offered, provide } = having({ s: { url } })
    expect(yield* provide(offered)).toEqual(["mcp.s.t"])
    expect(versions).toEqual(["2025-11-25", "2025-03-26", "2025-03-26"])
  })
)

it.live("says why a server cannot be used, follows no redirect, and quotes no secret", () =>
  Effect.gen(function* () {
    const paths = []
    const { url } = yield* listen((request, response) => {
      paths.push(request.url)
      if (request.url === "/mcp/moved") return response.writeHead(307, { location: "/elsewhere" }).end()
      const error = { code: -32000, message: `${request.headers["x-key"]} has expired` }
      response.writeHead(401, { "content-type": "application/json" }).end(JSON.stringify({ jsonrpc: "2.0", error }))
    })
    const headers = { "X-Key": SECRET }
    const { logs, offered, provide } = having({
      expired: { url, headers },
      moved: { url: `${url}/moved`, headers },
      broken: { url, headers: { "X-Key": `${SECRET}\nmore` } },
      bare: { url: SECRET }
    })
    expect(yield* provide(offered)).toEqual([])
    const said = logs.join("\n")
    for (const why of [/expired.*401: <redacted> has/, /moved.*redirect/, /broken.*header/, /bare.*starts with http/])
      expect(said).toMatch(why)
    expect(said).not.toContain(SECRET)
    expect(paths.toSorted((a, b) => a.length - b.length)).toEqual(["/mcp", "/mcp/moved"])
  })
)

it.live("is not reached from an environment that has no network", () =>
  Effect.gen(function* () {
    const { sessions, url } = yield* official({ onsessionclosed: undefined })
    const host = [Layer.succeed(Environment, { name: "box", hasNetwork: false })]
    const { logs, offered, provide } = having({ s: { url } }, { host })
    expect(yield* provide(offered)).toEqual([])
    expect([logs, sessions.size]).toEqual([[expect.stringContaining("no network")], 0])
  })
)
