import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Schema from "effect/Schema"
import type { Envelope } from "../core/Envelope.ts"
import type { TurnState } from "../core/TurnState.ts"
import type { Tape } from "../tape/Tape.ts"

export interface TurnFields {
  readonly id: string
  readonly namespace: string
  /** During `ResolveSession`, the one that the envelope gives. */
  readonly session: string
  readonly envelope: Envelope
  /** Who sent the inbound, as the host said. It is recorded, and never read from the envelope. */
  readonly caller: Schema.Json | undefined
  /** The agent's name. */
  readonly agent: string
  /** The agents that have handed the conversation on to this one, the first first. */
  readonly handedFrom?: ReadonlyArray<string> | undefined
  /** The turn whose tool call this one started in. */
  readonly parent?: TurnFields | undefined
  readonly state: TurnState
  /** It takes entries from the start of `LoadState` to the end of `SaveState`. */
  readonly tape: Tape
}

/** The turn that is running. Every hook, guard and tool can yield it. */
export class Turn extends Context.Service<Turn, TurnFields>()("effect-capstan/Turn") {}

/** The namespace that is named. With none, what happens inside a turn belongs to that turn's tenant. */
export const namespaceOr = (named: string | undefined, otherwise = "default"): Effect.Effect<string> =>
  Effect.map(Effect.serviceOption(Turn), (turn) => named ?? Option.getOrUndefined(turn)?.namespace ?? otherwise)

/** The agent that a turn's message was sent to. A later message must go there too, for that agent's rights to hold. */
export const addresseeOf = ({ agent, handedFrom }: Pick<TurnFields, "agent" | "handedFrom">) => handedFrom?.[0] ?? agent
