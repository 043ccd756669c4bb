import { strictEqual } from "node:assert"
import type { Rig } from "./Benchmark.ts"
import { contenders } from "./contenders/index.ts"
import { counted, countTo } from "./mock/script.ts"

/** Opens a contender, whose every turn then throws unless it ran each tool call and streamed the right answer. */
export const openVerified = async (name: string, rig: Rig) => {
  const open = await contenders[name]!()
  const work = { turns: 0, toolCalls: 0 }
  let additions = 0
  const contender = await open(rig, ({ a, b }) => (additions++, a + b))
  return {
    session: () => {
      const ask = contender.session()
      let messages = 0
      return {
        /** A turn of this many tool steps, and one more step that answers. */
        countTo: async (calls: number) => {
          let answer = ""
          await ask(countTo(calls), (delta) => (answer += delta))
          messages += 2 * (calls + 1)
          strictEqual(answer, counted(calls, messages - 1))
          work.turns += 1
          work.toolCalls += calls
        }
      }
    },
    close: async () => {
      strictEqual(additions, work.toolCalls, `The tool ran ${additions} times, not ${work.toolCalls}.`)
      await contender.close?.(work)
    }
  }
}
