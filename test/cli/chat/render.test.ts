import { expect, it } from "@effect/vitest"
import { Schema } from "effect"
import { stripVTControlCharacters } from "node:util"
import stringWidth from "string-width"
import { renderAsk } from "../../../src/cli/chat/render/ask.ts"
import { listing } from "../../../src/cli/chat/render/grid.ts"
import { markdown } from "../../../src/cli/chat/render/markdown.ts"
import { TurnView } from "../../../src/cli/chat/render/TurnView.ts"

const plain = { width: 40, hasColors: false }
const seeded = { arbitrary: { seed: 1, runs: 60 } }

/** A turn on a page that keeps what is printed. */
const watch = (look = plain) => {
  const blocks = []
  const view = new TurnView({ look, print: (lines) => lines.length > 0 && blocks.push(lines.join("\n")) }, 0)
  return { view, printed: () => blocks.join("\n\n") }
}

const textOf = (pieces) => Schema.Array(Schema.Literals(pieces)).check(Schema.isMinLength(12), Schema.isMaxLength(40))
const PROSE = [
  "word ",
  "日本語",
  "👩‍👩‍👧",
  "**",
  "`",
  "\n",
  "\n\n",
  "\r\n",
  "\n- ",
  "\n1. ",
  "\n> ",
  "\n# ",
  "\n---\n",
  "[a](b)"
]
const TABLE = "\n\n| a | b |\n|---|---|\n| one two three four five six seven eight nine | ten |\n"
const CONTROLS = [
  "\x1b[2J",
  "\x1b]0;x\x07",
  "\x9b",
  "\r",
  "\b",
  "\0",
  "\u202e",
  "&#27;",
  "&#13;",
  "&#x202e;",
  "<a:\x9b>"
]

it.prop(
  "a reply is printed the same, however it is cut into deltas",
  [textOf([...PROSE, TABLE, "\n```\n", "  "])],
  ([pieces]) => {
    const source = pieces.join("")
    for (const deltas of [pieces, Array.from(source)]) {
      const { view, printed } = watch()
      for (const delta of deltas) {
        view.take({ kind: "text", delta }, 0)
        view.draw(0)
      }
      view.take({ kind: "usage" }, 0)
      expect(printed()).toBe(markdown(plain, source).join("\n"))
    }
  },
  seeded
)

it.prop(
  "prose fits its width",
  [textOf([...PROSE, TABLE])],
  ([pieces]) => {
    const lines = markdown({ width: 30, hasColors: true }, pieces.join("").replaceAll("```", ""))
    expect(lines.filter((line) => stringWidth(line) > 30)).toEqual([])
  },
  seeded
)

it.prop(
  "no control character is shown raw, wherever it comes",
  [textOf([...PROSE, ...CONTROLS, "\n```"])],
  ([pieces]) => {
    const text = pieces.join("")
    const { view, printed } = watch()
    const call = { id: "c", name: text, arguments: { path: text } }
    const drawn = [
      { kind: "reasoning", delta: text },
      { kind: "text", delta: text },
      { kind: "error", retrying: true, error: { message: text } },
      { kind: "tool_call", ...call },
      ...["ok", "error"].flatMap((status) =>
        [text, "fs.edit"].map((name) => ({ kind: "tool_result", id: "c", name, status, content: `\n\n${text}` }))
      ),
      { kind: "final", status: "done", text, error: { message: text } }
    ].flatMap((event) => (view.take(event, 0), view.draw(0)))
    view.close(0)
    const asks = [
      call,
      { name: "shell.run", arguments: { command: text, [text]: text } },
      { name: "fs.write", arguments: { path: text, content: text } },
      { name: "fs.edit", arguments: { path: text, oldText: text, newText: text } },
      { name: "user.ask", needsReply: true, arguments: { choices: [text] } }
    ].flatMap((ask) => renderAsk(plain, { reason: text, agent: text, ...ask }, { text: `${text}!` }))
    const all = [printed(), ...drawn, ...asks, ...listing(plain, [[text, text]])].join("\n")
    expect(all).not.toMatch(/[^\P{Cc}\n]|\u202e/u)
  },
  seeded
)

it("with colours, a span loses its marks, and a link still shows where it leads", () => {
  const source = "**a** `b` [c](https://example.com)"
  expect(markdown(plain, source)).toEqual(["**a** `b` c (https://example.com)"])
  expect(markdown({ ...plain, hasColors: true }, source).map(stripVTControlCharacters)).toEqual([
    "a b c (https://example.com)"
  ])
})

