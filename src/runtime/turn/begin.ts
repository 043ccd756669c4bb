/** How an inbound meets its session's tape: as a new turn, as a further attempt at one, or as one that is over. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import { createHash } from "node:crypto"
import { isDeepStrictEqual } from "node:util"
import type { Attempt, ParentCall } from "../../agent/Attempt.ts"
import { boundsOf } from "../../agent/budget/Budget.ts"
import { routeOf } from "../../agent/handoff.ts"
import { type MountedAgent, narrowed } from "../../agent/MountedAgent.ts"
import { noteTurn } from "../../agent/observe/spans.ts"
import { Approver } from "../../agent/tools/approval.ts"
import { progressOf, viewOf } from "../../agent/View.ts"
import { takeArrivals } from "../../agent/waiting/arrivals.ts"
import { closeLast } from "../../agent/waiting/unfinished.ts"
import { byIdentity } from "../../core/byIdentity.ts"
import * as Envelope from "../../core/Envelope.ts"
import { ConfigurationError, InvalidInput, NotFound, type TurnError } from "../../core/Errors.ts"
import { frozen } from "../../core/frozen.ts"
import type { Content } from "../../core/Message.ts"
import { checkName } from "../../core/names.ts"
import { plainFields } from "../../core/plainFields.ts"
import type { TurnResult } from "../../core/TurnResult.ts"
import { TurnState } from "../../core/TurnState.ts"
import { sessionOfTurn } from "../../session/forks.ts"
import type { Hold, HoldSession, InboundJob, TakeOptions } from "../../session/Sessions.ts"
import { ResolveSession } from "../../stage/inbound.ts"
import { label } from "../../stage/Owner.ts"
import { addresseeOf, type TurnFields } from "../../stage/Turn.ts"
import type { Entry } from "../../tape/Entry.ts"
import { type HeldTape, readTape } from "../../tape/Tape.ts"
import { TapeStore } from "../../tape/TapeStore.ts"
import {
  approvalsOf,
  FINISHING,
  hasReply,
  type Holder,
  holderAt,
  holderOf,
  lastTurn,
  promptOf,
  type RecordedTurn
} from "../../tape/turns.ts"
import type { Ready } from "../Ready.ts"
import { during, type StageFailure, STORE } from "./failure.ts"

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
interface Found {
  readonly earlier?: RecordedTurn | undefined
  readonly isOver?: boolean | undefined
  /** The prompt of a turn for a kept call, which is recorded with its start. */
  readonly prompt?: Content | undefined
}

/** An attempt that holds its session. */
export interface Begun extends Found {
  readonly attempt: Attempt
  readonly hold: Hold
  /** It names this attempt's reply among those of the session. */
  readonly reply: string
  /** It fails if a session pack could not be made. */
  readonly packs: Effect.Effect<unknown, TurnError>
}

const digestOf = (envelope: Envelope.Envelope) =>
  createHash("sha256")
    .update(JSON.stringify(Envelope.content(envelope)))
    .digest("hex")
    .slice(0, 8)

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

const again = Effect.fnUntraced(function* (
  tape: HeldTape,
  agent: MountedAgent,
  position: number,
  item: string | undefined,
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
    item
  })
  return { earlier }
})

/** The change itself is recorded by the entry that begins the attempt. */
const warnOfChange = ({ id, entries }: HeldTape, { name, identity }: MountedAgent) => {
  const last = lastTurn(entries)
  const was = last?.entries.findLast(
    (entry) => entry.kind === "turn_started" || entry.kind === "turn_resumed"
  )?.identity
  if (last?.start.agent !== name || was === undefined || was === identity) return Effect.void
  return Effect.logWarning(
    `The agent "${name}" has the identity ${identity} on this node, and had ${was} on the tape of session "${id.session}". Its prompt, tools, children or policy differ. The turn goes on, and the tape records the change.`
  )
}

/** What a child's tape says of its parent. The rights are there so that the child keeps to them, whoever resumes it. */
const parentOf = ({ id, attempt: { agent, tape }, isDelegated }: ParentCall) => ({
  session: tape.id.session,
  callId: id,
  delegated: isDelegated || undefined,
  rights: agent.rights.length > 0 ? agent.rights : undefined
})

