/** One store, one strict provider, the processes that use them, and all that those processes have reported. */
import { Effect, Queue } from "effect"
import { spawn } from "node:child_process"
import { EventEmitter, once } from "node:events"
import * as Fs from "node:fs"
import { join } from "node:path"
import { FROM_SOURCE } from "../prelinked/flags.ts"
import { DATABASE_URL, scratch } from "../tape/stores.ts"
import { problemsIn } from "./checks.ts"
import { strictProvider } from "./provider.ts"

const COMPILE_CACHE = join(import.meta.dirname, "../../node_modules/.cache/kill")

/** A last line that a kill cut short was never reported. */
const onLines = (stream, take) => {
  let rest = ""
  stream.setEncoding("utf8").on("data", (text) => {
    const lines = (rest + text).split("\n")
    rest = lines.pop()
    for (const line of lines) take(JSON.parse(line))
  })
}

/** Runs child.ts until the scope closes. `under` is a command that runs Node. */
const start = Effect.fnUntraced(function* (options, under, record) {
  const node = [process.execPath, ...FROM_SOURCE, join(import.meta.dirname, "child.ts")]
  const [command, ...args] = [...under, ...node, JSON.stringify(options)]
  const child = spawn(command, args, {
    stdio: ["pipe", "inherit", "inherit", "pipe", "pipe"],
    env: {
      PATH: process.env.PATH,
      CAPSTAN_TEST_DATABASE_URL: DATABASE_URL,
      NODE_COMPILE_CACHE: COMPILE_CACHE,
      NODE_NO_WARNINGS: "1"
    }
  })
  const [commands, , , reported, gate] = child.stdio
  // Writing to a process that was just killed fails, and its end is reported anyway.
  for (const pipe of [commands, gate]) pipe.on("error", () => {})
  gate.resume()

  const answers = yield* Queue.unbounded()
  const reports = new EventEmitter()
  onLines(reported, (report) => {
    record(report)
    if (report.answer) Queue.offerUnsafe(answers, report.answer)
    for (const [name, value] of Object.entries(report)) reports.emit(name, value)
  })
  const closed = once(child, "close").then(([status, signal]) =>
    Queue.offerUnsafe(answers, { error: { ended: signal ?? status } })
  )
  const signal = (name) => void child.kill(name)
  const kill = Effect.promise(() => (signal("SIGKILL"), closed))
  yield* Effect.addFinalizer(() => kill)

  const tell = (...words) => Effect.sync(() => commands.write(`${JSON.stringify(words)}\n`))
  const answer = Effect.flatMap(Queue.take(answers), ({ value, error }) =>
    error ? Effect.fail(error) : Effect.succeed(value)
  )
  /** Listens from now on, and gives the effect that waits for the report. */
  const next = (name) => {
    const report = once(reports, name)
    return Effect.promise(() => report)
  }
  const ask = (...words) => Effect.andThen(tell(...words), answer)
  return { tell, answer, ask, next, reports, signal, kill, release: () => gate.write("\n") }
})

/** `script` gives the model's replies. The other options go to each process. */
export const makeSite = Effect.fnUntraced(function* ({ script, contextTokens = 128_000, ...options }) {
  const root = yield* scratch
  const [folder, effects] = [join(root, "store"), join(root, "effects")]
  Fs.mkdirSync(folder)
  Fs.writeFileSync(effects, "")
  const provider = yield* strictProvider(script, contextTokens)
  const [acknowledged, logs] = [[], []]
  const record = (report) => {
    if (report.acknowledged) acknowledged.push(report.acknowledged)
    if (report.log) logs.push(report.log)
  }
  const spawn = (under = []) =>
    start({ ...options, folder, effects, contextTokens, baseUrl: provider.baseUrl }, under, record)

  /** Reads the store through a process, and holds it against all that was reported and done. */
  const audit = Effect.fnUntraced(function* (child) {
    const stored = yield* child.ask("read")
    const done = Fs.readFileSync(effects, "utf8").split("\n").slice(0, -1)
    const evidence = { ...stored, acknowledged, effects: done, refusals: provider.refusals }
    return { ...evidence, problems: problemsIn(evidence) }
  })
  const open = (under?) => Effect.tap(spawn(under), (child) => child.ask("open"))
  return { folder, provider, logs, spawn, open, audit }
})
