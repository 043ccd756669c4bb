/** One inbound, taken through every stage. */
import * as Arr from "effect/Array"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Stream from "effect/Stream"
import { checkOutput } from "../agent/finishing.ts"
import { narrowed } from "../agent/rights.ts"
import * as Envelope from "../core/Envelope.ts"
import { InvalidInput, StageError } from "../core/Errors.ts"
import type { Content } from "../core/Message.ts"
import { checkName } from "../core/names.ts"
import { tooLarge } from "../core/sizes.ts"
import type { Outlet } from "../stage/Backstage.ts"
import { BuildPrompt } from "../stage/BuildPrompt.ts"
import { DispatchOutbound, ToRouter } from "../stage/DispatchOutbound.ts"
import { LoadState } from "../stage/LoadState.ts"
import { RenderOutbound } from "../stage/RenderOutbound.ts"
import { ResolveSession } from "../stage/ResolveSession.ts"
import { RunModel, type RunModelInput } from "../stage/RunModel.ts"
import { SaveState } from "../stage/SaveState.ts"
import { Turn } from "../stage/Turn.ts"
import type { HeldTape } from "../tape/Tape.ts"
import { promptOf } from "../tape/turns.ts"
import { begin, type Wanted } from "./begin.ts"
import { linked, parentOf } from "./descent.ts"
import { end, statusOf } from "./end.ts"
import type { ForSession } from "./packs.ts"
import type { Progress } from "./Progress.ts"
import type { InSession } from "./session.ts"

export const takeTurn = Effect.fnUntraced(function* (
  progress: Progress,
  wanted: Wanted,
  forSession: ForSession,
  inSession: InSession,
  outlet: () => Outlet | undefined
) {
  const { envelope, namespace } = progress.turn
  const session = wanted.session ?? (yield* progress.run(ResolveSession, { envelope }))
  yield* checkName("session id", session)
  progress.turn = { ...progress.turn, session }
  progress.stage = "TapeStore"

  const done = yield* inSession(
    { namespace, session },
    (tape) => linked(progress, onTape(progress, wanted, forSession, tape)),
    // A child's answer goes to its parent alone.
    () => (progress.descent?.isDelegated ? Effect.succeed([]) : send(progress, outlet()))
  )
  return progress.result(done.work, done.sent ?? [])
})

/** Begins the turn on its tape, or a further attempt at it, and ends that however it goes. */
const onTape = Effect.fnUntraced(function* (
  progress: Progress,
  wanted: Wanted,
  forSession: ForSession,
  tape: HeldTape
) {
  // A pack that cannot be made fails a new turn, on its tape, and leaves an earlier one as it was.
  const packed = yield* Effect.exit(forSession(tape.id))
  const agent = Exit.isSuccess(packed)
    ? packed.value
    : wanted.position !== undefined
      ? yield* packed
      : progress.running.agent
  const parent = progress.descent && parentOf(progress.descent)
  const { earlier, isOver } = yield* begin(tape, agent, progress.turn, wanted, parent)
  if (earlier !== undefined) progress.carryOn(earlier)
  progress.running.meter.begin(progress.turn.id, earlier?.entries ?? [], yield* Clock.Clock)
  if (earlier !== undefined && isOver)
    return { ...(yield* progress.recall(earlier)), isNew: wanted.sendsAgain === true }

  const prompt = earlier && promptOf(earlier.entries)?.content
  progress.turn = { ...progress.turn, tape }
  const inherited = [...(earlier?.start.parent?.rights ?? []), ...(parent?.rights ?? [])]
  Object.assign(progress.running, { agent: narrowed(agent, inherited), tape, hasPrompt: prompt !== undefined })
  return yield* Effect.andThen(packed, attempt(progress, prompt)).pipe(
    Effect.onExit((exit) => end(progress.running, progress.turn.id, progress.outcome, exit))
  )
})

/** The stages that run while the tape is held. A prompt that is on the tape already is not built again. */
const attempt = Effect.fnUntraced(function* (progress: Progress, recorded: Content | undefined) {
  const { id, envelope, session, state } = progress.turn
  const loaded = yield* progress.run(LoadState, { envelope, session })
  for (const [key, value] of Object.entries(loaded)) state.set(key, value)

  const built = recorded ?? (yield* progress.run(BuildPrompt, { envelope, session, state }))
  const prompt = built?.length ? built : Envelope.content(envelope)
  const excess = tooLarge(prompt)
  if (excess !== undefined) return yield* new InvalidInput({ message: `The message is ${excess}.` })

  const { status } = yield* Effect.onExit(runModel(progress, { prompt, session, state }), (exit) => {
    const input = { envelope, session, state, output: progress.outcome.output, status: statusOf(exit) } as const
    if (Exit.isSuccess(exit)) return progress.run(SaveState, input)
    // The model stage's own failure is the one that the caller gets.
    return Effect.provideService(SaveState.run(input), Turn, progress.turn).pipe(
      Effect.catchCause((cause) => Effect.logWarning("SaveState failed after the turn had.", cause))
    )
  })
  return { id, prompt, status, isNew: true }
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
  if (outcome.final?.status === "waiting") return { status: "waiting" } as const
  yield* Effect.provideService(checkOutput(progress.running, outcome.output), Turn, progress.turn)
  return { status: "done" } as const
})

/** The stages that run once the tape is released. */
const send = Effect.fnUntraced(function* (progress: Progress, outlet: Outlet | undefined) {
  const { envelope, namespace, session, state } = progress.turn
  const { output, final } = progress.outcome
  const outbounds = yield* progress.run(RenderOutbound, { envelope, session, state, output, rendered: [] })
  const ending = { status: final?.status === "waiting" ? "waiting" : "done", pending: final?.pending ?? [] } as const
  const toRouter =
    outlet &&
    ((outbound: Envelope.Envelope) =>
      outlet(outbound, { ...ending, inbound: { namespace, session, envelope: Envelope.normalize(envelope) } }))
  for (const outbound of outbounds)
    yield* Effect.provideService(progress.run(DispatchOutbound, { outbound }), ToRouter, toRouter)
  return outbounds
})
