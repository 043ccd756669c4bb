import { expect, it } from "@effect/vitest"
import { Effect, Layer, PlatformError } from "effect"
import { Approver } from "effect-capstan/agent"
import { permissions } from "effect-capstan/builtin"
import { Environment } from "effect-capstan/stage"
import { chmodSync, lstatSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { writeFiles } from "../../package/workspace.ts"
import { askAllIn, askIn, folderWith, local } from "./files.ts"

const textOf = (...path) => readFileSync(join(...path), "utf8")
const edit = (oldText, newText, more = {}) => ["fs.edit", { path: "f", oldText, newText, ...more }]
const edits = (...all) => [
  "fs.edit",
  { path: "f", edits: all.map(([oldText, newText, all]) => ({ oldText, newText, all })) }
]
const write = (content, path = "f") => ["fs.write", { path, content }]

it.effect.each([
  ["a\nb\n", edit("b", "$&\n$1"), "a\n$&\n$1\n"],
  ["a\nb", edit("a\n", ""), "b"],
  ["a", edit("a", ""), ""],
  ["a a\na", edit("a", "b", { all: true }), "b b\nb"],
  ["\uFEFFa\r\nb\r\nc", edit("a\nb", "x\ny\nz"), "\uFEFFx\r\ny\r\nz\r\nc"],
  ["a\r\nb", edit("b", "b\nc\n"), "a\r\nb\r\nc\r\n"],
  ["a\nb\n", edit("a\r\nb", "x\r\ny"), "x\ny\n"],
  ["a\r\nb\nc\r\nd\n", edit("a\nb\nc\nd", "a\nB\nB\nc\nd"), "a\r\nB\nB\nc\r\nd\n"],
  ["a\rb\r\r\nc\n", edit("c", "d"), "a\rb\r\r\nd\n"],
  ["\uFEFFold\r\n", write("a\nb\r\n"), "\uFEFFa\r\nb\r\n"],
  ["old\n", write("a\r\nb\n"), "a\r\nb\n"],
  ["\0\r\n", write("a\n"), "a\n"],
  ["old", write(""), ""],
  ["a\r\nb\r\nb\r\n", edits(["a", "x"], ["x", "y\nz"], ["b", "c", true]), "y\r\nz\r\nc\r\nc\r\n"]
])("changes %j", ([before, [name, args], after]) =>
  Effect.gen(function* () {
    const folder = folderWith({ f: before })
    chmodSync(join(folder, "f"), 0o751)
    expect(yield* askIn(local(folder), name, args)).toMatchObject({ status: "ok" })
    expect(textOf(folder, "f")).toBe(after)
    expect(statSync(join(folder, "f")).mode & 0o777).toBe(0o751)
    expect(readdirSync(folder)).toEqual(["f"])
  })
)

it.effect.each([
  ["a\nb\na", edit("a", "x"), "more than once, first at lines 1 and 3"],
  ["aaa", edit("aa", "x"), "more than once"],
  ["  a", edit("\ta", "x"), "does not hold oldText"],
  ["a", edit("a", "a"), "would not change"],
  ["a", edit("", "x"), "oldText"],
  ["a b", edits(["a", "x"], ["a", "y"]), "not changed at all. For edit 2 of 2.*does not hold oldText"],
  ["a", edits(["a", "x"], ["x", "a"]), "undo each other"],
  ["a", edits(), "either oldText and newText, or only edits"],
  ["a", edit("a", undefined), "either"],
  ["a b", edit("a", "x", edits(["b", "y"])[1]), "either"],
  ["😀", edit("\ud83d", "x"), /half of a character|does not hold/],
  ["a\0", edit("a", "x"), "is binary"],
  [Buffer.from("aé", "latin1"), edit("a", "x"), "is not UTF-8"],
  ["a".repeat(10_000), edit("a", "x".repeat(1000), { all: true }), "too large"],
  ["a", edit("a", "x", { path: "gone" }), "Use fs_write"],
  ["a", write("x", "f/inner"), "not a directory"],
  ["a", write("x", "new/"), "names a directory"],
  ["a", write("x", "."), "is a directory"]
])("refuses a change, and leaves everything as it was: %#", ([before, [name, args], reason]) =>
  Effect.gen(function* () {
    const folder = folderWith({ f: before })
    const result = yield* askIn(local(folder), name, args)
    expect(result).toMatchObject({ status: "error", content: expect.stringMatching(reason) })
    expect(readFileSync(join(folder, "f"))).toEqual(Buffer.from(before))
    expect(readdirSync(folder)).toEqual(["f"])
  })
)

it.effect("an edit answers with its diff", () =>
  Effect.map(askIn(local(folderWith({ f: "a\r\nb\r\nc\r\n" })), ...edit("b", "B")), ({ content }) =>
    expect(content).toBe("--- f\n+++ f\n@@ -1,3 +1,3 @@\n a\n-b\n+B\n c\n")
  )
)

it.effect("a write makes directories, goes through a link, and respects a read-only file", () =>
  Effect.gen(function* () {
    const folder = folderWith({ locked: "old" })
    chmodSync(join(folder, "locked"), 0o444)
    symlinkSync("later", join(folder, "link"))
    const answers = yield* askAllIn(local(folder), [write("é", "a/b/c"), write("x", "link"), write("x", "locked")])
    expect(answers.map(({ content }) => content)).toEqual([
      "Created a/b/c (2 B).",
      "Created link (1 B).",
      '"locked" is read-only.'
    ])
    expect(["a/b/c", "later", "locked"].map((path) => textOf(folder, path))).toEqual(["é", "x", "old"])
    expect(lstatSync(join(folder, "link")).isSymbolicLink()).toBe(true)
  })
)

it.effect("edits of one file from several runtimes at once, under any of its names, all take effect", () =>
  Effect.gen(function* () {
    const words = Array.from({ length: 12 }, (_, index) => `<word ${index}>`)
    const folder = folderWith({ f: words.join("\n") })
    symlinkSync("f", join(folder, "alias"))
    const shout = (word, index) =>
      askIn(local(folder), ...edit(word, word.toUpperCase(), { path: index % 2 ? "f" : "alias" }))
    yield* Effect.forEach(words, shout, { concurrency: "unbounded" })
    expect(textOf(folder, "f")).toBe(words.join("\n").toUpperCase())
  })
)

/** An environment in which something happens once the new content is on disk, and before it takes the file's place. */
const midway = (folder, happening) =>
  Layer.effect(
    Environment,
    Environment.useSync((environment) => ({
      ...environment,
      files: Effect.map(environment.files, (files) => ({ ...files, chmod: () => happening }))
    }))
  ).pipe(Layer.provide(local(folder)))

it.effect("a write that fails, or that another program overtakes, loses nothing and leaves no draft", () =>
  Effect.gen(function* () {
    const folder = folderWith({ f: "old" })
    const full = PlatformError.systemError({ _tag: "Unknown", module: "F", method: "m", cause: { code: "ENOSPC" } })
    expect((yield* askIn(midway(folder, Effect.fail(full)), ...write("new"))).content).toContain("the disk is full")
    expect(textOf(folder, "f")).toBe("old")
    const theirs = Effect.sync(() => writeFileSync(join(folder, "f"), "theirs"))
    expect((yield* askIn(midway(folder, theirs), ...edit("old", "new"))).content).toContain("another program")
    expect(textOf(folder, "f")).toBe("theirs")
    expect(readdirSync(folder)).toEqual(["f"])
  })
)

const under = (mode, folder, calls) => {
  const asked = []
  const approver = Layer.succeed(Approver, (pending) =>
    Effect.sync(() => (asked.push(pending.name), { approved: false }))
  )
  const options = { plugins: [permissions], config: { permissions: { mode } }, host: [approver] }
  return Effect.map(askAllIn(local(folder), calls, options), (answers) => ({ asked, answers }))
}

it.effect("only changes are asked about, and accept-edits lets them through", () =>
  Effect.gen(function* () {
    const reads = ["read", "list", "glob", "grep"].map((name) => [
      `fs.${name}`,
      { path: "f", ...(name[0] === "g" && { pattern: "a" }) }
    ])
    const calls = [...reads, edit("a", "b"), write("x", ".gitignore")]
    const folder = folderWith({ f: "a" })
    expect(new Set((yield* under("ask", folder, calls)).asked)).toEqual(new Set(["fs.edit", "fs.write"]))
    expect((yield* under("accept-edits", folder, calls)).asked).toEqual([])
    expect([textOf(folder, "f"), textOf(folder, ".gitignore")]).toEqual(["b", "x"])
  })
)

it.effect("nobody is asked about a change that cannot be made", () =>
  Effect.gen(function* () {
    const calls = [edit("z", "b"), edits(["a", "b"], ["z", "b"]), edit("a", "b", { path: "g" }), write("x", "../out")]
    const { answers, asked } = yield* under("ask", folderWith({ f: "a" }), calls)
    expect(asked).toEqual([])
    expect(answers.map(({ status }) => status)).toEqual(calls.map(() => "error"))
  })
)

it.effect.each([
  [".capstan/config.toml", "denied"],
  [".git/hooks/pre-commit", "denied"],
  ["sub/../.GIT/config", "denied"],
  [".git./config", "denied"],
  ["sub/.git", "denied"],
  ["innocent/config", "error", '".git/config"'],
  ["settings/config.toml", "error", '".capstan/config.toml"']
])("accept-edits does not cover %j", ([path, status, named = ""]) =>
  Effect.gen(function* () {
    const folder = folderWith({ ".git/config": "old", "settings/config.toml": "old" })
    symlinkSync(".git", join(folder, "innocent"))
    symlinkSync("settings", join(folder, ".capstan"))
    writeFiles(folder, { [path]: "old" })
    const { answers } = yield* under("accept-edits", folder, [write("new", path), edit("old", "new", { path })])
    const expected = { status, content: expect.stringContaining(named) }
    expect(answers).toMatchObject([expected, expected])
    expect([textOf(folder, ".git/config"), textOf(folder, ".capstan/config.toml")]).toEqual(["old", "old"])
  })
)

it.effect("such a change is made once it is approved", () =>
  Effect.gen(function* () {
    const folder = folderWith()
    const host = [Layer.succeed(Approver, () => Effect.succeed({ approved: true }))]
    yield* askIn(local(folder), ...write("x", ".capstan/config.toml"), { host })
    expect(textOf(folder, ".capstan/config.toml")).toBe("x")
  })
)

it.effect.each([
  ["state/config.toml", "denied"],
  ["state/new/file", "denied"],
  ["innocent/config.toml", "denied"],
  ["dotfiles/rules", "denied"],
  ["not-yet.js", "denied"],
  ["statement", "ok"]
])("the config's sensitive paths decide on %j", ([path, status]) =>
  Effect.gen(function* () {
    const folder = folderWith({ "state/config.toml": "old", "dotfiles/rules": "old" })
    const outside = join(folderWith(), "rules")
    symlinkSync("state", join(folder, "innocent"))
    symlinkSync(join(folder, "dotfiles/rules"), outside)
    const host = [Layer.succeed(Approver, () => Effect.succeed({ approved: false }))]
    const config = { fs: { sensitive: ["state", outside, "not-yet.js", ".", ".."] } }
    const answers = yield* askAllIn(local(folder), [write("new", path)], { host, config })
    expect(answers).toMatchObject([{ status }])
  })
)
