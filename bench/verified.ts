import { ok, strictEqual } from "node:assert"
import type { Rig } from "./Benchmark.ts"
import type { History, Open } from "./Contender.ts"
import { contenders } from "./contenders/index.ts"
import { burstOf, checksumWith, counted, countTo } from "./mock/script.ts"

/** Opens a contender, whose every turn then throws unless it sent the whole session and streamed the right answer. */
export const verified = async (open: Open, rig: Rig) => {
  const work = { turns: 0, toolCalls: 0, given: 0 }
  let additions = 0
  const contender = await open(rig, ({ a, b }) => (additions++, a + b))
  return {
    session: async (history: History = []) => {
      const ask = await contender.session(history)
      let messages = history.length
      let checksum = history.reduce((sum, { content }) => checksumWith(sum, content), 0)
      work.given += history.length
      return {
        /** A turn of this many tool steps, and one more step that answers. It gives the length of the text both ways. */
        countTo: async (calls: number, padding = "") => {
          const prompt = countTo(calls, padding)
          let answer = ""
          await ask(prompt, (delta) => (answer += delta))
          messages += 2 * (calls + 1)
          checksum = checksumWith(checksum, prompt)
          strictEqual(answer, counted(messages - 1, checksum, padding))
          checksum = checksumWith(checksum, answer)
          work.turns += 1
          work.toolCalls += calls
          return prompt.length + answer.length
        },
        /** A session's last turn, whose answer is this many chunks. */
        burstOf: async (chunks: number, expected: string) => {
          let [answer, deltas] = ["", 0]
          await ask(burstOf(chunks), (delta) => ((answer += delta), deltas++))
          ok(answer === expected, "The chunks did not all arrive, once and in order.")
          ok(deltas > 1, "The answer was not streamed.")
          work.turns += 1
        }
      }
    },
    /** Has a contender with a search index look for a word that one message has. */
    findOnce: async (word: string) => {
      if (contender.search) strictEqual(await contender.search(word), 1, `A search for ${word} went wrong.`)
    },
    close: async () => {
      strictEqual(additions, work.toolCalls, `The tool ran ${additions} times, not ${work.toolCalls}.`)
      await contender.check?.(work)
      await contender.close?.()
    }
  }
}

export const openVerified = async (name: string, rig: Rig) => verified(await contenders[name]!(), rig)
