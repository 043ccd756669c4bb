/** Begins an attempt: holds its session, finds its turn, and gives it that turn's rights and budget. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { Attempt } from "../../agent/Attempt.ts"
import { boundsOf } from "../../agent/budget/Budget.ts"
import { type MountedAgent, narrowed } from "../../agent/MountedAgent.ts"
import { noteTurn } from "../../agent/observe/spans.ts"
import { ConfigurationError, type TurnError } from "../../core/Errors.ts"
import { checkName } from "../../core/text/names.ts"
import { TurnState } from "../../core/TurnState.ts"
import { sessionOfTurn } from "../../session/forks.ts"
import type { Hold } from "../../session/Sessions.ts"
import { ResolveSession } from "../../stage/inbound.ts"
import type { TurnFields } from "../../stage/Turn.ts"
import type { HeldTape } from "../../tape/Tape.ts"
import { hasReply, lastTurn, promptOf } from "../../tape/turns.ts"
import { withFrontEnd } from "../frontEnd.ts"
import { during, STORE } from "./failure.ts"
import { findOrStart, type Found, holderFor, type TurnRequest } from "./findTurn.ts"
import { withToolSearch } from "../../agent/tools/finding.ts"

/** An attempt that holds its session. */
export interface Begun extends Found {
  readonly attempt: Attempt
  readonly hold: Hold
  /** It names this attempt's reply among those of the session. */
  readonly reply: string
  /** It fails if a session pack could not be made. */
  readonly packs: Effect.Effect<unknown, TurnError>
}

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

/** Gives an attempt what its turn has recorded: the id, the caller, the rights, the budget and what has been spent. */
const asRecorded = Effect.fnUntraced(function* (resolved: Attempt, request: TurnRequest, { earlier, prompt }: Found) {
  const { agent, tape } = resolved
  const { session, handedFrom } = resolved.turn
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
    agent: withToolSearch(narrowed(agent, rights)),
    recordedPrompt: prompt ?? promptOf(entries)?.content,
    queueChild: turn.parent === undefined && sessionOfTurn(turn) === session ? resolved.queueChild : undefined
  }
  // What a parent has lent takes the place of the default budget, and can only tighten the child's own.
  if (parent?.background) attempt.meter.override(budget)
  for (const each of parent?.background ? [...before, agent] : before) attempt.meter.tighten(boundsOf(each.budget))
  if (!parent?.background) attempt.meter.override(budget)
  attempt.meter.begin(turn.id, entries, yield* Clock.Clock)
  if (start !== undefined) yield* noteTurn(turn)
  return attempt
})

const holdAndFind = Effect.fnUntraced(function* (resolved: Attempt, request: TurnRequest) {
  const { namespace, session, handedFrom } = resolved.turn
  const hold = yield* request.hold({ namespace, session })
  const { tape } = hold
  const isNew = handedFrom === undefined && request.position === undefined && request.job.continues === undefined
  const holder = isNew && resolved.agent.handoffs.length > 0 && (yield* holderFor(tape, resolved.agent, request))
  if (holder) return { holder, hold }
  // A pack that cannot be made fails a new turn, on its tape, and leaves an earlier one as it was.
  const packs = yield* Effect.exit(
    Effect.flatMap(request.ready.forSession(tape.id), (agent) => withFrontEnd(agent, resolved.turn.envelope))
  )
  if (request.position !== undefined) yield* packs
  const agent = Exit.isSuccess(packs) ? packs.value : resolved.agent
  if (request.warnsOfChange) yield* warnOfChange(tape, agent)
  // A turn that failed or died may have set no timer for a wait, and this turn may keep that call.
  const last = lastTurn(tape.entries)
  if (last !== undefined && !hasReply(last.end) && !last.start.parent?.delegated) yield* hold.setTimers(last)
  const found = yield* findOrStart({ ...resolved, agent, tape }, request)

  const attempt = yield* asRecorded({ ...resolved, agent, tape }, request, found)
  const { earlier, isOver } = found
  const reply = `${attempt.turn.id}.${(earlier?.entries ?? []).filter(hasReply).length + (isOver ? 0 : 1)}`
  return { attempt, hold, reply, packs, earlier, isOver } satisfies Begun
})

/** Waits for the session, and begins the attempt on its tape. */
export const begin = Effect.fnUntraced(function* (unresolved: Attempt, session: string, request: TurnRequest) {
  yield* during(unresolved, ResolveSession.stageName, checkName("session id", session))
  const resolved = { ...unresolved, turn: { ...unresolved.turn, session } }
  yield* noteTurn(resolved.turn)
  return yield* during(resolved, STORE, holdAndFind(resolved, request))
})
