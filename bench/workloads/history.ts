import type { Benchmark } from "../Benchmark.ts"
import type { History } from "../Contender.ts"
import { meanCpuMillis } from "../cpu.ts"
import { prose } from "../mock/script.ts"
import { everyoneAnd, partsOf } from "../subjects.ts"
import { openVerified } from "../verified.ts"

const MESSAGES = 1000
const SESSIONS = 5
const TURNS = 5

export const history: Benchmark = {
  title: `client CPU for a turn on a session that holds ${MESSAGES} messages`,
  unit: "ms",
  better: "lower",
  isTotal: true,
  ...everyoneAnd("capstan-sqlite"),
  ratios: { history: { subject: "capstan-sqlite", target: 0.5 } },
  measure: async (subject, rig) => {
    const { name, scale } = partsOf(subject)
    const contender = await openVerified(name, rig)
    const given: History = Array.from({ length: MESSAGES * scale }, (_, at) => ({
      role: at % 2 === 0 ? "user" : "assistant",
      // Mastra would trim a leading space.
      content: prose(at).replace(" ", "m")
    }))
    const sessions = scale === 1 ? SESSIONS : 2
    const meanOverSessions = async () => {
      let millis = 0
      for (let done = 0; done < sessions; done++) {
        const session = await contender.session(given)
        await session.countTo(0)
        millis += await meanCpuMillis(TURNS, () => session.countTo(0))
      }
      return millis / sessions
    }
    await meanOverSessions() // Warms up.
    const millis = await meanOverSessions()
    await contender.close()
    return millis
  }
}
