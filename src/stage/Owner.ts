/** Whose code is running: a plugin's handler is called in its plugin's scope, and is blamed by name when it fails. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { type Answer, answer } from "../core/Answer.ts"
import { describe, isTagged, StageError, type TurnError } from "../core/Errors.ts"
import type { Enter } from "./pluginScope.ts"

/** The contribution that a piece of code came from. */
export interface Owner {
  readonly plugin: string
  readonly name: string
  /** Turns the caller's context into the one that the owner's code runs in. */
  readonly enter: Enter
}

/** A contribution's value, with its owner. */
export interface Owned<A> {
  readonly owner: Owner
  readonly value: A
}

/** `plugin/name`, as logs and the tape show an owner. */
export const label = (owner: Owner): string => `${owner.plugin}/${owner.name}`

/** An owner, as a message names it. */
export const inWords = ({ name, plugin }: Pick<Owner, "name" | "plugin">) => `"${name}" of plugin "${plugin}"`

/** The two ways to give a plugin a service. Nothing but its author knows which of them a service needs. */
export const HOW_TO_PROVIDE =
  "If all turns share the service, provide its Layer to Capstan.layer. If it differs for each caller, declare it with .perTurn(Service) on the plugin, and use it only during a turn."

/** What to add to the report of a plugin's failure, if a missing service caused it. */
export const adviceOn = (cause: Cause.Cause<unknown>) =>
  Context.isServiceNotFoundError(Cause.squash(cause)) ? `\n${HOW_TO_PROVIDE}` : ""

/** Calls a handler with its owner's services. */
export const callAs = <A>(owner: Owner, handler: () => Answer<A>): Effect.Effect<A, unknown> =>
  Effect.updateContext(answer(handler), owner.enter)

/** A tagged error passes intact, as does an interruption. Anything else becomes a `StageError` naming the culprit. */
export const blame = (cause: Cause.Cause<unknown>, stage: string, owner?: Owner): Cause.Cause<TurnError> => {
  const failure = Cause.squash(cause)
  // The caller's type gains a plugin's own errors through the plugin's type.
  // `Done` has a tag too, and would pass for the end of the turn's stream.
  const isOwnError = isTagged(failure) && !Cause.isDone(failure)
  if (Cause.hasFails(cause) ? isOwnError : !Cause.hasDies(cause)) return cause as Cause.Cause<TurnError>
  const culprit = owner === undefined ? stage : `${inWords(owner)}, on ${stage},`
  const message = `${culprit} failed: ${describe(failure)}${owner === undefined ? "" : adviceOn(cause)}`
  return Cause.fail(new StageError({ stage, plugin: owner?.plugin, message, cause: failure }))
}

/** Calls a handler whose failure fails the turn. */
export const callOrFail = <A>(what: string, owner: Owner, handler: () => Answer<A>): Effect.Effect<A, TurnError> =>
  Effect.catchCause(callAs(owner, handler), (cause) => Effect.failCause(blame(cause, what, owner)))

/** Calls a handler whose failure is logged and skipped. */
export const callOrSkip = <A>(what: string, owner: Owner, handler: () => Answer<A>): Effect.Effect<A | void> =>
  Effect.catchCause(callAs(owner, handler), (cause) =>
    Effect.logWarning(`The ${what} ${inWords(owner)} failed, and was skipped.${adviceOn(cause)}`, cause)
  )
