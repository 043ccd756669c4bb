/** How an inbound meets its session's tape: as a new turn, as a further attempt at one, or as one that is over. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { hash } from "node:crypto"
import { isDeepStrictEqual } from "node:util"
import type { Attempt, ParentCall } from "../../agent/Attempt.ts"
import { routeOf } from "../../agent/handoff.ts"
import type { MountedAgent } from "../../agent/MountedAgent.ts"
import { Approver } from "../../agent/tools/approval.ts"
import { progressOf, viewOf } from "../../agent/View.ts"
import { takeArrivals } from "../../agent/waiting/arrivals.ts"
import { closeLast } from "../../agent/waiting/unfinished.ts"
import { byIdentity } from "../../core/data/byIdentity.ts"
import * as Envelope from "../../core/Envelope.ts"
import { ConfigurationError, InvalidInput, NotFound, type TurnError } from "../../core/Errors.ts"
import { frozen } from "../../core/data/frozen.ts"
import type { Content } from "../../core/Message.ts"
import { plainFields } from "../../core/data/json.ts"
import type { TurnResult } from "../../core/TurnResult.ts"
import type { Hold, HoldSession, InboundJob, TakeOptions } from "../../session/Sessions.ts"
import { label } from "../../stage/Owner.ts"
import { addresseeOf } from "../../stage/Turn.ts"
import type { Entry } from "../../tape/Entry.ts"
import { type HeldTape, readTape } from "../../tape/Tape.ts"
import { TapeStore } from "../../tape/TapeStore.ts"
import {
  approvalsOf,
  FINISHING,
  type Holder,
  holderAt,
  holderOf,
  lastTurn,
  type RecordedTurn
} from "../../tape/turns.ts"
import type { Ready } from "../Ready.ts"
import type { StageFailure } from "./failure.ts"

const guardsOf = byIdentity((guards: MountedAgent["guards"]) => {
  const named = Object.entries(guards).filter(([, each]) => each.length > 0)
  if (named.length === 0) return {}
  return { guards: Object.fromEntries(named.map(([action, each]) => [action, each.map(({ owner }) => label(owner))])) }
})

/** Which turn to take, and how. It is a new one, the one with this key, or the one that started at this position. */
export interface TurnRequest extends TakeOptions {
  readonly ready: Ready
  readonly hold: HoldSession
  readonly key?: string | undefined
  readonly position?: number | undefined
  /** The session, where that is settled and `ResolveSession` is not asked. */
  readonly session?: string | undefined
  readonly job: InboundJob
  /** The agent with this name, if the runtime has one. */
  readonly agentNamed: (name: string) => MountedAgent | undefined
  /** Has another agent take the turn, which keeps its hold on the session. */
  readonly passTo: (holder: Holder, hold: Hold, position?: number) => Effect.Effect<TurnResult, StageFailure>
}

/** `earlier` is the turn as the tape had it. With `isOver` there is nothing to do, and its result stands. */
export interface Found {
  readonly earlier?: RecordedTurn | undefined
  readonly isOver?: boolean | undefined
  /** The prompt of a turn for a kept call, which is recorded with its start. */
  readonly prompt?: Content | undefined
}

const digestOf = (envelope: Envelope.Envelope) => hash("sha256", JSON.stringify(Envelope.content(envelope))).slice(0, 8)

const PAGE = 256

/** The turn that started at a position, however far back that is. */
const turnAt = Effect.fnUntraced(function* ({ id, store }: HeldTape, position: number) {
  const entries: Array<Entry> = []
  for (let from = position; ; from += PAGE) {
    const page = yield* Effect.provideService(readTape(id, { from, limit: PAGE }), TapeStore, store)
    const next = page.findIndex((entry) => entry.kind === "turn_started" && entry.position > position)
    entries.push(...(next < 0 ? page : page.slice(0, next)))
    if (next >= 0 || page.length === 0) return lastTurn(entries)
  }
})

/** What asked for an approval must be there to judge the call again, and so must the call's tool. */
const checkEquipped = (agent: MountedAgent, { entries }: RecordedTurn) => {
  const guards = new Set(Object.values(agent.guards).flatMap((each) => each.map(({ owner }) => label(owner))))
  const view = viewOf(entries)
  const [missing] = approvalsOf(entries).flatMap(({ callId, request }) => {
    const tool = callId === FINISHING ? undefined : progressOf(view, callId)?.name
    return [
      ...(request?.guards ?? []).filter((guard) => !guards.has(guard)).map((guard) => `the guard "${guard}"`),
      ...(tool === undefined || agent.tools.has(tool) ? [] : [`the tool "${tool}"`])
    ]
  })
  if (missing === undefined) return Effect.void
  const message = `The turn cannot be resumed here, because this process lacks ${missing}. Any answer is recorded: resume it where that plugin is loaded.`
  return Effect.fail(new ConfigurationError({ message }))
}

/** The message that was sent under a key, and its caller. */
type Sender = Pick<RecordedTurn["start"], "digest" | "caller" | "agent">

