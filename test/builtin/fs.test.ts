import { expect, it } from "@effect/vitest"
import { Context, Effect } from "effect"
import { Tool } from "effect/ai"
import { Plugin, Verdict } from "effect-capstan"
import { defaultPlugins, fs } from "effect-capstan/builtin"
import { execFileSync } from "node:child_process"
import { mkdirSync, symlinkSync, truncateSync } from "node:fs"
import { join } from "node:path"
import { call, results, world } from "../harness.ts"
import { temporaryFolder, writeFiles } from "../package/workspace.ts"

const folder = temporaryFolder()
const root = join(folder, "work")
const long = Array.from({ length: 9000 }, (_, index) => `${index + 1} ${"é".repeat(index % 200)}\n`).join("")

writeFiles(folder, {
  "work-private/secret": "hidden",
  "work/abc": "a\nb\nc",
  "work/..dots": "dots",
  "work/windows": "\uFEFFa\r\nb\r\n",
  "work/empty": "",
  "work/binary": "PNG\0",
  "work/latin1": Buffer.from("café", "latin1"),
  "work/long": long,
  "work/short-lines": "x\n".repeat(2001),
  "work/wide": `x${"😀".repeat(20_000)}\nnext`,
  "work/huge": long,
  "work/sub/b": "",
  "work/sub/a/file": "",
  "work/sub/two\nlines": ""
})
mkdirSync(join(root, "bare"))
truncateSync(join(root, "huge"), 5 * 2 ** 30)
execFileSync("mkfifo", [join(root, "fifo")])
const links = {
  "work/out": "../work-private",
  "work/leak": "../work-private/secret",
  "work/sub/in": "../abc",
  "work/loop": "loop",
  alias: "work"
}
for (const [link, target] of Object.entries(links)) symlinkSync(target, join(folder, link))

const ask = (name, args, plugins = defaultPlugins, config = { fs: { root: join(folder, "alias") } }) => {
  const { provide, requests, run } = world({ plugins, runtime: { config }, script: [call(name, args), "done"] })
  return run().pipe(
    provide,
    Effect.map(() => results(requests[1])[0])
  )
}

it.effect.each([
  ["fs.read", { path: "abc" }, "a\nb\nc"],
  ["fs.read", { path: "abc", offset: null, limit: null }, "a\nb\nc"],
  ["fs.read", { path: "abc", limit: 3 }, "a\nb\nc"],
  ["fs.read", { path: "abc", offset: 3 }, "c"],
  ["fs.read", { path: "abc", offset: 2, limit: 1 }, "b\n\n[Lines 2 to 2. Read on with offset 3.]"],
  ["fs.read", { path: "sub/in" }, "a\nb\nc"],
  ["fs.read", { path: join(folder, "alias/..dots") }, "dots"],
  ["fs.read", { path: "windows", limit: 2 }, "a\r\nb\r\n"],
  ["fs.read", { path: "empty" }, "[The file is empty.]"],
  ["fs.read", { path: "latin1" }, expect.stringMatching(/^caf\uFFFD\n.*not UTF-8/)],
  ["fs.read", { path: "short-lines", limit: 9999 }, expect.stringContaining("[Lines 1 to 2000.")],
  ["fs.read", { path: "wide" }, expect.stringMatching(/^x(😀){16383}\n\[Line 1 is cut.*offset 2/u)],
  ["fs.read", { path: "wide", offset: 2 }, "next"],
  ["fs.read", { path: "huge", limit: 1 }, "1 \n\n[Lines 1 to 1. Read on with offset 2.]"],
  ["fs.list", { path: "sub" }, '"two\\nlines"\na/\nb\nin@'],
  ["fs.list", { path: "sub", offset: 2, limit: 2 }, "a/\nb\n\n[Entries 2 to 3 of 4. List on with offset 4.]"],
  ["fs.list", {}, expect.stringContaining("\nsub/\n")],
  ["fs.list", { path: "bare" }, "[The directory is empty.]"]
])("answers %j", ([name, args, content]) =>
  Effect.map(ask(name, args), (result) => expect(result).toMatchObject({ status: "ok", content }))
)

const outside = ["..", "../work-private/secret", join(folder, "work-private"), "out", "out/secret", "out/gone", "leak"]

it.effect.each([
  ["fs.read", { path: "gone/too" }, "does not exist"],
  ["fs.read", { path: "abc/x" }, "not a directory"],
  ["fs.read", { path: "sub" }, "Use fs.list"],
  ["fs.read", { path: "fifo" }, "is a pipe"],
  ["fs.read", { path: "binary" }, "is binary"],
  ["fs.read", { path: "loop" }, "loop of symbolic links"],
  ["fs.read", { path: "a\0b" }, "NUL"],
  ["fs.read", { path: "abc", offset: 4 }, "ends at line 3"],
  ["fs.read", { path: "windows", offset: 9 }, "ends at line 2"],
  ["fs.read", { path: "abc", offset: 0 }, "offset"],
  ["fs.list", { path: "fifo" }, "not a directory"],
  ["fs.list", { path: "sub", offset: 5 }, "ends at entry 4"],
  ...outside.flatMap((path) => ["fs.read", "fs.list"].map((name) => [name, { path }, "is outside the workspace"]))
])("refuses %j", ([name, args, reason]) =>
  Effect.map(ask(name, args), (result) =>
    expect(result).toMatchObject({ status: "error", content: expect.stringContaining(reason) })
  )
)

it.effect("a long file's pages add up to the file", () =>
  Effect.gen(function* () {
    const pages = []
    for (let offset = 1; offset > 0;) {
      const { content } = yield* ask("fs.read", { path: "long", offset })
      const [page, next] = content.split(/\n\[Lines .* offset (\d+)\.\]$/)
      pages.push(page)
      offset = Number(next ?? 0)
    }
    expect(pages.join("") === long).toBe(true)
    expect(Math.max(...pages.map((page) => Buffer.byteLength(page)))).toBeLessThanOrEqual(64 * 1024)
  })
)

it.effect("guards see both tools as read-only", () =>
  Effect.gen(function* () {
    const seen = []
    const spy = Plugin.make("spy").guard(
      "g",
      ({ tool }) => (seen.push(Context.get(tool.annotations, Tool.Readonly)), Verdict.allow)
    )
    for (const name of ["fs.read", "fs.list"]) yield* ask(name, { path: "." }, [fs, spy])
    expect(seen).toEqual([true, true])
  })
)

it.effect.each([
  ["gone", "does not exist"],
  ["abc", "is not a directory"]
])("a root that is wrong fails start-up: %j", ([name, reason]) =>
  Effect.map(Effect.flip(ask("fs.list", {}, [fs], { fs: { root: join(root, name) } })), (error) =>
    expect(error).toMatchObject({ _tag: "PluginError", plugins: ["fs"], message: expect.stringContaining(reason) })
  )
)

it.effect("the root is the current directory unless config names another", () =>
  Effect.map(ask("fs.list", {}, [fs], {}), ({ content }) => expect(content.split("\n")).toContain("package.json"))
)

it.effect("a misspelt key fails start-up, and does not leave the default root in force", () =>
  Effect.map(Effect.flip(ask("fs.list", {}, [fs], { fs: { roots: root } })), ({ message }) =>
    expect(message).toMatch(/plugin "fs".*roots/)
  )
)
