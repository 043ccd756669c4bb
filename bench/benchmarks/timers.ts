/** What pending timers cost a router, and how late it fires them. */
import type { Benchmark } from "../Benchmark.ts"

const load = () =>
  Promise.all([
    import("effect/Effect"),
    import("effect/Layer"),
    import("../../src/channel/index.ts"),
    import("../../src/tape/index.ts"),
    import("../sessions.ts")
  ])

const YEAR = 365 * 86_400_000

/** Sets one timer in each of many sessions. */
const setMany = async (folder: string, count: number, prefix: string, timeOf: (index: number) => number) => {
  const [Effect, , { Timers }, , { storeIn }] = await load()
  const set = (index: number) => Timers.add({ session: prefix + index, message: "Now", at: timeOf(index) })
  const setting = Effect.forEach(Array(count).keys(), set, { concurrency: 500, discard: true })
  await Effect.runPromise(Effect.provide(setting, storeIn("sqlite", folder)))
}

export const timers: Benchmark = {
  title: "time to open SQLite, a runtime and a router, by the timers that are pending",
  unit: "ms",
  better: "lower",
  subjects: ["0", "100000"],
  rivals: ["0"],
  ratios: { timers: { subject: "100000", target: 2 } },
  second: { title: "CPU in 20 idle seconds", unit: "ms", better: "lower", ratios: {} },
  measure: async (subject, { folder }) => {
    const [Effect, Layer, { Router }, , { runtime, storeIn }] = await load()
    await setMany(folder, Number(subject), "s", (index) => Date.now() + YEAR + index)
    const opened = Effect.provide(Router.layer().pipe(Layer.provide(runtime), Layer.provide(storeIn("sqlite", folder))))
    const starts: Array<number> = []
    while (starts.length < 11) {
      const start = performance.now()
      starts.push((await Effect.runPromise(opened(Effect.sync(() => performance.now())))) - start)
    }
    const idling = Effect.gen(function* () {
      // The collector is still clearing up after the setting.
      yield* Effect.sleep("15 seconds")
      const before = process.cpuUsage()
      yield* Effect.sleep("20 seconds")
      return process.cpuUsage(before)
    })
    const { user, system } = await Effect.runPromise(opened(idling))
    return [starts.sort((a, b) => a - b)[5]!, (user + system) / 1000]
  }
}

export const punctuality: Benchmark = {
  title: "how late the turns start, at the 99th percentile, when 1,000 timers are due in a minute on SQLite",
  unit: "ms",
  better: "lower",
  subjects: ["spread", "together"],
  rivals: [],
  ratios: { punctuality: { subject: "spread", target: 1_000 } },
  measure: async (subject, { folder }) => {
    const [Effect, Layer, { Router }, { TapeStore }, { runtime, storeIn }] = await load()
    const first = Date.now() + 4_000
    const timeOf = (index: number) => first + (subject === "spread" ? index * 60 : 0)
    await setMany(folder, 1_000, "", timeOf)
    const lateness = Effect.fnUntraced(function* (index: number) {
      const read = TapeStore.use((store) => store.read({ namespace: "default", session: String(index) }, { limit: 1 }))
      const [start] = yield* read
      if (start === undefined || start.at < timeOf(index)) throw new Error(`The timer ${index} fired early, or never.`)
      return start.at - timeOf(index)
    })
    const all = await Effect.sleep(timeOf(999) + 8_000 - Date.now()).pipe(
      Effect.andThen(Effect.forEach(Array(1_000).keys(), lateness)),
      Effect.provide(Router.layer().pipe(Layer.provideMerge(runtime), Layer.provide(storeIn("sqlite", folder)))),
      Effect.runPromise
    )
    return all.sort((a, b) => a - b)[989]!
  }
}
