/** Questions whose cost must not follow the size of the store, and a check whose cost must follow it no faster. */
import { setFlagsFromString } from "node:v8"
import { runInNewContext } from "node:vm"
import type { Benchmark } from "../Benchmark.ts"

const load = () =>
  Promise.all([
    import("effect/Effect"),
    import("effect/Layer"),
    import("../sessions.ts"),
    import("../../src/tape/index.ts")
  ])

/** The first turn of every tenth session has asked, and has had its answer. */
const ANSWERED = [
  { kind: "approval_requested", id: "q", callId: "c", name: "pay", arguments: {}, reason: "Money", guards: [] },
  { kind: "approval_answered", id: "q", approved: true }
]

export const approvals: Benchmark = {
  title: "time of GET /approvals with none pending, by the sessions in the SQLite store",
  unit: "ms",
  better: "lower",
  subjects: ["500", "50000"],
  rivals: [],
  ratios: { approvals: { subject: "50000", target: 50 } },
  measure: async (subject, { folder }) => {
    const [Effect, , { id, say }, { TapeStore }] = await load()
    const { gatewayIn, timeOf } = await import("../gateway.ts")
    return Effect.gen(function* () {
      yield* say("Where is my order?")
      const store = yield* TapeStore
      const [start, ...rest] = yield* store.read(id)
      const copy = Effect.fnUntraced(function* (index: number) {
        const drafts = [...(index % 10 === 0 ? ANSWERED : []), ...rest]
        const entries = drafts.map((draft, place) => ({ ...draft, position: place + 1, at: index }))
        yield* store.append(yield* store.acquire({ ...id, session: `s${index}` }), [start!, ...entries])
      }, Effect.scoped)
      yield* Effect.forEach(Array(Number(subject) - 1).keys(), copy, { concurrency: 500, discard: true })
      return (yield* timeOf("/approvals", '{"approvals":[]}')).median
    }).pipe(Effect.provide(gatewayIn(folder)), Effect.runPromise)
  }
}

export const sessions: Benchmark = {
  title: "time of GET /sessions after a turn, by the entries of the one session in the SQLite store",
  unit: "ms",
  better: "lower",
  subjects: ["1000", "100000"],
  rivals: ["1000"],
  ratios: { sessions: { subject: "100000", target: 2 } },
  second: { title: "time of a process's first GET /sessions", unit: "ms", better: "lower", ratios: {} },
  measure: async (subject, { folder }) => {
    const [Effect, , { grow, say }] = await load()
    const { gatewayIn, timeOf } = await import("../gateway.ts")
    const { first, median } = await grow(Number(subject)).pipe(
      Effect.andThen(timeOf("/sessions", '"title":"Where is order 0?"', say("And now?"))),
      Effect.provide(gatewayIn(folder)),
      Effect.runPromise
    )
    return [median, first]
  }
}

const heapInUse = () => {
  setFlagsFromString("--expose-gc")
  runInNewContext("gc()")
  return process.memoryUsage().heapUsed
}

export const verify: Benchmark = {
  title: "time to verify a tape with no anchor in the SQLite store, by its entries",
  unit: "ms",
  better: "lower",
  subjects: ["10000", "100000"],
  rivals: ["10000"],
  ratios: { verify: { subject: "100000", target: 12 } },
  second: { title: "memory that verifying holds at its last read", unit: "MiB", better: "lower", ratios: {} },
  measure: async (subject, { folder }) => {
    const [Effect, Layer, { grow, id, runtime, storeIn }, { Tapes, TapeStore }] = await load()
    const layer = storeIn("sqlite", folder)
    await Effect.runPromise(Effect.provide(grow(Number(subject), { anchors: false }), Layer.provide(runtime, layer)))
    return Effect.gen(function* () {
      const start = performance.now()
      const { length, violations } = yield* Tapes.verify(id)
      const millis = performance.now() - start
      if (length < Number(subject) || violations.length > 0) throw new Error("The tape is short or unsound.")

      const [store, before] = [yield* TapeStore, heapInUse()]
      let held = 0
      const read: typeof store.read = (tape, range) =>
        Effect.map(store.read(tape, range), (page) => {
          if (page.at(-1)?.position === length - 1) held = heapInUse() - before
          return page
        })
      yield* Effect.provideService(Tapes.verify(id), TapeStore, { ...store, read })
      return [millis, held / 2 ** 20] as const
    }).pipe(Effect.provide(layer), Effect.runPromise)
  }
}
