import { expect, it } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { execFileSync } from "node:child_process"
import { askIn, folderWith, local } from "./files.ts"

const needles = (...paths) => Object.fromEntries(paths.map((path) => [path, "needle\n"]))

const folder = folderWith({
  ".gitignore": "\uFEFF*.log\r\n!keep.log\r\n/build/\r\nvendor\r\n",
  "src/.gitignore": "/made.ts\n!debug.log\n",
  ...needles("a.log", "keep.log", "build/out.js", "build/deep/out.js", "mine.txt", ".hidden/x.ts", "vendor/v.ts"),
  ...needles("src/made.ts", "src/debug.log", "src/other.log", "src/build/b.ts", "src/lib/made.ts", "src/lib/x.log"),
  "text/windows": "\uFEFFone\r\n\r\nTwo é\r\n",
  "text/binary": "one\0",
  "text/wide": `${"x".repeat(5000)}pin${"y".repeat(5000)}`,
  "text/many": "row\n".repeat(300),
  "text/slow": `${"a".repeat(60)}!`
})
const git = (...args) =>
  execFileSync("git", args, { cwd: folder, encoding: "utf8", env: { PATH: process.env.PATH }, stdio: "pipe" })
git("init")
git("config", "core.excludesFile", "/dev/null")
execFileSync("sh", ["-c", "mkdir -p .git/info && echo mine.txt > .git/info/exclude"], { cwd: folder })

const ask = (name, args) => askIn(local(folder), name, args)

it.effect.each([".", "src", "src/lib"])("sees under %s the files that Git sees", (path) =>
  Effect.gen(function* () {
    const kept = git("ls-files", "--others", "--exclude-standard", path).trim().split("\n").sort()
    expect((yield* ask("fs.glob", { pattern: "**", path })).content.split("\n").sort()).toEqual(kept)
    expect((yield* ask("fs.grep", { pattern: "needle", path })).content.split("\n").sort()).toEqual(
      kept.filter((file) => !/^text|gitignore/.test(file)).map((file) => `${file}:1:needle`)
    )
  })
)

it.effect.each([
  ["fs.glob", { pattern: "**/*.ts" }, ".hidden/x.ts\nsrc/build/b.ts\nsrc/lib/made.ts"],
  ["fs.glob", { pattern: "./lib/*.{ts,js}", path: "src" }, "src/lib/made.ts"],
  ["fs.glob", { pattern: "**", path: "build" }, "build/deep/out.js\nbuild/out.js"],
  ["fs.glob", { pattern: "*.log", ignored: true }, "a.log\nkeep.log"],
  ["fs.glob", { pattern: "*.ts" }, expect.stringMatching(/^\[No file matches.*\*\*\/.*Git ignores/)],
  ["fs.grep", { pattern: "needle", glob: "*.log" }, "keep.log:1:needle\nsrc/debug.log:1:needle"],
  ["fs.grep", { pattern: "needle", glob: "!*.ts" }, "keep.log:1:needle\nsrc/debug.log:1:needle"],
  ["fs.glob", { pattern: "!**/*.ts", path: "src" }, "src/.gitignore\nsrc/debug.log"],
  ["fs.grep", { pattern: "needle", path: "a.log" }, "a.log:1:needle"],
  ["fs.grep", { pattern: "^one$" }, "text/windows:1:one"],
  ["fs.grep", { pattern: "^$", path: "text" }, "text/windows:2:"],
  ["fs.grep", { pattern: "two \\p{L}", ignoreCase: true }, "text/windows:3:Two é"],
  ["fs.grep", { pattern: "Two\\ " }, "text/windows:3:Two é"],
  ["fs.grep", { pattern: "pin" }, expect.stringMatching(/^text\/wide:1:…x{100}piny{197}…$/)],
  ["fs.grep", { pattern: "row" }, expect.stringMatching(/:200:row\n\[These are the first 200\./)],
  ["fs.grep", { pattern: "one", path: "text/binary" }, expect.stringContaining("text/binary (binary")]
])("answers %j", ([name, args, content]) =>
  Effect.map(ask(name, args), (result) => expect(result).toMatchObject({ status: "ok", content }))
)

it.effect.each([
  ["fs.glob", { pattern: "../*" }, "must be relative"],
  ["fs.glob", { pattern: "/etc/*" }, "must be relative"],
  ["fs.glob", { pattern: "*", path: "keep.log" }, "not a directory"],
  ["fs.grep", { pattern: "(" }, "not a JavaScript regular expression: Unterminated group"],
  ["fs.grep", { pattern: "x".repeat(1001) }, "1000"]
])("refuses %#", ([name, args, reason]) =>
  Effect.map(ask(name, args), (result) =>
    expect(result).toMatchObject({ status: "error", content: expect.stringContaining(reason) })
  )
)

it.effect("an expression that would never end is stopped, and holds up nothing else", () =>
  Effect.gen(function* () {
    const slow = yield* Effect.forkChild(ask("fs.grep", { pattern: "^(a+)+$", path: "text/slow" }))
    for (let round = 0; round < 3; round++) expect((yield* ask("fs.grep", { pattern: "^one$" })).status).toBe("ok")
    expect(yield* Fiber.join(slow)).toMatchObject({ status: "error", content: expect.stringContaining("Simplify it") })
  })
)

it.effect("context lines are shown once each, with a mark between those that are not neighbours", () =>
  Effect.gen(function* () {
    const folder = folderWith({
      a: "1\r\nx\r\nx\r\n4\r\n5\r\nx\r\n7\r\n8\r\n9\r\nx",
      b: "x\n2\n3\n",
      c: "y\n".repeat(99)
    })
    expect((yield* askIn(local(folder), "fs.grep", { pattern: "x", context: 1 })).content).toBe(
      "a-1-1 a:2:x a:3:x a-4-4 a-5-5 a:6:x a-7-7 -- a-9-9 a:10:x -- b:1:x b-2-2".replaceAll(" ", "\n")
    )
    expect((yield* askIn(local(folder), "fs.grep", { pattern: "y", context: 50 })).content).toContain("the first 19.")
  })
)
