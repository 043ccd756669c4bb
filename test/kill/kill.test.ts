import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { POINTS, round, WAYS } from "./round.ts"

describe.skipIf(process.platform === "win32").concurrent("kill -9", () => {
  it.live.each([
    ["sqlite", 6],
    ["jsonl", 3]
  ])(
    "on %s loses nothing, repeats nothing, and the session goes on",
    ([backend, seed]) =>
      Effect.gen(function* () {
        const { problems, tally } = yield* round({ backend, seed, kills: 15 })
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
