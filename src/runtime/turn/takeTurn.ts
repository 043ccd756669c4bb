/** One inbound, taken through every stage. */
import * as Effect from "effect/Effect"
import type { Attempt } from "../../agent/Attempt.ts"
import * as Envelope from "../../core/Envelope.ts"
import type { TurnResult } from "../../core/TurnResult.ts"
import { ResolveSession } from "../../stage/inbound.ts"
import { DispatchOutbound, RenderOutbound, ToRouter } from "../../stage/outbound.ts"
import { BuildPrompt } from "../../stage/prompt.ts"
import { LoadState, SaveState } from "../../stage/state.ts"
import { holderOf, lastTurn } from "../../tape/turns.ts"
import { begin } from "./begin.ts"
import { isForParent, recorded } from "./end.ts"
import { during, runStage, STORE } from "./failure.ts"
import type { TurnRequest } from "./findTurn.ts"
import { runModel, type TurnAnswer } from "./runModel.ts"

export const takeTurn = Effect.fnUntraced(function* (unresolved: Attempt, request: TurnRequest) {
  const { envelope, state } = unresolved.turn
  const session = request.session ?? (yield* runStage(unresolved, ResolveSession, { envelope }))
  const begun = yield* begin(unresolved, session, request)
  if ("holder" in begun) return yield* request.passTo(begun.holder, begun.hold)
  const { attempt, hold, reply } = begun

  // These stages run as the tape's one writer.
  const answering = Effect.gen(function* () {
    const loaded = yield* runStage(attempt, LoadState, { envelope, session })
    for (const [key, value] of Object.entries(loaded)) state.set(key, value)
    const prompt = attempt.recordedPrompt ?? (yield* runStage(attempt, BuildPrompt, { envelope, session, state }))
    return yield* runModel(attempt, { prompt, session, state }, request.emit, (output, status) =>
      runStage(attempt, SaveState, { envelope, session, state, output, status })
    )
  })
  const answer = yield* recorded(begun, request, answering)
  const handed = attempt.loop.handedTo && lastTurn(attempt.tape.entries)
  if (handed) return yield* request.passTo(holderOf(handed), hold, handed.start.position)
  if (isForParent(attempt, answer)) return resultOf(attempt, answer, [])

  // These run once the tape is released, so that sending delays no turn.
  const sending = Effect.gen(function* () {
    const { output } = answer
    const outbounds = yield* runStage(attempt, RenderOutbound, { envelope, session, state, output, rendered: [] })
    for (const outbound of outbounds) yield* runStage(attempt, DispatchOutbound, { outbound })
    return outbounds
  }).pipe(Effect.provideService(ToRouter, toRouter(attempt, answer, request)))
  const outbounds = yield* during(attempt, STORE, hold.send(reply, sending))
  return resultOf(attempt, answer, outbounds ?? [])
}, Effect.scoped)

const toRouter =
  ({ turn: { namespace, session, envelope } }: Attempt, { status, pending }: TurnAnswer, { outlet }: TurnRequest) =>
  (outbound: Envelope.Envelope) =>
    outlet?.()?.(outbound, {
      status,
      pending,
      inbound: { namespace, session, envelope: Envelope.normalize(envelope) }
    }) ?? Effect.void

const resultOf = (
  { turn: { id: turnId, namespace, session, state, agent, handedFrom }, meter }: Attempt,
  { truncated, ...answer }: TurnAnswer,
  outbounds: ReadonlyArray<Envelope.Envelope>
): TurnResult => {
  const { usage, cost } = meter.total
  return {
    namespace,
    session,
    turnId,
    ...answer,
    ...(truncated && { truncated }),
    ...(handedFrom && { handedTo: agent }),
    outbounds,
    state,
    usage,
    cost
  }
}
