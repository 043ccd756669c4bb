/** The path that every tool call takes, inside its hooks: validation, guards, approval, the recorded intent, the handler. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Result from "effect/Result"
import { describe, InvalidInput } from "../core/Errors.ts"
import { frozen } from "../core/frozen.ts"
import { CALL_ID_LENGTH, Ids } from "../core/Ids.ts"
import { wireName } from "../core/wireName.ts"
import { rewrittenBy } from "../stage/compose.ts"
import { callAs, FromCaller, type Owned } from "../stage/Owner.ts"
import { type ToolResult, type ToolCallInput, ToolHandler, type PathResult } from "../stage/ToolCall.ts"
import { approve, questionIn } from "./approval.ts"
import { snapshot } from "./arguments.ts"
import { Call, Once } from "./Call.ts"
import type { Assignment } from "./children.ts"
import { judge, ToolAction } from "./Guard.ts"
import { MAX_CALL_DEPTH } from "./Limits.ts"
import type { CallTool, Mounted, Running } from "./Mounted.ts"
import { crashed, type MountedTool } from "./MountedTool.ts"
import type { Validated } from "./parameters.ts"
import { outcomeUnknown } from "./results.ts"
import { mayCall } from "./rights.ts"
import { finish } from "./transforms.ts"

/** The one call that `ToolHandler` may run here. */
export const Allowed = Context.Reference<
  | {
      readonly call: ToolCallInput
      readonly tool: Owned<MountedTool>
      readonly args: Validated
      readonly once: Once
    }
  | undefined
>("effect-capstan/Allowed", { defaultValue: () => undefined })

const notRun = (why: string): PathResult => ({ status: "error", content: `${why} The tool did not run.` })

const unknownTool = (agent: Mounted, name: string) => {
  const names = agent.specs.map((spec) => wireName(spec.name)).join(", ")
  return notRun(`There is no tool named "${name}". ${names ? `The tools are: ${names}.` : "There are no tools."}`)
}

const outsideRights = (agent: Mounted, name: string): PathResult => ({
  status: "denied",
  content: `Denied: agent "${agent.name}", or one above it, has no right to the tool "${name}".`
})

const needsApproval = ({ owner, value: { tool } }: Owned<MountedTool>, toolCallId: string, args: Validated) => {
  const { needsApproval: needs = false } = tool
  if (typeof needs === "boolean") return Effect.succeed(needs)
  return callAs(owner, () => needs(args.shown, { toolCallId, messages: [] })).pipe(
    Effect.map((given: unknown) => given !== false),
    Effect.catchCause(() => Effect.succeed(true))
  )
}

/** A call that starts a child is judged as a call, and then as a start. */
const judgeStart = Effect.fnUntraced(function* ({ guards, limits }: Mounted, action: ToolAction, child: Assignment) {
  const asCall = yield* judge(guards.tool, action, limits.guardTimeout)
  if (asCall.denial !== undefined) return asCall
  const start = Object.freeze({ kind: "child", id: action.id, agent: child.agent.name, task: child.task })
  const asStart = yield* judge(guards.child, start, limits.guardTimeout)
  return { ...asStart, asks: [...asCall.asks, ...asStart.asks] }
})

