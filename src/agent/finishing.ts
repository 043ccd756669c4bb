/** Puts a turn's answer to the guards that judge finishing, and to a person if they ask. */
import * as Effect from "effect/Effect"
import { AbortTurn } from "../core/Errors.ts"
import { approvalsOf, FINISHING } from "../tape/turns.ts"
import { approve } from "./approval.ts"
import { judge } from "./Guard.ts"
import type { Running } from "./Mounted.ts"
import { misfit } from "./output.ts"
import type { View } from "./View.ts"

/** Gives what stands in the way of finishing, as a denial or a wait, or nothing. */
export const objectionTo = Effect.fnUntraced(function* (running: Running, view: View, text: string) {
  const { agent } = running
  if (agent.guards.finish.length === 0) return undefined
  const { denial, asks } = yield* judge(agent.guards.finish, { kind: "finish", text }, agent.limits.guardTimeout)
  if (denial !== undefined) {
    agent.metrics.finishDenied()
    return { status: "denied", content: denial } as const
  }
  const isAwaited = approvalsOf(view.entries).some(({ callId, answer }) => callId === FINISHING && !answer)
  if (isAwaited) return { status: "waiting", content: "" } as const
  return yield* approve(
    running,
    { id: FINISHING, depth: 0, hasAsked: true },
    { name: "finish", arguments: { text } },
    asks
  )
})

/** An answer that did not come from the loop cannot be sent back to the model, so any objection fails the turn. */
export const checkOutput = Effect.fnUntraced(function* ({ agent, cleared }: Running, text: string) {
  if (cleared === text) return
  if (agent.output !== undefined)
    yield* Effect.mapError(agent.output.decode(text), (error) => misfit(agent.name, error))
  const { denial, asks } = yield* judge(agent.guards.finish, { kind: "finish", text }, agent.limits.guardTimeout)
  if (denial !== undefined) agent.metrics.finishDenied()
  const message =
    denial ?? (asks[0] && `The guard "${asks[0].guard}" asks for approval, which only the agent loop can wait for.`)
  if (message !== undefined) return yield* new AbortTurn({ message })
})
