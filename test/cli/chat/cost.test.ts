import { Effect } from "effect"
import { expect, it } from "vitest"
import { chargedIn } from "../../../src/cli/chat/cost.ts"
import { nothingSpent } from "../../../src/core/Spent.ts"

it("a child that still waits in a later turn has spent what it had", () => {
  const spent = { ...nothingSpent, steps: 1, tokens: 30, cost: 0.5 }
  const ended = { kind: "child_ended", callId: "c", session: "s/c", turn: "t", status: "waiting" }
  const entries = [spent, nothingSpent].map((spent) => ({ ...ended, spent }))
  expect(Effect.runSync(chargedIn({ namespace: "default", session: "s" }, entries))).toEqual([["children", spent]])
})
