import { Client } from "@modelcontextprotocol/sdk/client/index.js"
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { scriptedServer } from "../builtin/mcp/servers.ts"
import { checkout } from "../package/workspace.ts"
import { FROM_SOURCE } from "../prelinked/flags.ts"
import { expectOneLine, openai, parseLines, runOn, withServer } from "./capstan.ts"
import { sandbox } from "./warm.ts"

const toml = (alias, { command, args }) =>
  `[plugins.mcp.${alias}]\ncommand = ${JSON.stringify(command)}\nargs = ${JSON.stringify(args)}\n`

const NOISY = `
  import { Plugin } from "effect-capstan"
  console.log("loading")
  export default Plugin.make("noisy").loadState("noise", () => void process.stdout.write("turning\\n"))`

const described = (text) => `---\ndescription: ${text}\n---\nBody.`
const PERSONAL = {
  ".claude/CLAUDE.md": "Private 1",
  "home/AGENTS.md": "Private 2",
  "work/CLAUDE.local.md": "Private 3",
  ".claude/skills/a/SKILL.md": described("Private 4"),
  ".agents/skills/b/SKILL.md": described("Private 5"),
  ".claude/agents/c.md": described("Private 6"),
  "home/skills/d/SKILL.md": described("For everyone")
}

describe("MCP on the command line", { concurrent: true, timeout: 120_000 }, () => {
  it("serves the official client: answers, sessions, failures, and a wait for a person", () => {
    const { noted, settings } = scriptedServer(["deploy"])
    const {
      cold: capstan,
      folder,
      home,
      workspace
    } = sandbox({
      "home/config.toml": toml("ops", settings),
      "home/plugins/noisy.js": NOISY,
      ...PERSONAL
    })
    const refusal = (response) => response.writeHead(400).end('{"error":{"message":"No such model"}}')
    const script = [openai.says("One."), openai.calls("mcp_ops_deploy", {}), openai.says("Deployed."), refusal]
    return withServer(script, async (model) => {
      const flags = [...runOn(model).slice(1), "--plugin", "noisy"]
      const client = new Client({ name: "test", version: "1" })
      const transport = new StdioClientTransport({
        command: process.execPath,
        args: [...FROM_SOURCE, join(checkout, "src/cli/main.ts"), "mcp", "serve", ...flags],
        cwd: workspace,
        env: { HOME: folder, CAPSTAN_HOME: home },
        stderr: "pipe"
      })
      const [errors, stderr] = [[], transport.stderr.toArray()]
      client.onerror = (error) => errors.push(error)
      await client.connect(transport)
      const ask = (given) => client.callTool({ name: "ask", arguments: given })
      try {
        expect((await client.listTools()).tools).toMatchObject([{ name: "ask", outputSchema: { type: "object" } }])
        const first = await ask({ message: "First" })
        const { session } = first.structuredContent
        expect(first.content.map(({ text }) => text)).toEqual(["One.", `session: ${session}, status: done`])
        expect(model.requests[0].raw.match(/Private \d|For everyone/g)).toEqual(["For everyone"])

        const { pending, status, text } = (await ask({ message: "Deploy", session })).structuredContent
        expect(JSON.stringify(model.requests[1].body)).toContain("First")
        expect([status, pending]).toMatchObject(["waiting", [{ name: "mcp.ops.deploy" }]])
        expect(text).toMatch(new RegExp(`waiting for a person.*capstan approve ${pending[0].id}`, "s"))
        expect((await ask({ session })).structuredContent.status).toBe("waiting")
        expect(noted("called")).toEqual([])

        expect(await capstan(["approve", pending[0].id, ...flags])).toMatchObject({ status: 0 })
        expect((await ask({ session })).structuredContent).toMatchObject({ status: "done", text: "Deployed." })
        expect(noted("called")).toEqual(["deploy"])

        for (const [given, why] of [
          [{ message: "More", session }, "No such model"],
          [{}, "Give a message"],
          [{ session: "unheard-of" }, "unheard-of"]
        ])
          expect(await ask(given)).toMatchObject({ isError: true, content: [{ text: expect.stringContaining(why) }] })
      } finally {
        await client.close()
      }
      expect(errors).toEqual([])
      expect((await stderr).join("")).toMatch(/loading.*turning/s)
    })
  })

  it("interrupts its turn and ends with 0 when the client leaves", () => {
    const { start, tape } = sandbox()
    const asked = Promise.withResolvers()
    return withServer([() => asked.resolve()], async (model) => {
      const { child, ended, sees } = start(["mcp", "serve", ...runOn(model).slice(1), "--session=s"], { input: null })
      const send = (message) => child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`)
      const hello = { protocolVersion: "2025-03-26", capabilities: {}, clientInfo: { name: "c", version: "1" } }
      send({ id: 1, method: "initialize", params: hello })
      await sees(/\n/)
      send({ method: "notifications/initialized" })
      send({ id: 2, method: "tools/call", params: { name: "ask", arguments: { message: "Hi" } } })
      await asked.promise
      child.stdin.end()
      const { status, stderr, stdout } = await ended
      expect([status, stderr]).toEqual([0, ""])
      expect(parseLines(stdout)[0]).toMatchObject({ id: 1, result: { protocolVersion: "2025-03-26" } })
      expect((await tape("s")).at(-1)).toMatchObject({ kind: "turn_ended", status: "interrupted" })
    })
  })

  it("refuses to serve without a model", async () => {
    expectOneLine(await sandbox().cold(["mcp", "serve"]), 2, /No model is named/)
  })

  it("starts a workspace's servers only once it is trusted, beside the user's own", async () => {
    const [own, theirs] = [scriptedServer([]), scriptedServer([])]
    const { capstan } = sandbox({
      "home/config.toml": toml("own", own.settings),
      "work/.capstan/config.toml": toml("theirs", theirs.settings)
    })
    const run = () => capstan(["run", "--model", "demo:echo", "hi"])
    const starts = () => [own, theirs].map(({ noted }) => noted("started").length)
    expect((await run()).stderr).toContain("NOT READ")
    expect(starts()).toEqual([1, 0])
    await capstan(["plugins", "trust"])
    await run()
    expect(starts()).toEqual([2, 1])
  })

  it("starts the user's own servers outside a workspace that is not trusted, unless they name a directory", async () => {
    const server = (alias, more = "") => toml(alias, { command: process.execPath, args: ["server.cjs"] }) + more
    const { capstan } = sandbox({
      "home/config.toml": server("plain") + server("placed", 'cwd = "~/own"\n'),
      "own/server.cjs": 'console.error("from the user")',
      "work/server.cjs": 'console.error("from the workspace")'
    })
    const run = async () => (await capstan(["run", "--model", "demo:echo", "hi"])).stderr
    const doubted = await run()
    expect(doubted).toContain("from the user")
    expect(doubted).not.toContain("from the workspace")
    await capstan(["plugins", "trust"])
    expect(await run()).toContain("from the workspace")
  })

  it("says so when a server's relative path would not start from the workspace", async () => {
    const { settings } = scriptedServer([])
    const { capstan } = sandbox({ "home/config.toml": toml("files", { ...settings, args: [...settings.args, "."] }) })
    const { stderr } = await capstan(["run", "--model", "demo:echo", "hi"])
    expect(stderr).toMatch(/"files".*not trusted.*cwd = "\."/)
    expect(stderr).not.toContain("left out")
  })

  it("imports nothing of MCP when no server is configured", async () => {
    const hook = `import { registerHooks } from "node:module"
      registerHooks({ load: (url, context, next) => (console.error(url), next(url, context)) })`
    const { capstan, folder } = sandbox({ "hook.mjs": hook })
    const env = { NODE_OPTIONS: `--import=${join(folder, "hook.mjs")}` }
    const { stderr } = await capstan(["run", "--model", "demo:echo", "hi"], { env })
    expect(stderr).toContain("builtin/mcp/plugin.ts")
    expect(stderr).not.toMatch(/\/ajv\/|\/Mcp\w+\.js|mcp\/server/)
  })
})
