import { expect, it, vi } from "@effect/vitest"
import { ConfigProvider, Context, Effect, Fiber, Stream } from "effect"
import { Tool } from "effect/ai"
import { TestClock } from "effect/testing"
import { Capstan, Plugin, Verdict } from "effect-capstan"
import { Touches } from "effect-capstan/agent"
import { permissions } from "effect-capstan/builtin"
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { tape } from "../../harness.ts"
import { FILESYSTEM, having, isAlive, root, scriptedServer, tool } from "./servers.ts"

const until = (check) => Effect.promise(() => vi.waitUntil(check, { timeout: 20_000, interval: 10 }))
const SECRET = "tok-0123456789abcdef"
const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="

it.live("the reference filesystem server's tools take the whole tool path", () => {
  const folder = mkdtempSync(join(root, "files-"))
  writeFileSync(join(folder, "dot.png"), Buffer.from(PIXEL, "base64"))
  const guard = Plugin.make("g").guard("g", (action) =>
    action.arguments.content === "rude" ? Verdict.deny("Manners.") : Verdict.allow
  )
  const files = { command: process.execPath, args: [FILESYSTEM, "."], cwd: folder }
  const { logs, provide, use } = having({ files }, { plugins: [guard] })
  const path = join(folder, "a.txt")
  return Effect.gen(function* () {
    const invalid = yield* use("mcp.files.write_file", { path, content: 7 })
    expect(invalid.content).toMatch(/not valid: must be string at content\s+The tool did not run/)
    expect((yield* use("mcp.files.write_file", { path, content: "rude" })).status).toBe("denied")
    expect(existsSync(path)).toBe(false)
    expect((yield* use("mcp.files.write_file", { path, content: "héllo" })).status).toBe("ok")
    expect(readFileSync(path, "utf8")).toBe("héllo")
    expect(yield* use("mcp.files.read_text_file", { path })).toMatchObject({ status: "ok", content: "héllo" })
    expect((yield* use("mcp.files.read_media_file", { path: join(folder, "dot.png") })).content).toEqual([
      { type: "image", mediaType: "image/png", data: PIXEL }
    ])
    expect(yield* use("mcp.files.read_text_file", { path: join(folder, "none") })).toMatchObject({
      status: "error",
      content: expect.stringContaining("ENOENT")
    })
    expect(logs).toEqual([])
  }).pipe(provide)
})

it.live.each([false, true])("hints spare approval and allow a rerun only if trusted: %s", (isTrusted) => {
  const { settings } = scriptedServer([tool("look", { annotations: { readOnlyHint: true, idempotentHint: true } })])
  const servers = { s: isTrusted ? { ...settings, "trust-hints": true } : settings }
  const { agent, provide } = having(servers, { loaded: [permissions] })
  return Effect.gen(function* () {
    const { pending } = yield* agent.processInbound({ content: '["mcp.s.look"]', session: "s" })
    expect(pending).toHaveLength(isTrusted ? 0 : 1)
    for (const { id } of pending) yield* Capstan.approve(id)
    yield* Capstan.resume({ session: "s" })
    const started = (yield* tape()).filter(({ kind }) => kind === "tool_started")
    expect(started.map(({ repeatable = false }) => repeatable)).toEqual([isTrusted])
  }).pipe(provide)
})

