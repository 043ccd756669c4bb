/**
 * Work that outlasts the call which started it. Its result is a report: a message that the session's running turn hears
 * before its next step, and that otherwise gets a turn of its own.
 */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { Attempt } from "../agent/Attempt.ts"
import { childSession } from "../agent/tools/children.ts"
import { childrenOf, forgetChild, originOfChild, rememberChild } from "../agent/waiting/background.ts"
import { clip } from "../core/text/clip.ts"
import { InvalidInput, type StoreError } from "../core/Errors.ts"
import { Ids } from "../core/Ids.ts"
import { type Content, isBlank } from "../core/Message.ts"
import { inheritedFields } from "../core/data/json.ts"
import { MAX_CONTENT, tooLarge } from "../core/sizes.ts"
import { AgentRuntime } from "../stage/AgentRuntime.ts"
import { addresseeOf, Turn } from "../stage/Turn.ts"
import type { Store } from "../tape/siblings.ts"
import { readHeld } from "../tape/Tape.ts"
import { type TapeId, TapeStore } from "../tape/TapeStore.ts"
import { awaitedIn, lastTurn, repliedIn } from "../tape/turns.ts"
import { sessionOfTurn, tapeFor } from "./forks.ts"
import { ANY_TURN, enqueue, Inbox, type Item, keyOf, type Message, originOf, type Work } from "./Inbox.ts"
import type { Outcome } from "./perform.ts"
import { type Background, sessionsOf } from "./Sessions.ts"

/** How many children a session may have in the background at once. */
const MAX_CHILDREN = 8
/** Each turn has a new budget, so only this many may follow from each other's reports with no other message between. */
const MAX_IN_A_ROW = 25

type Sender = Pick<Message, "session" | "envelope" | "caller" | "agent" | "via" | "front">

const reportOf = Effect.fnUntraced(function* (sender: Sender, id: string, content: Content, mayStartTurn = true) {
  const reportsInARow = Math.max(0, Number(sender.envelope.reportsInARow) || 0) + 1
  if (!mayStartTurn || reportsInARow > MAX_IN_A_ROW) {
    if (mayStartTurn)
      yield* Effect.logWarning(
        `Session "${sender.session}" has had ${MAX_IN_A_ROW} turns in a row from reports, so this one waits for its next message.`
      )
    return { kind: "returned", id, session: sender.session, content } satisfies Item
  }
  const [envelope, at] = [{ ...sender.envelope, reportsInARow }, yield* Clock.currentTimeMillis]
  return { ...sender, kind: "message", id, at, content, envelope, steers: ANY_TURN, isAutomatic: true } satisfies Item
})

/**
 * Yield this in a tool's handler to report on work that goes on after the call has ended. It gives a function that
 * sends the model a report: in the session's running turn, or else in a new turn that a router takes.
 */
export const backgroundReporter: Effect.Effect<
  (content: Content) => Effect.Effect<void, StoreError | InvalidInput>,
  StoreError,
  Turn
> = Effect.gen(function* () {
  const [turn, services, mint] = [yield* Turn, yield* Effect.context(), yield* Ids]
  const id = { namespace: turn.namespace, session: sessionOfTurn(turn) }
  const { background } = sessionsOf(Context.getUnsafe(services, AgentRuntime))
  const envelope = inheritedFields(turn.envelope, turn.session)
  const origin = yield* originOf(Context.getUnsafe(services, TapeStore), id)
  const sender = { session: id.session, envelope, caller: turn.caller, agent: addresseeOf(turn), ...origin }
  return Effect.fnUntraced(function* (content) {
    const excess = isBlank(content) ? "empty" : tooLarge(content)
    if (excess !== undefined) return yield* new InvalidInput({ message: `The report is ${excess}.` })
    // A child takes no turn but the one that its parent gave it.
    return yield* background.post(id, yield* reportOf(sender, mint(16), content, turn.parent === undefined))
  })
})

/** A child that has had to wait has left its parent's inbox, and goes on from its own. */
const goesOnAlone = Effect.fnUntraced(function* (store: Store, child: TapeId) {
  const { line } = yield* Inbox.read(store, child)
  return line.length > 0 || awaitedIn(lastTurn(yield* readHeld(store, child))?.entries ?? []).length > 0
})

