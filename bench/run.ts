/** `npm run bench`. docs/speed.md gives the method. */
import { availableParallelism, loadavg } from "node:os"
import { parseArgs } from "node:util"
import type { Samples } from "./Benchmark.ts"
import { benchmarks } from "./benchmarks/index.ts"
import { installPeers, type Run, sample, startMock } from "./processes.ts"
import { report } from "./report.ts"

const USAGE = `Usage: npm run bench -- [--json] [--rounds N] [--profile FOLDER] [BENCHMARK...]
Benchmarks: ${Object.keys(benchmarks).join(", ")}. The default is all of them.`

const readArguments = () => {
  try {
    const { positionals, values } = parseArgs({
      allowPositionals: true,
      options: {
        help: { type: "boolean", short: "h" },
        json: { type: "boolean" },
        rounds: { type: "string", default: "7" },
        profile: { type: "string" }
      }
    })
    const unknown = positionals.find((name) => !Object.hasOwn(benchmarks, name))
    if (unknown !== undefined) throw new Error(`No benchmark is named ${JSON.stringify(unknown)}.`)
    if (!/^[1-9]\d{0,2}$/.test(values.rounds)) throw new Error("--rounds takes a whole number from 1 to 999.")
    const names = positionals.length > 0 ? [...new Set(positionals)] : Object.keys(benchmarks)
    return { ...values, names, rounds: Number(values.rounds) }
  } catch (error) {
    console.error(`bench: ${(error as Error).message}\n${USAGE}`)
    return process.exit(2)
  }
}

/** Each round runs every subject once, in the opposite order to the round before. */
const interleaved = async (name: string, rounds: number, run: Run): Promise<Samples> => {
  const { subjects } = benchmarks[name]!
  const samples = new Map(subjects.map((subject) => [subject, new Array<number>()]))
  for (let round = 1; round <= rounds; round++) {
    console.error(`${name}: round ${round} of ${rounds}`)
    for (const subject of round % 2 === 1 ? subjects : subjects.toReversed()) {
      samples.get(subject)!.push(await sample(name, subject, run))
    }
  }
  return samples
}

const main = async ({ help, json, names, profile, rounds }: ReturnType<typeof readArguments>, signal: AbortSignal) => {
  if (help) return console.log(USAGE)
  installPeers()
  const { baseUrl, stop } = await startMock()
  const ratios = {}
  try {
    for (const name of names) {
      const result = report(name, benchmarks[name]!, await interleaved(name, rounds, { baseUrl, profile, signal }))
      console.log(`\n${result.text}\n`)
      Object.assign(ratios, result.ratios)
    }
  } finally {
    stop()
  }
  const machine = `Node ${process.versions.node}, ${availableParallelism()} cores, load ${loadavg()[0]!.toFixed(1)}`
  console.log(`Median (least to most) over the rounds: ${rounds}. ${machine}.`)
  if (json) console.log(JSON.stringify({ ratios }))
}

const interruption = new AbortController()
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => interruption.abort())

await main(readArguments(), interruption.signal).catch((error: Error) => {
  console.error(`bench: ${interruption.signal.aborted ? "Interrupted." : error.message}`)
  process.exitCode = interruption.signal.aborted ? 130 : 1
})
