import { join } from "node:path"
import { pathToFileURL } from "node:url"
import { expect, it } from "vitest"
import { narrowed } from "../../src/cli/bundle.ts"
import { checkout, temporaryFolder, writeFiles } from "../package/workspace.ts"

const folder = temporaryFolder()
const barrel = pathToFileURL(join(checkout, "node_modules/effect/dist/index.js")).href

const barrelFor = (source: string) => {
  writeFiles(folder, { "p.js": source })
  return narrowed(barrel, "effect", pathToFileURL(join(folder, "p.js")).href)
}

it("leaves in a barrel only the modules that are imported by name", () => {
  const source = `import {\r\n  Schema as S,\r\n  pipe\r\n} from 'effect'\r\nexport { Layer } from "effect"\r\nconst Cron = 1`
  const kept = decodeURIComponent(barrelFor(source))
  expect(kept.match(/(?<=\* as )\w+/g)).toEqual(["Layer", "Schema"])
  expect(kept).toMatch(/pipe \} from "file:.*\/Function\.js"/)
})

it.for([
  'import * as E from "effect"',
  'export * from "effect"',
  'await import("effect")',
  "await import(name)",
  'await import("eff" + "ect")',
  "import.meta.resolve(name)",
  'import { /* } */ Layer } from "effect"',
  'createRequire(import.meta.url)("effect")'
])("gives the whole barrel to a module that also has %s", (use) => {
  expect(barrelFor(`import { Schema } from "effect"\n${use}`)).toBe(barrel)
})

it("gives the whole barrel to a module that cannot be read", () => {
  expect(narrowed(barrel, "effect", "data:text/javascript,")).toBe(barrel)
})
