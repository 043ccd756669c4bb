/** Checks today's build against the last release. CONTRIBUTING.md describes the parts, which the arguments may name. */
import { mkdtempSync, realpathSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { checkInterfaces } from "./interfaces.ts"
import { checkPrograms } from "./programs.ts"
import { checkShapes } from "./shapes.ts"
import { makeSite } from "./site.ts"
import { checkHome, checkStores } from "./stores.ts"

const RELEASE = "833b019"

const parts = {
  programs: checkPrograms,
  shapes: checkShapes,
  interfaces: checkInterfaces,
  stores: checkStores,
  home: checkHome
}

const named = process.argv.slice(2)
if (!named.every((name) => Object.hasOwn(parts, name))) {
  console.error(`The parts are ${Object.keys(parts).join(", ")}.`)
  process.exit(2)
}

const root = realpathSync(mkdtempSync(join(tmpdir(), "capstan-compat-")))
try {
  const site = await makeSite(root, RELEASE)
  for (const [name, check] of Object.entries(parts)) {
    if (named.length > 0 && !named.includes(name)) continue
    try {
      console.log(`ok     ${name}: ${await check(site)}`)
    } catch (error) {
      console.log(`FAILED ${name}: ${error instanceof Error ? error.message : String(error)}`)
      process.exitCode = 1
    }
  }
} finally {
  rmSync(root, { recursive: true, force: true })
}
