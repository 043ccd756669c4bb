import type { Benchmark } from "../Benchmark.ts"
import { bytesIn } from "../bytesIn.ts"

const textOf = (turn: number) => Array.from({ length: 40 }, (_, word) => `w${(turn * 40 + word) % 5003}`).join(" ")

export const growth = (backend: string, key: string): Benchmark => ({
  title: `size of the closed ${backend} store after a search, by the turns of its one session`,
  unit: "KiB",
  better: "lower",
  subjects: ["100", "1000"],
  rivals: ["100"],
  ratios: { [key]: { subject: "1000", target: 10.5 } },
  measure: async (subject, { folder }) => {
    const [Effect, Layer] = await Promise.all([import("effect/Effect"), import("effect/Layer")])
    const { id, runtime, say, storeIn } = await import("../sessions.ts")
    const { Tapes } = await import("../../src/tape/index.ts")
    const turns = Number(subject)
    await Effect.gen(function* () {
      for (let turn = 0; turn < turns; turn++) yield* say(textOf(turn))
      const replies = yield* Tapes.search("messages", { ...id, limit: Infinity })
      if (replies.length < turns) throw new Error("Some turns were not stored.")
    }).pipe(Effect.provide(Layer.provide(runtime, storeIn(backend, folder))), Effect.runPromise)
    return bytesIn(folder) / 1024
  }
})
