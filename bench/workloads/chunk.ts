import type { Benchmark } from "../Benchmark.ts"
import { meanCpuMillis } from "../cpu.ts"
import { burst } from "../mock/script.ts"
import { everyoneAnd, partsOf } from "../subjects.ts"
import { openVerified } from "../verified.ts"

const CHUNKS = 10_000
const TURNS = 4

export const chunk: Benchmark = {
  title: `client CPU for a streamed chunk, in a burst of ${CHUNKS}`,
  unit: "µs",
  better: "lower",
  ...everyoneAnd("capstan-memory"),
  ratios: { chunk: { subject: "capstan-memory", target: 0.3 } },
  measure: async (subject, rig) => {
    const { name, scale } = partsOf(subject)
    const contender = await openVerified(name, rig)
    const chunks = CHUNKS * scale
    const answer = burst(chunks).join("")
    const turn = async () => (await contender.session()).burstOf(chunks, answer)
    const turns = Math.ceil(TURNS / scale)
    await meanCpuMillis(turns, turn) // Warms up.
    const millis = await meanCpuMillis(turns, turn)
    await contender.close()
    return (1000 * millis) / chunks
  }
}
