import { Effect } from "effect"
import { fs } from "effect-capstan/builtin"
import { Environment } from "effect-capstan/stage"
import { mkdtempSync, symlinkSync } from "node:fs"
import { basename, join } from "node:path"
import { expect, it } from "vitest"
import { fromTokens, loginFile, writeLogin } from "../../../src/builtin/mcp/oauth/logins.ts"
import { tape } from "../../harness.ts"
import { protectedServer } from "./protected.ts"
import { having, root } from "./servers.ts"

const loggedIn = async (changes = {}) => {
  const server = await protectedServer()
  const { origin, url } = server
  const logins = mkdtempSync(join(root, "logins-"))
  const file = loginFile(logins, url)
  const client = { client_id: "c" }
  server.clients.set("c", client)
  const authority = { issuer: origin, authorization_endpoint: `${origin}/authorize`, token_endpoint: `${origin}/token` }
  const logIn = () =>
    writeLogin(file, {
      version: 1,
      client,
      authority,
      resource: url,
      ...fromTokens(server.issue(), Date.now()),
      ...changes
    })
  await Effect.runPromise(logIn())
  return { server, file, logIn, settings: { url, logins } }
}

const run = (provide, steps) => Effect.runPromise(provide(Effect.gen(steps)))

it("refreshes a token that the server refuses, runs the call once, and shows no token", async () => {
  const { server, settings } = await loggedIn()
  const { logs, provide, use } = having({ s: settings })
  await run(provide, function* () {
    for (let round = 0; round < 3; round++) {
      expect((yield* use("mcp.s.whoami")).content).toBe("You are <redacted>")
      server.access.clear()
    }
    const recorded = JSON.stringify([logs, yield* tape()])
    for (const token of server.issued) expect(recorded).not.toContain(token)
  })
  expect(server).toMatchObject({ calls: 3, refreshes: 2 })
})

it("refreshes a token before it expires, once for all who need it", async () => {
  const { server, settings } = await loggedIn({ refreshAt: 0 })
  const { offered, provide } = having({ a: settings, b: settings, c: settings })
  expect(await Effect.runPromise(provide(offered))).toHaveLength(3)
  expect(server).toMatchObject({ refreshes: 1, refusals: 0 })
})

it("keeps a login through an outage, names the command when it has ended, and sees a new one", async () => {
  const { logIn, server, settings } = await loggedIn()
  const [first, second] = [having({ s: settings }), having({ s: settings })]
  server.access.clear()
  server.beforeRefresh = () => Promise.reject(new Error("down"))
  expect(await Effect.runPromise(first.provide(first.offered))).toEqual([])
  expect(first.logs.join()).toMatch(/could not be refreshed: Internal Server Error/)

  server.beforeRefresh = async () => {}
  await run(second.provide, function* () {
    expect((yield* second.use("mcp.s.whoami")).content).toBe("You are <redacted>")
    server.access.clear()
    yield* logIn()
    const { refreshes } = server
    expect((yield* second.use("mcp.s.whoami")).content).toBe("You are <redacted>")
    server.access.clear()
    server.refresh.clear()
    expect((yield* second.use("mcp.s.whoami")).content).toMatch(/Its login has ended. Run: capstan mcp login s/)
    expect(server.refreshes).toBe(refreshes + 1)
  })
})

it("sends a token only to the URL that it is for, and names a scope that is missing", async () => {
  const { server, settings } = await loggedIn()
  server.requiredScopes.push("read", "write")
  const { logs, offered, provide } = having({ s: settings, "my other": { ...settings, url: `${server.origin}/other` } })
  expect(await Effect.runPromise(provide(offered))).toEqual([])
  expect(logs.join()).toContain("It needs a login. Run: capstan mcp login 'my other'")
  expect(logs.join()).toContain("Run: capstan mcp login s --scope 'read write'")
})

it("keeps a login from the file tools, even in the workspace", async () => {
  const { file, settings } = await loggedIn()
  symlinkSync(file, join(settings.logins, "link.txt"))
  const host = [Environment.layerLocal({ workspace: settings.logins })]
  const { provide, use } = having({}, { plugins: [fs], host })
  await run(provide, function* () {
    for (const path of [basename(file), "link.txt"])
      expect((yield* use("fs.read", { path })).content).toMatch(/holds the tokens of a login/)
    expect((yield* use("fs.grep", { pattern: "Token", ignored: true })).content).toBe("[No line matches.]")
  })
})
