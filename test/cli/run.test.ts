import { once } from "node:events"
import { readdirSync, readFileSync, statSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { checkout } from "../package/workspace.ts"
import { always, chat, chunk, sse, streaming } from "../provider/loopback.ts"
import { expectOneLine, KEY, openai, parseLines, protocols, runOn, withServer } from "./capstan.ts"
import { sandbox } from "./warm.ts"

const everythingIn = (home) =>
  readdirSync(home)
    .map((name) => readFileSync(join(home, name), "latin1"))
    .join()

describe.concurrent.for(protocols)("over $provider", ({ calls, keyOf, provider, says, variable }) => {
  const env = { [variable]: KEY }

  it("reads a file, answers, and remembers it all after a restart", () =>
    withServer([calls("fs_read", { path: "a.txt" }), says("It is 42."), says("Still 42.")], async (server) => {
      const { cold: capstan, home } = sandbox({ "work/a.txt": "forty-two" })
      const first = await capstan([...runOn(server, provider), "What is in a.txt?"], { env })
      const session = /--session (\w+)/.exec(first.stderr)[1]
      expect(first).toEqual({
        status: 0,
        stdout: "It is 42.\n",
        stderr: `→ fs.read {"path":"a.txt"}\n← fs.read ok: forty-two\nContinue with --session ${session}\n`
      })
      const second = await capstan([...runOn(server, provider), "--session", session], { env, input: "Sure?\n" })
      expect(second).toEqual({ status: 0, stdout: "Still 42.\n", stderr: "" })
      expect(server.requests[2].raw).toMatch(/What is in a\.txt.*fs_read.*forty-two.*It is 42.*"Sure\?"/)
      expect(server.requests.map(keyOf)).toEqual([KEY, KEY, KEY])
      expect(everythingIn(home)).toContain("Still 42.")
      expect(everythingIn(home)).not.toContain(KEY)
      expect([home, join(home, "tapes.db")].map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o600])
    }))

  it("prints only events with --json", () =>
    withServer([calls("fs_read", { path: "a.txt" }), says("Done")], async (server) => {
      const { status, stdout } = await sandbox({ "work/a.txt": "x" }).capstan([
        ...runOn(server, provider),
        "--json",
        "no"
      ])
      expect(parseLines(stdout)).toMatchObject([
        { kind: "usage", inputTokens: 11, outputTokens: 3 },
        { kind: "tool_call", name: "fs.read", arguments: { path: "a.txt" } },
        { kind: "tool_result", status: "ok", content: "x" },
        { kind: "text", delta: "Done" },
        { kind: "usage", inputTokens: null },
        { kind: "final", text: "Done", status: "done", pending: [] }
      ])
      expect(status).toBe(0)
    }))

  it("reports a wrong key, and repeats it nowhere", () =>
    withServer([always({ error: { message: `Bad key ${KEY}` } }, 401)], async (server) => {
      const { capstan, home } = sandbox()
      const result = await capstan([...runOn(server, provider), "hi"], { env })
      expectOneLine(result, 1, `Check the key in ${variable}`)
      expect(everythingIn(home)).toContain("Bad key")
      expect(result.stderr + everythingIn(home)).not.toContain(KEY)
    }))

  it("reports a wrong model", () =>
    withServer([always({ error: { message: "model m not found" } }, 404)], async (server) => {
      expectOneLine(await sandbox().capstan([...runOn(server, provider), "hi"]), 1, "Check the model's name")
    }))

  it("reports a server that it cannot reach", () =>
    withServer([], async ({ baseUrl, server }) => {
      // The port stays ours, so that no other test's server can take it.
      server.on("connection", (socket) => socket.resetAndDestroy())
      const result = await sandbox().cold([...runOn({ baseUrl }, provider), "hi"])
      expectOneLine(result, 1, `could not reach ${baseUrl}`)
    }))

  it("reports a missing key before any request", async () => {
    const result = await sandbox().capstan(["run", "--model", `${provider}:m`, "hi"])
    expectOneLine(result, 2, `Set CAPSTAN_API_KEY or ${variable}`)
  })
})

