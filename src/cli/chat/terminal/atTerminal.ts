/** The chat at a terminal: what each key does, and each line that is sent. */
import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberHandle from "effect/FiberHandle"
import * as Option from "effect/Option"
import * as Queue from "effect/Queue"
import * as ScopedRef from "effect/ScopedRef"
import * as Stream from "effect/Stream"
import { version } from "../../../core/version.ts"
import { lengthOf } from "../../../tape/operations/sessions.ts"
import { TapeStore } from "../../../tape/TapeStore.ts"
import { quoted } from "../../commandLine.ts"
import { brief, oneLine, printable } from "../../render/text.ts"
import type { Settings } from "../../config/settings.ts"
import { commandIn, isShellLine, makeCommands } from "../commands.ts"
import { type Conversation, isWorking, openConversation, startTimers, stopTimers, tapeOf } from "../Conversation.ts"
import { expand } from "../expand.ts"
import { listing } from "../render/grid.ts"
import { indented, fit, type Look, paint, wrap } from "../render/look.ts"
import { markdown } from "../render/markdown.ts"
import { note, problem, said, verbatim } from "../render/parts.ts"
import { reopen, type Reopened } from "../reopen.ts"
import type { Watcher } from "../userCommand.ts"
import { arrive } from "./arrive.ts"
import { type Asking, makeAsking } from "./asking.ts"
import { complete, firstOf, menuFor } from "./completion.ts"
import { Display } from "./Display.ts"
import { Editor } from "./Editor.ts"
import { follow } from "./following.ts"
import { openHistory } from "./history.ts"
import { type Key, keys } from "./keys.ts"
import { cancel, say, showTurn } from "./turns.ts"

const KEYS = [
  ["Enter", "Send. During a turn, that steers it"],
  ["Alt-Enter, Ctrl-J", "Start a new line, as does \\ before Enter"],
  ["Up, Down", "Go through the history"],
  ["Tab", "Complete a command, or a path after @"],
  ["@PATH", "Attach a file or an image"],
  ["!COMMAND", "Run it, and let the model see its output"],
  ["Ctrl-O", "Show more of a call's output. Again, the call before"],
  ["Esc", "Cancel the turn or the command"],
  ["Ctrl-C", "Cancel the turn, or clear the line. Twice leaves"],
  ["Ctrl-D", "Leave"]
]

/** What is sent, and the same with each long paste folded. */
interface Line {
  readonly line: string
  readonly typed: string
}

const LIVE_LINES = 6

const hint = (texts: ReadonlyArray<string>) => (look: Look) => texts.map((text) => paint(look, fit(look, text), "dim"))

const banner = (look: Look, { workspace }: Settings) => [
  ...wrap(look, `${paint(look, "Capstan", "bold")} ${paint(look, `${version} in ${oneLine(workspace)}`, "dim")}`),
  ...note(look, "/help lists the commands and keys.")
]

