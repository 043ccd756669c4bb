/** The path that every tool call takes, inside its hooks: checks, approval, the recorded intent, the handler. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { InvalidInput, type TurnError } from "../../core/Errors.ts"
import type { Content } from "../../core/Message.ts"
import { named } from "../../stage/abandon.ts"
import { callAs, inWords, type Owned } from "../../stage/Owner.ts"
import { preferringCaller, type Services } from "../../stage/pluginScope.ts"
import * as Stage from "../../stage/Stage.ts"
import type { Turn } from "../../stage/Turn.ts"
import { type Attempt, CalledByLoop } from "../Attempt.ts"
import { approve } from "./approval.ts"
import { authorsOf, Call, Once } from "./Call.ts"
import { check } from "./check.ts"
import type { MountedTool } from "./MountedTool.ts"
import type { Validated } from "./parameters.ts"
import type { Arguments, PathResult, ToolCallInput } from "./results.ts"
import { finalResult } from "./transforms.ts"
import { labelsFor } from "../../tape/context/labels.ts"

/** What a `beforeToolCall` hook may decide. Make one with `ToolCall.proceed`, `ToolCall.replace` or `ToolCall.deny`. */
export type ToolDecision =
  | { readonly action: "proceed"; readonly arguments?: Arguments | undefined }
  | { readonly action: "replace"; readonly result: unknown }
  | { readonly action: "deny"; readonly message: string }

export type Replace = Extract<ToolDecision, { action: "replace" }>

type CallTool = (call: ToolCallInput) => Effect.Effect<PathResult, TurnError, Turn>

const toolPath: CallTool = Effect.fnUntraced(function* (passed) {
  const call = yield* Call
  if (call === undefined)
    return yield* new InvalidInput({ message: "Call a tool with ToolCall.invoke or ToolCall.run." })
  if ((yield* CalledByLoop) !== undefined) {
    const message =
      "The default ToolCall was provided around the loop, which would skip the plugins' hooks. Use around or wrap."
    return yield* new InvalidInput({ message })
  }
  const { id, attempt, once, progress } = call
  if (once.outcome !== undefined) return yield* once.outcome
  if (progress.waiting !== undefined) return progress.waiting

  const given = call.recorded ?? passed
  const checked = yield* check(call, given)
  progress.reached = checked.reached
  progress.stopped = "result" in checked ? checked.stopped : undefined
  if ("result" in checked) return checked.result

  const { tool, args, shown, asks, flow } = checked
  // What a held call will find is not known yet.
  if (asks.length > 0 && call.recorded === undefined && !call.isHeld) {
    const hopeless = yield* (yield* RunPrecheck)(id, tool, args)
    if (hopeless !== undefined) return hopeless
  }
  const intent = { name: given.name, arguments: args.json, rewrittenBy: authorsOf(given) }
  if (asks.length > 0 || call.recorded !== undefined || progress.hasAsked) {
    const refusal = yield* approve(attempt, call, intent, asks)
    if (refusal !== undefined) return refusal
  }

  if (call.isHeld) return (progress.waiting = HELD)

  const { isRepeatable } = tool.value
  progress.waits = 0
  progress.questions = []
  const allowed = Object.freeze({ id, name: given.name, arguments: shown })
  const record = recorderFor(attempt, given.name)
  const start = Effect.andThen(
    record(...labelsFor(attempt.tape.entries, flow, given.name), {
      kind: "tool_started",
      callId: id,
      ...intent,
      repeatable: isRepeatable || undefined,
      readOnly: tool.value.isReadOnly || undefined,
      parent: call.parent?.id
    }),
    Effect.provideService(ToolHandler.run(allowed), Allowed, {
      call: allowed,
      tool,
      args,
      once: new Once(),
      onProgress: streamingProgress(attempt, allowed)
    })
  )
  return yield* isRepeatable ? start : once.run(start)
})

export const HELD: PathResult = { status: "waiting", content: "An earlier call has to end first." }

