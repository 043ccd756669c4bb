/** Puts a turn's answer to the guards that judge finishing, and to a person if they ask. */
import * as Effect from "effect/Effect"
import { approvalsOf, FINISHING } from "../tape/turns.ts"
import { approve } from "./approval.ts"
import { judge } from "./Guard.ts"
import type { Running } from "./Mounted.ts"
import type { View } from "./View.ts"

/** Gives what stands in the way of finishing, as a denial or a wait, or nothing. */
export const objectionTo = Effect.fnUntraced(function* ({ agent, tape }: Running, view: View, text: string) {
  if (agent.guards.finish.length === 0) return undefined
  const { denial, asks } = yield* judge(agent.guards.finish, { kind: "finish", text }, agent.limits.guardTimeout)
  if (denial !== undefined) return { status: "denied", content: denial } as const
  const isAwaited = approvalsOf(view.entries).some(({ request, answer }) => request.callId === FINISHING && !answer)
  if (isAwaited) return { status: "waiting", content: "" } as const
  return yield* approve(
    tape,
    { id: FINISHING, depth: 0, hasAsked: true },
    { name: "finish", arguments: { text } },
    asks
  )
})
