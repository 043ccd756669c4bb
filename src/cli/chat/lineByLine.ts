/** The chat with a pipe on either side: one turn for each line, printed as `capstan run` prints it. */
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Stream from "effect/Stream"
import { counted } from "../../builtin/wording.ts"
import { Router } from "../../channel/Router.ts"
import { InvalidInput } from "../../core/Errors.ts"
import type { StreamEvent } from "../../core/StreamEvent.ts"
import { Waiting } from "../../core/TurnResult.ts"
import { quoted } from "../commandLine.ts"
import { isAttended } from "../confirm.ts"
import { table } from "../render/table.ts"
import { brief, printable } from "../render/text.ts"
import type { Settings } from "../config/settings.ts"
import { aside, complain, print, tell } from "../terminal.ts"
import { askThrough, failAsEvents, showTurn } from "../turn/showTurn.ts"
import { makeCommands, type Reply } from "./commands.ts"
import { type Face, openConversation, startTimers, stopTimers, submit, tapeOf } from "./Conversation.ts"
import { makeLines } from "./lines.ts"
import { reopen } from "./reopen.ts"

class Failed extends Data.TaggedError("Failed")<{ readonly message: string }> {}

export const lineByLine = Effect.fnUntraced(function* (settings: Settings, opening?: string) {
  const lines = yield* makeLines
  let [turns, failures] = [0, 0]
  /** It fails once a turn waits for a person, whose call the next line would cancel, or nobody reads the output. */
  let shown: Exit.Exit<void, Effect.Error<ReturnType<typeof showTurn>>> = Exit.void

  const fail = ({ message }: { readonly message: string }) => Effect.sync(() => (failures++, complain(message)))
  const noteFailure = (event: StreamEvent) => (event.kind === "final" && event.error ? fail(event.error) : Effect.void)
  const face: Face = {
    approver: isAttended() && !settings.json ? askThrough(lines.ask) : undefined,
    show: (events, conversation) =>
      showTurn(conversation, Stream.tap(events, noteFailure)).pipe(
        // A wait for a time or an event outlasts the next line.
        Effect.catch((error) =>
          error instanceof Waiting && error.pending.length === 0
            ? tell(`${printable(error.message)}\n`)
            : Effect.fail(error)
        ),
        Effect.exit,
        Effect.map((exit) => (shown = exit))
      ),
    receive: (text) => (settings.json ? tell : print)(`${printable(text)}\n`)
  }
  const { conversation, services } = yield* Effect.tapError(
    openConversation(settings, face),
    failAsEvents(settings.json)
  )

  const converse = Effect.gen(function* () {
    const router = yield* Router
    const commands = yield* makeCommands(conversation)
    const quit = Effect.suspend(() => router.quit(tapeOf(conversation)))

    const leave = Effect.gen(function* () {
      const warning = yield* stopTimers(conversation)
      // A timer may have just begun a turn.
      yield* router.idle(tapeOf(conversation))
      if (warning !== undefined) yield* tell(`${warning}\n`)
    })

    /** Nobody is there to say whether old messages are still wanted, and their answers would pass for the new ones'. */
    const goTo = Effect.fnUntraced(function* (session: string) {
      const { carryOn, unanswered } = yield* reopen(session, settings)
      if (session !== conversation.session) yield* leave
      conversation.session = session
      for (const text of unanswered) complain(`Dropped a message that an earlier chat left unanswered: ${brief(text)}`)
      if (carryOn !== undefined) yield* Effect.andThen(quit, router.idle({ session }))
      yield* startTimers(conversation)
    })

    const say = Effect.fnUntraced(
      function* (prompt: string, attached: Reply["attached"]) {
        const accepted = yield* submit(conversation, prompt, attached)
        yield* router.idle(accepted)
        turns++
        if (accepted.action === "drop")
          return yield* new InvalidInput({ message: accepted.reason ?? "It was not admitted." })
      },
      Effect.onInterrupt(() => Effect.ignore(quit))
    )

    const obey = Effect.fnUntraced(function* ({ rows = [], text, verbatim, session, prompt, attached, isExit }: Reply) {
      yield* tell(table(rows) + (text === undefined ? "" : `${printable(text)}\n`))
      if (verbatim !== undefined) yield* tell(`${printable(verbatim)}\n`)
      if (session !== undefined) yield* goTo(session)
      if (prompt !== undefined) yield* say(prompt, attached)
      return !isExit
    })

    yield* goTo(conversation.session)
    yield* Stream.concat(Stream.make(opening ?? ""), lines.all).pipe(
      Stream.filter((line) => line.trim() !== ""),
      Stream.runForEachWhile((line) =>
        Effect.flatMap(commands.take(line, { isScript: !process.stdin.isTTY }), obey).pipe(
          Effect.catch((error) => Effect.as(fail(error), true)),
          Effect.tap(() => shown)
        )
      )
    )
    yield* Effect.andThen(leave, () => shown)
    if (turns > 0 && conversation.runtime.isDurable && conversation.session !== settings.session)
      yield* aside(`Continue with --session ${quoted(conversation.session)}\n`)
    if (failures > 0) return yield* new Failed({ message: `${counted(failures, "line")} failed.` })
  })
  return yield* Effect.provideContext(converse, services)
}, Effect.scoped)