/** The lease is held, so a turn with no end is a dead process's, and not a live one's. */
const findOrStart = Effect.fnUntraced(function* (
  { tape, agent, turn, parent }: Attempt,
  { key, position, item, job }: TurnRequest
): Effect.fn.Return<Found, TurnError> {
  if (position !== undefined) return yield* again(tape, agent, position, item, undefined, parent?.isDelegated)
  const { id, caller } = turn
  const [inboxKey, digest] = key === undefined ? [] : [`turn:${key}`, digestOf(turn.envelope)]
  if (inboxKey !== undefined) {
    const receipt = yield* tape.store.enqueue(tape.id, { key: inboxKey, data: null })
    if (receipt.status === "consumed")
      return yield* again(
        tape,
        agent,
        receipt.position,
        item,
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
const holderFor = Effect.fnUntraced(function* (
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

const holdAndFind = Effect.fnUntraced(function* (resolved: Attempt, request: TurnRequest) {
  const { namespace, session, handedFrom } = resolved.turn
  const hold = yield* request.hold({ namespace, session })
  const { tape } = hold
  const isNew = handedFrom === undefined && request.position === undefined && request.job.continues === undefined
  const holder = isNew && resolved.agent.handoffs.length > 0 && (yield* holderFor(tape, resolved.agent, request))
  if (holder) return { holder, hold }
  // A pack that cannot be made fails a new turn, on its tape, and leaves an earlier one as it was.
  const packs = yield* Effect.exit(request.ready.forSession(tape.id))
  if (request.position !== undefined) yield* packs
  const agent = Exit.isSuccess(packs) ? packs.value : resolved.agent
  if (request.warnsOfChange) yield* warnOfChange(tape, agent)
  // A turn that failed or died may have set no timer for a wait, and this turn may keep that call.
  const last = lastTurn(tape.entries)
  if (last !== undefined && !hasReply(last.end) && !last.start.parent?.delegated) yield* hold.setTimers(last)
  const { earlier, isOver, prompt } = yield* findOrStart({ ...resolved, agent, tape }, request)

  const { start, entries = [] } = earlier ?? {}
  const { parent, budget } = start ?? { parent: request.job.parent, budget: request.job.bounds }
  const turn: TurnFields = {
    ...resolved.turn,
    tape,
    ...(start && { id: start.turn, caller: start.caller }),
    // The turn that started a child in the background may be over, so it has no tape or state to show.
    ...(parent?.background && {
      parent: {
        ...resolved.turn,
        id: parent.background.turn,
        agent: parent.background.agent,
        session: parent.session,
        state: new TurnState()
      }
    })
  }
  const before = (handedFrom ?? []).map(request.agentNamed)
  if (!before.every((each) => each !== undefined))
    return yield* new ConfigurationError({
      message: `The turn was handed on by ${handedFrom?.join(", ")}, and this runtime lacks one of those agents.`
    })
  const rights = [
    ...(parent?.rights ?? []),
    ...(resolved.parent?.attempt.agent.rights ?? []),
    ...before.flatMap((each) => each.rights)
  ]
  const attempt = {
    ...resolved,
    turn,
    tape,
    agent: narrowed(agent, rights),
    recordedPrompt: prompt ?? promptOf(entries)?.content,
    queueChild: turn.parent === undefined && sessionOfTurn(turn) === session ? resolved.queueChild : undefined
  }
  // What a parent has lent takes the place of the default budget, and can only tighten the child's own.
  if (parent?.background) attempt.meter.override(budget)
  for (const each of parent?.background ? [...before, agent] : before) attempt.meter.tighten(boundsOf(each.budget))
  if (!parent?.background) attempt.meter.override(budget)
  attempt.meter.begin(turn.id, entries, yield* Clock.Clock)
  if (start !== undefined) yield* noteTurn(turn)
  const reply = `${turn.id}.${entries.filter(hasReply).length + (isOver ? 0 : 1)}`
  return { attempt, hold, reply, packs, earlier, isOver } satisfies Begun
})

/** Waits for the session, and begins the attempt on its tape. */
export const begin = Effect.fnUntraced(function* (unresolved: Attempt, session: string, request: TurnRequest) {
  yield* during(unresolved, ResolveSession.stageName, checkName("session id", session))
  const resolved = { ...unresolved, turn: { ...unresolved.turn, session } }
  yield* noteTurn(resolved.turn)
  return yield* during(resolved, STORE, holdAndFind(resolved, request))
})
