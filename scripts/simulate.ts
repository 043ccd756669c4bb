/** `npm run simulate -- [--crashes N] [--seed TEXT]`: checks Capstan's own runtime and router until it has crashed so often. */
import * as Arbitrary from "effect/Arbitrary"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { parseArgs } from "node:util"
import { type Fault, Test } from "../src/testing/index.ts"
import { own } from "../test/testing/own.ts"

const { values } = parseArgs({
  options: { crashes: { type: "string", default: "1000000" }, seed: { type: "string", default: "capstan" } }
})

/** Each process dies a few writes after the one before it, so most crashes strike during a recovery. */
const crashing = Arbitrary.map(
  Arbitrary.array(Arbitrary.schema(Schema.Literals([0, 1, 2, 3, 4, 5, 6, 7])), { minLength: 300, maxLength: 300 }),
  (choices) => {
    let at = -1
    return choices.map((choice): Fault => ({
      kind: "crash",
      at: (at += choice < 4 ? 1 : choice >> 1),
      when: choice % 2 ? "before" : "after"
    }))
  }
)

const total = { runs: 0, turns: 0, crashes: 0, otherFaults: 0 }
for (let batch = 0; total.crashes < Number(values.crashes); batch++) {
  // Every sixth batch has the default mix of all faults.
  const options = { seed: `${values.seed} ${batch}`, runs: 50, ...(batch % 6 > 0 && { faults: crashing }) }
  const result = await Effect.runPromise(Effect.result(Test.check(own, options)))
  if (Result.isFailure(result)) {
    console.error(`${result.failure.message}\n\n${JSON.stringify(result.failure.run.scenario)}`)
    process.exit(1)
  }
  const { crash = 0, ...others } = result.success.faults
  total.runs += result.success.runs
  total.turns += result.success.turns
  total.crashes += crash
  total.otherFaults += Object.values(others).reduce((sum, count) => sum + count, 0)
  console.log(JSON.stringify({ ...total, seconds: Math.round(performance.now() / 1000) }))
}
