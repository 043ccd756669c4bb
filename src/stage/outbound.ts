/** The stages that turn a turn's output into envelopes, and send them. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { answer } from "../core/Answer.ts"
import * as Envelope from "../core/Envelope.ts"
import type { TurnError } from "../core/Errors.ts"
import type { TurnState } from "../core/TurnState.ts"
import { allRun, hook, isAnswer, type MayAnswer } from "./Hook.ts"
import * as Stage from "./Stage.ts"

type Envelopes = ReadonlyArray<Envelope.Envelope>

/** The input of the `RenderOutbound` stage, and of `renderOutbound` hooks. */
export interface RenderOutboundInput {
  readonly envelope: Envelope.Envelope
  readonly session: string
  readonly state: TurnState
  readonly output: string
  /** What the hooks so far have rendered. */
  readonly rendered: Envelopes
}

const reply = ({ envelope, session, output }: RenderOutboundInput) => {
  const channel = Envelope.field(envelope, "channel")
  const chatId = Envelope.field(envelope, "chatId")
  return {
    content: output,
    session,
    ...(channel !== undefined && { channel }),
    ...(chatId !== undefined && { chatId })
  }
}

/**
 * The stage that makes the envelopes to send. If no hook makes any, it sends the turn's output to the inbound message's
 * address.
 */
export class RenderOutbound extends Stage.make<RenderOutbound, RenderOutboundInput, Envelopes>()(
  "RenderOutbound",
  (input) => Effect.succeed(input.rendered.length > 0 ? input.rendered : [reply(input)])
) {}

export const renderOutbound = hook(
  RenderOutbound,
  (handler: MayAnswer<RenderOutboundInput, Envelope.Envelope | Envelopes>) => (input, next) =>
    Effect.flatMap(
      answer(() => handler(input)),
      (batch) =>
        next(isAnswer(batch) ? { ...input, rendered: [...input.rendered, ...Envelope.unpackBatch(batch)] } : input)
    )
)

/** The input of the `DispatchOutbound` stage, and of `dispatchOutbound` hooks. */
export interface DispatchOutboundInput {
  readonly outbound: Envelope.Envelope
}

/** Gives an outbound to the runtime's router. It does nothing where there is none. */
export const ToRouter = Context.Reference<(outbound: Envelope.Envelope) => Effect.Effect<unknown, TurnError>>(
  "effect-capstan/ToRouter",
  { defaultValue: () => () => Effect.void }
)

/**
 * The stage that sends one outbound envelope. The default gives it to the router, if there is one. The caller also has
 * the envelope in the turn's result.
 */
export class DispatchOutbound extends Stage.make<DispatchOutbound, DispatchOutboundInput, void>()(
  "DispatchOutbound",
  ({ outbound }) => ToRouter.use((send) => Effect.asVoid(send(outbound)))
) {}

export const dispatchOutbound = allRun(DispatchOutbound)
