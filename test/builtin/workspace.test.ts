import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { TestClock } from "effect/testing"
import { fs, shell, tapes, workspace } from "effect-capstan/builtin"
import { Environment } from "effect-capstan/stage"
import { violationsIn } from "effect-capstan/tape"
import { mkdirSync, mkdtempSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { call, restarts, world } from "../harness.ts"
import { temporaryFolder, writeFiles } from "../package/workspace.ts"

const root = temporaryFolder()

const site = (files = {}) => {
  const folder = mkdtempSync(join(root, "work-"))
  writeFiles(folder, files)
  const { open, read } = restarts()
  const host = [Environment.layerLocal({ workspace: folder })]
  const turn = ({ config = {}, ...options } = {}) => {
    const runtime = { config: { workspace: config } }
    const { run, provide, requests, logs } = open({ plugins: [workspace, tapes], host, runtime, ...options })
    return Effect.map(provide(run()), () => ({ said: requests.at(-1).messages[0].content, logs }))
  }
  return { folder, turn, read }
}

it.effect("facts and AGENTS.md are recorded once, and outlast an edit, midnight, a restart and an anchor", () =>
  Effect.gen(function* () {
    const { folder, turn, read } = site({ "AGENTS.md": "Use tabs.\n", ".git/HEAD": "" })
    const { said } = yield* turn()
    expect(said).toContain(`Workspace: ${folder} (a Git repository)`)
    expect(said).toMatch(/Sandbox: none\n.*Network: available\n.*1970-01-01.*from AGENTS.md:\n\nUse tabs.$/s)
    writeFiles(folder, { "AGENTS.md": "Use spaces." })
    yield* TestClock.adjust("2 days")
    expect((yield* turn()).said).toBe(said)
    expect((yield* read()).filter(({ kind }) => kind === "residents")).toHaveLength(1)
    expect((yield* turn({ script: [call("tape.handoff", { name: "n", summary: "s" }), "ok"] })).said).toBe(said)
    expect((yield* turn()).said).toBe(said)
    expect(violationsIn(yield* read())).toEqual([])
  })
)

it.effect("a file with a BOM, CRLF or another letter case reads the same, and a link to it is said once", () =>
  Effect.gen(function* () {
    const { folder, turn } = site({ "agents.MD": "\uFEFFOne.\r\nTwo.\r\n", "RULES.md": "Three." })
    symlinkSync("agents.MD", join(folder, "CLAUDE.md"))
    const { said, logs } = yield* turn({ config: { files: ["AGENTS.md", "CLAUDE.md", "RULES.md", "NONE.md"] } })
    expect(said).toMatch(/from agents.MD:\n\nOne.\nTwo.\n\n[^\n]*from RULES.md:\n\nThree.$/)
    expect(logs).toEqual([])
  })
)

writeFiles(root, { "private.txt": "private" })
const holding = (content) => (path) => writeFiles(path, { "": content })

it.effect.each([
  ["leads out of the workspace", (path) => symlinkSync(join(root, "private.txt"), path)],
  ["is a broken link", (path) => symlinkSync("nowhere", path)],
  ["is not a regular file", (path) => mkdirSync(path)],
  ["is larger than 128 KiB", holding("x".repeat(128 * 1024 + 1))],
  ["is not UTF-8 text", holding(Buffer.from("Use tabs.", "utf16le"))],
  ["is not UTF-8 text", holding(Buffer.from("Café", "latin1"))]
])("an AGENTS.md that %s is left out, with a warning", ([problem, make]) =>
  Effect.gen(function* () {
    const { folder, turn } = site()
    make(join(folder, "AGENTS.md"))
    const { said, logs } = yield* turn()
    expect(said).toMatch(/\(UTC\)$/)
    expect(logs).toEqual([expect.stringMatching(new RegExp(`AGENTS.md .*${problem}`))])
  })
)

const headings = (text) => [...text.matchAll(/instructions, from (.*):/g)].map(([, name]) => name)

it.effect("started in a subfolder, it reads from the repository's root down, and nothing above or beside that", () =>
  Effect.gen(function* () {
    const { folder } = site({
      ...Object.fromEntries(
        ["", "repo/", "repo/a/", "repo/a/b/", "repo/other/"].map((at) => [`${at}AGENTS.md`, `In ${at}`])
      ),
      "repo/.git": "gitdir: elsewhere"
    })
    const host = [Environment.layerLocal({ workspace: join(folder, "repo/a/b") })]
    const { run, provide, requests } = world({ plugins: [workspace], host })
    yield* provide(run())
    expect(headings(requests[0].messages[0].content)).toEqual(["../../AGENTS.md", "../AGENTS.md", "AGENTS.md"])
  })
)

it.effect("a workspace's file takes only Markdown from the rest of its repository, which may be a home", () =>
  Effect.gen(function* () {
    const { folder } = site({
      ".git/HEAD": "",
      ".bash_history": "Typed",
      "style.md": "Shared",
      "list.txt": "Listed",
      "AGENTS.md": "@list.txt",
      "got/AGENTS.md": "@../.bash_history @../style.md"
    })
    const host = [Environment.layerLocal({ workspace: join(folder, "got") })]
    const runtime = { config: { workspace: { imports: true } } }
    const { run, provide, requests, logs } = world({ plugins: [workspace], host, runtime })
    yield* provide(run())
    expect(requests[0].messages[0].content.match(/Typed|Shared|Listed/g)).toEqual(["Listed", "Shared"])
    expect(logs).toEqual([expect.stringMatching(/\.bash_history .*not Markdown/)])
  })
)

it.effect("a subfolder's instructions come once, with the first call that works there, and again after an anchor", () =>
  Effect.gen(function* () {
    const folders = ["", "a/", "a/b/", "c d/", "node_modules/p/"]
    const { turn, read } = site(
      Object.fromEntries(
        folders.flatMap((at) => [
          [`${at}AGENTS.md`, `In ${at}`],
          [`${at}f`, "x"]
        ])
      )
    )
    const get = (path) => call("fs.read", { path })
    const plugins = [workspace, tapes, fs, shell]
    const handoff = call("tape.handoff", { name: "n", summary: "s" })
    yield* turn({ plugins, script: [get("f"), [get("a/f"), get("a/f")], get("node_modules/p/f"), "ok"] })
    yield* turn({
      plugins,
      script: [get("a/b/f"), call("shell.run", { command: "cd 'c d' && false" }), handoff, get("a/f"), "ok"]
    })
    const given = (yield* read()).flatMap(({ message }) =>
      message?.role === "tool" ? headings(message.content).join() : []
    )
    expect(given.filter(Boolean)).toEqual(["a/AGENTS.md", "a/b/AGENTS.md", "c d/AGENTS.md", "a/AGENTS.md"])
  })
)

it.effect("an import is given once, and none reaches a secret or leaves the workspace", () =>
  Effect.gen(function* () {
    const { turn } = site({
      "AGENTS.md": "Use tabs.",
      "CLAUDE.md": "@AGENTS.md\r\nSee @docs/a.md. Ask @ada, not `@no.md`.\n```\n@no.md\n```\n@.env @../out.md @gone.md",
      ".claude/CLAUDE.md": "@../AGENTS.md",
      "docs/a.md": "Alpha, and @b.txt and @../CLAUDE.md",
      "docs/b.txt": "Beta",
      "no.md": "Quoted",
      ".env": "KEY=1"
    })
    const files = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"]
    const { said, logs } = yield* turn({ config: { files, imports: true } })
    expect(said.match(/Use tabs|Alpha|Beta|Quoted|KEY|from \.claude/g)).toEqual(["Use tabs", "Alpha", "Beta"])
    expect(logs).toEqual(
      ["may hold secrets", "outside the workspace", "gone.md does not exist"].map((part) =>
        expect.stringContaining(part)
      )
    )
  })
)

it.effect("personal instructions come first, and may lie anywhere", () =>
  Effect.gen(function* () {
    const { folder } = site({ "mine.md": "Be kind. @more.md", "more.md": "And brief." })
    const personal = [join(folder, "mine.md"), join(folder, "none.md")]
    const { said, logs } = yield* site({ "AGENTS.md": "Use tabs." }).turn({ config: { personal, imports: true } })
    expect([said, logs]).toEqual([expect.stringMatching(/user's own.*Be kind.*And brief.*Use tabs/s), []])
  })
)
