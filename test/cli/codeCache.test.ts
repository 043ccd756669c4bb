import { chmodSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { isOnlyOurs, withCodeCache } from "../../src/cli/codeCache.ts"
import { temporaryFolder, writeFiles } from "../package/workspace.ts"

const root = temporaryFolder()

const saying = (word) => ({ "a.cjs": `exports.say = () => require("node:path").basename("/${word}")` })

const bundle = () => {
  const folder = mkdtempSync(join(root, "bundle-"))
  writeFiles(folder, saying("one"))
  const file = join(folder, "a.cjs.v8")
  const start = (isComplete = true, cache = folder) => {
    const { require, save } = withCodeCache(folder, cache)
    const said = require("./a.cjs").say()
    save(isComplete)
    return said
  }
  return { folder, file, start, kept: () => readFileSync(file) }
}

it("replaces an incomplete cache with a complete one, and then leaves that", () => {
  const { kept, start } = bundle()
  start(false)
  const incomplete = kept()
  start(true)
  const complete = kept()
  start(false)
  expect(complete).not.toEqual(incomplete)
  expect(kept()).toEqual(complete)
})

it("runs a changed file, though its length is the same", () => {
  const { folder, start } = bundle()
  expect(start()).toBe("one")
  writeFiles(folder, saying("two"))
  expect(start()).toBe("two")
})

it.for([
  ["empty", () => Buffer.of()],
  ["cut short", (bytes) => bytes.subarray(0, -40)],
  ["overwritten", (bytes) => bytes.fill(255, 100)]
])("replaces a cache that is %s", ([, damage]) => {
  const { file, kept, start } = bundle()
  start()
  const damaged = damage(kept())
  writeFileSync(file, damaged)
  expect(start()).toBe("one")
  expect(kept()).not.toEqual(damaged)
})

it("runs with a cache that cannot be written", () => {
  const { folder, start } = bundle()
  expect(start(true, join(folder, "a.cjs", "below a file"))).toBe("one")
})

it("does not trust a folder that others can write", () => {
  const { folder } = bundle()
  expect([0o700, 0o755, 0o770, 0o707].map((mode) => (chmodSync(folder, mode), isOnlyOurs(folder)))).toEqual([
    true,
    true,
    false,
    false
  ])
})
