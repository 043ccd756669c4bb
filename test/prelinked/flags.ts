/**
 * Node's flags for a child process that runs Capstan's source. Loading a thousand files is most of a short process's
 * time, so a test run links them into one script, once. The same modules run, each when it is first imported.
 */
import { execFileSync } from "node:child_process"
import { existsSync, mkdtempSync, renameSync } from "node:fs"
import { join } from "node:path"
import { pathToFileURL } from "node:url"

/** Node loads each file itself. This is for a test of what is loaded, or how. */
export const UNLINKED = ["--conditions=effect-capstan-source"]

const flagsFor = (folder: string, more = {}) => {
  const query = new URLSearchParams({ script: join(folder, "modules.js"), ...more })
  const preload = `${pathToFileURL(join(import.meta.dirname, "preload.js")).href}?${query}`
  // With more room for new objects, a process starts with few garbage collections.
  return [...UNLINKED, "--min-semi-space-size=32", `--import=${preload}`]
}

/** Links the script, and takes a turn with it so that V8's compiled code can be kept. */
const make = (folder: string) => {
  const draft = mkdtempSync(`${folder}-`)
  const options = { cwd: draft, env: { HOME: draft, CAPSTAN_HOME: join(draft, "home") }, stdio: "pipe" }
  execFileSync(process.execPath, [join(import.meta.dirname, "link.ts"), join(draft, "modules.js")], options)
  const turn = [join(import.meta.dirname, "../../src/cli/main.ts"), "run", "--model", "demo:x", "hello"]
  execFileSync(process.execPath, [...flagsFor(draft, { save: "" }), ...turn], options)
  try {
    renameSync(draft, folder)
  } catch (error) {
    // Another worker may have been first.
    if (!existsSync(folder)) throw error
  }
}

/** test/setup.ts names it. The soak scripts, which share some harnesses, have none. */
const folder = process.env.CAPSTAN_TEST_LINKED

if (folder && !existsSync(folder)) make(folder)

export const FROM_SOURCE = folder ? flagsFor(folder) : UNLINKED
