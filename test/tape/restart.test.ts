import { describe, expect, it } from "@effect/vitest"
import { Deferred, Effect, Fiber } from "effect"
import { Plugin } from "effect-capstan"
import { PostgresTapeStore, Tapes } from "effect-capstan/tape"
import { startPostgres } from "../../scripts/postgres.ts"
import { id, runtimeOn } from "./sessions.ts"
import { DATABASE_URL, entries, open, POSTGRES, sqlAt, tape, write } from "./stores.ts"

describe.skipIf(!DATABASE_URL)(POSTGRES, () => {
  it.live("a restart or a crash of the server costs a retry, and no data, turn or lease", () =>
    Effect.gen(function* () {
      const server = yield* startPostgres()
      const openStore = (options) => open(PostgresTapeStore.layer({ url: server.url, ...options }))
      const [store, rival] = [yield* openStore({ leaseTimeout: "1 day" }), yield* openStore({})]
      const hasty = yield* openStore({ retryFor: 100 })

      const [begun, goOn] = yield* Effect.replicateEffect(Deferred.make(), 2)
      const pause = Plugin.make("pause").beforeToolCall("pause", () =>
        Effect.andThen(Deferred.succeed(begun, true), Deferred.await(goOn))
      )
      const [first, second] = [yield* runtimeOn(store, { plugins: [pause] }), yield* runtimeOn(rival)]
      const running = yield* Effect.tap(Effect.forkChild(first.say("echo")), Deferred.await(begun))
      const waiting = yield* Effect.forkChild(second.say("hello"))

      let acknowledged = 0
      const churn = Effect.gen(function* () {
        const key = `k${acknowledged}`
        expect(yield* store.enqueue(tape, { key, data: null })).toEqual({ status: "accepted" })
        yield* write(store, 1, {}, [key])
        acknowledged++
      })
      let isOver = false
      const writer = yield* Effect.forkChild(Effect.repeat(churn, { until: () => isOver }))

      yield* Effect.sleep(100)
      yield* server.stop("immediate")
      const error = yield* Effect.flip(hasty.read(tape))
      expect(error).toMatchObject({ reason: "unavailable", kind: "temporary" })
      expect(error.message).toBe(
        `Cannot reach postgres://${new URL(server.url).host}/postgres: the connection was refused.`
      )
      yield* server.start
      // As if the outage had outlasted the running turn's lease. Its rival must give it time to renew.
      yield* sqlAt(server.url, "UPDATE capstan_claims SET renewed = now() - interval '31 s', timeout = '30 s'")
      yield* Effect.andThen(rival.read(tape), Effect.sleep(500))
      yield* Effect.all([server.restart("fast"), Deferred.succeed(goOn, undefined)], { concurrency: 2 })

      expect((yield* Fiber.joinAll([running, waiting])).map(({ output }) => output)).toEqual(["done", "ok"])
      expect((yield* first.provide(Tapes.verify(id()))).violations).toEqual([])
      isOver = true
      yield* Fiber.join(writer)
      expect([yield* rival.read(tape), yield* rival.inbox(tape)]).toEqual([entries(0, acknowledged), []])
    })
  )
})
