/** The named hooks on `ToolCall`. */
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Predicate from "effect/Predicate"
import { type Answer, answer } from "../../core/Answer.ts"
import { describe } from "../../core/Errors.ts"
import { hook, isAnswer, type MayAnswer } from "../../stage/Hook.ts"
import { callOrSkip } from "../../stage/Owner.ts"
import { Call } from "./Call.ts"
import { type PathResult, toContent, type ToolCallInput, type ToolResult } from "./results.ts"
import { type Replace, ToolCall, type ToolDecision } from "./ToolCall.ts"

/** A tool call's result and duration, as an `afterToolCall` hook sees them. */
export interface ToolOutcome extends ToolResult {
  readonly durationMs: number
}

/** The call to go on with, or the result that stops it. It throws on an answer that is not a decision. */
const follow = (decision: ToolDecision, call: ToolCallInput): ToolCallInput | PathResult => {
  if (decision.action === "deny") return { status: "denied", content: describe(decision.message) }
  if (decision.action === "replace") return { status: "ok", content: toContent(decision.result) }
  if (decision.action === "proceed" && decision.arguments === undefined) return call
  if (decision.action === "proceed" && Predicate.isObject(decision.arguments))
    return { ...call, arguments: decision.arguments }
  throw new TypeError("It must answer with ToolCall.proceed, ToolCall.replace, ToolCall.deny, or nothing.")
}

export const beforeToolCall = hook(
  ToolCall,
  (handler: MayAnswer<ToolCallInput, ToolDecision>, owner) => (call, next, stop, services) =>
    callOrSkip("beforeToolCall hook", owner, () =>
      Effect.map(
        answer(() => (Context.get(services, Call)?.recorded === undefined ? handler(call) : undefined)),
        (decision) => (isAnswer(decision) ? follow(decision, call) : call)
      )
    ).pipe(
      Effect.flatMap((then) => {
        if (!isAnswer(then)) return next(call)
        return "status" in then ? stop(call, Effect.succeed(then)) : next(then)
      })
    )
)

const isReplace = (value: unknown): value is Replace => Predicate.isObject(value) && value.action === "replace"

export const afterToolCall = hook(
  ToolCall,
  (handler: (call: ToolCallInput, outcome: ToolOutcome) => Answer<unknown>, owner) =>
    Effect.fnUntraced(function* (call, next) {
      const started = yield* Clock.currentTimeMillis
      const exit = yield* Effect.exit(next(call))
      if (Exit.isFailure(exit) && Cause.hasInterruptsOnly(exit.cause)) return yield* exit
      const error = Exit.isFailure(exit) && Cause.squash(exit.cause)
      const result: PathResult = Exit.isSuccess(exit)
        ? exit.value
        : { status: "error", content: describe(error), error }
      const { status } = result
      if (status === "waiting") return result
      const durationMs = (yield* Clock.currentTimeMillis) - started
      const reached = (yield* Call)?.progress.reached ?? call
      const content = yield* callOrSkip("afterToolCall hook", owner, () =>
        Effect.map(
          answer(() => handler(reached, { ...result, status, durationMs })),
          (decision) => (isReplace(decision) ? toContent(decision.result) : undefined)
        )
      )
      return result.status === "ok" && isAnswer(content) ? { ...result, content } : yield* exit
    }),
  { isAfter: true }
)
