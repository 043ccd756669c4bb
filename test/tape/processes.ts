/** Real child processes that run child.ts, and are killed when the scope closes. */
import { Effect } from "effect"
import { spawn, spawnSync } from "node:child_process"
import { once } from "node:events"
import { join } from "node:path"
import { createInterface } from "node:readline"
import { FROM_SOURCE } from "../prelinked/flags.ts"

/** Whether this machine can run the command. */
export const canRun = (command, ...args) => spawnSync(command, args).status === 0

/** `under` is a command that runs Node, and `flags` are Node's own. */
export const spawnChild = Effect.fnUntraced(function* (backend, folder, { options = {}, under = [], flags = [] } = {}) {
  const script = join(import.meta.dirname, "child.ts")
  // A flag may take away a module, which only a process that loads each file itself would miss.
  const node = [process.execPath, ...(flags.length > 0 ? flags : FROM_SOURCE)]
  const [command, ...args] = [...under, ...node, script, JSON.stringify([backend, folder, options])]
  const child = spawn(command, args, { stdio: ["pipe", "pipe", "inherit"] })
  const exit = once(child, "exit")
  const exited = Effect.promise(() => exit)
  const signal = (name) => Effect.sync(() => child.kill(name))
  const kill = Effect.andThen(signal("SIGKILL"), exited)
  yield* Effect.addFinalizer(() => kill)

  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]()
  /** The next answer, past any log lines. It fails with the child's error, or with "ended". */
  const answer = Effect.gen(function* () {
    while (true) {
      const line = yield* Effect.promise(() => lines.next())
      if (line.done) return yield* Effect.fail("ended")
      if (!line.value.startsWith("{")) continue
      const { value, error } = JSON.parse(line.value)
      return error ? yield* Effect.fail(error) : value
    }
  })
  const send = (...words) => Effect.sync(() => child.stdin.write(`${JSON.stringify(words)}\n`))
  const ask = (...words) => Effect.andThen(send(...words), answer)
  const finish = Effect.andThen(
    Effect.sync(() => child.stdin.end()),
    exited
  )
  return { pid: child.pid, send, answer, ask, signal, kill, finish }
})

/** A child whose store is open. */
export const openChild = (...args) => Effect.tap(spawnChild(...args), (child) => child.ask("open"))
