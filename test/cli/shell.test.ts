import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it, vi } from "vitest"
import { KEY, openai, parseLines, runOn, sandbox, withServer } from "./capstan.ts"

const env = { PATH: process.env.PATH, OPENAI_API_KEY: KEY }
const runs = (command) => openai.calls("shell_run", { command })

it("a command waits for approval unless config.toml allows it, and never sees the key", () => {
  const { capstan } = sandbox({ "home/config.toml": '[plugins.permissions]\nallow = ["shell.run(env)"]' })
  return withServer([runs("env"), runs("env; echo more")], async (server) => {
    const { status, stdout } = await capstan([...runOn(server), "--json", "Go"], { env })
    expect(status).toBe(3)
    expect(parseLines(stdout).at(-1).pending).toHaveLength(1)
    const { content } = server.requests[1].body.messages.find(({ role }) => role === "tool")
    expect(content).toMatch(/^PATH=/m)
    expect(content).not.toContain(KEY)
  })
})

it.each(["SIGINT", "SIGHUP"])("%s stops a running command", (signal) => {
  const { start, workspace } = sandbox()
  return withServer([runs("echo $$ > new; mv new pid; exec sleep 60")], async (server) => {
    const { child, ended } = start([...runOn(server), "--permission", "allow-all", "Go"], { env })
    await vi.waitUntil(() => existsSync(join(workspace, "pid")), 20_000)
    child.kill(signal)
    expect((await ended).status).toBe(130)
    expect(() => process.kill(Number(readFileSync(join(workspace, "pid"), "utf8")), 0)).toThrow("ESRCH")
  })
})
