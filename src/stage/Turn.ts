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
  /** The turn's session. During `ResolveSession`, it is the one that the envelope gives. */
  readonly session: string
  /** The inbound message. */
  readonly envelope: Envelope
  /** Who sent the message, as the host said. It is recorded, and never read from the envelope. */
  readonly caller: Schema.Json | undefined
  /** The agent's name. */
  readonly agent: string
  /** The agents that have handed the conversation on to this one, the earliest first. */
  readonly handedFrom?: ReadonlyArray<string> | undefined
  /** The parent turn, if a tool call of another turn started this one. */
  readonly parent?: TurnFields | undefined
  /** The writable state that the turn's stages share. */
  readonly state: TurnState
  /** The session's tape. It accepts entries from the start of `LoadState` to the end of `SaveState`. */
  readonly tape: Tape
}

/**
 * The service that describes the running turn: its session, caller, envelope, state and tape. Every hook, guard and
 * tool can yield it.
 *
 * @example
 * const whoami = Plugin.make("whoami").tool(Tool.make("session"), () => Turn.useSync((turn) => turn.session))
 */
export class Turn extends Context.Service<Turn, TurnFields>()("effect-capstan/Turn") {}

/** The namespace that is named. With none, what happens inside a turn belongs to that turn's tenant. */
export const namespaceOr = (named: string | undefined, otherwise = "default"): Effect.Effect<string> =>
  Effect.map(Effect.serviceOption(Turn), (turn) => named ?? Option.getOrUndefined(turn)?.namespace ?? otherwise)

/** The agent that a turn's message was sent to. A later message must go there too, for that agent's rights to hold. */
export const addresseeOf = ({ agent, handedFrom }: Pick<TurnFields, "agent" | "handedFrom">) => handedFrom?.[0] ?? agent

/** The top turn above a child's turn. A turn with no parent is its own root. */
export const rootTurn = (turn: TurnFields): TurnFields => (turn.parent ? rootTurn(turn.parent) : turn)
