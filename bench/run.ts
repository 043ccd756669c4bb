/** `npm run bench`. docs/speed.md gives the method. */
import { mkdtempSync, rmSync } from "node:fs"
import { availableParallelism, loadavg, tmpdir } from "node:os"
import { join } from "node:path"
import { parseArgs } from "node:util"
import { benchmarks } from "./benchmarks/index.ts"
import { peers } from "./contenders/index.ts"
import { buildBetterSqlite, compile, installCapstan, installPeers } from "./install.ts"
import { sample, startMock } from "./processes.ts"
import { report } from "./report.ts"
import { interleaved } from "./rounds.ts"
import { workloads } from "./workloads/index.ts"

const isWorkload = (name: string) => Object.hasOwn(workloads, name)
const others = Object.keys(benchmarks).filter((name) => !isWorkload(name))

const USAGE = `Usage: npm run bench -- [--json] [--rounds N] [--only SUBJECT,...] [--profile FOLDER] [BENCHMARK...]
Benchmarks: ${Object.keys(workloads).join(", ")}. By name only: ${others.join(", ")}.`

/** Each benchmark that has a subject to run, with those subjects. */
const chosen = (names: ReadonlyArray<string>, only: string | undefined) => {
  const unknown = names.find((name) => !Object.hasOwn(benchmarks, name))
  if (unknown !== undefined) throw new Error(`No benchmark is named ${JSON.stringify(unknown)}.`)
  const known = [...new Set(names.flatMap((name) => benchmarks[name]!.subjects))]
  const wanted = only?.split(",").map((subject) => subject.trim()) ?? known
  const stray = wanted.find((subject) => !known.includes(subject))
  if (stray !== undefined) throw new Error(`${JSON.stringify(stray)} is none of the subjects: ${known.join(", ")}.`)
  return names
    .map((name) => ({ name, subjects: benchmarks[name]!.subjects.filter((subject) => wanted.includes(subject)) }))
    .filter(({ subjects }) => subjects.length > 0)
}

const readArguments = () => {
  try {
    const { positionals, values } = parseArgs({
      allowPositionals: true,
      options: {
        help: { type: "boolean", short: "h" },
        json: { type: "boolean" },
        rounds: { type: "string", default: "5" },
        only: { type: "string" },
        profile: { type: "string" }
      }
    })
    if (!/^[1-9]\d{0,2}$/.test(values.rounds)) throw new Error("--rounds takes a whole number from 1 to 999.")
    const names = positionals.length > 0 ? [...new Set(positionals)] : Object.keys(workloads)
    return { ...values, jobs: chosen(names, values.only), rounds: Number(values.rounds) }
  } catch (error) {
    console.error(`bench: ${(error as Error).message}\n${USAGE}`)
    return process.exit(2)
  }
}

type Arguments = ReturnType<typeof readArguments>

/** Installs and compiles only what these jobs need. */
const prepare = ({ jobs, profile }: Arguments, scratch: string) => {
  const all = jobs.flatMap(({ subjects }) => subjects)
  if (all.some((subject) => Object.hasOwn(peers, subject))) installPeers()
  if (all.includes("langgraph")) buildBetterSqlite()
  const needsCommand = jobs.some(
    ({ name, subjects }) => benchmarks[name]!.needsCommand && subjects.some((each) => each.startsWith("capstan"))
  )
  // A profile is taken from source, so that its lines are the source's.
  const needsCompiling = profile === undefined && jobs.some(({ name }) => isWorkload(name))
  return {
    command: needsCommand ? installCapstan(join(scratch, "project")) : undefined,
    compiled: needsCompiling ? compile(join(scratch, "compiled")) : undefined
  }
}

const main = async (options: Arguments, scratch: string, signal: AbortSignal) => {
  const { help, jobs, json, only, profile, rounds } = options
  if (help) return console.log(USAGE)
  const { command, compiled } = prepare(options, scratch)
  const { baseUrl, stop } = await startMock()
  const ratios = {}
  try {
    for (const { name, subjects } of jobs) {
      const benchmark = benchmarks[name]!
      const run = { baseUrl, scratch, command, compiled: isWorkload(name) ? compiled : undefined, profile, signal }
      const results = await interleaved(
        benchmark,
        { subjects, rounds, isFull: only !== undefined },
        (subject, round) => {
          console.error(`${name}, round ${round}: ${subject}`)
          return sample(name, subject, run).catch((error: Error) => {
            // On an overloaded machine Mastra can end a turn with no answer.
            if (signal.aborted || !Object.hasOwn(peers, subject)) throw error
            console.log(`${error.message} That sample is taken once more.`)
            return sample(name, subject, run)
          })
        }
      )
      for (const { figure, samples } of results) {
        const result = report(name, benchmark, figure, samples)
        console.log(`\n${result.text}\n`)
        Object.assign(ratios, result.ratios)
      }
    }
  } finally {
    stop()
  }
  const machine = `Node ${process.versions.node}, ${availableParallelism()} cores, load ${loadavg()[0]!.toFixed(1)}`
  console.log(`Median (least to most) over the rounds. ${machine}.`)
  if (only !== undefined) console.log("Ratios are to the best of the subjects that --only picked.")
  else console.log("A peer that is over twice as bad as the best in the first round is not run again.")
  if (json) console.log(JSON.stringify({ ratios }))
}

const interruption = new AbortController()
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => interruption.abort())

const options = readArguments()
const scratch = mkdtempSync(join(tmpdir(), "capstan-bench-"))
await main(options, scratch, interruption.signal).catch((error: Error) => {
  console.error(`bench: ${interruption.signal.aborted ? "Interrupted." : error.message}`)
  process.exitCode = interruption.signal.aborted ? 130 : 1
})
rmSync(scratch, { recursive: true, force: true, maxRetries: 3 })
