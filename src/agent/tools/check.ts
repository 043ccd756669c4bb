/** The first half of the tool path: whether the tool exists, the rights, validation and the guards. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Result from "effect/Result"
import { describe } from "../../core/Errors.ts"
import { frozen } from "../../core/data/frozen.ts"
import { wireName } from "../../core/text/wireName.ts"
import { callAs, type Owned } from "../../stage/Owner.ts"
import type { Stopped } from "../../tape/Entry.ts"
import type { Attempt } from "../Attempt.ts"
import { Declared, type Flow } from "../DataFlow.ts"
import { type Ask, judge, ToolAction } from "../Guard.ts"
import { mayCall, type MountedAgent } from "../MountedAgent.ts"
import { questionIn } from "./approval.ts"
import { snapshot } from "./arguments.ts"
import { authorsOf, Call } from "./Call.ts"
import { shownTools } from "./finding.ts"
import { type Assignment, crashed, type MountedTool } from "./MountedTool.ts"
import type { Validated } from "./parameters.ts"
import type { Arguments, PathResult, ToolCallInput } from "./results.ts"

export const notRun = (why: string): PathResult => ({ status: "error", content: `${why} The tool did not run.` })

const unknownTool = ({ agent, tape }: Attempt, name: string) => {
  const names = shownTools(agent, tape.entries)
    .map((spec) => wireName(spec.name))
    .join(", ")
  return notRun(`There is no tool named "${name}". ${names ? `The tools are: ${names}.` : "There are no tools."}`)
}

const outsideRights = (agent: MountedAgent, name: string): PathResult => ({
  status: "denied",
  content: `Denied: agent "${agent.name}", or one above it, has no right to the tool "${name}".`
})

/** A call that starts a child is judged as a call, and then as a start. */
const judgeStart = Effect.fnUntraced(function* (
  { guards, limits }: MountedAgent,
  action: ToolAction,
  child: Assignment
) {
  const asCall = yield* judge(guards.tool, action, limits.guardTimeout)
  if (asCall.denial !== undefined) return asCall
  const start = Object.freeze({ kind: "child", id: action.id, agent: child.agent.name, task: child.task })
  const asStart = yield* judge(guards.child, start, limits.guardTimeout)
  return { ...asStart, asks: [...asCall.asks, ...asStart.asks] }
})

const needsApproval = ({ owner, value: { tool } }: Owned<MountedTool>, toolCallId: string, args: Validated) => {
  const { needsApproval: needs = false } = tool
  if (typeof needs === "boolean") return Effect.succeed(needs)
  return callAs(owner, () => needs(args.shown, { toolCallId, messages: [] })).pipe(
    Effect.map((given: unknown) => given !== false),
    Effect.catchCause(() => Effect.succeed(true))
  )
}

/** A call that stops here, with its result, and who rewrote, asked about or denied it. */
interface Refused {
  readonly reached: ToolCallInput
  readonly result: PathResult
  readonly stopped: Stopped | undefined
}

/** A call that may run once a person has agreed to each of `asks`. */
interface Accepted {
  readonly reached: ToolCallInput
  readonly tool: Owned<MountedTool>
  readonly args: Validated
  /** The arguments as the guards saw them. */
  readonly shown: Arguments
  readonly asks: ReadonlyArray<Ask>
  readonly flow: Flow
}

export const check = Effect.fnUntraced(function* (
  { id, attempt, problem }: Call,
  given: ToolCallInput
): Effect.fn.Return<Refused | Accepted> {
  const { agent } = attempt
  const { name } = given
  const rewrittenBy = authorsOf(given)
  const refuse = (result: PathResult) => ({ reached: given, result, stopped: rewrittenBy && { rewrittenBy } })

  const tool = agent.tools.get(name)
  if (tool === undefined) return refuse(unknownTool(attempt, name))
  if (!mayCall(agent.rights, tool.value)) return refuse(outsideRights(agent, name))
  const json = problem === undefined ? snapshot(given.arguments) : Result.fail(problem)
  if (Result.isFailure(json)) return refuse(notRun(json.failure))
  const validated = yield* Effect.exit(callAs(tool.owner, () => tool.value.validate(json.success)))
  if (Exit.isFailure(validated)) {
    if (!Cause.hasFails(validated.cause)) return refuse(yield* crashed(name, validated.cause))
    return refuse(notRun(`The arguments are not valid: ${describe(Cause.squash(validated.cause))}\n`))
  }

  const args = validated.value
  const reached = { id, name, arguments: args.json }
  const declared = Context.get(tool.value.tool.annotations, Declared)
  const shown = frozen(args.shown)
  const flow = typeof declared === "function" ? Result.try(() => ({ ...declared(shown) })) : Result.succeed(declared)
  if (Result.isFailure(flow)) return refuse(yield* crashed(name, Cause.die(flow.failure)))
  const action = new ToolAction(id, tool.value.tool, shown, flow.success)
  const child = tool.value.assignmentOf?.(args.value)
  const { denial, deniedBy, asks } = yield* child === undefined
    ? judge(agent.guards.tool, action, agent.limits.guardTimeout)
    : judgeStart(agent, action, child)
  if (denial !== undefined) {
    const askedBy = asks.length > 0 ? asks.flatMap(({ guard }) => guard ?? []) : undefined
    const stopped = { deniedBy, askedBy, rewrittenBy, arguments: rewrittenBy && args.json }
    return { reached, result: { status: "denied", content: denial }, stopped }
  }
  if (yield* needsApproval(tool, id, args)) asks.push({ reason: `The tool "${name}" needs approval.` })
  if (tool.value.isQuestion) asks.push(questionIn(args.json))
  return { reached, tool, args, shown, asks, flow: flow.success }
})
