import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { trial } from "../../scripts/cluster/trial.ts"
import { FROM_SOURCE } from "../prelinked/flags.ts"
import { DATABASE_URL } from "../tape/stores.ts"

it.live.skipIf(!DATABASE_URL)(
  "under load, a runner is killed, one is frozen and woken, one joins, and Postgres crashes (needs CAPSTAN_TEST_DATABASE_URL)",
  () =>
    Effect.gen(function* () {
      const found = yield* trial({
        sessions: 16,
        quietTurns: 0,
        failoverPause: 1500,
        nodeFlags: FROM_SOURCE,
        log: () => {}
      })
      const { accepted: answered } = found
      expect(found).toMatchObject({ answered, duplicates: 0, repeatedSideEffects: 0, staleWrites: 0, problems: [] })
      expect(found.resumedTurns).toBeGreaterThanOrEqual(2)
    }),
  240_000
)
