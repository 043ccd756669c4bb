import type { Benchmark } from "../Benchmark.ts"
import { contenders, peers } from "../contenders/index.ts"
import { meanCpuMillis } from "../cpu.ts"
import { openVerified } from "../verified.ts"

const TOOL_STEPS = 20
const TURNS = 25

export const step: Benchmark = {
  title: `client CPU for a step, in a turn of ${TOOL_STEPS} tool steps and an answer`,
  unit: "ms",
  better: "lower",
  subjects: Object.keys(contenders),
  rivals: Object.keys(peers),
  floor: "floor",
  ratios: {
    step: { subject: "capstan-memory", target: 0.5 },
    stepSqlite: { subject: "capstan-sqlite", target: 0.6 }
  },
  measure: async (subject, rig) => {
    const contender = await openVerified(subject, rig)
    const turn = () => contender.session().countTo(TOOL_STEPS)
    await meanCpuMillis(TURNS, turn) // Warms up.
    const millis = await meanCpuMillis(TURNS, turn)
    await contender.close()
    return millis / (TOOL_STEPS + 1)
  }
}
