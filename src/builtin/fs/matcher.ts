/** Runs a model's regular expression on a thread of its own, where one that never ends can be stopped. */
import * as Effect from "effect/Effect"
import { once } from "node:events"
import { Worker } from "node:worker_threads"
import { type FileError, refuse } from "./FileError.ts"
import { MATCH_SECONDS } from "./limits.ts"

/** A line that matches, and the lines of its context that no other match shows. A long line is cut. */
export type Match = ReadonlyArray<readonly [line: number, text: string, isMatch: boolean]>

const PROGRAM = String.raw`
const { parentPort, workerData: { pattern, most, context } } = require("node:worker_threads")
const show = (line, at) => {
  const from = line.length > 300 ? Math.max(at - 100, 0) : 0
  return (from > 0 ? "…" : "") + line.slice(from, from + 300).toWellFormed() + (from + 300 < line.length ? "…" : "")
}
parentPort.on("message", (text) => {
  const hits = []
  const lines = text.split(/\r?\n/)
  if (lines.at(-1) === "") lines.pop()
  for (let index = 0; index < lines.length && hits.length < most; index++) {
    const at = lines[index].search(pattern)
    if (at !== -1) hits.push({ index, at })
  }
  let next = 0
  parentPort.postMessage(hits.map(({ index, at }, nth) => {
    const end = Math.min(index + context + 1, hits[nth + 1]?.index ?? lines.length)
    const match = []
    for (next = Math.max(next, index - context); next < end; next++)
      match.push([next + 1, show(lines[next], next === index ? at : 0), next === index])
    return match
  }))
})`

const TOO_SLOW = `ran for over ${MATCH_SECONDS} seconds on one file, or ran out of room. Simplify it: avoid a repeat inside a repeat.`

/** Gives a function from a text to its first `most` matches. Call it for one text at a time. */
export const makeMatcher = Effect.fnUntraced(function* (pattern: RegExp, most: number, context: number) {
  const worker = yield* Effect.acquireRelease(
    // A failure is reported by the call that waits, if any still does.
    Effect.sync(() =>
      new Worker(PROGRAM, { eval: true, workerData: { pattern, most, context }, env: {}, execArgv: [] }).on(
        "error",
        () => {}
      )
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
