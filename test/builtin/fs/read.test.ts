import { expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { execFileSync } from "node:child_process"
import { mkdirSync, symlinkSync, truncateSync } from "node:fs"
import { join } from "node:path"
import { temporaryFolder, writeFiles } from "../../package/workspace.ts"
import { askIn, local } from "./files.ts"

const folder = temporaryFolder()
const root = join(folder, "work")
const long = Array.from({ length: 9000 }, (_, index) => `${index + 1} ${"é".repeat(index % 200)}\n`).join("")
const png = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
  "base64"
)

writeFiles(folder, {
  "work/picture.txt": png,
  "work/poster": Buffer.concat([png, Buffer.alloc(4e6)]),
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
  "work/nowhere": "../work-private/gone",
  alias: "work"
}
for (const [link, target] of Object.entries(links)) symlinkSync(target, join(folder, link))

const ask = (name, args, options = {}) => askIn(local(join(folder, "alias")), name, args, options)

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
  [
    "fs.grep",
    { pattern: "hidden" },
    expect.stringMatching(/^\[No line matches.*\n\[Not searched: huge \(over 8 MiB\)\.\]$/)
  ],
  ["fs.glob", { pattern: "{out,sub}/*" }, 'sub/b\nsub/in\n"sub/two\\nlines"'],
  ["fs.list", { path: "bare" }, "[The directory is empty.]"]
])("answers %j", ([name, args, content]) =>
  Effect.map(ask(name, args), (result) => expect(result).toMatchObject({ status: "ok", content }))
)

const others = {
  "fs.read": {},
  "fs.list": {},
  "fs.glob": { pattern: "**" },
  "fs.grep": { pattern: "hidden" },
  "fs.write": { content: "x" },
  "fs.edit": { oldText: "hidden", newText: "x" }
}
const outside = [
  "..",
  "../work-private/secret",
  join(folder, "work-private"),
  "out",
  "out/secret",
  "out/gone",
  "leak",
  "nowhere"
]

it.effect.each([
  ["fs.read", { path: "gone/too" }, "does not exist"],
  ["fs.read", { path: "abc/x" }, "not a directory"],
  ["fs.read", { path: "sub" }, "Use fs_list"],
  ["fs.read", { path: "fifo" }, "is a pipe"],
  ["fs.read", { path: "binary" }, "is binary"],
  ["fs.read", { path: "loop" }, "loop of symbolic links"],
  ["fs.read", { path: "a\0b" }, "NUL"],
  ["fs.read", { path: "abc", offset: 4 }, "ends at line 3"],
  ["fs.read", { path: "windows", offset: 9 }, "ends at line 2"],
  ["fs.read", { path: "abc", offset: 0 }, "offset"],
  ["fs.list", { path: "fifo" }, "not a directory"],
  ["fs.list", { path: "sub", offset: 5 }, "ends at entry 4"],
  ["fs.read", { path: "poster" }, "Make a smaller copy"],
  ["fs.write", { path: "fifo", content: "" }, "is a pipe"],
  ["fs.grep", { path: "fifo", pattern: "x" }, "is a pipe"],
  ["fs.edit", { path: "huge", oldText: "1", newText: "" }, "too large to edit"],
  ...outside.flatMap((path) =>
    Object.entries(others).map(([name, args]) => [name, { path, ...args }, "is outside the workspace"])
  )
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

it.effect("shows an image by its content, whatever its name", () =>
  Effect.map(ask("fs.read", { path: "picture.txt" }), ({ content }) =>
    expect(content).toEqual([
      { type: "text", text: `[picture.txt: image/png, ${png.length} bytes]` },
      { type: "image", mediaType: "image/png", data: png.toString("base64") }
    ])
  )
)

it.effect("a configured root is open too, and a relative one starts from the workspace", () =>
  Effect.gen(function* () {
    const options = { config: { fs: { roots: ["../work-private"] } } }
    expect(yield* ask("fs.read", { path: "leak" }, options)).toMatchObject({ content: "hidden" })
    expect((yield* ask("fs.glob", { pattern: "*", path: "out" }, options)).content).toBe(
      join(folder, "work-private/secret")
    )
    expect((yield* ask("fs.list", { path: ".." }, options)).content).toContain(`and outside ${folder}/work-private.`)
  })
)

it.effect.each([
  [{ roots: ["gone"] }, "does not exist"],
  [{ roots: ["abc"] }, "is not a directory"],
  [{ root: "sub" }, "root"]
])("config that is wrong fails start-up: %j", ([config, reason]) =>
  Effect.map(Effect.flip(ask("fs.list", {}, { config: { fs: config } })), (error) =>
    expect(error).toMatchObject({ _tag: "PluginError", plugins: ["fs"], message: expect.stringContaining(reason) })
  )
)

it.effect("the workspace is the current directory unless the host gives an Environment", () =>
  Effect.map(askIn(Layer.empty, "fs.list", {}), ({ content }) => expect(content.split("\n")).toContain("package.json"))
)
