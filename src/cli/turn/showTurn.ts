/** Shows a turn as it goes, and ends the command as the turn ends, whichever command began it. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { FileSystem } from "effect/FileSystem"
import * as Semaphore from "effect/Semaphore"
import * as Stream from "effect/Stream"
import type { Approval } from "../../agent/tools/answers.ts"
import type { Approver } from "../../agent/tools/approval.ts"
import { errorJson, type TurnError } from "../../core/Errors.ts"
import type { FinalEvent, Pending, StreamEvent } from "../../core/StreamEvent.ts"
import { Waiting } from "../../core/TurnResult.ts"
import type { AgentRuntime } from "../../stage/AgentRuntime.ts"
import { quoted } from "../commandLine.ts"
import { isYes, readLine } from "../confirm.ts"
import { offerFor, reachIn } from "../permissions/offer.ts"
import { renderAsk, renderPending, renderQuestion } from "../render/pending.ts"
import { jsonLine } from "../render/text.ts"
import { TurnRenderer, type Write } from "../render/turn.ts"
import { type Flags, resolveSettings, type Settings } from "../config/settings.ts"
import { aside, divertConsole, holdingOutput, print, tell } from "../terminal.ts"

/** While a question is open, no other is asked and no event is written. */
const screen = Semaphore.makeUnsafe(1)

const decide = Effect.fnUntraced(function* (read: typeof readLine, request: Pending): Effect.fn.Return<Approval> {
  const offer = yield* offerFor(request)
  if (offer?.isAdded) return { approved: true, by: "cli" }
  const question = renderQuestion(request, offer)
  const line = yield* holdingOutput(read(question), question)
  if (request.needsReply) return { approved: line !== undefined, reply: line, by: "cli" }
  const reach = reachIn(line)
  if (reach === undefined) return { approved: isYes(line), by: "cli" }
  yield* tell(`${offer ? yield* offer.accept(reach) : "Denied, since no rule can be added for this call."}\n`)
  return { approved: offer !== undefined, by: "cli" }
})

/** Asks with whatever reads standard input. */
export const askThrough =
  (read: typeof readLine): Approver["Service"] =>
  (request) =>
    screen.withPermit(decide(read, request))

export const askAtTerminal = askThrough(readLine)

const write = (writes: ReadonlyArray<Write>) =>
  Effect.forEach(writes, ({ text, to }) => (to === "stdout" ? print(text) : aside(text)), { discard: true })

const printEvent = (event: StreamEvent) => print(jsonLine(event))

/** A script sees the same two events whether a turn failed or never began. */
export const failAsEvents = (json: boolean | undefined) => (failure: unknown) => {
  if (!json) return Effect.void
  const error = errorJson(failure)
  return printEvent({ kind: "error", error, retrying: false }).pipe(
    Effect.andThen(printEvent({ kind: "final", text: "", status: "failed", pending: [], error })),
    Effect.ignore
  )
}

/** What a command that takes turns does before it reads, writes or says anything. */
export const FirstCheck = Context.Reference<(flags: Flags) => Effect.Effect<void, never, FileSystem>>(
  "effect-capstan/cli/FirstCheck",
  { defaultValue: () => () => Effect.void }
)

/** Resolves the settings, and does whatever else comes before the turn. */
export const beforeTurn = Effect.fnUntraced(function* <A, E, R>(
  flags: Flags,
  prepare: (settings: Settings) => Effect.Effect<A, E, R>
) {
  yield* (yield* FirstCheck)(flags)
  yield* divertConsole
  const settings = yield* Effect.tapError(resolveSettings(flags), failAsEvents(flags.json))
  return { settings, ...(yield* Effect.tapError(prepare(settings), failAsEvents(settings.json))) }
})

interface Prepared {
  readonly settings: Settings
  readonly runtime: { readonly services: Context.Context<AgentRuntime>; readonly isDurable: boolean }
  readonly session: string
  /** The session's id was made up here, so the user must be told it. */
  readonly isUnnamed?: boolean
}

const wait = Effect.fnUntraced(function* ({ runtime, settings }: Prepared, session: string, final: FinalEvent) {
  const { pending, text } = final
  for (const each of pending) {
    yield* tell(runtime.isDurable ? renderPending(each, session, settings) : renderAsk(each))
  }
  const reasons = [...new Set(pending.map(({ reason }) => reason))].join("; ") || text
  const lost = runtime.isDurable ? "" : " (The store is memory, so nobody can answer later. Name another with --store.)"
  const message = `Session "${session}" is waiting${pending.length > 0 ? " for a person" : ""}: ${reasons}${lost}`
  return yield* new Waiting({ message, namespace: settings.workspace, session, pending })
})

export const showTurn = Effect.fnUntraced(function* (
  prepared: Prepared,
  events: Stream.Stream<StreamEvent, TurnError, AgentRuntime>
) {
  const { isUnnamed, runtime, settings } = prepared
  let { session } = prepared
  let final: FinalEvent | undefined
  const renderer = new TurnRenderer({ isLive: process.stdout.isTTY })

  const show = (event: StreamEvent) => {
    if (event.kind === "final") [final, session] = [event, event.session ?? session]
    return settings.json ? printEvent(event) : write(renderer.take(event))
  }

  const close = Effect.fnUntraced(function* (exit: Exit.Exit<void, unknown>) {
    yield* Effect.ignore(write([...renderer.close(), ...renderer.unfinished()]))
    const isWorthContinuing = Exit.isSuccess(exit) ? !final?.pending.length : Exit.hasInterrupts(exit)
    if (isUnnamed && runtime.isDurable && isWorthContinuing)
      yield* aside(`Continue with --session ${quoted(session)}\n`)
  })

  yield* events.pipe(
    Stream.runForEachArray((batch) => screen.withPermit(Effect.forEach(batch, show, { discard: true }))),
    Effect.onExit(close),
    Effect.provideContext(runtime.services)
  )
  if (final?.status === "waiting") return yield* wait(prepared, session, final)
})
