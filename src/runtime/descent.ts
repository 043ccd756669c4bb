/** A turn that starts inside a tool call is that call's child: it is linked from the parent's tape, and bound by it. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { Call } from "../agent/Call.ts"
import type { StoreError, InvalidInput } from "../core/Errors.ts"
import type { Draft, EntryOf } from "../tape/Entry.ts"
import { statusOf } from "./end.ts"
import type { Progress } from "./Progress.ts"

/** The call that a turn started in. `isDelegated` when that call's tool is the agent, and not code that runs it. */
export interface Descent {
  readonly call: Call
  readonly isDelegated: boolean
}

/** What a child's tape says of its parent. The rights are there so that it keeps to them, whoever resumes it. */
export const parentOf = ({ call: { id, running }, isDelegated }: Descent): EntryOf<"turn_started">["parent"] => ({
  session: running.tape.id.session,
  callId: id,
  delegated: isDelegated || undefined,
  rights: running.agent.rights.length > 0 ? running.agent.rights : undefined
})

/** Records the start and the end of a child's work on its parent's tape, unless the parent has ended meanwhile. */
export const linked = <A extends { readonly status: "done" | "waiting" }, E, R>(
  progress: Progress,
  work: Effect.Effect<A, E, R>
): Effect.Effect<A, E | StoreError | InvalidInput, R> => {
  const { descent, running, outcome } = progress
  if (descent === undefined) return work
  const { id: callId, depth, running: parent } = descent.call
  const { agent, session } = progress.turn
  const record = (draft: Draft) => (parent.tape.isOpen ? parent.tape.append(draft) : Effect.void)
  const ended = (exit: Exit.Exit<A, E>) => {
    const status = statusOf(exit)
    const isAwaited = status === "waiting" && descent.isDelegated && depth === 0
    const pending = isAwaited ? outcome.final?.pending.map((each) => ({ agent, ...each })) : undefined
    const { total: spent } = running.meter
    const ending = record({ kind: "child_ended", callId, session, turn: progress.turn.id, status, spent, pending })
    return Exit.isSuccess(exit) ? ending : Effect.ignore(ending)
  }
  const delegated = descent.isDelegated || undefined
  return Effect.andThen(
    record({ kind: "child_started", callId, session, agent, delegated }),
    Effect.onExit(work, ended)
  )
}