const converse = Effect.fnUntraced(function* (
  display: Display,
  asking: Asking,
  conversation: Conversation,
  opening: string
) {
  const { settings } = conversation
  const first = yield* reopen(conversation.session, settings)
  const commands = yield* makeCommands(conversation)
  // Whoever keeps no tape wants no record of what they typed either.
  const history = conversation.runtime.isDurable ? yield* openHistory(settings.home) : undefined
  display.draft = new Editor(history?.entries)
  display.about = () => [conversation.models.chosen(), conversation.session]
  yield* display.print((look) => banner(look, settings))
  yield* display.screen.open

  const lines = yield* Queue.unbounded<Line>()
  if (opening.trim() !== "") yield* Queue.offer(lines, { line: opening, typed: opening })
  const left = yield* Deferred.make<"asked" | "interrupted">()
  /** The line that is being obeyed, which Esc and Ctrl-C interrupt. */
  const obeying = yield* FiberHandle.make()
  const reported = Effect.catch(({ message }: { readonly message: string }) =>
    display.print((look) => problem(look, message))
  )
  const inTurn = <E extends { readonly message: string }, R>(work: Effect.Effect<unknown, E, R>) =>
    Effect.andThen(FiberHandle.run(obeying, reported(work)), FiberHandle.awaitEmpty(obeying))

  const following = yield* ScopedRef.make(() => {})
  const enter = (reopened: Reopened) =>
    ScopedRef.set(following, follow(display, conversation)).pipe(
      Effect.andThen(arrive(display, asking, conversation, reopened)),
      Effect.ensuring(startTimers(conversation))
    )
  const leave = Effect.flatMap(stopTimers(conversation), (warning) =>
    warning === undefined ? Effect.void : display.print((look) => note(look, warning))
  )

  const tell = (text: string) =>
    display.print((look) =>
      printable(text)
        .split("\n")
        .flatMap((each) => indented(look, each))
    )
  const watcher: Watcher = {
    onOutput: (recent) => {
      display.hint = hint(
        recent
          .trimEnd()
          .split(/[\r\n]+/)
          .slice(-LIVE_LINES)
          .map(oneLine)
      )
      return display.set()
    },
    onStopped: tell
  }

  const obey = Effect.fnUntraced(function* ({ line, typed }: Line) {
    const command = commandIn(typed)?.name
    const working = isShellLine(typed) ? brief(line) : command && `/${command}`
    if (working !== undefined) yield* display.print((look) => said(look, line))
    yield* display.set({ working })
    const reply = yield* commands.take(line, { typed, watcher }).pipe(
      Effect.ensuring(isShellLine(typed) ? Effect.sync(() => (display.hint = undefined)) : Effect.void),
      Effect.onInterrupt(() => display.print((look) => note(look, "Cancelled."))),
      Effect.ensuring(display.set({ working: undefined }))
    )
    const { rows = [], text, session, prompt, attached, clearsScreen, isExit } = reply
    if (clearsScreen) display.screen.clear()
    yield* display.print((look) => listing(look, rows))
    if (command === "help") yield* display.print((look) => listing(look, KEYS))
    if (text !== undefined) yield* tell(text)
    yield* display.print((look) => (reply.verbatim === undefined ? [] : verbatim(look, reply.verbatim)))
    if (session !== undefined) {
      const reopened = yield* reopen(session, settings)
      yield* leave
      conversation.session = session
      yield* display.print((look) => wrap(look, paint(look, `── ${oneLine(session)} ──`, "cyan")))
      yield* enter(reopened)
    }
    // A skill's prompt is the command, which is on the screen already, and then all of its instructions.
    const isShown = command !== undefined && prompt?.startsWith("/")
    if (prompt !== undefined) yield* say(display, conversation, prompt, attached, isShown)
    if (isExit) yield* Deferred.succeed(left, "asked")
  })

  /** Whether the last key was a Ctrl-C, so that another leaves. */
  let isWarned = false
  /** How many results Ctrl-O has gone back through, with no other key between. */
  let expanded = 0

  const showMore = Effect.gen(function* () {
    const { turn } = display
    if (turn?.hasOutput) return void (turn.isExpanded = !turn.isExpanded)
    const result = yield* expand(tapeOf(conversation), `${++expanded}`)
    yield* Effect.andThen(
      tell(result.text),
      display.print((look) => verbatim(look, result.verbatim))
    )
  })

  const interrupt = Effect.fnUntraced(function* (key: Key) {
    if (Option.isSome(FiberHandle.getUnsafe(obeying))) yield* FiberHandle.clear(obeying)
    else if (yield* isWorking(conversation)) yield* cancel(display, conversation)
    else if (key.name === "ctrl-c") display.draft.text = ""
    yield* display.set()
  })

  /** A server's prompts join the menu when they come, with no further key. */
  const refreshMenu = Effect.flatMap(commands.refresh, () => {
    display.hint = menuFor(commands.all(), display.draft.text) ?? display.hint
    return display.set()
  })

  const press = Effect.fnUntraced(function* (key: Key) {
    const { draft, question, screen } = display
    const wasWarned = isWarned
    isWarned = key.name === "ctrl-c"
    if (key.name !== "ctrl-o") expanded = 0
    display.typedAt = yield* Clock.currentTimeMillis
    display.hint = undefined
    if (key.name === "ctrl-c") {
      display.hint = hint(["Ctrl-C again leaves"])
      return yield* wasWarned ? Deferred.succeed(left, "interrupted") : Effect.forkScoped(reported(interrupt(key)))
    }
    if (key.name === "escape") return yield* Effect.forkScoped(reported(interrupt(key)))
    if (key.name === "ctrl-d" && (question?.editor ?? draft).text === "") return yield* Deferred.succeed(left, "asked")
    if (key.name === "ctrl-z") return screen.suspend()
    if (key.name === "ctrl-l") return screen.clear()
    if (question !== undefined) return question.answer(question.editor.press(key) ?? "")
    if (key.name === "ctrl-o") return yield* reported(showMore)
    const completed = key.name === "tab" && (yield* complete(commands.all(), draft.beforeCursor, settings.workspace))
    if (completed) {
      const { draft: text, choices } = completed
      draft.beforeCursor = text
      if (choices.length > 0) display.hint = hint(firstOf(choices.map((choice) => `  ${oneLine(choice)}`)))
    } else {
      const typed = draft.text
      const line = draft.press(key)
      if (line?.trim()) yield* Effect.andThen(history?.add(line) ?? Effect.void, Queue.offer(lines, { line, typed }))
    }
    if (key.name !== "tab" && draft.text === "/") yield* Effect.forkScoped(refreshMenu)
    display.hint ??= menuFor(commands.all(), draft.text)
  })

  const drawing = yield* Effect.forkScoped(display.run)
  const ending = yield* Effect.raceAllFirst([
    Deferred.await(left),
    Fiber.join(drawing),
    Effect.as(
      Stream.runForEach(keys, (key) => Effect.andThen(press(key), display.set())),
      "gone" as const
    ),
    Effect.andThen(
      inTurn(enter(first)),
      Effect.forever(Effect.flatMap(Queue.take(lines), (line) => inTurn(obey(line))))
    )
  ])
  // The work of a terminal that has gone stays queued, for the next chat to offer.
  if (ending === "gone") return yield* Effect.interrupt
  if (display.turn !== undefined) yield* Effect.ignore(Effect.timeout(cancel(display, conversation), "3 seconds"))
  yield* leave
  const length = yield* TapeStore.use((store) => lengthOf(store, tapeOf(conversation)))
  if (length > 0 && conversation.runtime.isDurable)
    yield* display.print((look) => [paint(look, `Continue with --session ${quoted(conversation.session)}`, "dim")])
  if (ending === "interrupted") return yield* Effect.interrupt
}, Effect.scoped)

export const atTerminal = Effect.fnUntraced(function* (settings: Settings, opening = "") {
  const display = new Display()
  const asking = makeAsking(display)
  const { conversation, services } = yield* openConversation(settings, {
    approver: asking.approve,
    show: (events, conversation) => showTurn(display, events, conversation),
    receive: (text) => display.print((look) => markdown(look, text))
  })
  // The terminal is given back first, however long the runtime then takes to close.
  return yield* Effect.provideContext(converse(display, asking, conversation, opening), services)
}, Effect.scoped)
