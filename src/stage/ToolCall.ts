import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { type Answer, answer } from "../core/Answer.ts"
import { describe, type TurnError } from "../core/Errors.ts"
import { Content, type ToolStatus } from "../core/Message.ts"
import type { Stopped } from "../tape/Entry.ts"
import { ActiveAgent } from "./ActiveAgent.ts"
import { type Link, rewrittenBy } from "./compose.ts"
import { hook, isAnswer, type MayAnswer } from "./Hook.ts"
import { callOrSkip, label } from "./Owner.ts"
import * as Stage from "./Stage.ts"
import type { Turn } from "./Turn.ts"

type Arguments = Readonly<Record<string, unknown>>

/** A call on its way to a tool. Its arguments are JSON; they are validated after the hooks. */
export interface ToolCallInput {
  readonly id: string
  readonly name: string
  readonly arguments: Arguments
}

/** How a call ended, or that it waits for a person. The model sees `content`. */
export interface PathResult {
  readonly status: ToolStatus | "waiting"
  readonly content: Content
  /** What the handler failed with. It is not recorded. */
  readonly error?: unknown
}

/** The result of a call that has ended. */
export interface ToolResult extends PathResult {
  readonly status: ToolStatus
}

/** A result as an `afterToolCall` hook sees it. */
export interface ToolOutcome extends ToolResult {
  readonly durationMs: number
}

/** What a tool hook may decide. */
export type ToolDecision =
  | { readonly action: "proceed"; readonly arguments?: Arguments | undefined }
  | { readonly action: "replace"; readonly result: unknown }
  | { readonly action: "deny"; readonly message: string }

type Replace = Extract<ToolDecision, { action: "replace" }>

/** What hooks know of the call that is being served. */
export interface Serving {
  /** The call as it came out of the middleware, and then out of validation, if it has got that far. */
  reached?: ToolCallInput
  /** What an earlier attempt recorded. The call goes on with that, whatever middleware passes. */
  readonly recorded?: ToolCallInput | undefined
  /** Who has kept it from its tool, to be recorded with its result. */
  stopped?: Stopped | undefined
}

export const Serving = Context.Reference<Serving | undefined>("effect-capstan/Call", { defaultValue: () => undefined })

/** Has a link named on the tape when it answers a call without passing it on. */
export const namingAnswers = <I, O, E>(link: Link<I, Effect.Effect<O, E>>): Link<I, Effect.Effect<O, E>> => ({
  ...link,
  run(input, next, stop) {
    let wasPassedOn = false
    const passOn = (changed: I) => ((wasPassedOn = true), next(changed))
    return Effect.flatMap(link.run(input, passOn, stop), (result) => {
      if (wasPassedOn) return Effect.succeed(result)
      return Serving.useSync((serving) => {
        const by = rewrittenBy(input)
        if (serving) serving.stopped = { answeredBy: label(link.owner), rewrittenBy: by.length > 0 ? by : undefined }
        return result
      })
    })
  }
})

const asContent = Schema.decodeUnknownOption(Content, { onExcessProperty: "error" })

/** Text and content parts stand as they are. Anything else is written as JSON. */
export const toContent = (value: unknown): Content => {
  if (value === undefined) return "Done."
  if (typeof value === "string") return value
  const parts = Array.isArray(value) && value.length > 0 ? asContent(value) : Option.none()
  return Option.getOrElse(parts, () => JSON.stringify(value) ?? "Done.")
}

/**
 * The whole path of a tool call: hooks and middleware, validation, guards, the recorded intent and the handler.
 * It can be wrapped but not replaced, so that guards stay in force: replace `ToolHandler` instead.
 */
export class ToolCall extends Stage.make<ToolCall, ToolCallInput, PathResult>()("ToolCall", (call) =>
  ActiveAgent.use((agent) => agent.toolPath(call))
) {
  /** Calls one of the agent's tools from code, by the same path as the model's calls. The runtime mints the id. */
  static invoke(name: string, args: Arguments = {}): Effect.Effect<PathResult, TurnError, Turn> {
    return ToolCall.run({ id: "", name, arguments: args })
  }
  /** For a `beforeToolCall` hook: go on, with these arguments if given. */
  static proceed(args?: Arguments): ToolDecision {
    return { action: "proceed", arguments: args }
  }
  /** For either tool hook: make this the call's result. */
  static replace(result: unknown): Replace {
    return { action: "replace", result }
  }
  /** For a `beforeToolCall` hook: refuse the call, and tell the model why. */
  static deny(message: string): ToolDecision {
    return { action: "deny", message }
  }
}

/** The centre of the tool path: runs a call that the guards have allowed. That call cannot be changed here. */
export class ToolHandler extends Stage.make<ToolHandler, ToolCallInput, PathResult>()("ToolHandler", (call) =>
  ActiveAgent.use((agent) => agent.toolHandler(call))
) {}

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
  (handler: MayAnswer<ToolCallInput, ToolDecision>, owner) => (call, next, stop) =>
    callOrSkip("beforeToolCall hook", owner, () =>
      Serving.use((serving) =>
        Effect.map(
          answer(() => (serving?.recorded === undefined ? handler(call) : undefined)),
          (decision) => (isAnswer(decision) ? follow(decision, call) : call)
        )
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
      const reached = (yield* Serving)?.reached ?? call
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
