import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { Envelope } from "../core/Envelope.ts"
import type { TurnError } from "../core/Errors.ts"
import { allRun } from "./Hook.ts"
import * as Stage from "./Stage.ts"
import type { Turn } from "./Turn.ts"

export interface DispatchOutboundInput {
  readonly outbound: Envelope
}

/** The router that is bound to the runtime, if one is. */
export const ToRouter = Context.Reference<
  ((outbound: Envelope) => Effect.Effect<unknown, TurnError, Turn>) | undefined
>("effect-capstan/ToRouter", { defaultValue: () => undefined })

/** Sends one outbound. The default gives it to the router, if there is one. The caller has it in the turn's result. */
export class DispatchOutbound extends Stage.make<DispatchOutbound, DispatchOutboundInput, void>()(
  "DispatchOutbound",
  ({ outbound }) => ToRouter.use((send) => (send ? Effect.asVoid(send(outbound)) : Effect.void))
) {}

export const dispatchOutbound = allRun(DispatchOutbound)
