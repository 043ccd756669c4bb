import * as Effect from "effect/Effect"
import type { Envelope } from "../core/Envelope.ts"
import { allRun } from "./Hook.ts"
import * as Stage from "./Stage.ts"

export interface DispatchOutboundInput {
  readonly outbound: Envelope
}

/** Sends one outbound. The default sends it nowhere: the caller has it in the turn's result. */
export class DispatchOutbound extends Stage.make<DispatchOutbound, DispatchOutboundInput, void>()(
  "DispatchOutbound",
  () => Effect.void
) {}

export const dispatchOutbound = allRun(DispatchOutbound)
