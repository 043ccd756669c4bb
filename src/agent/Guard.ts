/** A guard allows or denies what an agent is about to do, or asks a person. It fails closed. */
import type * as Tool from "effect/ai/Tool"
import * as Cause from "effect/Cause"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import { type Answer, answer } from "../core/Answer.ts"
import { adviceOn, callAs, label, type Owned } from "../stage/Owner.ts"
import { hasTracer, ownerAttributes, spanEffect } from "../stage/span.ts"

/** A guard's answer: allow the action, deny it, or ask a person. */
export type Verdict =
  | { readonly kind: "allow" }
  | ({ readonly kind: "deny" | "ask"; readonly reason: string } & AskOptions)

/** The options of `Verdict.ask`, which say how long a call waits for a person. */
export interface AskOptions {
  /** With no answer in this time, the call is denied. The default is no limit. */
  readonly expiresIn?: Duration.Input | undefined
  /**
   * With `true`, the call goes on waiting while a new message gets its turn. By default a new message cancels the call.
   */
  readonly outlastsMessages?: boolean | undefined
}

/**
 * Makes a guard's answer: `Verdict.allow`, `Verdict.deny(reason)` or `Verdict.ask(reason)`.
 *
 * @example
 * const judge = (amount: number) => {
 *   if (amount > 1000) return Verdict.deny("Refunds over 1000 are never made.")
 *   return amount > 100 ? Verdict.ask("The refund is over 100.") : Verdict.allow
 * }
 */
export const Verdict = {
  /** Lets the action go ahead, unless another guard objects. */
  allow: { kind: "allow" } as Verdict,
  /** Refuses the action. The model is told the reason. */
  deny: (reason: string): Verdict => ({ kind: "deny", reason }),
  /**
   * Makes the call wait until a person approves it. The person is told the reason. A denial from any guard wins over
   * this.
   */
  ask: (reason: string, options?: AskOptions): Verdict => ({ ...options, kind: "ask", reason })
}

/** A wish for a person's approval: a guard's, or with no guard, the tool's own. */
export interface Ask extends AskOptions {
  readonly guard?: string
  /** The person's reply is what is wanted. */
  readonly needsReply?: boolean
  readonly reason: string
}

/**
 * What one tool call does with data. Text in place of `true` names the source, such as a file. With `true`, the source
 * is the tool.
 */
export interface Flow {
  /** The call reads private data. */
  readonly readsPrivate?: boolean | string | undefined
  /** The call reads what someone else wrote, which may hold instructions for the model. */
  readonly readsUntrusted?: boolean | string | undefined
  /** The call's arguments can reach someone else. */
  readonly sends?: boolean | undefined
}

/** A tool call that is about to run, as a guard sees it. */
export class ToolAction {
  readonly kind = "tool"
  /** The call's id. */
  readonly id: string
  /** The tool's name. */
  readonly name: string
  /** The tool's definition, which has its annotations. */
  readonly tool: Tool.Any
  /** The arguments exactly as the handler will get them: rewritten by every hook, then validated. */
  readonly arguments: Readonly<Record<string, unknown>>
  /** What the tool declares that this call reads and sends. `DataFlow.sources` gives what was read before. */
  readonly flow: Flow

  constructor(id: string, tool: Tool.Any, args: Readonly<Record<string, unknown>>, flow: Flow = {}) {
    this.id = id
    this.name = tool.name
    this.tool = tool
    this.arguments = args
    this.flow = Object.freeze(flow)
    Object.freeze(this)
  }

  /** Whether this is a call to the given tool. If it is, `arguments` gets the type of that tool's parameters. */
  isCallTo<T extends Tool.Any>(tool: T): this is { readonly arguments: Tool.Parameters<T>; readonly "~to": T } {
    return tool.name === this.name
  }
}

/**
 * A turn that is about to end with the answer `text`, as a guard with `on: ["finish"]` sees it. If the guard denies it,
 * the model is told why and goes on.
 */
export interface FinishAction {
  readonly kind: "finish"
  readonly text: string
}

/** A child agent that the call `id` is about to start or continue, as a guard with `on: ["child"]` sees it. */
export interface ChildAction {
  readonly kind: "child"
  readonly id: string
  /** The child's name. */
  readonly agent: string
  readonly task: string
}

/** What a guard can be asked to judge: a tool call, the start of a child agent, or a turn's answer. */
export type Action = ToolAction | ChildAction | FinishAction

const subjectOf = (action: Action) =>
  action.kind === "tool" ? action.name : action.kind === "child" ? `starting ${action.agent}` : "finishing"

/** A function that allows an action, denies it or asks a person. A guard that fails or times out denies. */
export type Guard = (action: Action) => Answer<Verdict>

const isExpiry = (given: unknown) => given === undefined || Option.isSome(Duration.fromInput(given as Duration.Input))

export const isVerdict = (value: unknown): value is Verdict =>
  Predicate.isObject(value) &&
  (value.kind === "allow" ||
    ((value.kind === "deny" || value.kind === "ask") && Predicate.isString(value.reason) && isExpiry(value.expiresIn)))

const traceGuard = ({ owner, value: guard }: Owned<Guard>, action: Action) =>
  spanEffect({ name: `guard ${label(owner)}`, attributes: ownerAttributes(owner), isInner: true }, (open) =>
    Effect.tap(
      answer(() => guard(action)),
      (verdict) => Effect.sync(() => isVerdict(verdict) && open.note({ "capstan.verdict": verdict.kind }))
    )
  )

const consult = (guard: Owned<Guard>, action: Action, timeout: Duration.Input, isTraced: boolean) => {
  const { owner } = guard
  const broke = (how: string, cause: Cause.Cause<unknown> = Cause.empty) =>
    Effect.as(
      Effect.logWarning(
        `The guard "${label(owner)}" ${how}, which denies ${subjectOf(action)}.${adviceOn(cause)}`,
        cause
      ),
      Verdict.deny(`it ${how}.`)
    )
  const tooLate = () => broke(`gave no verdict within ${Duration.format(Duration.fromInputUnsafe(timeout))}`)
  return callAs(owner, () => {
    const given = isTraced ? traceGuard(guard, action) : guard.value(action)
    if (isVerdict(given)) return given
    return Effect.timeoutOrElse(
      answer<unknown>(() => given),
      { duration: timeout, orElse: tooLate }
    )
  }).pipe(
    Effect.flatMap((given) =>
      isVerdict(given) ? Effect.succeed(given) : broke("answered with something that is not a Verdict")
    ),
    Effect.catchCause((cause) => broke("failed", cause))
  )
}

/** Asks each guard in order, and stops at a denial, whose reason then names the guard. */
export const judge = Effect.fnUntraced(function* (
  guards: ReadonlyArray<Owned<Guard>>,
  action: Action,
  timeout: Duration.Input
) {
  const asks: Array<Ask> = []
  const isTraced = hasTracer(yield* Effect.context())
  for (const each of guards) {
    const verdict = yield* consult(each, action, timeout, isTraced)
    const guard = label(each.owner)
    if (verdict.kind === "deny")
      return { denial: `Denied by the guard "${guard}": ${verdict.reason}`, deniedBy: guard, asks }
    if (verdict.kind === "ask")
      asks.push({
        guard,
        reason: verdict.reason,
        expiresIn: verdict.expiresIn,
        outlastsMessages: verdict.outlastsMessages
      })
  }
  return { denial: undefined, deniedBy: undefined, asks }
})
