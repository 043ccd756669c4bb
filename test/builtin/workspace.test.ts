import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { TestClock } from "effect/testing"
import { tapes, workspace } from "effect-capstan/builtin"
import { Environment } from "effect-capstan/stage"
import { violationsIn } from "effect-capstan/tape"
import { mkdirSync, mkdtempSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { call, restarts } from "../harness.ts"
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
