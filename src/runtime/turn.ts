/** One inbound, taken through every stage. */
import * as Arr from "effect/Array"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Stream from "effect/Stream"
import type { Running } from "../agent/Mounted.ts"
import * as Envelope from "../core/Envelope.ts"
import { InvalidInput, StageError } from "../core/Errors.ts"
import type { StreamEvent } from "../core/StreamEvent.ts"
import type { TurnResult } from "../core/TurnResult.ts"
import { BuildPrompt } from "../stage/BuildPrompt.ts"
import { DispatchOutbound } from "../stage/DispatchOutbound.ts"
import type { Emit } from "../stage/emitting.ts"
import { LoadState } from "../stage/LoadState.ts"
import { RenderOutbound } from "../stage/RenderOutbound.ts"
import { ResolveSession } from "../stage/ResolveSession.ts"
import { RunModel, type RunModelInput } from "../stage/RunModel.ts"
import { SaveState } from "../stage/SaveState.ts"
import { Turn } from "../stage/Turn.ts"
import type { HeldTape } from "../tape/Tape.ts"
import type { Outcome } from "./Outcome.ts"
import type { ForSession } from "./packs.ts"
import { type InSession, statusOf } from "./session.ts"

/** A turn in progress. `turn` gains its session and its tape on the way; `stage` is where it has got to. */
export interface Progress {
  turn: Turn["Service"]
  readonly running: Running
  stage: string
  readonly outcome: Outcome
  readonly emit: Emit<StreamEvent> | undefined
}

export const takeTurn = Effect.fnUntraced(function* (forSession: ForSession, inSession: InSession, progress: Progress) {
  const { running } = progress
  const { id, envelope, namespace, caller, state } = progress.turn
  const run = <I, O, E>(stage: { stageName: string; run: (input: I) => Effect.Effect<O, E, Turn> }, input: I) =>
    Effect.suspend(() => {
      progress.stage = stage.stageName
      return Effect.provideService(stage.run(input), Turn, progress.turn)
    })

  const sessionId = yield* run(ResolveSession, { envelope })
  if (typeof sessionId !== "string" || sessionId === "") {
    return yield* new InvalidInput({ message: "ResolveSession must give a session id that is text, and not empty." })
  }
  progress.turn = { ...progress.turn, sessionId }
  progress.stage = "TapeStore"

  const onTape = Effect.gen(function* () {
    const loaded = yield* run(LoadState, { envelope, sessionId })
    for (const [key, value] of Object.entries(loaded)) state.set(key, value)
    const built = yield* run(BuildPrompt, { envelope, sessionId, state })
    const prompt = built?.length ? built : Envelope.content(envelope)
    const { status } = yield* Effect.onExit(runModel(progress, { prompt, sessionId, state }), (exit) => {
      const input = { envelope, sessionId, state, output: progress.outcome.output, status: statusOf(exit) } as const
      return Exit.isSuccess(exit)
        ? run(SaveState, input)
        : logFailure(Effect.provideService(SaveState.run(input), Turn, progress.turn))
    })
    return { prompt, status }
  })

  const send = Effect.fnUntraced(function* ({ prompt, status }: Effect.Success<typeof onTape>) {
    const { output, usage, final } = progress.outcome
    const outbounds = yield* run(RenderOutbound, { envelope, sessionId, state, output, rendered: [] })
    for (const outbound of outbounds) yield* run(DispatchOutbound, { outbound })
    const pending = final?.pending ?? []
    const result: TurnResult = {
      namespace,
      sessionId,
      turnId: id,
      status,
      prompt,
      output,
      outbounds,
      state,
      usage,
      pending
    }
    return result
  })

  const hold = (tape: HeldTape) =>
    Effect.flatMap(forSession(tape.id), (agent) => {
      progress.turn = { ...progress.turn, tape }
      Object.assign(running, { agent, tape })
      return onTape
    })

  const { name: agent, identity } = running.agent
  return yield* inSession({ namespace, session: sessionId }, { turn: id, agent, identity, caller }, hold, send)
})

const runModel = Effect.fnUntraced(function* (progress: Progress, input: RunModelInput) {
  const { outcome, emit } = progress
  progress.stage = RunModel.stageName
  yield* Stream.runForEachArray(RunModel.run(input), (events) => {
    const live = events.filter(outcome.take)
    return emit !== undefined && Arr.isArrayNonEmpty(live) ? emit(live) : Effect.void
  }).pipe(Effect.provideService(Turn, progress.turn))
  if (outcome.error !== undefined)
    return yield* new StageError({ stage: RunModel.stageName, message: outcome.error.message })
  return { status: outcome.final?.status === "waiting" ? "waiting" : "done" } as const
})

/** The model stage's own failure is the one that the caller gets. */
const logFailure = Effect.catchCause((cause: Cause.Cause<unknown>) =>
  Effect.logWarning("SaveState failed after the turn had.", cause)
)
