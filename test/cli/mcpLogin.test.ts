import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it, vi } from "vitest"
import { protectedServer } from "../builtin/mcp/protected.ts"
import { KEY, openai, runOn, sandbox, withServer } from "./capstan.ts"

const begin = async ({ start }, args, env = {}) => {
  const { ended, sees } = start(["mcp", "login", ...args], { env })
  const page = new URL(/http\S+/.exec(await sees(/http\S+\n/))[0])
  return { ended, page, back: page.searchParams.get("redirect_uri") }
}

it("logs in, shares one refresh between two processes, and logs out", async () => {
  const server = await protectedServer()
  const user = sandbox({ "home/config.toml": `[plugins.mcp.s]\nurl = "${server.url}"\n` })
  const { capstan, folder, home, tape } = user
  const hello = ["run", "--model", "demo:x", "hello"]
  expect((await capstan(hello)).stderr).toContain("It needs a login. Run: capstan mcp login s")

  const BROWSER = join(folder, "browser")
  writeFileSync(BROWSER, `#!/bin/sh\necho "$1 $OPENAI_API_KEY" > "$0.new" && /bin/mv "$0.new" "$0.saw"`, {
    mode: 0o700
  })
  const { back, ended, page } = await begin(user, ["s"], { BROWSER, OPENAI_API_KEY: KEY })
  expect(page.searchParams.get("resource")).toBe(server.url)
  expect((await fetch(`${back}?code=stale&state=other`)).status).toBe(400)
  expect(await (await fetch(page)).text()).toMatch(/go back to the terminal/)
  const login = await ended
  expect(login).toMatchObject({ status: 0, stdout: expect.stringContaining('Logged in to "s".') })
  await vi.waitFor(() => expect(readFileSync(`${BROWSER}.saw`, "utf8").trim()).toBe(page.href), 20_000)
  const logins = join(home, "logins")
  const paths = [logins, ...readdirSync(logins).map((name) => join(logins, name))]
  expect(paths.map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o600])

  // The refresh is held until the other process has been refused too.
  server.access.clear()
  server.beforeRefresh = () => vi.waitUntil(() => server.refusals >= 2, 15_000)
  const turn = (session) =>
    withServer([openai.calls("mcp_s_whoami", {}), openai.says("done")], (model) =>
      capstan([...runOn(model), "--permission", "allow-all", "--session", session, "--log-level", "debug", "who"], {
        env: { OPENAI_API_KEY: KEY }
      })
    )
  const turns = await Promise.all([turn("a"), turn("b")])
  expect(server).toMatchObject({ refreshes: 1, calls: 2 })
  const shown = JSON.stringify([login, turns, await tape("a")])
  expect(shown).toContain("You are <redacted>")
  for (const token of server.issued) expect(shown).not.toContain(token)

  expect(await capstan(["mcp", "logout", "s"])).toEqual({ status: 0, stdout: 'Logged out of "s".\n', stderr: "" })
  expect([readdirSync(logins), server.refresh.size]).toEqual([[], 0])
}, 60_000)

it("logs in as a client that was registered by hand, and stores nothing if the user refuses", async () => {
  const server = await protectedServer()
  const user = sandbox()
  const args = [server.url, "--client-id", "mine", "--scope", "read write"]
  const refused = await begin(user, args)
  await fetch(`${refused.back}?error=access_denied&state=${refused.page.searchParams.get("state")}`)
  expect(await refused.ended).toMatchObject({ status: 1, stderr: expect.stringContaining("refused: access_denied") })
  expect(existsSync(join(user.home, "logins"))).toBe(false)

  const { back, ended, page } = await begin(user, args, { CAPSTAN_MCP_CLIENT_SECRET: "hush" })
  server.clients.set("mine", { client_id: "mine", client_secret: "hush", redirect_uris: [back] })
  expect(page.searchParams.get("scope")).toBe("read write")
  await fetch(page)
  expect(await ended).toMatchObject({ status: 0, stderr: "" })
})
