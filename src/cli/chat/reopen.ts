/** What a session has left unfinished, as a chat that opens it finds that. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { answersIn } from "../../agent/tools/answers.ts"
import { contentAsText } from "../../builtin/wording.ts"
import { Router } from "../../channel/Router.ts"
import { ConfigurationError, InvalidInput } from "../../core/Errors.ts"
import { envelopeOf, Inbox, type Work } from "../../session/Inbox.ts"
import { sessionsOf } from "../../session/Sessions.ts"
import { AgentRuntime } from "../../stage/AgentRuntime.ts"
import { readHeld } from "../../tape/Tape.ts"
import { type TapeId, TapeStore } from "../../tape/TapeStore.ts"
import { awaitedOrKeptIn, isForPerson, lastTurn } from "../../tape/turns.ts"
import { sandboxRouting } from "../config/environment.ts"
import { CHANNELS } from "../opening.ts"
import type { Settings } from "../config/settings.ts"

/** The lease of a process that has died is free at once. */
const PATIENCE = "2 seconds"

/** Has the router take up its queue. It does that when it is given the first item again. */
const wake = Effect.fnUntraced(function* (id: TapeId, first: Work) {
  const [router, store] = [yield* Router, yield* TapeStore]
  if (first.kind === "message")
    return yield* Effect.asVoid(router.submit(envelopeOf([first]), { ...id, key: first.id }))
  // The end of a wait is no person's answer.
  if (first.turn === undefined) return yield* sessionsOf(yield* AgentRuntime).background.post(id, first)
  const recorded = (yield* readHeld(store, id)).filter((entry) => entry.kind === "approval_answered")
  const approval =
    answersIn(yield* store.inbox(id)).find((each) => each.id === first.id)?.approval ??
    recorded.find((each) => each.id === first.id)
  yield* approval === undefined ? router.cancel(id) : router.answer(first.id, approval, id)
})

/** It refuses a session whose queue is someone else's, which the chat's first message would set going here. */
export const reopen = Effect.fnUntraced(function* (session: string, settings: Settings) {
  const id = { namespace: settings.workspace, session }
  const refuse = (why: string) => new InvalidInput({ message: `Session "${session}" ${why}` })
  const store = yield* TapeStore
  const { line, forked } = yield* Inbox.read(store, id)
  const work = [...line, ...forked]
  const here = (yield* Router.use((router) => router.channels)).map(({ name }) => name)
  const via = work.find((each) => each.via !== undefined && !here.includes(each.via))?.via
  if (via !== undefined) return yield* refuse(`has messages queued by the channel "${via}". Let a gateway answer them.`)
  if (work.length > 0 && Option.isNone(yield* Effect.timeoutOption(Effect.scoped(store.acquire(id)), PATIENCE)))
    return yield* refuse("has a turn running in another process.")

  const entries = yield* readHeld(store, id)
  const turn = lastTurn(entries)
  if (turn?.start.parent?.delegated) return yield* refuse(`is a child's. Open "${turn.start.parent.session}".`)
  const pending = awaitedOrKeptIn(turn?.entries ?? []).filter(isForPerson)
  const messages = work.filter((each) => each.kind === "message")
  const isResumable = pending.length > 0 || work.length > messages.length
  const envelopes = [isResumable ? turn?.start.envelope : undefined, ...messages.map((each) => each.envelope)]
  const objection = envelopes.map(sandboxRouting(settings).objection).find(Boolean)
  if (objection !== undefined) return yield* new ConfigurationError({ message: objection })

  return {
    entries,
    pending,
    /** Whether the last turn's answer is for this terminal. */
    isOurs: CHANNELS.includes(turn?.start.envelope?.["channel"]),
    /** The messages that a chat which was killed did not answer. */
    unanswered: messages.map(({ content }) => contentAsText(content)),
    /** Takes up the queue, if there is one. */
    carryOn: work[0] && wake(id, work[0])
  }
})

export type Reopened = Effect.Success<ReturnType<typeof reopen>>
