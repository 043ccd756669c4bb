import { expect, it } from "@effect/vitest"
import { Effect, Result } from "effect"
import { existsSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { substitute } from "../../../src/builtin/fs/substitute.ts"
import { askAllIn, askIn, folderWith, local } from "./files.ts"

const PADDING = "// Some other line, which is here to be passed over.\n".repeat(200)

const missed = (text, oldText) =>
  Effect.map(
    askIn(local(folderWith({ f: `${PADDING}${text}\n${PADDING}` })), "fs.edit", { path: "f", oldText, newText: "x" }),
    ({ content }) => content
  )

it.effect.each([
  ["say(“hi”)", 'say("hi")', 'quotes: it has "“" (U+201C) where you gave "\\""'],
  ["say('hi')", 'say("hi")', "quotes"],
  ["\tif (a) {\n\t\tb()", "  if (a) {\n    b()", 'tabs and spaces: it has "\\t\\t" where you gave 4 spaces'],
  ["one;  \ntwo;", "one;\ntwo;", "spaces: it has 2 spaces where you gave nothing"],
  ["one;", "one; \n", "spaces: it has nothing where you gave a space"],
  ["if a:\n    go()", "if a:\n  go()", "indentation or spaces: it has 4 spaces where you gave 2 spaces"],
  ["one;\r\n\ttwo;", "one;\n two;", "tabs and spaces"],
  ["one;\rtwo;", "one;\ntwo;", 'line ends: it has "\\r"'],
  ["one;\n\ntwo;", "one;\ntwo;", "line ends"],
  ["10\u00A0km", "10 km", 'non-breaking or other special space: it has "\u00A0" (U+00A0)'],
  ["cafe\u0301", "café", "Unicode normalisation"],
  ["zero\u200B.width", "zero.width", "invisible characters"],
  ["😀 1–2", "😀 1-2", "dashes"],
  ["\t“two”", '  "two"', "spacing and punctuation"],
  ["const UserName = 1", "const username = 1", 'letter case: it has "UserName" where you gave "username"'],
  ["return receive(message)", "return recieve(mesage)", 'spelling: it has "message" where you gave "mesage"'],
  ["total += price * count // sum", "total += price * amount", 'it has "count" where you gave "amount"'],
  ["first(alpha, beta)\n// why\nsecond(gamma, delta)", "first(alpha, beta)\nsecond(gamma, delta)", "why"]
])("an edit that misses %j is shown it, and how it differs", ([text, oldText, difference]) =>
  Effect.map(missed(text, oldText), (content) => {
    expect(content).toContain("at line 201")
    expect(content).toContain(difference)
    expect(content.split("from here:\n")[1].trimEnd()).toBe(text.replaceAll("\r\n", "\n"))
  })
)

it.effect("among thousands of lines that are alike, the right one is offered", () => {
  const lines = Array.from({ length: 5000 }, (_, at) => `const value${at} = compute(${at * 7})`)
  return Effect.map(missed(lines.join("\n"), "const value4990 = compte(34930)"), (content) =>
    expect(content).toContain(lines[4990])
  )
})

it.effect.each(["nothing(of, the, kind)", "\t", "zq"])("nothing is offered for %j", (oldText) =>
  Effect.map(missed("const total = 1", oldText), (content) => expect(content).toContain("or anything near it"))
)

it.effect.each([
  ["Bob’s notes.md", "Bob's notes.md", "quotes"],
  ["shot 9.41\u202FAM.txt", "shot 9.41 AM.txt", "U+202F"],
  ["notes.md ", "notes.md", "a space"],
  ["src/components/Button.tsx", "src/compnents/buton.tsx", "spelling"],
  ["src/a.ts", "src\\a.ts", '"/"'],
  ["index.ts", "index.js", '"ts" where you gave "js"']
])("a path that misses %j is shown it", ([name, path, difference]) =>
  Effect.gen(function* () {
    const calls = [
      ["fs.read", { path }],
      ["fs.list", { path }],
      ["fs.grep", { path, pattern: "a" }],
      ["fs.edit", { path, oldText: "a", newText: "b" }]
    ]
    for (const { content } of yield* askAllIn(local(folderWith({ [name]: "a", other: "" })), calls)) {
      expect(content).toContain(`does not exist. Did you mean ${JSON.stringify(name)}?`)
      expect(content).toContain(difference)
    }
  })
)

it.effect("no name is offered that is unlike the path, or outside the workspace", () =>
  Effect.gen(function* () {
    const folder = folderWith({ "main.ts": "" })
    symlinkSync(folderWith({ "private.txt": "" }), join(folder, "linked"))
    for (const path of ["other.ts", "linkd/privat.txt"])
      expect((yield* askIn(local(folder), "fs.read", { path })).content).toBe(`"${path}" does not exist.`)
  })
)

it.effect("a new file whose name looks like an old one's is made, and the old one is pointed out", () =>
  Effect.gen(function* () {
    const folder = folderWith({ "it’s.md": "", "part1.md": "" })
    const calls = ["it's.md", "part2.md"].map((path) => ["fs.write", { path, content: "a" }])
    const [twin, next] = yield* askAllIn(local(folder), calls)
    expect(twin.content).toContain('Did you mean "it’s.md"?')
    expect(next.content).toBe("Created part2.md (1 B).")
    expect(existsSync(join(folder, "it's.md"))).toBe(true)
  })
)

it.effect("a long oldText with a line left out is matched to its ends, and a longer one is told the limit", () =>
  Effect.gen(function* () {
    const lines = Array.from({ length: 5000 }, (_, at) => `const value${at} = compute(${at * 7})`)
    const content = yield* missed(lines.join("\n"), lines.slice(4000, 4200).toSpliced(150, 1).join("\n"))
    expect(content.split("from here:\n")[1]).toBe(lines.slice(4000, 4200).join("\n"))
    expect(yield* missed("a", lines.join("\n"))).toContain("at most 20000 characters")
  })
)

// A search whose cost is the product of the two lengths would take many minutes over each of these.
it.effect.each([
  ["letters", "a".repeat(2e6), `${"a".repeat(2e5)}b${"a".repeat(2e5)}`, "at most 20000 characters"],
  ["accents", `x${"\u0301\u0316".repeat(5e5)}y`, "x y", "or anything near it"]
])("an edit that misses in a file of repeated %s is refused", ([, text, oldText, reason]) =>
  Effect.map(missed(text, oldText), (content) => expect(content).toContain(reason))
)

it("a long oldText is found wherever the language's own search finds it", () => {
  let [shorter, text] = ["a", "ab"]
  while (text.length < 2000) [shorter, text] = [text, text + shorter]
  for (let from = 0; from < 400; from += 7) {
    const oldText = text.slice(from, from * 3 + 201) + ["", "a", "b"][from % 3]
    const edited = (all) => Result.getOrUndefined(substitute(text, [{ oldText, newText: "x", all }]))
    const expected = text.includes(oldText) ? text.replaceAll(oldText, "x") : undefined
    expect(edited(true)).toBe(expected)
    expect(edited(false)).toBe(text.indexOf(oldText) === text.lastIndexOf(oldText) ? expected : undefined)
  }
})