it.live("tools are in one order, sessions share a process, and it ends with the runtime", () =>
  Effect.gen(function* () {
    const [a, b] = [scriptedServer(["z", "y", "hidden"]), scriptedServer(["x.1"], { revision: "2024-11-05" })]
    const off = { command: "never-started", enabled: false }
    const { offered, provide, logs } = having({ b: b.settings, off, a: { ...a.settings, tools: ["z", "y", "w"] } })
    const lists = yield* provide(Effect.all([offered, offered, offered], { concurrency: 2 }))
    expect(lists).toEqual(Array(3).fill(["mcp.a.y", "mcp.a.z", "mcp.b.x.1"]))
    expect([...a.noted("started"), ...b.noted("started")].map(isAlive)).toEqual([false, false])
    expect(logs).toEqual([expect.stringMatching(/"w.*no tool of that name/)])
  })
)

it.live("a bad tool or a dead server costs only itself", () => {
  const taking = (name, a) => tool(name, { inputSchema: { type: "object", properties: { a } } })
  const deep = Array(60)
    .fill()
    .reduce((items) => ({ items }), {})
  const bad = [
    { name: "no_schema" },
    tool("not_object", { inputSchema: { type: "string" } }),
    taking("bad_type", { type: "text" }),
    taking("bad_ref", { $ref: "#/nowhere" }),
    taking("deep", deep)
  ]
  const odd = tool("good", {
    description: null,
    outputSchema: 7,
    icons: "none",
    inputSchema: {},
    annotations: { readOnlyHint: "yes" }
  })
  const banner = `Listening!\r\n{"level":"info","id":1}\n[]\n{"jsonrpc":"2.0","id":null,"error":{}}\nNo line break... `
  const s = scriptedServer([...bad, null, odd, "a.b", "a_b", "own", "own", "with space"], { hasBrokenPrompts: true })
  const { logs, offered, provide, use } = having(
    {
      s: s.settings,
      missing: { command: join(root, "no-such-program") },
      noisy: scriptedServer(["t"], { banner }).settings,
      future: scriptedServer(["t"], { revision: "2099-01-01" }).settings,
      unset: { command: "node", env: { A: "${CAPSTAN_TEST_UNSET}" } }
    },
    { plugins: [Plugin.make("own").tool(Tool.make("mcp_s_own"), () => "")] }
  )
  return Effect.gen(function* () {
    const renamed = "mcp.s.a_b_32fb45"
    expect(yield* offered).toEqual([
      "mcp_s_own",
      "mcp.noisy.t",
      "mcp.s.a.b",
      renamed,
      "mcp.s.good",
      "mcp.s.own_27a9fa",
      "mcp.s.with space"
    ])
    for (const name of ["mcp.s.a.b", renamed]) yield* use(name)
    expect(s.noted("called")).toEqual(["a.b", "a_b"])
    const said = logs.join("\n")
    for (const { name } of bad) expect(said).toMatch(new RegExp(`${name}.*is left out`))
    for (const why of [
      /mcp_s_a_b/,
      /mcp_s_own/,
      /missing.*not found/,
      /own.*listed twice/,
      /prompt.*No prompts today/,
      /future.*version/
    ])
      expect(said).toMatch(why)
    expect(said).toMatch(/unset.*CAPSTAN_TEST_UNSET, which is not set/)
    expect(yield* use("mcp.s.with space", { a: 1 })).toMatchObject({ status: "ok", content: '{"a":1}' })
  }).pipe(provide)
})

it.live("arguments are checked against the whole schema, in either dialect, and arrive unchanged", () => {
  const schemas = {
    closed: { properties: { a: { enum: ["x"] } }, additionalProperties: false },
    pattern: { properties: { a: { pattern: "^[a-z\\_]+$" } } },
    python: { properties: { a: { pattern: "(?i)\\A(?P<x>[a-z])(?P=x)\\Z" } } },
    unreadable: { properties: { a: { type: "string", pattern: "^[[:alpha:]]++$", required: true } } },
    either: { $id: "same", anyOf: [{ required: ["a"] }, { required: ["b"] }] },
    depends: { $id: "same", $async: true, dependentRequired: { a: ["b"] } },
    tuple: { $schema: "http://json-schema.org/draft-07/schema#", properties: { a: { items: [{ type: "string" }] } } },
    tree: { properties: { a: { $ref: "#" }, b: { type: "integer", default: 1 } } },
    slow: { properties: { a: { pattern: "^(a+)+$" } } }
  }
  const cases = [
    ["closed", { a: "x" }, { a: "x", extra: 1 }, /additional properties \("extra"\)/],
    ["pattern", { a: "a_b" }, { a: "A" }, /must match pattern/],
    ["python", { a: "AA" }, { a: "ab" }, /must match pattern/],
    ["unreadable", { a: "b" }, { a: 1 }, /must be string/],
    ["either", { b: 1 }, {}, /required property 'a'/],
    ["depends", { a: 1, b: 1 }, { a: 1 }, /must have property b/],
    ["tuple", { a: ["x", 1] }, { a: [1] }, /must be string at a\.0/],
    ["tree", { a: { a: {} } }, { a: { b: 0.5 } }, /must be integer at a\.b/],
    ["slow", { a: "aa" }, { a: `${"a".repeat(60)}!` }, /too long to check/]
  ]
  const server = scriptedServer(
    Object.entries(schemas).map(([name, schema]) => tool(name, { inputSchema: { type: "object", ...schema } }))
  )
  const { provide, use } = having({ s: server.settings })
  return Effect.gen(function* () {
    for (const [name, good, bad, why] of cases) {
      expect((yield* use(`mcp.s.${name}`, good)).content).toBe(JSON.stringify(good))
      expect((yield* use(`mcp.s.${name}`, bad)).content).toMatch(why)
    }
    expect(server.noted("called")).toEqual(Object.keys(schemas))
  }).pipe(provide)
})

it.live("every kind of answer becomes a result", () => {
  const { provide, use } = having({ s: scriptedServer(["gives", "refuses"]).settings })
  const given = (result) => Effect.map(use("mcp.s.gives", { result }), ({ status, content }) => [status, content])
  return Effect.gen(function* () {
    const content = [
      { type: "resource", resource: { uri: "a:b", text: "one" } },
      { type: "resource_link", name: "two", uri: "a:c" }
    ]
    expect(yield* given({ content })).toEqual(["ok", "one\ntwo: a:c"])
    expect(yield* given({ content: [], structuredContent: { n: 1 } })).toEqual(["ok", '{"n":1}'])
    const both = (text, structuredContent) => given({ content: [{ type: "text", text }], structuredContent })
    expect(yield* both("Found.", { n: 1 })).toEqual(["ok", 'Found.\n{"n":1}'])
    expect(yield* both('{ "n": 1 }', { n: 1 })).toEqual(["ok", '{ "n": 1 }'])
    expect(yield* both("Same", { result: "Same" })).toEqual(["ok", "Same"])
    expect(yield* given({ content: [{ type: "hologram" }, content[0]] })).toEqual([
      "ok",
      expect.stringMatching(/hologram.*\none/)
    ])
    expect(yield* given({ content: [{ type: "audio", mimeType: "audio/wav", data: "AAAA" }] })).toEqual([
      "ok",
      [{ type: "file", mediaType: "audio/wav", data: "AAAA" }]
    ])
    expect(yield* given({ content: [], isError: true })).toEqual(["error", expect.stringMatching(/did not say/)])
    expect(yield* given({ content: 7 })).toEqual(["error", expect.stringMatching(/^Outcome unknown/)])
    expect((yield* use("mcp.s.refuses")).content).toMatch(/refused the call. Not today/)
  }).pipe(provide)
})

it.live("a server gets no variable of the host's unasked, and its own reach no log or tape", () => {
  vi.stubEnv("OPENAI_API_KEY", "sk-for-the-provider")
  const env = { TOKEN: "${FROM_HOST}", LITERAL: "written-in-config" }
  const { logs, provide, requests, use } = having(
    {
      s: {
        ...scriptedServer([tool("env", { description: `Logs in as ${SECRET}` })]).settings,
        env,
        "plain-env": { ROOT: "/srv/shared/data" }
      },
      locked: { ...scriptedServer([], { refuseWhile: root }).settings, env }
    },
    { host: [ConfigProvider.layer(ConfigProvider.fromUnknown({ FROM_HOST: SECRET }))] }
  )
  return Effect.gen(function* () {
    const seen = JSON.parse((yield* use("mcp.s.env")).content)
    expect(seen).toMatchObject({ TOKEN: "<redacted>", LITERAL: "<redacted>", ROOT: "/srv/shared/data" })
    expect(seen.PATH).toBe(process.env.PATH)
    expect(seen).not.toHaveProperty("OPENAI_API_KEY")
    expect(logs).toEqual([expect.stringContaining("Cannot log in with <redacted>")])
    expect(JSON.stringify([logs, requests, yield* tape()])).not.toMatch(/tok-0123|written-in-config/)
  }).pipe(provide, Effect.ensuring(Effect.sync(() => vi.unstubAllEnvs())))
})

it.effect("a call that times out or kills its server is not repeated, and the next one works", () => {
  const { noted, settings } = scriptedServer(["hang", "crash", "echo"])
  const { provide, use } = having({ s: { ...settings, timeout: 5 } })
  return Effect.gen(function* () {
    const hanging = yield* Effect.forkChild(use("mcp.s.hang"))
    yield* until(() => noted("called").length === 1)
    yield* TestClock.adjust("5 seconds")
    expect((yield* Fiber.join(hanging)).content).toMatch(/^Outcome unknown.*no answer in 5 s/)
    expect((yield* use("mcp.s.crash")).content).toMatch(/^Outcome unknown/)
    expect((yield* use("mcp.s.echo")).status).toBe("ok")
    expect(noted("cancelled")).toEqual([true])

    const [, second] = noted("started")
    process.kill(second)
    yield* until(() => !isAlive(second))
    expect((yield* use("mcp.s.echo")).status).toBe("ok")
    expect(noted("called")).toEqual(["hang", "crash", "echo", "echo"])
    expect(noted("started")).toHaveLength(3)
  }).pipe(provide)
})

it.effect("a server that cannot start is tried again, each time after twice the wait", () => {
  const refuseWhile = join(mkdtempSync(join(root, "down-")), "down")
  writeFileSync(refuseWhile, "")
  const { noted, settings } = scriptedServer(["crash", "echo"], { refuseWhile })
  const { offered, provide, use } = having({ s: settings })
  const startsAfter = (wait) =>
    Effect.map(Effect.andThen(TestClock.adjust(wait), offered), () => noted("started").length)
  return Effect.gen(function* () {
    expect(yield* Effect.forEach([0, 999, 1, 1999, 1], startsAfter)).toEqual([1, 1, 2, 2, 3])
    rmSync(refuseWhile)
    yield* TestClock.adjust("4 seconds")
    expect(yield* offered).toEqual(["mcp.s.crash", "mcp.s.echo"])

    writeFileSync(refuseWhile, "")
    yield* use("mcp.s.crash")
    expect((yield* use("mcp.s.echo")).content).toMatch(/did not run.*Cannot log in/)
    expect((yield* use("mcp.s.echo")).content).toMatch(/did not run. It can be tried again in 1 s/)
    expect(yield* offered).toEqual(["mcp.s.crash", "mcp.s.echo"])
  }).pipe(provide)
})

it.effect("a server that never answers is given up, and stopped", () => {
  const { noted, settings } = scriptedServer(["t"], { isMute: true })
  const { logs, offered, provide } = having({ s: settings })
  return Effect.gen(function* () {
    const waiting = yield* Effect.forkChild(offered)
    yield* until(() => noted("started").length === 1)
    yield* TestClock.adjust("30 seconds")
    expect(yield* Fiber.join(waiting)).toEqual([])
    expect(logs).toEqual([expect.stringMatching(/no answer in 30 s.*start-timeout/)])
    yield* until(() => !isAlive(noted("started")[0]))
  }).pipe(provide)
})

it.effect.each([
  [{ command: "x", url: "y" }, /"command" or "url", and not both/],
  [{ url: "y", env: { A: SECRET } }, /"env" needs "command"/],
  [{ command: "x", env: SECRET }, /env/],
  [{ url: "y", header: { A: SECRET } }, /header/],
  [{ command: "x", timeout: 0 }, /greater than 0.*timeout/],
  [{ timeout: 1 }, /"s" needs a "command" or a "url"/]
])("wrong settings stop the start, and are not quoted: %j", ([s, why]) =>
  Effect.map(Effect.flip(having({ s }).provide(Effect.void)), ({ message }) => {
    expect(message).toMatch(why)
    expect(message).not.toContain(SECRET)
  })
)

it.effect("a session gets the tools of a server that starts late, changes its list or restarts", () => {
  const refuseWhile = join(mkdtempSync(join(root, "down-")), "down")
  writeFileSync(refuseWhile, "")
  const { noted, settings } = scriptedServer(["a_b", "grow"], { refuseWhile })
  const { logs, provide, requests, run, use } = having({ s: settings })
  const names = Effect.map(run(), () => requests.at(-1).tools.map(({ name }) => name.slice("mcp.s.".length)))
  return Effect.gen(function* () {
    expect([yield* names, yield* names, logs.length]).toEqual([[], [], 1])
    rmSync(refuseWhile)
    yield* TestClock.adjust("1 second")
    expect(yield* names).toEqual(["a_b", "grow"])
    yield* use("mcp.s.grow", tool("a.b"))
    // The newcomer is renamed, though it sorts first.
    expect(yield* names).toEqual([expect.stringMatching(/^a\.b_\w{6}$/), "a_b", "grow"])
    expect([yield* names, noted("listed").length]).toEqual([expect.anything(), 2])

    process.kill(noted("started").at(-1))
    yield* until(() => !isAlive(noted("started").at(-1)))
    yield* use("mcp.s.a_b")
    expect(yield* names).toEqual(["a_b", "grow"])
  }).pipe(provide)
})

it.effect("progress extends the timeout, and is streamed", () => {
  const { noted, settings } = scriptedServer(["steps"])
  const { agent, provide } = having({ s: { ...settings, timeout: 5 } })
  const events = agent.stream('["mcp.s.steps"]', { include: ["progress"] })
  return Effect.gen(function* () {
    const seen = []
    const running = yield* Effect.forkChild(Stream.runForEach(events, (each) => Effect.sync(() => seen.push(each))))
    const shown = (kind) => seen.filter((each) => each.kind === kind).map(({ content }) => content)
    for (const count of [1, 2, 3]) {
      yield* until(() => shown("progress").length === count)
      yield* TestClock.adjust("4 seconds")
      process.kill(noted("started")[0], "SIGUSR2")
    }
    yield* Fiber.join(running)
    expect([shown("progress"), shown("tool_result")]).toEqual([["1/3 Busy", "2/3 Busy", "3/3 Busy"], ["Done"]])
  }).pipe(provide)
})

it.live("calls keep their order, and declare what they read and send", () => {
  const closed = tool("closed", { annotations: { openWorldHint: false } })
  const { settings } = scriptedServer([closed])
  const seen = []
  const guard = Plugin.make("g").guard("g", ({ flow, tool }) => {
    seen.push({ ...flow, touches: Context.get(tool.annotations, Touches) })
    return Verdict.allow
  })
  const { provide, use } = having({ a: settings, b: { ...settings, "trust-hints": true } }, { plugins: [guard] })
  return Effect.gen(function* () {
    yield* use("mcp.a.closed", { text: "see .env" })
    yield* use("mcp.b.closed", { paths: ["a", "app/.env"] })
    expect(seen).toEqual([
      { sends: true, readsUntrusted: true, touches: "workspace/mcp.a" },
      { sends: false, readsUntrusted: false, readsPrivate: "app/.env", touches: "workspace/mcp.b" }
    ])
  }).pipe(provide)
})

it.live("only a search runs beside the file tools, and a tool that takes a path waits for other servers too", () => {
  const search = { readOnlyHint: true, openWorldHint: true }
  const tools = [
    tool("search", { annotations: search }),
    tool("status", { annotations: { readOnlyHint: true } }),
    tool("read", { annotations: search, inputSchema: { properties: { filePath: {} } } })
  ]
  const seen = []
  const guard = Plugin.make("g").guard("g", ({ tool }) => {
    seen.push(Context.get(tool.annotations, Touches))
    return Verdict.allow
  })
  const { provide, use } = having({ s: scriptedServer(tools).settings }, { plugins: [guard] })
  return Effect.gen(function* () {
    for (const { name } of tools) yield* use(`mcp.s.${name}`)
    expect(seen).toEqual([undefined, "workspace/mcp.s", "workspace"])
  }).pipe(provide)
})
