import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Stream from "effect/Stream"
import type { Benchmark } from "../Benchmark.ts"

const OPENINGS = 40

export const open = (backend: string, key: string): Benchmark => ({
  title: `time to open the ${backend} store and a runtime and take one turn, by the entries behind the last anchor`,
  unit: "ms",
  better: "lower",
  subjects: ["1000", "100000"],
  rivals: ["1000"],
  ratios: { [key]: { subject: "100000", target: 2 } },
  measure: async (subject, { folder }) => {
    const { grow, handOff, id, runtime, say, storeIn } = await import("../sessions.ts")
    const { Tapes } = await import("../../src/tape/index.ts")
    const store = storeIn(backend, folder)
    const run = Effect.runPromise

    // Both sizes are made in memory, so that both processes are as warm. An import spares a sync for each commit.
    const exportOf = (entries: number) =>
      run(Effect.provide(Effect.andThen(grow(entries), Stream.runCollect(Tapes.export(id))), runtime))
    const exports = { 1000: await exportOf(1000), 100000: await exportOf(100_000) }
    const lines = exports[subject === "1000" ? 1000 : 100000]
    const { length } = await run(Effect.provide(Tapes.import(Stream.fromIterable(lines), id), store))
    if (length < Number(subject)) throw new Error("The tape is too short.")

    const times: Array<number> = []
    while (times.length < 2 * OPENINGS) {
      const start = performance.now()
      const { output } = await run(Effect.provide(say("And now?"), Layer.provide(runtime, store)))
      times.push(performance.now() - start)
      if (output !== "2 messages") throw new Error(`The model was sent ${output}, not the summary and the prompt.`)
      await run(Effect.provide(handOff, store))
    }
    return times.slice(OPENINGS).sort((a, b) => a - b)[OPENINGS / 2]!
  }
})
