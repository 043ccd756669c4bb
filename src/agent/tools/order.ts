/** The calls of one reply run at once, except those that touch the same thing. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type { ToolCallPart } from "../../core/Message.ts"
import type { Attempt } from "../Attempt.ts"
import { mayCall } from "../MountedAgent.ts"
import type { MountedTool } from "./MountedTool.ts"
import { mendedArguments } from "./repair.ts"

/** Takes a call as far as it can go, and says whether it has ended. One that is held must not start. */
type CarryOut<E, R> = (call: ToolCallPart, isHeld: boolean) => Effect.Effect<boolean, E, R>

/** The tools that touch something, of those that a call may run. For a child, they are its own and its descendants'. */
interface Reach {
  readonly tools: ReadonlyArray<MountedTool>
  readonly isChild: boolean
}

const toolsBelow = ({ agentNamed }: Attempt, child: string) => {
  const tools: Array<MountedTool> = []
  // The set grows as it is read.
  const names = new Set([child])
  for (const name of names) {
    const agent = agentNamed(name)
    if (agent === undefined) continue
    for (const { value } of agent.tools.values()) if (mayCall(agent.rights, value)) tools.push(value)
    for (const each of [...agent.children, ...agent.handoffs]) names.add(each)
  }
  return tools
}

const reachOf = (attempt: Attempt, call: ToolCallPart): Reach => {
  const tool = attempt.agent.tools.get(call.name)?.value
  const child = tool?.assignmentOf?.(Result.getOrElse(mendedArguments(attempt.agent, call), () => ({})))
  const tools = child ? toolsBelow(attempt, child.agent.name) : tool ? [tool] : []
  return { tools: tools.filter(({ touches }) => touches !== undefined), isChild: child !== undefined }
}

/** `workspace/notes` is a part of `workspace`. */
const overlap = ({ touches: a }: MountedTool, { touches: b }: MountedTool) =>
  `${a}/`.startsWith(`${b}/`) || `${b}/`.startsWith(`${a}/`)

/** A model starts several children in one reply so that they run at once. */
const mustKeepOrder = (one: Reach, other: Reach) =>
  !(one.isChild && other.isChild) &&
  one.tools.some((a) => other.tools.some((b) => overlap(a, b) && !(a.isReadOnly && b.isReadOnly)))

/**
 * Makes each call wait for the earlier ones that it must follow. If one of those is left waiting, for a person perhaps,
 * the call is held: it may ask for its own approval, and starts in a later attempt.
 */
export const inOrder = <E, R>(
  attempt: Attempt,
  open: ReadonlyArray<ToolCallPart>,
  runnable: ReadonlyArray<ToolCallPart>,
  carryOut: CarryOut<E, R>
) => {
  const places = open.flatMap((call) => {
    const reach = reachOf(attempt, call)
    if (reach.tools.length === 0) return []
    const ended = Deferred.makeUnsafe<boolean>()
    if (!runnable.includes(call)) Deferred.doneUnsafe(ended, Effect.succeed(false))
    return [{ call, reach, ended }]
  })
  return (call: ToolCallPart) => {
    const at = places.findIndex((each) => each.call === call)
    if (at < 0) return carryOut(call, false)
    const { reach, ended } = places[at]!
    const before = places.slice(0, at).filter((each) => mustKeepOrder(each.reach, reach))
    return Effect.forEach(before, (each) => Deferred.await(each.ended)).pipe(
      Effect.flatMap((haveEnded) => carryOut(call, haveEnded.includes(false))),
      Effect.tap((hasEnded) => Deferred.succeed(ended, hasEnded))
    )
  }
}
