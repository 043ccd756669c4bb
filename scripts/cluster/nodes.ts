/** The processes of a cluster: real `capstan worker` and `capstan gateway` commands, in a folder of their own. */
import { Effect } from "effect"
import { spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { createInterface } from "node:readline"

const MAIN = join(import.meta.dirname, "../../src/cli/main.ts")
const LEDGER = join(import.meta.dirname, "ledger.ts")

export const TOKEN = "bench"

export const makeNodes = Effect.fnUntraced(function* (
  url: string,
  nodeFlags: ReadonlyArray<string>,
  log: (line: string) => void
) {
  const folder = yield* Effect.acquireRelease(
    Effect.sync(() => realpathSync(mkdtempSync(join(tmpdir(), "capstan-cluster-")))),
    (path) => Effect.sync(() => rmSync(path, { recursive: true, force: true }))
  )
  writeFileSync(join(folder, "config.toml"), "[gateway.limits]\nrate = 1000000\n")
  writeFileSync(join(folder, "ledger"), "")
  const env = { HOME: folder, CAPSTAN_HOME: folder, CAPSTAN_TOKEN: TOKEN, CAPSTAN_STORE: url }

  /** It gives the process and its address, once it has said that. */
  const start = Effect.fnUntraced(function* (name: string, ...args: Array<string>) {
    const line = [...nodeFlags, MAIN, ...args, "--plugin", LEDGER, "--permission", "allow-all"]
    const child = yield* Effect.acquireRelease(
      Effect.sync(() => spawn(process.execPath, line, { cwd: folder, env, stdio: ["ignore", "ignore", "pipe"] })),
      (each) => Effect.promise(async () => each.kill("SIGKILL") && once(each, "exit"))
    )
    const address = yield* Effect.callback<string>((resume) => {
      const said: Array<string> = []
      createInterface(child.stderr).on("line", (text) => {
        said.push(text)
        log(`${name}: ${text}`)
        const found = /^(?:Listening|Running) on (.*)/.exec(text)
        if (found) resume(Effect.succeed(found[1]!))
      })
      child.on("exit", () => resume(Effect.die(new Error(`${name} did not start:\n${said.join("\n")}`))))
    })
    return { child, address }
  })

  return {
    folder,
    runner: (name: string, baseUrl: string) => start(name, "worker", "--model", "openai:mock", "--base-url", baseUrl),
    gateway: start("gateway", "gateway", "--cluster", "--port", "0")
  }
})