/** A replay looks at no real file, and so answers from its recording. */
export const RunPrecheck = Context.Reference("effect-capstan/RunPrecheck", {
  defaultValue:
    () =>
    (_id: string, { owner, value }: Owned<MountedTool>, args: Validated) =>
      Effect.orDie(callAs(owner, () => value.precheck(args.value)))
})

/** A preliminary result goes through the transforms, since one of them may be there to redact. */
const streamingProgress = ({ agent, extras, tape }: Attempt, call: ToolCallInput) =>
  extras?.include.includes("progress")
    ? (result: PathResult) =>
        Effect.flatMap(finalResult(agent.transforms, { ...call, isFromCode: true }, result), ({ content }) =>
          // Work that the handler has left running may report after the turn's end.
          tape.isOpen ? extras.emit([{ kind: "progress", id: call.id, name: call.name, content }]) : Effect.void
        )
    : undefined

/** A read-only tool changes nothing, so a crash may lose its intent and its result. They wait for the step's commit. */
export const recorderFor = ({ agent, tape }: Attempt, name: string) =>
  agent.tools.get(name)?.value.isReadOnly ? tape.appendLazily : tape.append

/** The one call that `ToolHandler` may run here. */
export const Allowed = Context.Reference<
  | {
      readonly call: ToolCallInput
      readonly tool: Owned<MountedTool>
      readonly args: Validated
      readonly once: Once
      readonly onProgress: ((result: PathResult) => Effect.Effect<void>) | undefined
    }
  | undefined
>("effect-capstan/Allowed", { defaultValue: () => undefined })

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

export const toolHandler = onlyAllowed((call) =>
  Allowed.use((allowed) => {
    const { tool, args, onProgress } = allowed!
    return Effect.updateContext(
      named(inWords(tool.owner), tool.value.run(call.id, args.value, onProgress)),
      (services: Services) => Context.add(tool.owner.enter(preferringCaller(services)), Allowed, undefined)
    )
  })
)

/**
 * The stage that every tool call passes through: hooks and middleware, validation, guards, the recorded intent and the
 * handler. It can be wrapped but not replaced, so that guards stay in force: replace `ToolHandler` instead.
 */
export class ToolCall extends Stage.make<ToolCall, ToolCallInput, PathResult>()("ToolCall", toolPath) {
  /**
   * Calls one of the agent's tools from code, through the same hooks and guards as a model's call. The runtime makes
   * the call's id.
   */
  static invoke(name: string, args: Arguments = {}): Effect.Effect<PathResult, TurnError, Turn> {
    return ToolCall.run({ id: "", name, arguments: args })
  }
  /**
   * Lets a tool's handler say what it has done so far. If the call is cancelled, the model gets this text with the
   * result.
   */
  static ifCancelled(text: string): Effect.Effect<void> {
    return Call.useSync((call) => {
      if (call !== undefined) call.progress.partial = text
    })
  }
  /**
   * Applies the result transforms, which may redact, to some content. Use it in a handler that stores part of its
   * result elsewhere.
   */
  static transform(content: Content): Effect.Effect<Content> {
    return Call.use((call) => {
      if (call?.progress.reached === undefined) return Effect.succeed(content)
      const answered = { ...call.progress.reached, isFromCode: true }
      return Effect.map(
        finalResult(call.attempt.agent.transforms, answered, { status: "ok", content }),
        (result) => result.content
      )
    })
  }
  /** For a `beforeToolCall` hook: go on, with these arguments if given. */
  static proceed(args?: Arguments): ToolDecision {
    return { action: "proceed", arguments: args }
  }
  /** For a `beforeToolCall` or `afterToolCall` hook: make this value the call's result. */
  static replace(result: unknown): Replace {
    return { action: "replace", result }
  }
  /** For a `beforeToolCall` hook: refuse the call, and tell the model why. */
  static deny(message: string): ToolDecision {
    return { action: "deny", message }
  }
}

/**
 * The stage inside `ToolCall` that runs the handler of a call which the guards have allowed. The call cannot be changed
 * here.
 */
export class ToolHandler extends Stage.make<ToolHandler, ToolCallInput, PathResult>()("ToolHandler", toolHandler) {}
