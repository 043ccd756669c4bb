/** The step of the tool path at which a call waits for a person. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { isDeepStrictEqual } from "node:util"
import { type Answer, answer } from "../core/Answer.ts"
import { frozen } from "../core/frozen.ts"
import { CALL_ID_LENGTH, Ids } from "../core/Ids.ts"
import type { Pending } from "../core/StreamEvent.ts"
import { leave } from "../stage/Owner.ts"
import type { PathResult } from "../stage/ToolCall.ts"
import type { Entry, EntryOf } from "../tape/Entry.ts"
import type { InboxItem, TapeId, TapeStore } from "../tape/TapeStore.ts"
import { lastTurn } from "../tape/turns.ts"
import type { Call } from "./Call.ts"
import type { Ask } from "./Guard.ts"
import type { Running } from "./Mounted.ts"

/** A person's answer. The model is told the `reason` of a refusal, `reply` answers a question, and `by` is recorded. */
export const Approval = Schema.Struct({
  approved: Schema.Boolean,
  reason: Schema.optional(Schema.String),
  reply: Schema.optional(Schema.String),
  by: Schema.optional(Schema.Json)
})
export type Approval = typeof Approval.Type

/** Answers in line, so that a turn need not end as `waiting`. It can yield `Turn`. If it fails, the call is denied. */
export class Approver extends Context.Service<Approver, (request: Pending) => Answer<boolean | Approval>>()(
  "effect-capstan/Approver"
) {}

/**
 * Annotate a tool with `true` if each call puts its `question` argument to a person. The call waits as it would for an
 * approval, and its handler finds the `reply` in the `approval_answered` entry.
 */
export const Question = Context.Reference<boolean>("effect-capstan/Question", { defaultValue: () => false })

export const questionIn = ({ question }: Schema.JsonObject): Ask => ({
  reason: typeof question === "string" ? question : "The agent has a question.",
  needsReply: true
})

/** An answer waits in its session's inbox, under this key, for whoever next holds the tape. */
const inboxKey = (id: string) => `approval:${id}`

/** Of two answers to one call, the first stands. */
export const enqueueAnswer = (store: TapeStore["Service"], tape: TapeId, id: string, approval: Approval) => {
  const { approved, reason, reply, by } = approval
  // `frozen` leaves out the fields that are undefined.
  return store.enqueue(tape, { key: inboxKey(id), data: frozen({ approved, reason, reply, by }) as Schema.Json })
}

const asApproval = Schema.decodeUnknownOption(Approval)

/** The answers that have arrived in an inbox. */
export const answersIn = (inbox: ReadonlyArray<InboxItem>) =>
  inbox
    .filter(({ key }) => key.startsWith(inboxKey("")))
    .map(({ key, data }) => ({
      key,
      id: key.slice(inboxKey("").length),
      approval: Option.getOrUndefined(asApproval(data))
    }))

type Asker = Pick<Call, "id" | "depth" | "hasAsked" | "waiting">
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
const askInLine = Effect.fnUntraced(function* (
  { agent, tape, meter }: Running,
  approver: Approver["Service"],
  request: Pending
) {
  const { id } = request
  const isChild = lastTurn(tape.entries)?.start.parent !== undefined
  const given = frozen(yield* meter.paused(consult(approver, isChild ? { agent: agent.name, ...request } : request)))
  const { store } = tape
  yield* enqueueAnswer(store, tape.id, id, given)
  const standing = answersIn(yield* store.inbox(tape.id)).find((each) => each.id === id)?.approval ?? given
  yield* tape.commit([{ kind: "approval_answered", id, ...standing }], [inboxKey(id)])
  return standing
})

/** Puts the requests of an earlier attempt to the `Approver`, if there is one, and says whether any was answered. */
export const askPending = Effect.fnUntraced(function* (running: Running, pending: ReadonlyArray<Pending>) {
  const approver = yield* Effect.serviceOption(Approver)
  // What a child has asked can be answered at its root, so the root asks, and the first answer stands there.
  if (Option.isNone(approver) || lastTurn(running.tape.entries)?.start.parent?.delegated) return false
  for (const request of pending) yield* askInLine(running, approver.value, request)
  return pending.length > 0
})

const refusal = ({ approved, reason }: Approval): PathResult | undefined =>
  approved ? undefined : { status: "denied", content: `A person denied this${reason ? `: ${reason}` : "."}` }

/** An answer holds for that call with those very arguments, and for nothing else. */
const recordedAnswer = (entries: ReadonlyArray<Entry>, callId: string, asked: Asked) => {
  const requests = entries
    .filter((entry) => entry.kind === "approval_requested")
    .filter((each) => each.callId === callId)
  const same = requests.findLast(
    (each) => each.name === asked.name && isDeepStrictEqual(each.arguments, asked.arguments)
  )
  const given = entries.filter((entry) => entry.kind === "approval_answered").findLast(({ id }) => id === same?.id)
  return { given, isFirst: requests.length === 0 }
}

/** Gives the result that stops the call here, or nothing if it may go on. */
export const approve = Effect.fnUntraced(function* (
  running: Running,
  call: Asker,
  asked: Asked,
  asks: ReadonlyArray<Ask>
) {
  const { tape } = running
  const { given, isFirst } = recordedAnswer(lastTurn(tape.entries)?.entries ?? [], call.id, asked)
  // A refusal stands even when no guard asks any longer.
  if (given !== undefined) return refusal(given)
  if (asks.length === 0) return undefined

  const reason = asks.map((ask) => ask.reason).join("; ")
  const approver = Option.getOrUndefined(yield* Effect.serviceOption(Approver))
  if (approver === undefined && call.depth > 0) {
    const content = `A call made from code cannot wait for approval, and there is no Approver: ${reason}`
    return { status: "denied", content } satisfies PathResult
  }
  if (call.waiting !== undefined) return call.waiting
  if (approver === undefined) call.waiting = { status: "waiting", content: reason }

  const id = isFirst && !call.hasAsked ? call.id : (yield* Ids)(CALL_ID_LENGTH)
  call.hasAsked = true
  const needsReply = asks.some((ask) => ask.needsReply)
  const request = { id, name: asked.name, arguments: asked.arguments, reason, ...(needsReply && { needsReply }) }
  const guards = asks.flatMap(({ guard }) => guard ?? [])
  yield* Effect.onError(
    tape.append({ kind: "approval_requested", ...request, callId: call.id, guards, rewrittenBy: asked.rewrittenBy }),
    () => Effect.sync(() => delete call.waiting)
  )
  if (approver === undefined) return call.waiting
  return refusal(yield* askInLine(running, approver, request))
})
