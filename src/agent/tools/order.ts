/** The calls of one reply run at once, except those that touch the same thing. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { ToolCallPart } from "../../core/Message.ts"
import type { MountedAgent } from "../MountedAgent.ts"

/** Takes a call as far as it can go, and says whether it has ended. One that is held must not start. */
type CarryOut<E, R> = (call: ToolCallPart, isHeld: boolean) => Effect.Effect<boolean, E, R>

/**
 * Makes each call wait for the earlier ones that it must follow. If one of those is left waiting, for a person perhaps,
 * the call is held: it may ask for its own approval, and starts in a later attempt.
 */
export const inOrder = <E, R>(
  { tools }: MountedAgent,
  open: ReadonlyArray<ToolCallPart>,
  runnable: ReadonlyArray<ToolCallPart>,
  carryOut: CarryOut<E, R>
) => {
  const places = open.flatMap((call) => {
    const tool = tools.get(call.name)?.value
    if (tool?.touches === undefined) return []
    const ended = Deferred.makeUnsafe<boolean>()
    if (!runnable.includes(call)) Deferred.doneUnsafe(ended, Effect.succeed(false))
    return [{ call, tool, ended }]
  })
  return (call: ToolCallPart) => {
    const at = places.findIndex((each) => each.call === call)
    if (at < 0) return carryOut(call, false)
    const { tool, ended } = places[at]!
    const before = places
      .slice(0, at)
      .filter((each) => each.tool.touches === tool.touches && !(each.tool.isReadOnly && tool.isReadOnly))
    return Effect.forEach(before, (each) => Deferred.await(each.ended)).pipe(
      Effect.flatMap((haveEnded) => carryOut(call, haveEnded.includes(false))),
      Effect.tap((hasEnded) => Deferred.succeed(ended, hasEnded))
    )
  }
}
