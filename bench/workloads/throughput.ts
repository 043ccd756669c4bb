import type { Benchmark } from "../Benchmark.ts"
import { everyoneAnd, partsOf } from "../subjects.ts"
import { openVerified } from "../verified.ts"

const SESSIONS = 500
const TOOL_STEPS = 3

export const throughput: Benchmark = {
  title: `${SESSIONS} sessions at once, each with a turn of ${TOOL_STEPS} tool steps and an answer`,
  unit: "turns/s",
  better: "higher",
  ...everyoneAnd("capstan-memory", "capstan-sqlite"),
  ratios: {
    throughput: { subject: "capstan-memory", target: 2.2 },
    throughputSqlite: { subject: "capstan-sqlite", target: 1.8 }
  },
  second: {
    title: "the peak resident memory of those processes",
    unit: "MiB",
    better: "lower",
    isTotal: true,
    ratios: { memory: { subject: "capstan-memory", target: 0.7 } }
  },
  measure: async (subject, rig) => {
    const { name, scale } = partsOf(subject)
    const contender = await openVerified(name, rig)
    const turnsASecond = async (length: number) => {
      const start = performance.now()
      await Promise.all(Array.from({ length }, async () => (await contender.session()).countTo(TOOL_STEPS)))
      return (1000 * length) / (performance.now() - start)
    }
    for (const few of [1, 20]) await turnsASecond(few) // Warms up.
    const figures = [await turnsASecond(SESSIONS * scale), process.resourceUsage().maxRSS / 1024] as const
    await contender.close()
    return figures
  }
}
