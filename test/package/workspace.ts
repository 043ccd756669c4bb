/** Temporary folders and child processes, for the tests that use Capstan from outside. */
import { execFile } from "node:child_process"
import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs"
import { delimiter, dirname, join } from "node:path"
import { inject, expect } from "vitest"

export const checkout = join(import.meta.dirname, "../..")

/** Shared by every Node that the tests start. An entry is used only for the text that it was made from. */
export const COMPILE_CACHE = join(checkout, "node_modules/.cache/node")

/** A Node 20 binary. `npm test` sets it when it was started on Node 20, and `.ci/run` always does. */
export const node20 = process.env.CAPSTAN_TEST_NODE20

/** A folder that is removed when the run ends. */
export const temporaryFolder = () => mkdtempSync(join(inject("folder"), "t"))

export const writeFiles = (folder: string, files: Record<string, string>, mode = 0o644) => {
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true })
    writeFileSync(join(folder, name), text, { mode })
  }
}

/** The environment of a user of this Node: npm's settings, but no keys, Capstan settings or tools of the checkout. */
export const userEnvironment = (node = process.execPath) => {
  const kept = /^(HOME|TMPDIR|LANG|NODE_EXTRA_CA_CERTS|(HTTPS?|NO)_PROXY|NPM_CONFIG_(?!LOCAL_PREFIX$).*)$/i
  const path = (process.env.PATH ?? "").split(delimiter).filter((folder) => !folder.includes("node_modules"))
  return {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => kept.test(name))),
    PATH: [dirname(node), ...path].join(delimiter),
    NO_COLOR: "1",
    // TypeScript's compiler is written in Go. With this it takes more memory and much less time.
    GOGC: "400"
  }
}

interface Options {
  readonly cwd: string
  readonly env?: NodeJS.ProcessEnv
  readonly signal?: AbortSignal
}

/** Runs a command with nothing on its standard input. `status` is its exit status, or else why it has none. */
export const run = ([command = "", ...args]: ReadonlyArray<string>, options: Options) =>
  new Promise<{ status: unknown; stdout: string; stderr: string }>((resolve) => {
    execFile(command, args, { env: userEnvironment(), maxBuffer: 2 ** 26, ...options }, (error, stdout, stderr) =>
      resolve({ status: error ? (error.code ?? error.signal) : 0, stdout, stderr })
    ).stdin?.end()
  })

/** Like `run`, and fails the test with the command's output unless it exits with 0. */
export const succeed = async (command: ReadonlyArray<string>, options: Options) => {
  const result = await run(command, options)
  expect(result.status, `${command.join(" ")}\n${result.stdout}${result.stderr}`).toBe(0)
  return result
}

/** The compiler's flags for the least work: each further checker would work out Effect's types again. */
export const ONE_CHECKER = ["--checkers", "1"]

/** The path of a development tool's command. */
export const tool = (name: string) => join(checkout, "node_modules/.bin", name)
