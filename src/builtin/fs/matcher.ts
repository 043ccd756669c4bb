/** Runs a model's regular expression on a thread of its own, where one that never ends can be stopped. */
import * as Effect from "effect/Effect"
import { once } from "node:events"
import { Worker } from "node:worker_threads"
import { type FileError, refuse } from "./FileError.ts"
import { MATCH_SECONDS } from "./limits.ts"

/** A line's number, and its text around the match. */
export type Match = readonly [line: number, text: string]

const PROGRAM = String.raw`
const { parentPort, workerData: { pattern, most } } = require("node:worker_threads")
parentPort.on("message", (text) => {
  const found = []
  const lines = text.split(/\r?\n/)
  if (lines.at(-1) === "") lines.pop()
  for (let index = 0; index < lines.length && found.length < most; index++) {
    const line = lines[index]
    const at = line.search(pattern)
    if (at === -1) continue
    const from = line.length > 300 ? Math.max(at - 100, 0) : 0
    const shown = line.slice(from, from + 300).toWellFormed()
    found.push([index + 1, (from > 0 ? "…" : "") + shown + (from + 300 < line.length ? "…" : "")])
  }
  parentPort.postMessage(found)
})`

const TOO_SLOW = `ran for over ${MATCH_SECONDS} seconds on one file, or ran out of room. Simplify it: avoid a repeat inside a repeat.`

/** Gives a function from a text to its first `most` matches. Call it for one text at a time. */
export const makeMatcher = Effect.fnUntraced(function* (pattern: RegExp, most: number) {
  const worker = yield* Effect.acquireRelease(
    // A failure is reported by the call that waits, if any still does.
    Effect.sync(() =>
      new Worker(PROGRAM, { eval: true, workerData: { pattern, most }, env: {}, execArgv: [] }).on("error", () => {})
    ),
    (worker) => Effect.promise(() => worker.terminate())
  )
  yield* Effect.promise(() => once(worker, "online"))
  return (text: string): Effect.Effect<ReadonlyArray<Match>, FileError> =>
    Effect.callback((resume) => {
      const end = (result: Effect.Effect<ReadonlyArray<Match>, FileError>) => (stop(), resume(result))
      const succeed = (found: ReadonlyArray<Match>) => end(Effect.succeed(found))
      const fail = () => end(Effect.fail(refuse(pattern.source, TOO_SLOW)))
      // The thread's time is real, whatever the program's Clock says.
      const timer = setTimeout(fail, MATCH_SECONDS * 1000)
      const stop = () => (clearTimeout(timer), void worker.off("message", succeed).off("error", fail))
      worker.on("message", succeed).on("error", fail).postMessage(text)
      return Effect.sync(stop)
    })
})
