/** How an inbound meets its session's tape: as a new turn, as a further attempt at one, or as one that is over. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { createHash } from "node:crypto"
import { isDeepStrictEqual } from "node:util"
import { Approver } from "../agent/approval.ts"
import type { Mounted } from "../agent/Mounted.ts"
import { closeLast, takeAnswers } from "../agent/unfinished.ts"
import { progressOf, viewOf } from "../agent/View.ts"
import { byIdentity } from "../core/byIdentity.ts"
import * as Envelope from "../core/Envelope.ts"
import { ConfigurationError, InvalidInput } from "../core/Errors.ts"
import { frozen } from "../core/frozen.ts"
import { plainFields } from "../core/plainFields.ts"
import { label } from "../stage/Owner.ts"
import type { Turn } from "../stage/Turn.ts"
import type { Entry } from "../tape/Entry.ts"
import { type HeldTape, readTape } from "../tape/Tape.ts"
import { TapeStore } from "../tape/TapeStore.ts"
import { approvalsOf, FINISHING, lastTurn, type RecordedTurn } from "../tape/turns.ts"

const guardsOf = byIdentity((guards: Mounted["guards"]) => {
  const named = Object.entries(guards).filter(([, each]) => each.length > 0)
  if (named.length === 0) return {}
  return { guards: Object.fromEntries(named.map(([action, each]) => [action, each.map(({ owner }) => label(owner))])) }
})

/** Which turn an inbound is: a new one, the one with this key, or the one that started at this position. */
export interface Wanted {
  readonly key?: string | undefined
  readonly position?: number | undefined
  /** The session, where that is settled and `ResolveSession` is not asked. */
  readonly session?: string | undefined
  readonly sendsAgain?: boolean | undefined
  readonly warnsOfChange?: boolean | undefined
}

/** `earlier` is the turn as the tape had it. With `isOver` there is nothing to do, and its result stands. */
export interface Beginning {
  readonly earlier?: RecordedTurn
  readonly isOver?: boolean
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
const checkEquipped = (agent: Mounted, { entries }: RecordedTurn) => {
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

/** Who says what under a key. */
type Sender = Pick<RecordedTurn["start"], "digest" | "caller">

const again = Effect.fnUntraced(function* (
  tape: HeldTape,
  agent: Mounted,
  position: number,
  sender?: Sender,
  isDelegated?: boolean
) {
  const refuse = (why: string) => new InvalidInput({ message: `That turn of session "${tape.id.session}" ${why}` })
  const isLast = lastTurn(tape.entries)?.start.position === position
  if (isLast) yield* takeAnswers(tape, lastTurn(tape.entries), true)
  const earlier = isLast ? lastTurn(tape.entries) : yield* turnAt(tape, position)
  if (earlier === undefined) return yield* refuse("is no longer on its tape.")
  const { start, end, entries } = earlier
  if (
    sender &&
    !isDeepStrictEqual([sender.digest, frozen(sender.caller), agent.name], [start.digest, start.caller, start.agent])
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
  yield* tape.append({ kind: "turn_resumed", turn: start.turn, identity: agent.identity, ...guardsOf(agent.guards) })
  return { earlier }
})

/** The change itself is recorded by the entry that begins the attempt. */
const warnOfChange = ({ id, entries }: HeldTape, { name, identity }: Mounted) => {
  const last = lastTurn(entries)
  const was = last?.entries.findLast(
    (entry) => entry.kind === "turn_started" || entry.kind === "turn_resumed"
  )?.identity
  if (last?.start.agent !== name || was === undefined || was === identity) return Effect.void
  return Effect.logWarning(
    `The agent "${name}" has the identity ${identity} on this node, and had ${was} on the tape of session "${id.session}". Its prompt, tools, children or policy differ. The turn goes on, and the tape records the change.`
  )
}

/** The lease is held, so a turn with no end is a dead process's, and not a live one's. */
export const begin = Effect.fnUntraced(function* (
  tape: HeldTape,
  agent: Mounted,
  turn: Turn["Service"],
  wanted: Wanted,
  parent: RecordedTurn["start"]["parent"]
) {
  if (wanted.warnsOfChange) yield* warnOfChange(tape, agent)
  if (wanted.position !== undefined) return yield* again(tape, agent, wanted.position)
  const { key } = wanted
  const [inboxKey, digest] = key === undefined ? [] : [`turn:${key}`, digestOf(turn.envelope)]
  if (inboxKey !== undefined) {
    const receipt = yield* tape.store.enqueue(tape.id, { key: inboxKey, data: null })
    if (receipt.status === "consumed")
      return yield* again(tape, agent, receipt.position, { digest, caller: turn.caller }, parent?.delegated)
  }
  yield* closeLast(tape)
  const { name, identity } = agent
  const { id, caller } = turn
  tape.defer(
    {
      kind: "turn_started",
      turn: id,
      agent: name,
      identity,
      ...guardsOf(agent.guards),
      caller,
      key,
      digest,
      envelope: plainFields(turn.envelope, turn.session),
      parent
    },
    inboxKey
  )
  return {} as Beginning
})
