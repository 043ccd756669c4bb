import { createHash } from "node:crypto"
import { once } from "node:events"
import { appendFileSync, readdirSync, readFileSync, rmSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { client } from "../builtin/http/site.ts"
import { expectOneLine, hasTerminal, KEY, onTerminal, openai, runOn, sandbox, withServer } from "./capstan.ts"

const POLICY = `import { Plugin, Verdict } from "effect-capstan"
export default Plugin.make("policy")
  .guard("no notes", ({ arguments: { path } }) => (path === "notes.txt" ? Verdict.deny("Private") : Verdict.allow))`

const hashesIn = (folder) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((file) => file.isFile())
    .map(({ parentPath, name }) => [
      name,
      createHash("sha256")
        .update(readFileSync(join(parentPath, name)))
        .digest("hex")
    ])

it("reports what a new guard and a new mode would change, with no key, no request and no write", () => {
  const script = [
    ...[openai.calls("fs_read", { path: "notes.txt" }), openai.calls("fs_write", { path: "b.txt", content: "b" })],
    openai.says("Hello")
  ]
  return withServer(script, async (server) => {
    const { capstan, folder } = sandbox({ "work/notes.txt": "x", "work/AGENTS.md": "Be kind.", "policy.mjs": POLICY })
    const env = { CAPSTAN_API_KEY: KEY }
    expect((await capstan([...runOn(server), "--session", "reads", "Go"], { env })).status).toBe(3)
    await capstan([...runOn(server), "--session", "calm", "Hi"], { env })
    const [before, requests] = [hashesIn(folder), server.requests.length]
    const preflight = (...more) => capstan(["preflight", ...runOn(server).slice(1), ...more])
    const changes = ["--plugin", "../policy.mjs", "--permission", "allow-all"]
    const [same, text, json] = await Promise.all([
      preflight("--since", "1 day"),
      preflight(...changes),
      preflight(...changes, "--json", "--fail-on", "Allowed, state")
    ])

    expect(same).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(/^Checked 2 turns in 2 sessions. Nothing differs/)
    })
    expect(text.status).toBe(1)
    expect(text.stdout).toMatch(
      /"fs.write" would run with nobody asked.*"fs.read" would be denied by policy\/no notes/s
    )
    expect(text.stdout).not.toContain("calm")
    expect(json.status).toBe(0)
    expect(JSON.parse(json.stdout).findings).toMatchObject([
      { kind: "unasked", sessions: ["reads"] },
      { kind: "denied", by: "policy/no notes", count: 1, sessions: ["reads"] }
    ])
    expect([hashesIn(folder), server.requests.length]).toEqual([before, requests])
  })
})

it.runIf(hasTerminal)(
  "finds nothing in a person's answers and to-do list, nor in a running gateway's turns, until a rule is removed",
  ({ onTestFinished }) => {
    const write = openai.calls("fs_write", { path: "b.txt", content: "b" })
    const script = [
      ...[write, write, openai.calls("fs_read", { path: "../outside.txt" })],
      ...[openai.calls("todo_write", { items: [{ text: "Rest", status: "pending" }] }), openai.says("Done")],
      ...[openai.calls("agent_start", { agent: "explore", task: "Look" }), openai.says("Done")]
    ]
    return withServer(script, async (server) => {
      const stray = { "home/config.toml": 'enabled = ["ghost"]' }
      const { capstan, folder, start } = sandbox({ ...stray, "outside.txt": "x", ".claude/CLAUDE.md": "Call me Ann." })
      const [env, flags] = [{ CAPSTAN_API_KEY: KEY, CAPSTAN_TOKEN: KEY }, runOn(server).slice(1)]
      const gateway = start(["gateway", "--port", "0", ...flags], { env }).child
      onTestFinished(() => void gateway.kill("SIGKILL"))
      let said = ""
      gateway.stderr.on("data", (piece) => (said += piece))
      const { child, ended, sees } = start(["run", ...flags, "Go"], { ...onTerminal, env })
      await sees(/Allow it/)
      child.stdin.write("a\n")
      await sees(/outside the workspace.*Allow it/s)
      child.stdin.write("y\n")
      expect((await ended).stdout).toContain("Always allowed")
      while (!/Listening on \S+\n/.test(said)) await once(gateway.stderr, "data")
      await client(/Listening on (\S+)/.exec(said)[1], `Bearer ${KEY}`).say("Hi")

      const { status, stderr, stdout } = await capstan(["preflight", ...flags, "--json"])
      expect(stderr.match(/no such plugin was found/g)).toHaveLength(1)
      expect([status, JSON.parse(stdout)]).toMatchObject([0, { sessions: 3, findings: [], unjudged: [] }])

      rmSync(join(folder, "home/permissions"), { recursive: true })
      const without = await capstan(["preflight", ...flags, "--json"])
      expect([without.status, JSON.parse(without.stdout).findings]).toMatchObject([
        1,
        [{ kind: "asked", cause: '"fs.write" would be asked about by permissions/mode.', count: 1 }]
      ])
    })
  }
)

it.runIf(hasTerminal)("leaves a torn JSONL store as it is, and warns on a line below the progress bar", () =>
  withServer([openai.says("Hello")], async (server) => {
    const { capstan, folder, start } = sandbox()
    const flags = [...runOn(server).slice(1), "--store", "jsonl:../tapes"]
    for (const session of ["a", "b"])
      await capstan(["run", ...flags, "--session", session, "Hi"], { env: { CAPSTAN_API_KEY: KEY } })
    const tapes = readdirSync(folder, { recursive: true }).filter((path) => /^tapes.*\/[ab]-\w+\.jsonl$/.test(path))
    for (const path of tapes) appendFileSync(join(folder, path), '{"entry":')
    const before = hashesIn(join(folder, "tapes"))
    const { status, stdout } = await start(["preflight", ...flags], onTerminal).ended
    expect(stdout).toMatch(/1 of 2 sessions \[#+-+\]\S*\s*\ncapstan: warn: .*torn write.*Checked 2 turns/s)
    expect([status, hashesIn(join(folder, "tapes"))]).toEqual([0, before])
  })
)

it("refuses a wrong filter and a store that is not there", async () => {
  const { capstan } = sandbox()
  expectOneLine(await capstan(["preflight", "--fail-on", "denyed"]), 2, /no kind "denyed"/)
  expectOneLine(await capstan(["preflight", "--since", "2030-02-30"]), 2, /--since "2030-02-30" is not a time/)
  expectOneLine(await capstan(["preflight", "--agent", "explor"]), 2, /names no agent.*explore/)
  expectOneLine(await capstan(["preflight", "--store", "sqlite:none.db"]), 1, /does not exist/)
})
