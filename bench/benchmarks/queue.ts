/** Long messages that wait behind a turn which does not end. */
import type { Benchmark } from "../Benchmark.ts"

const MESSAGE = "word ".repeat(200_000)

export const queue: Benchmark = {
  title: "CPU to queue one message of 1 MB on SQLite, by how many are queued",
  unit: "ms",
  better: "lower",
  subjects: ["10", "100"],
  rivals: ["10"],
  ratios: { queue: { subject: "100", target: 1.5 } },
  second: { title: "time to refuse one more", unit: "ms", better: "lower", ratios: {} },
  measure: async (subject, { folder }) => {
    const [Effect, Layer, { Capstan, Plugin }, { Router }, { Demo }, { storeIn }] = await Promise.all([
      import("effect/Effect"),
      import("effect/Layer"),
      import("../../src/index.ts"),
      import("../../src/channel/index.ts"),
      import("../../src/provider/index.ts"),
      import("../sessions.ts")
    ])
    const count = Number(subject)
    const waiting = Plugin.make("waiting").loadState("wait", () => Effect.never)
    const layer = Router.layer({ limits: { queue: count } }).pipe(
      Layer.provide(Capstan.layer({ plugins: [waiting] })),
      Layer.provide([Demo.layer(), storeIn("sqlite", folder)])
    )
    return Effect.gen(function* () {
      const router = yield* Router
      const submit = (session: string) => router.submit(MESSAGE, { session })
      for (let sent = 0; sent < 10; sent++) yield* submit("warm-up")
      yield* submit("s")
      const before = process.cpuUsage()
      for (let sent = 0; sent < count; sent++) yield* submit("s")
      const { user, system } = process.cpuUsage(before)

      const refusals: Array<number> = []
      while (refusals.length < 21) {
        const start = performance.now()
        const refusal = yield* Effect.flip(submit("s"))
        if (refusal._tag !== "Busy") return yield* refusal
        refusals.push(performance.now() - start)
      }
      return [(user + system) / 1000 / count, refusals.sort((a, b) => a - b)[10]!] as const
    }).pipe(Effect.provide(layer), Effect.runPromise)
  }
}