it.for(["> ", "- "])("text under 200 levels of %j is not lost", (mark) => {
  expect(markdown(plain, `${mark.repeat(200)}deep`).at(-1)).toMatch(/deep$/)
})

it("a table with no room becomes records", () => {
  const source = "| name | role | city |\n|-|-|-|\n| Ada Lovelace | Mathematician | Greater London |"
  expect(markdown({ ...plain, width: 22 }, source)).toEqual([
    "name: Ada Lovelace",
    "role: Mathematician",
    "city: Greater London"
  ])
})

it("a call's time leaves out its wait for a person", () => {
  const { view, printed } = watch()
  const call = { id: "c", name: "shell.run", arguments: { command: "make" } }
  view.take({ kind: "tool_call", ...call }, 0)
  view.asking(call)
  view.answered(call, 60_000)
  expect(view.draw(60_250)).toEqual([expect.stringMatching(/^[⠋-⠿] shell\.run make {2}250 ms$/)])
  view.take({ kind: "tool_result", ...call, status: "ok", content: "1\n2\n3\n4\n5\n6" }, 61_500)
  expect(printed()).toBe("✓ shell.run make  1.5 s\n  1\n  2\n  3\n  4\n  … 2 more lines")
})

it("a retry takes back what was only drawn, and marks what was printed", () => {
  for (const [delta, expected] of [
    ["Half", "↻ Trying again. Busy"],
    ["One.\n\nTwo.\nHalf", "One.\n\n↻ Trying again; disregard the unfinished reply above. Busy"]
  ]) {
    const { view, printed } = watch({ ...plain, width: 80 })
    view.take({ kind: "text", delta }, 0)
    view.draw(0)
    view.take({ kind: "error", retrying: true, error: { message: "Busy" } }, 0)
    expect([printed(), view.draw(0)]).toEqual([expected, []])
  }
})

it("an ask shows all that would run: every line, every other argument, and what takes no room", () => {
  const command = "echo aaaaaaaaaaaaaaaaaaaa bbb\nrm\u200b x"
  const lines = renderAsk(
    { ...plain, width: 24 },
    { name: "shell.run", reason: "Why", arguments: { command, cwd: "/" } }
  )
  expect(lines.slice(3)).toEqual(["┃ $ echo aaaaaaaaaaaaaaa", "┃ ↪ aaaaa bbb", "┃ > rm\\u200b x", '┃   "cwd": "/"'])
})

it("a write to a file with a BOM and CRLF shows only the lines that change", () => {
  const write = { name: "fs.write", reason: "Why", arguments: { path: "a", content: "one\n2\n" } }
  expect(renderAsk(plain, write, { text: "\uFEFFone\r\ntwo\r\n" }).slice(5)).toEqual(["┃   one", "┃ - two", "┃ + 2"])
})

it("a question about several edits shows what they make of the file together", () => {
  const edits = [
    { oldText: "a", newText: "x" },
    { oldText: "x", newText: "y" },
    { oldText: "b", newText: "c", all: true }
  ]
  const ask = { name: "fs.edit", reason: "Why", arguments: { path: "f", edits } }
  const signed = (before) => renderAsk(plain, ask, before).flatMap((line) => /^┃ ([-+] .*)/.exec(line)?.[1] ?? [])
  expect(signed({ text: "a\nb b\n" })).toEqual(["- a", "- b b", "+ y", "+ c c"])
  expect(signed("unreadable")).toEqual(["- a", "+ x", "- x", "+ y", "- b", "+ c"])
})

it("a question shows only the change that the tool would make", () => {
  const signed = (name, given, text) =>
    renderAsk(plain, { name, reason: "Why", arguments: { path: "f", ...given } }, { text }).flatMap(
      (line) => /^┃ ([-+] .*)/.exec(line)?.[1] ?? []
    )
  // The tool refuses text that occurs twice, even where the two overlap.
  expect(signed("fs.edit", { oldText: "aa", newText: "x" }, "aaa\n")).toEqual(["- aa", "+ x"])
  // A plugin's own tool of this name may take an empty text, which occurs everywhere.
  expect(signed("fs.edit", { oldText: "", newText: "x", all: true }, "a\n")).toEqual([])
  // A write keeps CRLF only if every line has it.
  expect(signed("fs.write", { content: "a\nb\n" }, "a\r\nb\n")).toEqual([expect.stringMatching(/^- a./), "+ a"])
})