/** The default `ToolCall`. */
export const toolPath = Effect.fnUntraced(function* (running: Running, passed: ToolCallInput) {
  const { agent, tape } = running
  const state = yield* Call
  if (state === undefined)
    return yield* new InvalidInput({ message: "Call a tool with ToolCall.invoke or ToolCall.run." })
  if (state.once.outcome !== undefined) return yield* state.once.outcome
  if (state.waiting !== undefined) return state.waiting
  const { id, problem } = state
  const given = state.recorded ?? passed
  const { name } = given
  state.reached = given
  const changedBy = rewrittenBy(given)
  const by = changedBy.length > 0 ? changedBy : undefined
  state.stopped = by && { rewrittenBy: by }

  const tool = agent.tools.get(name)
  if (tool === undefined) return unknownTool(agent, name)
  if (!mayCall(agent.rights, tool.value)) return outsideRights(agent, name)
  const json = problem === undefined ? snapshot(given.arguments) : Result.fail(problem)
  if (Result.isFailure(json)) return notRun(json.failure)
  const validated = yield* Effect.exit(callAs(tool.owner, () => tool.value.validate(json.success)))
  if (Exit.isFailure(validated)) {
    if (!Cause.hasFails(validated.cause)) return yield* crashed(name, validated.cause)
    return notRun(`The arguments are not valid: ${describe(Cause.squash(validated.cause))}\n`)
  }
  const args = validated.value
  state.reached = { id, name, arguments: args.json }

  const action = new ToolAction(id, tool.value.tool, frozen(args.shown))
  const child = tool.value.assignmentOf?.(args.value)
  const { denial, deniedBy, asks } = yield* child === undefined
    ? judge(agent.guards.tool, action, agent.limits.guardTimeout)
    : judgeStart(agent, action, child)
  if (denial !== undefined) {
    const askedBy = asks.length > 0 ? asks.flatMap(({ guard }) => guard ?? []) : undefined
    state.stopped = { deniedBy, askedBy, rewrittenBy: by, arguments: by && args.json }
    return { status: "denied", content: denial } satisfies PathResult
  }
  state.stopped = undefined
  if (yield* needsApproval(tool, id, args)) asks.push({ reason: `The tool "${name}" needs approval.` })
  if (tool.value.isQuestion) asks.push(questionIn(args.json))
  if (asks.length > 0 || state.recorded !== undefined || state.hasAsked) {
    const stopped = yield* approve(running, state, { name, arguments: args.json, rewrittenBy: by }, asks)
    if (stopped !== undefined) return stopped
  }

  const call = Object.freeze({ id, name, arguments: action.arguments })
  const start = Effect.andThen(
    tape.append({
      kind: "tool_started",
      callId: id,
      name,
      arguments: args.json,
      rewrittenBy: by,
      repeatable: tool.value.isRepeatable || undefined,
      parent: state.parent?.id
    }),
    Effect.provideService(ToolHandler.run(call), Allowed, { call, tool, args, once: new Once() })
  )
  return yield* tool.value.isRepeatable ? start : state.once.run(start)
})

/** Holds a `ToolHandler` to the call that the guards allowed, and to starting it once. */
export const onlyAllowed =
  (handle: CallTool): CallTool =>
  (call) =>
    Allowed.use((allowed) => {
      if (allowed?.call.name !== call.name || allowed.call.arguments !== call.arguments) {
        const message = `ToolHandler runs only the call that the guards allowed. To change or make a call to "${call.name}", use ToolCall.`
        return Effect.fail(new InvalidInput({ message }))
      }
      return allowed.tool.value.isRepeatable ? handle(allowed.call) : allowed.once.run(handle(allowed.call))
    })

/** The default `ToolHandler`. */
export const toolHandler = onlyAllowed((call) =>
  Allowed.use((allowed) => {
    const { tool, args } = allowed!
    // A Tool's dependencies are the caller's to give, and nothing says at run time which they are.
    const enter = (context: Context.Context<never>) =>
      Context.add(
        tool.owner.enter(Context.merge(context, Context.get(context, FromCaller).covered)),
        Allowed,
        undefined
      )
    return Effect.updateContext(tool.value.run(call.id, args.value), enter)
  })
)

/** Takes a call from code through the hooks and the path, under an id of its own, and records its result. */
export const callFromCode = Effect.fnUntraced(function* (running: Running, given: ToolCallInput) {
  const { agent, tape } = running
  yield* running.meter.checkTime()
  const parent = yield* Call
  const depth = (parent?.depth ?? 0) + 1
  if (depth > MAX_CALL_DEPTH) return notRun(`Tools may call tools at most ${MAX_CALL_DEPTH} levels deep.`)
  const id = (yield* Ids)(CALL_ID_LENGTH)
  const state: Call = { id, running, parent, depth, problem: undefined, once: new Once() }
  const call = { ...given, id }
  const began = agent.metrics.now()
  const record = ({ status, content }: ToolResult) => {
    agent.metrics.toolEnded(agent.tools, given.name, status, began)
    return tape.append({ kind: "tool_finished", callId: id, name: given.name, status, content, stopped: state.stopped })
  }
  const path = Effect.provideService(agent.callTool(call), Call, state).pipe(
    Effect.flatMap((result) => finish(agent.transforms, { ...(state.reached ?? call), isFromCode: true }, result)),
    Effect.onExit((exit) => (Exit.isSuccess(exit) ? record(exit.value) : Effect.ignore(record(outcomeUnknown))))
  )
  return yield* agent.traceTool?.(agent, call, path) ?? path
})
