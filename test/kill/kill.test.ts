import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { lacks, POSTGRES } from "../tape/stores.ts"
import { POINTS, round, WAYS } from "./round.ts"

describe.skipIf(process.platform === "win32").concurrent("kill -9", () => {
  const plans = [
    { backend: "sqlite", seed: 6 },
    { backend: "jsonl", seed: 3 },
    { backend: POSTGRES, seed: 6, storeOptions: { leaseTimeout: 100 } }
  ]
  for (const plan of plans)
    it.live.skipIf(lacks(plan.backend))(
      `on ${plan.backend} loses nothing, repeats nothing, and the session goes on`,
      () =>
        Effect.gen(function* () {
          const { problems, tally } = yield* round({ ...plan, kills: 15 })
          expect(problems).toEqual([])
          const covered = [
            ...Object.keys(POINTS).map((point) => `killed ${point}`),
            ...WAYS.map((way) => `carried on by ${way}`),
            "approvals answered by a later process",
            "old keys sent again",
            "compactions",
            "outcomes unknown"
          ]
          expect(covered.filter((name) => !tally[name])).toEqual([])
        }),
      180_000
    )

  it.live.each([
    ["changes what it stores", "lost entry", 0],
    ["forgets its state", "lost state", 0],
    ["records a second start", "broken law", 0],
    ["takes no message", "wrong answer", 0],
    ["calls a payment idempotent", "repeated side effect", 1],
    ["changes its prompt", "refused request", 1]
  ])("a runtime that %s is caught: %s", ([fault, problem, kills]) =>
    Effect.gen(function* () {
      const plan = { backend: "sqlite", seed: "faults", points: ["after a side effect"], ways: ["resume"] }
      const { problems } = yield* round({ ...plan, fault, kills })
      expect(problems).toContainEqual(expect.stringContaining(`${problem}:`))
    })
  )
})
