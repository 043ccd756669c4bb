/** The jobs that are read from a session's tape: a resume and a compaction. */
import * as Effect from "effect/Effect"
import { keptCallDue } from "../../agent/waiting/arrivals.ts"
import { NotFound } from "../../core/Errors.ts"
import type { InboundJob } from "../../session/Sessions.ts"
import { loadAttachments } from "../../tape/attachments.ts"
import type { EntryOf } from "../../tape/Entry.ts"
import { readHeld } from "../../tape/Tape.ts"
import { type TapeId, TapeStore } from "../../tape/TapeStore.ts"
import { hasReply, holderOf, lastTurn, lateCallIn, promptOf } from "../../tape/turns.ts"

/** What a resume takes up: a kept call whose answer has come, in a turn of its own, or else the last turn. */
export const jobToResume = Effect.fnUntraced(function* (
  store: TapeStore["Service"],
  id: TapeId,
  key: string | undefined
) {
  const turn = lastTurn(yield* readHeld(store, id))
  if (turn === undefined) return yield* new NotFound({ message: `Session "${id.session}" has no turn to resume.` })
  const isRetry = turn.start.key === key && turn.entries.some(lateCallIn) && (key !== undefined || !hasReply(turn.end))
  const kept = isRetry ? undefined : yield* keptCallDue(store, id, turn.entries, key)
  if (kept !== undefined) return { job: lateJob(id, kept, key), position: undefined }

  const content = promptOf(yield* loadAttachments(store, id, turn.entries))?.content
  if (content === undefined && turn.end?.status !== "done") {
    const message = `The last turn of session "${id.session}" has no message: it was never recorded, or is hidden. Send it again.`
    return yield* new NotFound({ message })
  }
  const { caller, position, envelope } = turn.start
  const job = {
    kind: "inbound",
    ...id,
    envelope: { session: id.session, ...envelope, content },
    ...holderOf(turn),
    caller
  } as const
  return { job, position }
})

const lateJob = (
  id: TapeId,
  { call, agent, handedFrom, caller, envelope, budget }: EntryOf<"call_kept">,
  key?: string
): InboundJob => {
  const content = `This is not from the user. The wait of your earlier call to ${call.name} is over.`
  const sender = { agent, handedFrom, caller, envelope: { session: id.session, ...envelope, content }, bounds: budget }
  return { kind: "inbound", ...id, ...sender, key, isAutomatic: true, continues: call.id }
}

/** A compaction runs as the agent that has the session, for the caller of its last turn. */
export const jobToCompact = Effect.fnUntraced(function* (store: TapeStore["Service"], id: TapeId) {
  const turn = lastTurn(yield* readHeld(store, id))
  if (turn === undefined)
    return yield* new NotFound({ message: `Session "${id.session}" has had no turn since its context last began.` })
  const { caller, envelope } = turn.start
  return {
    kind: "inbound",
    ...id,
    envelope: { ...envelope },
    ...holderOf(turn),
    caller,
    mayBeChild: true
  } satisfies InboundJob
})
