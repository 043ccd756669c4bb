/** Leaves a tape whole, however an attempt at a turn ends. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { Running } from "../agent/Mounted.ts"
import { cancelled, closing, outcomeUnknown } from "../agent/results.ts"
import { isAsking, viewOf } from "../agent/View.ts"
import { clip } from "../core/clip.ts"
import { errorJson } from "../core/Errors.ts"
import { MAX_CONTENT } from "../core/sizes.ts"
import { delegateOf, repliedIn } from "../tape/turns.ts"
import type { Outcome } from "./Outcome.ts"

type Ending = Exit.Exit<{ readonly status: "done" | "waiting" }, unknown>

/** How a turn ended, in the tape's words. */
export const statusOf = (exit: Ending) => {
  if (Exit.isSuccess(exit)) return exit.value.status
  return Cause.hasInterruptsOnly(exit.cause) ? "interrupted" : "failed"
}

export const end = ({ tape, meter }: Running, turn: string, { output, final }: Outcome, exit: Ending) => {
  const status = statusOf(exit)
  const error = Exit.isFailure(exit) && status === "failed" ? errorJson(Cause.squash(exit.cause)) : undefined
  const view = viewOf(tape.entries)
  // Approvals, given or awaited, outlast a failure, and the interruption of a resumed attempt.
  const keepsAsks =
    status === "failed" || (status === "interrupted" && view.entries.some(({ kind }) => kind === "turn_resumed"))
  // A child that was stopped can be carried on, whereas a new one would do its work again.
  const staysOpen = (id: string) =>
    status === "waiting" ||
    (isAsking(view, id) ? keepsAsks : status !== "done" && delegateOf(view.entries, id) !== undefined)
  const open = { ...view, openCalls: view.openCalls.filter(({ id }) => !staysOpen(id)) }
  // When a commit has failed, a tool may have finished with nothing to show it.
  const results = closing(open, error?.tag === "StoreError" ? outcomeUnknown : cancelled)
  const isOwn = view.entries[0]?.kind === "turn_started" && view.entries[0].turn === turn
  const isRecorded = Exit.isFailure(exit) || output === (isOwn ? repliedIn(view.entries) : "")
  const ending = tape.append(...results, {
    kind: "turn_ended",
    turn,
    status,
    elapsedMs: (status !== "done" && meter.elapsed) || undefined,
    error: error && { ...error, message: clip(error.message, MAX_CONTENT) },
    output: isRecorded ? undefined : output,
    truncated: (status === "done" && final?.truncated) || undefined
  })
  // The first error is the one to report, and the next turn ends this one if it must.
  return Exit.isSuccess(exit) ? ending : Effect.ignore(ending)
}
