/** Leaves a tape whole, however an attempt at a turn ends. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { type Attempt, statusOf } from "../../agent/Attempt.ts"
import { handingOff } from "../../agent/handoff.ts"
import { cancelled, closing, outcomeUnknown } from "../../agent/tools/results.ts"
import { isAsking, viewOf } from "../../agent/View.ts"
import { clip } from "../../core/text/clip.ts"
import { errorJson } from "../../core/Errors.ts"
import { MAX_CONTENT } from "../../core/sizes.ts"
import type { StreamEvent } from "../../core/StreamEvent.ts"
import type { Emit } from "../../stage/emitting.ts"
import type { Draft } from "../../tape/Entry.ts"
import { awaitedIn, delegateOf, lastTurn, pendingIn, promptOf, type RecordedTurn, repliedIn } from "../../tape/turns.ts"
import type { Begun } from "./begin.ts"
import { asRaised, during, type StageFailure, STORE } from "./failure.ts"
import type { TurnRequest } from "./findTurn.ts"
import type { TurnAnswer } from "./runModel.ts"
import { labelsIn, newLabels } from "../../tape/context/labels.ts"

type Ending = Exit.Exit<TurnAnswer, unknown>

const end = (attempt: Attempt, exit: Ending) => {
  const {
    tape,
    meter,
    turn: { id: turn }
  } = attempt
  const handedTo = Exit.isSuccess(exit) ? attempt.loop.handedTo : undefined
  if (handedTo !== undefined) {
    const ended = { kind: "turn_ended", turn, status: "interrupted", elapsedMs: meter.elapsed, handedTo } as const
    return tape.append(...closing(viewOf(tape.entries), cancelled), ...handingOff(attempt, handedTo), ended)
  }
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
  const { output, truncated } = Exit.isSuccess(exit) ? exit.value : {}
  const isRecorded = output === (isOwn ? repliedIn(view.entries) : "")
  const ending = tape.append(...results, {
    kind: "turn_ended",
    turn,
    status,
    elapsedMs: (status !== "done" && meter.elapsed) || undefined,
    error: error && { ...error, message: clip(error.message, MAX_CONTENT) },
    output: isRecorded ? undefined : output,
    answeredBy: status === "done" ? attempt.loop.answeredBy : undefined,
    truncated: (status === "done" && truncated) || undefined
  })
  // The first error is the one to report, and the next turn ends this one if it must.
  return Exit.isSuccess(exit) ? ending : Effect.ignore(ending)
}

/** Records the start and the end of a child's work on its parent's tape, unless the parent has ended meanwhile. */
const linkedToParent = <E, R>({ parent, meter, turn, tape: own }: Attempt, work: Effect.Effect<TurnAnswer, E, R>) => {
  if (parent === undefined) return work
  const {
    id: callId,
    depth,
    isDelegated,
    attempt: { tape }
  } = parent
  const { agent, session } = turn
  const record = (...drafts: Array<Draft>) => (tape.isOpen ? tape.append(...drafts) : Effect.void)
  const ended = (exit: Ending) => {
    const status = statusOf(asRaised(exit))
    const isAwaited = Exit.isSuccess(exit) && status === "waiting" && isDelegated && depth === 0
    const pending = isAwaited
      ? awaitedIn(lastTurn(own.entries)?.entries ?? []).map((each) => ({ agent, ...each }))
      : undefined
    const read = newLabels(labelsIn(tape.entries), labelsIn(own.entries))
    const ending = record(...read, {
      kind: "child_ended",
      callId,
      session,
      turn: turn.id,
      status,
      spent: meter.total,
      pending
    })
    return Exit.isSuccess(exit) ? ending : Effect.ignore(ending)
  }
  const delegated = isDelegated || undefined
  return Effect.andThen(
    record({ kind: "child_started", callId, session, agent, delegated }),
    Effect.onExit(work, ended)
  )
}

/** The answer of a turn that is over. Its text is streamed again. */
const recordedResult = Effect.fnUntraced(function* (
  { entries, end }: RecordedTurn,
  emit: Emit<StreamEvent> | undefined
) {
  const status = end?.status === "waiting" ? "waiting" : "done"
  const output = end?.output ?? repliedIn(entries)
  if (emit !== undefined && status === "done" && output !== "") yield* emit([{ kind: "text", delta: output }])
  const prompt = promptOf(entries)?.content ?? ""
  return {
    status,
    prompt,
    output,
    pending: pendingIn(entries),
    truncated: end?.truncated === true
  } satisfies TurnAnswer
})

/** A child's answer goes to its parent alone. One in the background tells its channel when it needs a person. */
export const isForParent = ({ parent, turn }: Attempt, { pending }: TurnAnswer) =>
  parent === undefined ? turn.parent !== undefined && pending.length === 0 : parent.isDelegated

/** Whether a crash must not lose the reply: someone can ask for this turn again, and no inbox item stands for it. */
const isReplyDurable = ({ earlier }: Begun, { key, item, sendsAgain, outlet, ready }: TurnRequest) =>
  (key ?? earlier) !== undefined && item === undefined && !sendsAgain && (ready.dispatches || outlet?.() !== undefined)

/** Runs an attempt's stages, and records how they ended. A turn that is over runs none, and gives what it recorded. */
export const recorded = (begun: Begun, request: TurnRequest, stages: Effect.Effect<TurnAnswer, StageFailure>) => {
  const { attempt, earlier, hold, isOver, packs, reply } = begun
  const setTimers = Effect.suspend(() => {
    const turn = !attempt.parent?.isDelegated && lastTurn(attempt.tape.entries)
    return turn ? hold.setTimers(turn) : Effect.void
  })
  // A wait outlasts its turn's failure, and that failure is the error to report.
  const timed = Effect.tapError(stages, () => Effect.ignore(setTimers, { log: true }))
  const expectReply = Effect.fnUntraced(function* (answer: TurnAnswer) {
    if (attempt.loop.handedTo !== undefined) return
    if (answer.status === "waiting") yield* setTimers
    if (!isForParent(attempt, answer)) yield* hold.expectReply(reply, isReplyDurable(begun, request))
  })
  const work: Effect.Effect<TurnAnswer, unknown> =
    earlier !== undefined && isOver
      ? recordedResult(earlier, request.emit)
      : Effect.onExit(Effect.tap(Effect.andThen(packs, timed), expectReply), (exit) => end(attempt, asRaised(exit)))
  return during(attempt, STORE, linkedToParent(attempt, work))
}
