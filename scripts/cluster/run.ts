// `npm run bench:cluster -- [--json] [--sessions N] [--verbose]`. docs/serving/deployment.md gives the method.
import { NodeRuntime } from "@effect/platform-node"
import { Effect } from "effect"
import { parseArgs } from "node:util"
import { trial } from "./trial.ts"

const { values } = parseArgs({
  options: { json: { type: "boolean" }, verbose: { type: "boolean" }, sessions: { type: "string", default: "24" } }
})
if (!/^[1-9]\d*$/.test(values.sessions) || Number(values.sessions) < 12) {
  console.error("--sessions takes a whole number from 12, so that every runner has some.")
  process.exit(2)
}

const log = (line: string) => {
  if (values.verbose || line.startsWith("trial: ")) console.error(`${process.uptime().toFixed(1)} s  ${line}`)
}

const main = Effect.gen(function* () {
  const { problems, ...figures } = yield* trial({ sessions: Number(values.sessions), quietTurns: 20, log })
  for (const problem of problems) console.error(problem)
  console.log(JSON.stringify({ ...figures, violations: problems.length }, null, values.json ? 0 : 2))
  const { accepted, answered, duplicates, repeatedSideEffects, staleWrites } = figures
  if (accepted - answered + duplicates + repeatedSideEffects + staleWrites + problems.length > 0) process.exitCode = 1
})

NodeRuntime.runMain(Effect.timeout(main, "10 minutes"))