describe.concurrent("run", () => {
  const demo = ["run", "--model", "demo:x"]

  it("keeps a failed attempt's text out of a pipe", () =>
    withServer([sse(chunk({ content: "Half a" })), openai.says("Whole")], async (server) => {
      const result = await sandbox().capstan([...runOn(server), "hi"])
      expect(result).toMatchObject({ status: 0, stdout: "Whole\n", stderr: expect.stringMatching(/^Trying again\./) })
    }))

  it("shows no raw control character of a model's, a tool's or a tape's", async () => {
    const nasty = "a\x1b]0;x\x07\x9b2J\r\u202eb"
    const reply = sse(chunk({ reasoning_content: nasty })) + openai.says(nasty)
    const call = openai.calls("fs_read", { path: "a.txt", more: nasty })
    await withServer([call, reply, call, reply], async (server) => {
      const { capstan } = sandbox({ "work/a.txt": nasty })
      const plain = await capstan([...runOn(server), "--session", "s", "hi"])
      const json = await capstan([...runOn(server), "--json", "hi"])
      const shown = await capstan(["tape", "show", "s"])
      for (const text of [plain.stdout, plain.stderr, json.stdout, shown.stdout]) {
        expect(text).toContain("a\\u001b]0;x\\u0007\\u009b2J")
        expect(text).not.toMatch(/[^\P{Cc}\n]|\u202e/u)
      }
      expect(parseLines(json.stdout).at(-1).text).toBe(nasty)
    })
  })

  it("closes the turn on SIGINT, and exits with 130", () =>
    withServer([(response) => streaming(response).write(chat.start)], async (server) => {
      const { start, tape } = sandbox()
      const { child, ended } = start([...runOn(server), "--json", "hi"])
      await once(child.stdout, "data")
      child.kill("SIGINT")
      const { status, stderr } = await ended
      expect(status).toBe(130)
      const [, session] = /^Continue with --session (\w+)\n$/.exec(stderr)
      expect((await tape(session)).at(-1)).toMatchObject({ kind: "turn_ended", status: "interrupted" })
    }))

  it("stops quietly when its reader has left", async () => {
    const { start, tape } = sandbox()
    for (const args of [
      [...demo, "--session", "s", "hi"],
      ["tape", "show", "s"]
    ]) {
      const { child, ended } = start(args)
      child.stdout.destroy()
      expect(await ended).toMatchObject({ status: 0, stderr: "" })
    }
    expect((await tape("s")).at(-1).kind).toBe("turn_ended")
  })

  it("ends --json with an error and a final, whether the turn failed or never began", () =>
    withServer([always({ error: { message: "No" } }, 401)], async (server) => {
      for (const [args, status, kind] of [
        [runOn(server), 1, "provider"],
        [["run"], 2, "config"]
      ]) {
        const result = await sandbox().capstan([...args, "--json", "hi"])
        expect(result.status).toBe(status)
        expect(parseLines(result.stdout)).toMatchObject([
          { kind: "error", error: { kind } },
          { kind: "final", status: "failed" }
        ])
      }
    }))

  it("starts a fresh session unless told one, and keys sessions by the workspace's real path", async () => {
    const { capstan, folder, workspace } = sandbox({ "other/file": "" })
    symlinkSync(workspace, join(folder, "link"))
    const session = ["--session", "s"]
    const seen = []
    for (const more of [
      [],
      [],
      session,
      [...session, "--workspace", "../link"],
      [...session, "--workspace", "../other"]
    ]) {
      seen.push(/(\d+) earlier/.exec((await capstan([...demo, ...more, "- a list's item"])).stdout)[1])
    }
    expect(seen).toEqual(["0", "0", "0", "1", "0"])
  })

  it("activates plugins, keeps their logs off standard output, and does not wait for their timers", async () => {
    const header = `import { Plugin } from ${JSON.stringify(join(checkout, "src/index.ts"))}\n`
    const { cold: capstan } = sandbox({
      "work/a.mjs": `${header}export default Plugin.make("a").buildPrompt("p", () => (console.log("noise"), "rewritten"))`,
      "work/b.mjs": `${header}setInterval(() => {}, 1000)
        export const plugin = Plugin.make("b").beforeLlmCall("h", () => { throw new Error("oops") })`
    })
    const result = await capstan([...demo, "--store", "memory", "--plugin", "a.mjs", "--plugin", "b.mjs", "hi"])
    expect(result).toMatchObject({ status: 0, stdout: expect.stringMatching(/^\[demo[^\n]*"rewritten"[^\n]*\n$/) })
    expect(result.stderr).toMatch(/^noise\ncapstan: warn: .*"h" of plugin "b".*oops\n$/)
  })

  it("exits with 3 when the turn waits, and offers no command if the store keeps nothing", async () => {
    const final = { kind: "final", text: "", status: "waiting", pending: [{ id: "1", reason: "Over 100" }] }
    const { capstan } = sandbox({
      "work/a.mjs": `import { Plugin } from ${JSON.stringify(join(checkout, "src/index.ts"))}
        import * as Stream from ${JSON.stringify(join(checkout, "node_modules/effect/dist/Stream.js"))}
        export default Plugin.make("a").runModelStream("wait", () => Stream.make(${JSON.stringify(final)}))`
    })
    const result = await capstan([...demo, "--store", "memory", "--plugin", "a.mjs", "hi"])
    expect(result).toMatchObject({ status: 3, stdout: "" })
    expect(result.stderr).toMatch(/waiting for a person: Over 100 .*nobody can answer later/)
    expect(result.stderr).not.toContain("capstan approve")
  })
})
