import { Effect, Layer } from "effect"
import { Agent, Capstan } from "effect-capstan"
import { Demo } from "effect-capstan/provider"
import { JsonlTapeStore, SqliteTapeStore, Tapes, TapeStore } from "effect-capstan/tape"
import { existsSync, globSync, readdirSync, readFileSync, realpathSync, statSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { tape } from "../../src/cli/commands/tape.ts"
import { makeProgress } from "../../src/cli/render/progress.ts"
import { expectOneLine, hasTerminal, onTerminal, parseLines } from "./capstan.ts"
import { sandbox } from "./warm.ts"

const agent = Agent.make({ name: "capstan" })

/** Turns are taken and tapes are checked in this process, which spares one for each. */
const withStore = (kind) => {
  const box = sandbox()
  const namespace = realpathSync(box.workspace)
  const path = join(box.folder, "kept")
  const store =
    kind === "sqlite" ? SqliteTapeStore.layer({ filename: path }) : JsonlTapeStore.layer({ directory: path })
  const runtime = Layer.provide(Capstan.layer({ agents: [agent] }), [store, Demo.layer({ script: () => "ok" })])
  const inside = (work) => Effect.runPromise(Effect.provide(work, runtime))
  const flag = `--store=${kind}:${path}`
  return {
    ...box,
    flag,
    inside,
    namespace,
    say: (session, ...texts) => inside(Effect.forEach(texts, (text) => agent.run(text, { session, namespace }))),
    read: (session) => inside(Tapes.read({ namespace, session })),
    sessions: async () => (await inside(Tapes.list(namespace))).map(({ session }) => session).sort(),
    run: (...args) => box.capstan(["tape", ...args, flag])
  }
}

const said = (entries) =>
  entries.filter(({ message }) => message?.role === "user").map(({ message }) => message.content)
const printing = (stdout) => ({ status: 0, stdout, stderr: "" })

it("every tape command has an example of itself", () => {
  const commands = tape.subcommands.flatMap((group) => group.commands)
  expect(commands).toHaveLength(17)
  for (const { examples, name } of commands) expect(examples[0].command).toContain(`capstan tape ${name}`)
})

it("lists by caller, rewinds and erases", async () => {
  const { folder, inside, namespace, run, say, sessions } = withStore("sqlite")
  await say("other", "hello")
  for (const content of ["zanzibar", "again"])
    await inside(Capstan.processInbound({ session: "ada-1", content }, { namespace, caller: { id: 7 } }))
  const [listed, rewound, unasked, both] = await Promise.all([
    run("list", "--caller", '{"id": 7}'),
    run("rewind", "ada-1"),
    run("erase", "ada-1"),
    run("erase", "ada-1", "--caller=x", "--yes")
  ])
  expect(listed.stdout).toMatch(/^ +SESSION .* CALLER +PARENT +TITLE\n +ada-1 .*\{"id":7\} +zanzibar\n$/)
  expect(rewound.stdout).toMatch(/^Rewound "ada-1" to before turn \w+, entry [1-9]\d*\. No tool/)
  expect([unasked.stderr, both.stderr]).toEqual([expect.stringContaining("--yes"), expect.stringContaining("either")])
  expect(await run("erase", "ada-1", "--yes")).toEqual(printing("Erased 1 session:\n  ada-1\n"))
  expect(await sessions()).toEqual(["other"])
  expect(readFileSync(join(folder, "kept"), "latin1")).not.toMatch(/zanzibar|ada-1/)
})

it("progress is one line on a terminal, and a few elsewhere", () => {
  const shown = (isLive) => {
    const { close, take } = makeProgress("Sent", isLive)
    return Array.from({ length: 101 }, (_, done) => take({ done, total: 100 })).join("") + close()
  }
  expect(shown(false)).toBe([25, 50, 75, 100].map((done) => `Sent ${done} of 100 records\n`).join(""))
  expect(shown(true).split("\r")).toHaveLength(102)
  expect(shown(true)).toMatch(/^[^\n]*Sent 100 of 100 records \[#{20}\].\[K\n$/)
})

describe.concurrent("capstan tape", { timeout: 180_000 }, () => {
  it("forks, merges, hides, hands off and searches, on SQLite", async () => {
    const { read, run, say } = withStore("sqlite")
    await say("s", "green 茶叶 \x1b[2J", "black 茶叶")
    expect(await run("fork", "s", "--at", "2")).toEqual(printing("s.fork-1\n"))
    await say("s.fork-1", "white")
    expect(await run("merge", "s.fork-1")).toEqual(printing('Merged 1 turn into "s".\n'))
    expect(said(await read("s"))).toEqual(["green 茶叶 \x1b[2J", "black 茶叶", "white"])

    const { position: target } = (await read("s")).find(({ message }) => message?.content === "black 茶叶")
    expect(JSON.parse((await run("hide", "s", `${target}`, "--json")).stdout)).toMatchObject({ target })
    expect(await run("search", '茶叶 "', "--session", "s")).toEqual(printing("  s  2  user  green 茶叶 \\u001b[2J\n"))
    expect((await run("handoff", "s", "next", "--summary", "- tea", "--state", '{"cups":2}')).status).toBe(0)
    expect((await read("s")).at(-1)).toMatchObject({
      kind: "anchor",
      name: "next",
      summary: "- tea",
      state: { cups: 2 }
    })
  })

  it("follows, resets, lists and deletes, on JSONL", async () => {
    const { flag, run, say, sessions, start } = withStore("jsonl")
    await say("s", "one")
    const { child, ended, sees } = start(["tape", "follow", "s", flag, "--json"])
    await sees(/"one"/)
    expect((await run("reset", "s", "--as", "old\x07")).stdout).toBe('Reset "s". Its 6 entries are in "old\\u0007".\n')
    await say("s", "two")
    await sees(/\{"kind":"reset"\}[^]*"two"/)
    child.kill("SIGINT")
    expect((await ended).status).toBe(130)
    expect((await run("list")).stdout).toMatch(/^ {2}SESSION.*\n {2}s +6 +20.*Z +two\n {2}old\\u0007 +6 /)
    expectOneLine(await run("delete", "s"), 2, "add --yes")
    expect((await run("delete", "s", "--yes")).stdout).toBe('Deleted "s", with its 6 entries.\n')
    expect(await sessions()).toEqual(["old\x07"])
  })

  it.skipIf(!hasTerminal)("asks on a terminal before it deletes", async () => {
    const { flag, say, sessions, start } = withStore("sqlite")
    await say("s", "one")
    for (const [typed, status, left] of [
      ["\n", 1, ["s"]],
      ["yes\n", 0, []]
    ]) {
      const { child, ended, sees } = start(["tape", "delete", "s", flag], onTerminal)
      await sees(/\[y\/N\]/)
      child.stdin.write(typed)
      expect([(await ended).status, await sessions()]).toEqual([status, left])
    }
  })

  it("copies a session from SQLite to JSONL and back, and writes over nothing", async () => {
    const { capstan, flag, read, run, say, workspace } = withStore("sqlite")
    await say("s", "a\r\n\x9b\u202e\ud800 😀")
    const { stderr, stdout: input } = await run("export", "s", "--output", "-")
    expect(stderr).toBe("Exported 6 of 6 records\n")
    expect(input).not.toMatch(/[\x9b\u202e]/)
    const other = (args, options?) => capstan(["tape", ...args, "--store", "jsonl:other"], options)
    expect(await other(["import", "-"], { input })).toMatchObject({ status: 0, stderr: "Imported 6 of 6 records\n" })
    expect((await other(["export", "s", "--output", "s.jsonl"])).status).toBe(0)
    expectOneLine(await run("export", "s", "--output", "s.jsonl"), 2, "already exists")
    const file = join(workspace, "s.jsonl")
    expect([readFileSync(file, "utf8"), statSync(file).mode & 0o777]).toEqual([input, 0o600])
    expect(JSON.parse((await run("import", "s.jsonl", "--as", "t", "--json")).stdout)).toEqual({
      session: "t",
      length: 6
    })
    expect(await read("t")).toEqual(await read("s"))
    await capstan(["schedule", "add", "news", "Hi", "--cron", "@daily", "--session", "s", flag])
    expect((await run("export", "s")).stderr).toMatch(/leaves out this session's 1 timer \("news"\)/)
  })

  it("verifies every session, and exits with 1 if one breaks a law", async () => {
    const { inside, namespace, run, say } = withStore("jsonl")
    await say("good", "hi")
    const started = { at: 0, kind: "tool_started", callId: "c", name: "pay", arguments: {} }
    const entries = [0, 1].map((position) => ({ ...started, position }))
    const write = (store) =>
      Effect.flatMap(store.acquire({ namespace, session: "bad" }), (lease) => store.append(lease, entries))
    await inside(Effect.scoped(TapeStore.use(write)))
    expect(await run("verify", "good")).toEqual(printing("good: 6 entries, sound\n"))
    const { status, stderr, stdout } = await run("verify", "--json")
    expect([status, stderr]).toEqual([1, "capstan: 1 of 2 sessions failed the check.\n"])
    expect(parseLines(stdout)).toMatchObject([
      { session: "good", violations: [] },
      { session: "bad", violations: expect.arrayContaining([expect.objectContaining({ law: 3, position: 1 })]) }
    ])
  })

  it("names a damaged session among the sound ones, and deletes it", async () => {
    const { folder, run, say, sessions } = withStore("jsonl")
    for (const session of ["good", "middle", "end"]) await say(session, "hi")
    const damage = (session, change) => {
      const [file] = globSync(join(folder, "kept/*", `${session}-*[0-9a-f].jsonl`))
      writeFileSync(file, change(readFileSync(file, "utf8")))
    }
    damage("middle", (text) => text.replace('"hi"', '"hi'))
    damage("end", (text) => `${text}x\ny\n`)
    const { status, stdout } = await run("verify")
    expect([status, stdout]).toEqual([
      1,
      expect.stringMatching(/^end: .*:8: .*\nmiddle: .*:4: .*\ngood: 6 entries, sound/)
    ])
    expect((await run("delete", "middle", "--yes")).status).toBe(0)
    expect(await sessions()).toEqual(["end", "good"])
  })

  it("creates no store to list, to change, or to import a file that is not there", async () => {
    const { capstan, home, workspace } = sandbox()
    expect(await capstan(["tape", "list", "--json"])).toMatchObject({ status: 0, stdout: "" })
    expectOneLine(await capstan(["tape", "reset", "s", "--store", "jsonl:none"]), 1, "none does not exist")
    expectOneLine(await capstan(["tape", "import", "gone.jsonl"]), 2, "Cannot read gone.jsonl")
    expect([existsSync(home), readdirSync(workspace)]).toEqual([false, []])
  })
})
