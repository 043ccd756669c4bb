import { cpSync, readdirSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { beforeAll, describe, expect, it } from "vitest"
import { checkout, run, temporaryFolder, tool, writeFiles } from "./workspace.ts"

const order =
  "core tape stage agent session channel plugin runtime provider builtin cluster telemetry testing cli inspector".split(
    " "
  )
const RESTRICTED = "no-restricted-imports"

/** A file, its text, and the one rule that it breaks, if any. */
type Case = readonly [file: string, text: string, rule?: string | undefined]

const importing = (file: string, specifier: string, allowed: boolean): Case => [
  file,
  `export * from "${specifier}"`,
  allowed ? undefined : RESTRICTED
]

const floating = `import { readFile } from "node:fs/promises"\nreadFile("a")`

const cases: Record<string, ReadonlyArray<Case>> = {
  "lets a folder import only from those before it": order.flatMap((from, at) =>
    order.flatMap((to, index) =>
      index === at
        ? []
        : [
            importing(`src/${from}/${to}.ts`, `../${to}/index.ts`, index < at),
            importing(`src/${from}/nested/${to}.ts`, `../../${to}/index.ts`, index < at)
          ]
    )
  ),
  "keeps the root above the runtime and below the built-in plugins": [
    ...order.map((from, at) => importing(`src/${from}/root.ts`, "../index.ts", at >= order.indexOf("builtin"))),
    importing("src/index.ts", "./builtin/index.ts", false)
  ],
  "lets built-in plugins use only the public API": order
    .slice(0, order.indexOf("builtin"))
    .flatMap((to) => [
      importing(`src/builtin/${to}-private.ts`, `../${to}/Private.ts`, false),
      importing(`src/builtin/fs/${to}-private.ts`, `../../${to}/Private.ts`, false),
      importing(`src/builtin/fs/${to}-inner.ts`, `../../${to}/inner/index.ts`, false),
      importing(`src/builtin/fs/${to}-sibling.ts`, "../web/fetch.ts", true)
    ]),
  "refuses barrels in every folder of src": order.flatMap((from) => [
    ...["effect", "effect/ai", "@effect/platform-node", "effect-capstan/tape"].map((barrel, index) =>
      importing(`src/${from}/barrel${index}.ts`, barrel, false)
    ),
    ...["effect/Effect", "effect/cli/Command", "effect/testing/TestClock"].map((module, index) =>
      importing(`src/${from}/module${index}.ts`, module, true)
    ),
    importing(`examples/${from}.ts`, "effect", true)
  ]),
  "refuses any in src only": [
    ["src/core/any.ts", "export type Loose = any", "no-explicit-any"],
    ["test/any.ts", "export type Loose = any"]
  ],
  "refuses floating promises everywhere": ["src/core/a.ts", "examples/a.ts", "test/a.ts", "scripts/a.js"].map(
    (file) => [file, floating, "no-floating-promises"]
  ),
  "refuses unused code": [["test/unused.ts", "const unused = 1\nexport const used = 2", "no-unused-vars"]],
  "refuses import cycles": [
    ["src/core/hen.ts", `export { egg as hen } from "./egg.ts"`, "no-cycle"],
    ["src/core/egg.ts", `export { hen as egg } from "./hen.ts"`, "no-cycle"]
  ]
}

describe("the linter", () => {
  const cwd = temporaryFolder()
  let diagnostics: ReadonlyArray<{ filename: string; code: string }>

  beforeAll(async () => {
    for (const file of [
      ".oxlintrc.json",
      "package.json",
      "tsconfig.json",
      "test/tsconfig.json",
      "scripts/tsconfig.json"
    ]) {
      cpSync(join(checkout, file), join(cwd, file))
    }
    symlinkSync(join(checkout, "node_modules"), join(cwd, "node_modules"))
    for (const [file, text] of Object.values(cases).flat()) writeFiles(cwd, { [file]: text })
    const command = [tool("oxlint"), "--type-aware", "--format=json", "src", "examples", "test", "scripts"]
    diagnostics = JSON.parse((await run(command, { cwd })).stdout).diagnostics
  }, 60_000)

  it.for(Object.entries(cases))("%s", ([, files]) => {
    for (const [file, text, rule] of files) {
      const broken = diagnostics
        .filter(({ filename }) => filename === file)
        .map(({ code }) => /\((.*)\)/.exec(code)?.[1])
      expect([...new Set(broken)], `${file}: ${text}`).toEqual(rule ? [rule] : [])
    }
  })

  it("has a place in the order for every folder of src", () => {
    const folders = readdirSync(join(checkout, "src"), { withFileTypes: true }).filter((entry) => entry.isDirectory())
    expect(order).toEqual(expect.arrayContaining(folders.map(({ name }) => name)))
  })
})