/** A child is work in its parent's inbox, so it is recovered, retried and cancelled with that session's other work. */
export const queueingChildren = (background: Background): Attempt["queueChild"] =>
  Effect.fnUntraced(function* ({ agent, task, key, budget }, { tape: { id, store }, turn, agent: { rights } }) {
    const { forked, line } = yield* Inbox.read(store, id)
    const alone = yield* Effect.filter(yield* childrenOf(store, id), (each) => goesOnAlone(store, each))
    const queued = forked.filter((each) => each.parent).map((each) => tapeFor(id, each))
    const child = { ...id, session: childSession(id, key) }
    if (new Set([...alone, ...queued, child].map(({ session }) => session)).size > MAX_CHILDREN)
      return `A session may have ${MAX_CHILDREN} children in the background. Wait for one to end.`
    const origin = { via: line[0]?.via, front: line[0]?.front }
    yield* rememberChild(store, id, child, origin)
    yield* background.post(id, {
      kind: "message",
      id: key,
      session: id.session,
      ...origin,
      at: yield* Clock.currentTimeMillis,
      content: task,
      envelope: inheritedFields(turn.envelope, turn.session),
      caller: turn.caller,
      agent: agent.name,
      isForked: true,
      bounds: budget,
      parent: {
        session: id.session,
        callId: key,
        background: { turn: turn.id, agent: addresseeOf(turn) },
        rights: rights.length > 0 ? rights : undefined
      }
    })
    return undefined
  })

/** If this work has ended a child in the background, queues its report, and gives the session that has that. */
export const reportChild = Effect.fnUntraced(function* (
  store: Store,
  home: TapeId,
  work: Work,
  { status, error, due }: Outcome,
  post: (id: TapeId, item: Item) => Effect.Effect<unknown, StoreError> = (id, item) => enqueue(store, id, item)
) {
  const mayBeChild = work.kind === "message" ? work.parent !== undefined : home.session.includes("/")
  if (!mayBeChild || due !== undefined || (status !== "done" && status !== "failed")) return undefined
  const turn = lastTurn(yield* readHeld(store, tapeFor(home, work)))
  const { parent, envelope = {}, caller, agent } = work.kind === "message" ? work : (turn?.start ?? {})
  // A child that is done and has no turn has been erased, and its report must not start its parent again.
  if (parent?.background === undefined || (status === "done" && turn === undefined)) return undefined

  const { session, callId, background } = parent
  // The details of an error that is not understood may hold secrets.
  const failure = `has failed${error === undefined || error.kind === "unknown" ? " unexpectedly." : `: ${error.message}`}`
  const answer = `has answered:\n\n${turn?.end?.output ?? repliedIn(turn?.entries ?? [])}`
  const content = `This is not from the user. Agent "${agent}" (${callId}) ${status === "done" ? answer : failure}`
  const sender = { session, envelope, caller, agent: background.agent, via: work.via, front: work.front }
  yield* post({ ...home, session }, yield* reportOf(sender, `report-${callId}`, clip(content, MAX_CONTENT)))
  yield* forgetChild(store, { ...home, session }, tapeFor(home, work))
  return { ...home, session }
})

/** Reports a child in the background that a program has carried on to its end, as `Capstan.approve` does. */
export const reportResumed = Effect.fnUntraced(function* (store: Store, id: TapeId, { post }: Background) {
  const parent = id.session.includes("/") ? lastTurn(yield* readHeld(store, id))?.start.parent : undefined
  const origin = parent?.background && (yield* originOfChild(store, { ...id, session: parent.session }, id))
  if (origin === undefined) return
  const work = { ...(origin as Pick<Work, "via" | "front">), kind: "resume", id: "", session: id.session } as const
  yield* reportChild(store, id, work, { status: "done" }, post)
})

/** The reports that wait in an inbox, as steers. Where a router is open, a message is the router's to take. */
export const reportsIn = (store: Store, id: TapeId, isServed: boolean) =>
  Effect.map(Inbox.read(store, id), ({ items, dead }) =>
    items
      .filter((each) => each.kind === "returned" || each.kind === "message")
      .filter((each) => !dead.has(each) && (each.kind === "returned" || (each.steers === ANY_TURN && !isServed)))
      .map((each) => ({ key: keyOf(each), content: each.content }))
  )
