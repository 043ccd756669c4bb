/** What a person says to a turn while it runs. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { TurnError } from "../core/Errors.ts"
import type { Content } from "../core/Message.ts"
import type { Turn } from "../stage/Turn.ts"

/** The `source` of a steer's message. */
export const STEER = "steer"

/** A message for a turn that is already running. The model sees it at the next step. */
export interface Steer {
  readonly content: Content
  /** The steer's key in the session's inbox, if it is there. The commit that records the steer consumes it. */
  readonly key?: string | undefined
  /** @internal */
  readonly replacedBy?: ReadonlyArray<string> | undefined
}

export interface SteerPrompt {
  readonly original: Content
  replacedPrompt?: { readonly content: Content; readonly by: ReadonlyArray<string> } | undefined
}

/** The steer that `BuildPrompt` is at work on, so that a change to it is not taken for a change to the turn's prompt. */
export const SteerPrompt = Context.Reference<SteerPrompt | undefined>("effect-capstan/SteerPrompt", {
  defaultValue: () => undefined
})

/**
 * A service that supplies messages for a running turn, and is asked before each step. A router has its own, which reads
 * the session's inbox. One that the host or a plugin provides is asked as well, in every turn that is not a child's.
 */
export class SteeringInbox extends Context.Service<
  SteeringInbox,
  { readonly take: Effect.Effect<ReadonlyArray<Steer>, TurnError, Turn> }
>()("effect-capstan/SteeringInbox") {}