const reopenTurn = Effect.fnUntraced(function* (
  tape: HeldTape,
  agent: MountedAgent,
  position: number,
  inboxKey: string | undefined,
  sender?: Sender,
  isDelegated?: boolean
): Effect.fn.Return<Found, TurnError> {
  const refuse = (why: string) => new InvalidInput({ message: `That turn of session "${tape.id.session}" ${why}` })
  const isLast = lastTurn(tape.entries)?.start.position === position
  if (isLast) yield* takeArrivals(tape)
  const earlier = isLast ? lastTurn(tape.entries) : yield* turnAt(tape, position)
  if (earlier === undefined) return yield* refuse("is no longer on its tape.")
  const { start, end, entries } = earlier
  if (
    sender &&
    !isDeepStrictEqual(
      [sender.digest, frozen(sender.caller), sender.agent],
      [start.digest, start.caller, addresseeOf(start)]
    )
  ) {
    return yield* refuse(
      "has this key, and was for another message, caller or agent. Give each message a key of its own."
    )
  }
  if (start.parent?.delegated && !isDelegated)
    return yield* refuse(`is a child's. Resume its parent, the session "${start.parent.session}".`)
  if (end?.status === "done") return { earlier, isOver: true }
  if (!isLast) return yield* refuse("did not finish, and the session has moved on. Send the message anew.")
  const approvals = approvalsOf(entries)
  const isStillWaiting = end?.status === "waiting" && approvals.length > 0 && approvals.every((each) => !each.answer)
  if (isStillWaiting && Option.isNone(yield* Effect.serviceOption(Approver))) return { earlier, isOver: true }

  yield* checkEquipped(agent, earlier)
  if (end === undefined) tape.defer({ kind: "turn_ended", turn: start.turn, status: "interrupted" })
  yield* tape.append({
    kind: "turn_resumed",
    turn: start.turn,
    identity: agent.identity,
    ...guardsOf(agent.guards),
    inboxKey
  })
  return { earlier }
})

/** What a child's tape says of its parent. The rights are there so that the child keeps to them, whoever resumes it. */
const parentOf = ({ id, attempt: { agent, tape }, isDelegated }: ParentCall) => ({
  session: tape.id.session,
  callId: id,
  delegated: isDelegated || undefined,
  rights: agent.rights.length > 0 ? agent.rights : undefined
})

/** The lease is held, so a turn with no end is a dead process's, and not a live one's. */
export const findOrStart = Effect.fnUntraced(function* (
  { tape, agent, turn, parent }: Attempt,
  { key, position, item, job }: TurnRequest
): Effect.fn.Return<Found, TurnError> {
  if (position !== undefined) return yield* reopenTurn(tape, agent, position, item, undefined, parent?.isDelegated)
  const { id, caller } = turn
  const [inboxKey, digest] = key === undefined ? [] : [`turn:${key}`, digestOf(turn.envelope)]
  if (inboxKey !== undefined) {
    const receipt = yield* tape.store.enqueue(tape.id, { key: inboxKey, data: null })
    if (receipt.status === "consumed")
      return yield* reopenTurn(
        tape,
        agent,
        receipt.position,
        inboxKey,
        { digest, caller, agent: addresseeOf(turn) },
        parent?.isDelegated
      )
  }
  const kept = yield* closeLast(tape, job.isAutomatic ? "all" : "lasting", job.continues)
  const isLate = kept.some((entry) => entry.kind === "call_kept" && entry.continues)
  if (job.continues !== undefined && !isLate)
    return yield* new NotFound({ message: `The call "${job.continues}" is no longer waiting.` })
  const started = {
    turn: id,
    agent: agent.name,
    handedFrom: turn.handedFrom,
    identity: agent.identity,
    ...guardsOf(agent.guards),
    caller,
    key,
    digest
  }
  const envelope = plainFields(turn.envelope, turn.session)
  tape.defer(
    { kind: "turn_started", ...started, envelope, parent: parent ? parentOf(parent) : job.parent, budget: job.bounds },
    inboxKey
  )
  if (kept.length === 0) return {}
  const prompt = isLate ? Envelope.content(turn.envelope) : undefined
  yield* tape.append(
    ...kept,
    ...(prompt ? [{ kind: "message", message: { role: "user", content: prompt } } as const] : [])
  )
  if (isLate) yield* takeArrivals(tape)
  return { prompt }
})

/** The agent that a message goes on to, because the conversation has been handed to it. */
export const holderFor = Effect.fnUntraced(function* (
  tape: HeldTape,
  { name }: MountedAgent,
  { key, agentNamed }: TurnRequest
) {
  const receipt = key === undefined ? undefined : yield* tape.store.enqueue(tape.id, { key: `turn:${key}`, data: null })
  const earlier = receipt?.status === "consumed" ? yield* turnAt(tape, receipt.position) : undefined
  const route = routeOf(tape.entries, name)
  // A handoff that the agents no longer have is not followed.
  const broken = route.findIndex((next, at) => at > 0 && !agentNamed(route[at - 1]!)?.handoffs.includes(next))
  const holder = earlier ? holderOf(earlier) : holderAt(broken < 0 ? route : route.slice(0, broken))
  return holder.handedFrom?.[0] === name ? holder : undefined
})
