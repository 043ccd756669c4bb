/** A tool's call to its server, with the progress and the questions that come before the result. */
import type * as Toolkit from "effect/ai/Toolkit"
import type * as Tool from "effect/ai/Tool"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import { Wait } from "../../agent/index.ts"
import { Turn } from "../../stage/index.ts"
import { type Tape, type TapeId, Tapes } from "../../tape/index.ts"
import { timeoutsOf } from "./config.ts"
import { type Connection, type Fields, type Listener, Trouble } from "./Connection.ts"
import { contentOf } from "./content.ts"
import { elicit } from "./elicit.ts"
import { within } from "./link.ts"
import type { Server } from "./server.ts"

/** What a tool does on a connection. It gives a result in the form of `tools/call`. */
export type Work = (connection: Connection, listener: Listener) => Effect.Effect<Fields, Trouble>

type Heard =
  | { readonly progress: Fields }
  | { readonly question: Fields; readonly answer: Deferred.Deferred<Fields> }
  | { readonly outcome: Exit.Exit<Fields, string> }

/** A call that is under way at the server. It outlives its handler while its turn waits for a person's reply. */
interface Running {
  readonly fiber: Fiber.Fiber<unknown>
  readonly heard: Queue.Queue<Heard>
  question?: Extract<Heard, { question: Fields }> | undefined
  expiry?: Fiber.Fiber<unknown>
}

/** How long the server is left waiting for such a reply. */
const HELD_FOR = "1 hour"

const unfinished = ({ alias, tell }: Server, { isRefusal, message }: Trouble) =>
  isRefusal === true
    ? `The MCP server "${alias}" refused the call. ${tell(message)}`
    : `Outcome unknown: the call was sent to the MCP server "${alias}", and no result came. Check before running it again. ${tell(message)}`

const start = Effect.fnUntraced(function* (server: Server, work: Work, onEnd: () => void) {
  const { alias, link, scope, tell } = server
  const heard = yield* Queue.unbounded<Heard>()
  const listener: Listener = {
    progress: (progress) => Effect.asVoid(Queue.offer(heard, { progress })),
    ask: (question) =>
      Effect.flatMap(Deferred.make<Fields>(), (answer) =>
        Effect.andThen(Queue.offer(heard, { question, answer }), Deferred.await(answer))
      )
  }
  const fiber = yield* link.pipe(
    Effect.mapError(
      ({ message }) => `The MCP server "${alias}" cannot be reached, so the tool did not run. ${tell(message)}`
    ),
    // The time for the call counts from here.
    Effect.tap(() => listener.progress({})),
    Effect.flatMap((connection) =>
      Effect.mapError(work(connection, listener), (trouble) => unfinished(server, trouble))
    ),
    Effect.scoped,
    Effect.onExit((outcome) => Effect.suspend(() => (onEnd(), Queue.offer(heard, { outcome })))),
    Effect.ignore,
    Effect.forkIn(scope)
  )
  const running: Running = { fiber, heard }
  return running
})

const progressOf = ({ message, progress, total }: Fields) =>
  [Predicate.isNumber(progress) && (Predicate.isNumber(total) ? `${progress}/${total}` : `${progress}`), message]
    .filter(Predicate.isString)
    .join(" ")

const follow = Effect.fnUntraced(function* (
  server: Server,
  running: Running,
  show: (text: string) => Effect.Effect<void>
) {
  const { alias, conceal, settings, tell } = server
  const inTime = Queue.take(running.heard).pipe(
    within(timeoutsOf(settings).call, "timeout"),
    Effect.mapError((trouble) => unfinished(server, trouble))
  )
  for (let next = running.question ?? (yield* Queue.take(running.heard)); ; next = yield* inTime) {
    if ("outcome" in next) return yield* next.outcome
    if ("progress" in next) {
      const text = tell(progressOf(next.progress))
      if (text !== "") yield* show(text)
    } else {
      running.question = next
      const ask = (question: string) => Wait.forReply(`The MCP server "${alias}" asks: ${conceal(question)}`)
      yield* Deferred.succeed(next.answer, yield* elicit(next.question, ask))
      running.question = undefined
    }
  }
})

/** Waits until the tape has the result of a waiting call, which any process may write, and says whether it was denied. */
const endsDenied = (id: TapeId, { entries }: Tape, callId: string | undefined) =>
  Tapes.follow(id, { from: entries.findLast(({ kind }) => kind === "approval_requested")?.position }).pipe(
    Stream.flatMap((seen) => {
      if (seen.kind === "reset") return Stream.make(false)
      const message = seen.entry.kind === "message" ? seen.entry.message : undefined
      return message?.role === "tool" && message.callId === callId
        ? Stream.make(message.status === "denied")
        : Stream.empty
    }),
    Stream.runHead,
    Effect.map(Option.contains(true)),
    Effect.catch(({ message }) =>
      Effect.andThen(
        Effect.logWarning(`An MCP server will not hear if its question is denied. ${message}`),
        Effect.never
      )
    )
  )

/** Tells the server that the person refused, and gives it the call's `timeout` to finish or to ask again. */
const decline = Effect.fnUntraced(function* ({ settings }: Server, { heard, question }: Running) {
  if (question !== undefined) yield* Deferred.succeed(question.answer, { action: "decline" })
  const next = Effect.repeat(Queue.take(heard), { while: (each) => "progress" in each })
  yield* Effect.timeoutOption(next, `${timeoutsOf(settings).call} seconds`)
})

export const makeCall = (server: Server) => {
  /** The calls whose turns wait for a person's reply. */
  const held = new Map<string, Running>()
  return Effect.fnUntraced(function* (work: Work, context: Toolkit.HandlerContext<Tool.Any>) {
    const { namespace, session, tape } = yield* Turn
    const key = JSON.stringify([namespace, session, context.toolCallId])
    const result = yield* Effect.acquireUseRelease(
      Effect.suspend(() => {
        const earlier = held.get(key)
        held.delete(key)
        earlier?.expiry?.interruptUnsafe()
        return earlier ? Effect.succeed(earlier) : start(server, work, () => held.delete(key))
      }),
      (running) =>
        Effect.tapError(follow(server, running, context.preliminary), (problem) => Effect.logWarning(problem)),
      Effect.fnUntraced(function* (running, exit) {
        const isWaiting = running.question !== undefined && Exit.hasDies(exit) && !running.fiber.pollUnsafe()
        if (!isWaiting) return yield* Fiber.interrupt(running.fiber)
        held.set(key, running)
        // The handler does not run again for a call that is denied or cancelled, so only the tape tells of that.
        const expire = endsDenied({ namespace, session }, tape, context.toolCallId).pipe(
          Effect.timeoutOrElse({ duration: HELD_FOR, orElse: () => Effect.succeed(false) }),
          Effect.flatMap((isDenied) => (isDenied ? decline(server, running) : Effect.void)),
          Effect.andThen(Fiber.interrupt(running.fiber)),
          Effect.interruptible
        )
        running.expiry = yield* Effect.forkIn(expire, server.scope)
      })
    )
    return yield* contentOf(result, server.conceal)
  })
}

export type Call = ReturnType<typeof makeCall>
