import { expect, it } from "vitest"
import { join } from "node:path"
import { EVERYTHING, scriptedServer } from "../builtin/mcp/servers.ts"
import { KEY, openai, runOn, sandbox, withServer } from "./capstan.ts"

const env = { OPENAI_API_KEY: KEY }
const userWith = ({ command, args }) =>
  sandbox({
    "home/config.toml": `[plugins.mcp.s]\ncommand = ${JSON.stringify(command)}\nargs = ${JSON.stringify(args)}\n`
  })

it("with 1,000 tools the first request is small, a found tool asks, and the prefix holds", () => {
  const { noted, settings } = scriptedServer([], { many: 1000 })
  const script = [
    openai.calls("agent_find_tools", { query: "records of shelf 777" }),
    openai.calls("mcp_s_area777_get", { id: "a" }),
    openai.says("Done.")
  ]
  return withServer(script, async (server) => {
    const { capstan } = userWith(settings)
    const flags = [...runOn(server).slice(1), "--session", "s", "--permission", "ask"]
    const { stdout, stderr } = await capstan(["run", ...flags, "Go"], { env })
    const [, id] = /capstan approve (\S+)/.exec(stdout + stderr)
    expect(noted("called")).toEqual([])
    expect(await capstan(["approve", id, ...flags], { env })).toMatchObject({ status: 0, stdout: "Done.\n" })
    expect(noted("called")).toEqual(["area777.get"])

    const [first, second, third] = server.requests.map(({ body }) => body)
    expect(first.tools.at(-1).function.description).toMatch(/begin with: mcp_s_ \(1000\)$/)
    expect(JSON.stringify(first).length / 4).toBeLessThan(5000)
    expect(second.tools.slice(0, first.tools.length)).toEqual(first.tools)
    expect(third.tools).toEqual(second.tools)
    expect(third.messages.slice(0, second.messages.length)).toEqual(second.messages)
  })
})

it("the chat has /mcp and the servers' prompts, and puts a server's question to the user", () =>
  withServer([openai.calls("mcp_s_trigger-elicitation-request", {}), openai.says("Done.")], async (server) => {
    const { capstan } = userWith({ command: process.execPath, args: [join(EVERYTHING, "index.js")] })
    const input = "/mcp\n/help\n/args-prompt Oslo\n"
    const flags = [...runOn(server).slice(1), "--permission", "allow-all"]
    const { stdout, stderr } = await capstan(["chat", ...flags], { env, input })
    const [, id, session] = /capstan answer (\S+) --session (\S+)/.exec(stderr)
    const { status } = await capstan(["answer", id, "Ada", "--session", session, ...flags], { env })
    expect(stdout + stderr).toMatch(/s: connected, \d+ tools, 4 prompts.*\/args-prompt +<city> \[state\]/s)
    expect(server.requests[0].body.messages.at(-1).content).toBe("What's weather in Oslo?")
    expect([status, server.requests[1].body.messages.at(-1).content]).toEqual([0, expect.stringContaining("Ada")])
  }))
