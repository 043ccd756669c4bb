import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { readdirSync, statSync } from "node:fs"
import { join } from "node:path"
import type { Benchmark } from "../Benchmark.ts"

const textOf = (turn: number) => Array.from({ length: 40 }, (_, word) => `w${(turn * 40 + word) % 5003}`).join(" ")

export const disk = (backend: string, key: string): Benchmark => ({
  title: `size of the closed ${backend} store after a search, by the turns of its one session`,
  unit: "KiB",
  better: "lower",
  subjects: ["100", "1000"],
  rivals: ["100"],
  ratios: { [key]: { subject: "1000", target: 10.5 } },
  measure: async (subject, { folder }) => {
    const { id, runtime, say, storeIn } = await import("../sessions.ts")
    const { Tapes } = await import("../../src/tape/index.ts")
    const turns = Number(subject)
    await Effect.gen(function* () {
      for (let turn = 0; turn < turns; turn++) yield* say(textOf(turn))
      const replies = yield* Tapes.search("messages", { ...id, limit: Infinity })
      if (replies.length < turns) throw new Error("Some turns were not stored.")
    }).pipe(Effect.provide(Layer.provide(runtime, storeIn(backend, folder))), Effect.runPromise)
    const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((each) => each.isFile())
    return files.reduce((sum, { parentPath, name }) => sum + statSync(join(parentPath, name)).size, 0) / 1024
  }
})
