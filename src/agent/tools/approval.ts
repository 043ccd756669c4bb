/** The step of the tool path at which a call waits for a person. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { isDeepStrictEqual } from "node:util"
import { type Answer, answer } from "../../core/Answer.ts"
import { frozen } from "../../core/data/frozen.ts"
import { CALL_ID_LENGTH, Ids } from "../../core/Ids.ts"
import type { Pending } from "../../core/StreamEvent.ts"
import { leave } from "../../stage/pluginScope.ts"
import type { Entry, EntryOf } from "../../tape/Entry.ts"
import { lastTurn } from "../../tape/turns.ts"
import type { Attempt } from "../Attempt.ts"
import type { Ask } from "../Guard.ts"
import { answerKey, answersIn, Approval, enqueueAnswer, expired, isExpired } from "./answers.ts"
import type { Call } from "./Call.ts"
import type { PathResult } from "./results.ts"

/**
 * An optional service that answers approvals while the turn runs, so that the turn need not end as `waiting`. Its
 * function can yield `Turn`. If the function fails, the call is denied.
 *
 * @example
 * const ApproveRefunds = Layer.succeed(Approver, (call) => call.name === Refund.name)
 */
export class Approver extends Context.Service<Approver, (request: Pending) => Answer<boolean | Approval>>()(
  "effect-capstan/Approver"
) {}

export const questionIn = ({ question }: Schema.JsonObject): Ask => ({
  reason: typeof question === "string" ? question : "The agent has a question.",
  needsReply: true
})

type Asker = Pick<Call, "id" | "depth" | "progress">
type Asked = Pick<EntryOf<"approval_requested">, "name" | "arguments" | "rewrittenBy">

const decodeApproval = Schema.decodeUnknownEffect(Approval)

const consult = (approver: Approver["Service"], request: Pending): Effect.Effect<Approval> =>
  answer(() => approver(request)).pipe(
    Effect.updateContext(leave),
    Effect.flatMap((given) => decodeApproval(typeof given === "boolean" ? { approved: given } : given)),
    Effect.catchCause((cause) =>
      Effect.as(Effect.logWarning("The Approver failed, which denies the call.", cause), {
        approved: false,
        reason: "The approver failed."
      })
    )
  )

/** An answer in line goes through the inbox as any other does, so that the first to arrive stands. */
export const askInLine = Effect.fnUntraced(function* (
  { agent, tape, meter }: Attempt,
  approver: Approver["Service"],
  request: Pending
) {
  const { id } = request
  const isChild = lastTurn(tape.entries)?.start.parent !== undefined
  const asking = consult(approver, isChild ? { agent: agent.name, ...request } : request)
  const left = (request.until ?? Infinity) - (yield* Clock.currentTimeMillis)
  const inTime =
    left === Infinity ? asking : Effect.timeoutOrElse(asking, { duration: left, orElse: () => Effect.succeed(expired) })
  const given = frozen(yield* meter.paused(inTime))
  const { store } = tape
  yield* enqueueAnswer(store, tape.id, id, given)
  const standing =
    answersIn(yield* store.inbox(tape.id, { only: answerKey(id) })).find((each) => each.id === id)?.approval ?? given
  yield* tape.commit([{ kind: "approval_answered", id, ...standing }], [answerKey(id)])
  return standing
})

/** Puts the requests of an earlier attempt to the `Approver`, if there is one, and says whether any was answered. */
export const askPending = Effect.fnUntraced(function* (attempt: Attempt, pending: ReadonlyArray<Pending>) {
  const approver = yield* Effect.serviceOption(Approver)
  // What a child has asked can be answered at its root, so the root asks, and the first answer stands there.
  if (Option.isNone(approver) || lastTurn(attempt.tape.entries)?.start.parent?.delegated) return false
  for (const request of pending) yield* askInLine(attempt, approver.value, request)
  return pending.length > 0
})

const refusal = (approval: Approval, hasStarted = false): PathResult | undefined => {
  const { approved, reason } = approval
  if (approved) return undefined
  const partly = hasStarted ? " The tool had started, and may have partly taken effect." : ""
  const content = isExpired(approval)
    ? `Nobody approved this in time.${partly || " The tool did not run."}`
    : `A person denied this${reason ? `: ${reason}` : "."}${partly}`
  return { status: "denied", content }
}

/** An answer holds for that call with those very arguments, and for nothing else. */
const recordedAnswer = (entries: ReadonlyArray<Entry>, callId: string, asked: Asked) => {
  const requests = entries
    .filter((entry) => entry.kind === "approval_requested")
    .filter((each) => each.callId === callId && each.waitsFor === undefined)
  const answerTo = (request: (typeof requests)[number] | undefined) =>
    entries.filter((entry) => entry.kind === "approval_answered").findLast(({ id }) => id === request?.id)
  const same = requests.filter((each) => each.name === asked.name && isDeepStrictEqual(each.arguments, asked.arguments))
  // To refuse a handler's question ends the call, but a reply to it does not answer a guard.
  const last = answerTo(same.at(-1))
  const given = last?.approved === false ? last : answerTo(same.findLast(({ handler }) => handler === undefined))
  return { given, isFirst: requests.length === 0, hasStarted: requests.some(({ handler }) => handler) }
}

/** Gives the result that stops the call here, or nothing if it may go on. */
export const approve = Effect.fnUntraced(function* (
  attempt: Attempt,
  { id: callId, depth, progress }: Asker,
  asked: Asked,
  asks: ReadonlyArray<Ask>
) {
  const { tape } = attempt
  const { given, hasStarted, isFirst } = recordedAnswer(lastTurn(tape.entries)?.entries ?? [], callId, asked)
  // A refusal stands even when no guard asks any longer.
  if (given !== undefined) return refusal(given, hasStarted)
  if (asks.length === 0) return undefined

  const reason = asks.map((ask) => ask.reason).join("; ")
  const approver = Option.getOrUndefined(yield* Effect.serviceOption(Approver))
  if (approver === undefined && depth > 0) {
    const content = `A call made from code cannot wait for approval, and there is no Approver: ${reason}`
    return { status: "denied", content } satisfies PathResult
  }
  if (progress.waiting !== undefined) return progress.waiting
  if (approver === undefined) progress.waiting = { status: "waiting", content: reason }

  const id = isFirst && !progress.hasAsked ? callId : (yield* Ids)(CALL_ID_LENGTH)
  progress.hasAsked = true
  const needsReply = asks.some((ask) => ask.needsReply)
  const lasts = Math.min(...asks.map(({ expiresIn = Infinity }) => Duration.toMillis(expiresIn)))
  const request: Pending & Asked = {
    id,
    name: asked.name,
    arguments: asked.arguments,
    reason,
    ...(needsReply && { needsReply }),
    ...(lasts < Infinity && { until: Math.ceil((yield* Clock.currentTimeMillis) + lasts) }),
    ...(asks.some((ask) => ask.outlastsMessages) && { outlastsMessages: true })
  }
  const guards = asks.flatMap(({ guard }) => guard ?? [])
  yield* Effect.onError(
    tape.append({ kind: "approval_requested", ...request, callId, guards, rewrittenBy: asked.rewrittenBy }),
    () => Effect.sync(() => delete progress.waiting)
  )
  if (approver === undefined) return progress.waiting
  return refusal(yield* askInLine(attempt, approver, request), hasStarted)
})
