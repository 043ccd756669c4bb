import { ConfigProvider, Effect } from "effect"
import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { parse } from "smol-toml"
import { expect, it } from "vitest"
import { fillVariables } from "../../src/builtin/mcp/variables.ts"
import { serversIn } from "../../src/cli/mcp/serversJson.ts"
import { edit } from "../../src/cli/onboard/edit.ts"
import { scriptedServer } from "../builtin/mcp/servers.ts"
import { expectOneLine } from "./capstan.ts"
import { sandbox } from "./warm.ts"

const read = (text, name?) => Effect.runSync(Effect.catch(serversIn(text, "/work", name), Effect.succeed))

const A = '{"command": "npx", "args": ["-y", "pkg"]}'

it.each([
  `{"mcpServers": {"a": ${A}}, "theme": "dark"}`,
  `{"inputs": [], "servers": {"a": ${A}}}`,
  `{"editor.tabSize": 2, "mcp": {"servers": {"a": ${A}}}}`,
  `// why\r\n"mcpServers": { /* here */ "a": ${A},\r\n}, // end`,
  `"a": ${A},`,
  `\uFEFF{"a": ${A}}`,
  `\`\`\`json\n{"a": ${A}}\n\`\`\``,
  '{"name": "a", "type": "stdio", "command": "npx -y pkg", "env": {}, "autoApprove": [], "cwd": null}',
  '{"mcp": {"a": {"type": "local", "command": ["npx", "-y", "pkg"]}}}'
])("reads %j", (text) => {
  expect(read(text)).toEqual({ servers: { a: { command: "npx", args: ["-y", "pkg"] } }, faults: [], notes: [] })
})

it("translates other clients' keys and variables, and says what it does not use", () => {
  const { faults, notes, servers } = read(
    JSON.stringify({
      web: { type: "streamable-http", serverUrl: "https://x.test/a", headers: { K: "${input:api-key}" }, logins: "/x" },
      own: { command: "/My Apps/s", args: ["${workspaceFolder}", 1], env: { A: "${env:B}", N: 2 }, disabled: true },
      slow: { command: "s", timeout: 30_000 },
      socket: { type: "ws", url: "ws://x.test" },
      odd: { command: "s", env: { KEY: ["hunter2"] } }
    })
  )
  expect(servers).toEqual({
    web: { url: "https://x.test/a", headers: { K: "${API_KEY}" } },
    own: { command: "/My Apps/s", args: ["/work", "1"], env: { A: "${B}", N: "2" }, enabled: false },
    slow: { command: "s", timeout: 30 }
  })
  expect(notes.join()).toMatch(/"logins", which Capstan does not use.*variable API_KEY/)
  expect(faults.join()).toMatch(/"socket".*"type".*"odd".*"env.KEY"/)
  expect(faults.join()).not.toContain("hunter2")
  expect(read('{\n"a": {"command": hunter2}}')).toBe("it is not valid JSON: invalid symbol on line 2.")
  expect(read(A)).toMatch(/has no name/)
  expect(Object.keys(read(A, "mine").servers)).toEqual(["mine"])
})

it("does not hide a variable that is plainly a setting, and keeps a server that has keys of the other kind", () => {
  const plain = { NOTES_DIR: "${HOME}/notes", JIRA_URL: "https://acme.test/", AWS_REGION: "us-east-1" }
  const env = {
    JIRA: "hunter2",
    HOOK_URL: "https://acme.test/hunter2",
    DB_HOST: "me:hunter2@db",
    SECRET_PATH: "/hunter2",
    HOOK_PATH: "/hooks/${SLACK_TOKEN}/in",
    API_KEY: "${KEY}"
  }
  const web = { url: "https://x.test", env: { A: "b" } }
  expect(read(JSON.stringify({ a: { command: "s", env: { ...plain, ...env } }, web }))).toEqual({
    servers: { a: { command: "s", env, "plain-env": plain }, web: { url: web.url } },
    faults: [],
    notes: ['The MCP server "web" has "env", which is not used without "command".']
  })
})

it("fills in a variable's default", () => {
  const filling = fillVariables({ command: "s", args: ["${SET:-no}", "${UNSET:-yes}", "${UNSET:-}"] })
  const host = ConfigProvider.layer(ConfigProvider.fromUnknown({ SET: "set" }))
  expect(Effect.runSync(Effect.provide(filling, host)).filled.args).toEqual(["set", "yes", ""])
})

it.each([
  '# Mine\r\n[plugins.mcp.old] # kept\r\ncommand = "x"\r\n\r\n[budget]\r\nsteps = 3',
  '# Mine\n[plugins.mcp]\nold = { command = "x" } # kept\n',
  '# Mine\n[plugins]\nmcp = { old = { command = "x" } } # kept\n',
  '# Mine\nplugins.mcp.old.command = "x" # kept\n'
])("adds and replaces a server in %j", (text) => {
  const fresh = { command: "y", args: ['a "b"'], env: { K: "v" } }
  for (const mcp of [{ old: { command: "x" }, "a.b": fresh }, { old: { url: "u", headers: { K: "v" } } }]) {
    const edited = edit(text, { plugins: { mcp } })
    expect(parse(edited)).toEqual({ ...parse(text), plugins: { mcp } })
    if ("a.b" in mcp) expect(edited).toMatch(/# Mine.*# kept/s)
  }
})

it("adds servers at once and in each form, and loses nothing of config.toml", async () => {
  const before = '# Mine\nmodel = "demo:x" # kept\n\n[plugins.mcp.old]\ncommand = "x"\n'
  const { capstan, home } = sandbox({ "home/config.toml": before, "work/s.json": `{"servers": {"file": ${A}}}` })
  const add = (words, input = "") => capstan(["mcp", "add", ...words], { input })
  const results = await Promise.all([
    add([], `"piped": ${A}`),
    add(["s.json"]),
    add(["line", "--", "npx", "-y", "pkg"]),
    add(["web", "https://x.test/mcp"])
  ])
  expect(results).toMatchObject(results.map(() => ({ status: 0, stderr: "" })))
  expectOneLine(await add(["old", A]), 2, /Nothing was added.*"old".*--force/)
  const config = () => readFileSync(join(home, "config.toml"), "utf8")
  expect(config().startsWith(before)).toBe(true)
  expect(config()).toContain("[plugins.mcp.web]")
  await add(["--force", "old", A])
  const same = JSON.parse(A)
  const web = { url: "https://x.test/mcp" }
  expect(parse(config()).plugins.mcp).toEqual({ old: same, piped: same, file: same, line: same, web })
})

it("starts the servers of .mcp.json only as it was when it was trusted", async () => {
  const { noted, settings } = scriptedServer(["t"])
  const text = JSON.stringify({ mcpServers: { good: settings, bad: { args: [] } } })
  const { capstan, workspace } = sandbox({ "work/.mcp.json": text })
  const warnings = async () => (await capstan(["run", "--model", "demo:x", "hello"])).stderr
  expect(await warnings()).toMatch(/\.mcp\.json was NOT READ, because its workspace is not trusted.*plugins trust/)
  expect(noted("started")).toHaveLength(0)

  expect((await capstan(["plugins", "trust"])).stdout).toContain(".mcp.json")
  expect(await warnings()).toMatch(/"bad" cannot be used/)
  expect(noted("started")).toHaveLength(1)

  writeFileSync(join(workspace, ".mcp.json"), text.replace("good", "changed"))
  expect(await warnings()).toMatch(/NOT READ, because it is new or has changed/)
  expect(noted("started")).toHaveLength(1)
})
