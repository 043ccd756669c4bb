/** The sandbox of `capstan.ts`, whose commands take turns in one process. Most of a command's time is its start. */
import { fork } from "node:child_process"
import { once } from "node:events"
import { join } from "node:path"
import { COMPILE_CACHE } from "../package/workspace.ts"
import { FROM_SOURCE } from "../prelinked/flags.ts"
import { sandbox as coldSandbox, parseLines } from "./capstan.ts"

// It ends when this process does, which closes its channel.
const resident = fork(join(import.meta.dirname, "resident.ts"), {
  execArgv: FROM_SOURCE,
  env: { NODE_COMPILE_CACHE: COMPILE_CACHE },
  stdio: ["ignore", "inherit", "inherit", "ipc"]
})
const ended = once(resident, "exit").then(([status]) => [{ status: `The process ended with ${status}.` }])

let last = Promise.resolve()

const inTurn = (command) =>
  (last = last.then(async () => {
    resident.send(command, () => {})
    const [result] = await Promise.race([once(resident, "message"), ended])
    return result
  }))

/**
 * `cold` has a process of its own: for what happens as a process starts or ends, and for commands that must overlap.
 * So has a command with any option but `env`, such as standard input.
 */
export const sandbox = (files?) => {
  const { capstan: cold, folder, home, start, workspace } = coldSandbox(files)
  const capstan = (args, { env = {}, ...options } = {}) =>
    env.NODE_OPTIONS || Object.keys(options).length > 0
      ? cold(args, { env, ...options })
      : inTurn({ args, cwd: workspace, env: { HOME: folder, CAPSTAN_HOME: home, ...env } })
  const tape = async (session, ...more) =>
    parseLines((await capstan(["tape", "show", session, "--json", ...more])).stdout)
  return { capstan, cold, folder, home, start, tape, workspace }
}
