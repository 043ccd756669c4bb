/** What the packed package promises. */
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { beforeAll, expect, it } from "vitest"
import { declarations, linesWithAny, UNDOCUMENTED } from "../../scripts/api/declarations.ts"
import { report, REPORT_FILE } from "../../scripts/api/report.ts"
import { succeed, temporaryFolder, tool, writeFiles } from "./workspace.ts"

const undocumentedIn = (declared: ReturnType<typeof declarations>) =>
  [...declared.join("\n").matchAll(new RegExp(`${UNDOCUMENTED}(.*)`, "g"))].map(([, name]) => name)

export const hasItsSurface = (cwd: string, tarball: () => string) => {
  let declared
  beforeAll(() => void (declared = declarations(join(cwd, "node_modules/effect-capstan"))), 60_000)

  it("is what docs/api.txt says, and `npm run api` records a change that is meant", () => {
    expect(report(declared)).toBe(readFileSync(REPORT_FILE, "utf8"))
  })

  it("shows no any", () => {
    expect(linesWithAny(declared.flat().join("\n"))).toEqual([])
  })

  it("has a doc comment on every export", () => {
    expect(undocumentedIn(declared)).toEqual([])
  })

  const planted = temporaryFolder()

  it("would show an any in a namespace, or in a type that is only mentioned, and a missing doc comment", () => {
    writeFiles(planted, {
      "package.json": JSON.stringify({ name: "p", exports: { ".": { default: "./dist/index.js" } } }),
      "dist/index.d.ts": 'export * as Inner from "./inner.js"',
      "dist/inner.d.ts": `type Hidden = any[]
type Unused = any
export declare const f: (x: any) => Hidden
/** @internal */
export declare const own: any
/** Holds something. */
export interface Holder {
readonly "~own": any
/** @internal */
readonly own: any
readonly kind: "any"
}
export {}`
    })
    const found = declarations(planted)
    expect(undocumentedIn(found)).toEqual(["f"])
    const lines = linesWithAny(found.flat().join("\n"))
    expect(lines).toEqual(["  const f: (x: any) => Hidden", "type Hidden = any[]"])
  })

  it("passes publint", () => succeed([tool("publint"), "run", tarball(), "--strict"], { cwd }))

  it("passes attw", () => succeed([tool("attw"), tarball(), "--profile=esm-only", "--no-definitely-typed"], { cwd }))
}
