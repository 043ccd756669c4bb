import type { Benchmark, Samples } from "../Benchmark.ts"
import { MIDDLEWARE } from "../contenders/index.ts"
import { meanCpuMillis } from "../cpu.ts"
import { paired, withRange } from "../statistics.ts"
import { everyoneAnd, partsOf } from "../subjects.ts"
import { openVerified } from "../verified.ts"

const TOOL_STEPS = 20
const TURNS = 25

/** Each stage's subject, and the calls to that stage in a turn. */
const wrapped = [
  { stage: "ModelCall", subject: "capstan-around-model", calls: TOOL_STEPS + 1 },
  { stage: "ToolCall", subject: "capstan-around-tool", calls: TOOL_STEPS }
]

const middlewareCosts = (samples: Samples) =>
  wrapped.flatMap(({ calls, stage, subject }) => {
    const added = paired(samples.get(subject), samples.get("capstan-memory"), (more, plain) => more - plain)
    const micros = added.map((millis) => (1000 * millis * (TOOL_STEPS + 1)) / calls / MIDDLEWARE)
    return micros.length > 0 ? [`one more middleware around ${stage} costs ${withRange(micros)} µs a call`] : []
  })

const everyone = everyoneAnd("capstan-memory", "capstan-sqlite")

export const step: Benchmark = {
  title: `client CPU for a step, in a turn of ${TOOL_STEPS} tool steps and an answer`,
  unit: "ms",
  better: "lower",
  ...everyone,
  subjects: [...everyone.subjects, ...wrapped.map(({ subject }) => subject)],
  ratios: {
    step: { subject: "capstan-memory", target: 0.35 },
    stepSqlite: { subject: "capstan-sqlite", target: 0.6 }
  },
  notes: middlewareCosts,
  measure: async (subject, rig) => {
    const { name, scale } = partsOf(subject)
    const contender = await openVerified(name, rig)
    const turn = async () => (await contender.session()).countTo(TOOL_STEPS * scale)
    const turns = Math.ceil(TURNS / scale)
    await meanCpuMillis(turns, turn) // Warms up.
    const millis = await meanCpuMillis(turns, turn)
    await contender.close()
    return millis / (TOOL_STEPS * scale + 1)
  }
}
