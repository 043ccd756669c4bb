import type { Benchmark } from "../Benchmark.ts"

const OPENINGS = 20

export const open = (backend: string, key: string): Benchmark => ({
  title: `time to open the ${backend} store and a runtime and take one turn, by the entries behind the last anchor`,
  unit: "ms",
  better: "lower",
  subjects: ["1000", "100000"],
  rivals: ["1000"],
  ratios: { [key]: { subject: "100000", target: 2 } },
  measure: async (subject, { folder }) => {
    const [Effect, Layer] = await Promise.all([import("effect/Effect"), import("effect/Layer")])
    const { grow, handOff, runtime, say, storeIn } = await import("../sessions.ts")
    const store = storeIn(backend, folder)
    const run = Effect.runPromise
    await run(Effect.provide(grow(Number(subject)), Layer.provide(runtime, store)))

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
