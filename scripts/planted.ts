/** `npm run bench:planted -- [SEEDS] [NAME]`: how many planted bugs a default `Test.check` finds, and in how many runs. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { Test } from "../src/testing/index.ts"
import { planted } from "../test/testing/planted.ts"

const [seeds = "3", only = ""] = process.argv.slice(2)
const total = { checks: 0, found: 0, falseAlarms: 0 }
/** The seconds of processor time that each passing check took. */
const passes: Array<number> = []

const check = async (subject: Parameters<typeof Test.check>[0], seed: number) => {
  const began = process.cpuUsage()
  const result = await Effect.runPromise(Effect.result(Test.check(subject, { seed })))
  const { user, system } = process.cpuUsage(began)
  if (Result.isSuccess(result)) passes.push((user + system) / 1e6)
  return Result.isFailure(result) ? result.failure : undefined
}

for (const [name, make] of Object.entries(planted).filter(([name]) => name.includes(only))) {
  const [runs, lines] = [[] as Array<string>, [] as Array<number>]
  for (let seed = 1; seed <= Number(seeds); seed++) {
    const [found, falseAlarm] = [await check(make(true), seed), await check(make(false), seed)]
    runs.push(found?.message.match(/Found in (\d+)/)?.[1] ?? "missed")
    if (found) lines.push(Test.transcript(found.run).split("\n").filter(Boolean).length)
    if (falseAlarm) console.error(`The corrected twin of "${name}" failed. ${falseAlarm.message}`)
    if (found && only) console.error(found.message)
    total.checks++
    total.found += Number(found !== undefined)
    total.falseAlarms += Number(falseAlarm !== undefined)
  }
  console.log(
    `${name.padEnd(62)} runs: ${runs.join(" ").padEnd(24)} lines: ${lines.join(" ").padEnd(12)} passes in: ${passes.at(-1)?.toFixed(1)} s`
  )
}
passes.sort((a, b) => a - b)
console.log(
  `Found ${total.found} of ${total.checks}, with ${total.falseAlarms} false alarms. A passing check took ${passes[passes.length >> 1]?.toFixed(1)} s of processor time at the median, and ${passes.at(-1)?.toFixed(1)} s at most.`
)
process.exitCode = total.falseAlarms > 0 ? 1 : 0
