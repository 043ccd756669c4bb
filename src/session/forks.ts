import * as Effect from "effect/Effect"
import { childSession } from "../agent/tools/children.ts"
import * as Envelope from "../core/Envelope.ts"
import type { TurnFields } from "../stage/Turn.ts"
import { loadAttachments } from "../tape/attachments.ts"
import { fork, forkFor } from "../tape/operations/fork.ts"
import { exists } from "../tape/operations/sessions.ts"
import type { Store } from "../tape/siblings.ts"
import { readHeld } from "../tape/Tape.ts"
import { type TapeId, TapeStore } from "../tape/TapeStore.ts"
import { lastTurn, promptOf, repliedIn } from "../tape/turns.ts"
import { enqueue, partsOf, type Work } from "./Inbox.ts"
/** A message that is processed on a busy session has its turn on a fork, and the exchange comes back as one entry. */

/** The session that has the turn of some work. */
export const tapeFor = (home: TapeId, work: Work): TapeId => {
  if (work.kind !== "message" || !work.isForked) return home
  return work.parent ? { ...home, session: childSession(home, work.id) } : forkFor(home, work.id)
}

/** A session with no completed turn has nothing to copy, and its fork starts empty. */
export const makeFork = Effect.fnUntraced(function* (store: Store, id: TapeId, { session: as }: TapeId) {
  if (yield* exists(store, { ...id, session: as })) return
  yield* Effect.provideService(fork(id, { as }), TapeStore, store).pipe(
    Effect.catchTag(["NotFound", "InvalidInput"], () => Effect.void)
  )
})

/** If this session is a fork whose turn is done, sends the exchange home, and gives the session that it went to. */
export const sendHome = Effect.fnUntraced(function* (store: Store, id: TapeId) {
  if (!/\.aside-[0-9a-f]{12}$/.test(id.session)) return undefined
  const turn = lastTurn(yield* readHeld(store, id))
  const { key, envelope } = turn?.start ?? {}
  if (turn?.end?.status !== "done" || key === undefined || typeof envelope?.forkOf !== "string") return undefined
  const home = { namespace: id.namespace, session: envelope.forkOf }
  if (forkFor(home, key).session !== id.session) return undefined
  const content = [
    ...partsOf("Meanwhile, this was asked and answered on the side. The message:"),
    ...partsOf(promptOf(yield* loadAttachments(store, id, turn.entries))?.content ?? ""),
    ...partsOf(`The answer that was given:\n${turn.end.output ?? repliedIn(turn.entries)}`)
  ]
  yield* enqueue(store, home, { kind: "returned", id: key, session: home.session, content })
  return home
})

/** A turn on a fork stands for the session that it was forked from. */
export const sessionOfTurn = ({ envelope, session }: TurnFields) => {
  const home = Envelope.field(envelope, "forkOf")
  return typeof home === "string" ? home : session
}
