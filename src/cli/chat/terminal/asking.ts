/** Questions for the person at the keyboard, one at a time. */
import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Semaphore from "effect/Semaphore"
import { resolve } from "node:path"
import type { Approval } from "../../../agent/tools/answers.ts"
import type { Pending } from "../../../core/StreamEvent.ts"
import { Environment } from "../../../stage/Environment.ts"
import { isYes } from "../../confirm.ts"
import { type Offer, offerFor, reachIn } from "../../permissions/offer.ts"
import { commandIn } from "../commands.ts"
import { GRACE_MILLIS } from "../lines.ts"
import {
  abridged,
  type Before,
  choicesIn,
  pathIn,
  renderAnswer,
  renderAsk,
  renderOffer,
  renderOutcome
} from "../render/ask.ts"
import { type Lines, type Look, paint, wrap } from "../render/look.ts"
import { said } from "../render/parts.ts"
import type { Display, Question } from "./Display.ts"
import { Editor } from "./Editor.ts"

const LARGEST_SHOWN = 2 ** 20

/** The file as the tools would find it, in a sandbox too. */
const fileAt = Effect.fnUntraced(
  function* (path: string) {
    const environment = yield* Effect.serviceOption(Environment)
    if (Option.isNone(environment)) return "unreadable" as const
    const [files, whole] = [yield* environment.value.files, resolve(environment.value.workspace, path)]
    if (!(yield* files.exists(whole))) return "absent" as const
    const { type, size } = yield* files.stat(whole)
    if (type !== "File" || Number(size) > LARGEST_SHOWN) return "unreadable" as const
    const text = yield* files.readFileString(whole)
    return text.includes("\0") ? ("unreadable" as const) : { text }
  },
  Effect.orElseSucceed((): Before => "unreadable")
)

const isNo = (line: string) => /^no?$/i.test(line)

const faint = (text: string) => (look: Look) => wrap(look, paint(look, text, "dim"))

const boxOf = Effect.fnUntraced(function* (request: Pending) {
  const path = pathIn(request)
  const before = path === undefined ? undefined : yield* fileAt(path)
  return (look: Look) => renderAsk(look, request, before)
})

export const makeAsking = (display: Display) => {
  const keyboard = Semaphore.makeUnsafe(1)

  const atRest: Effect.Effect<void> = Effect.flatMap(Clock.currentTimeMillis, (now) => {
    const left = Math.min(display.typedAt - now, 0) + GRACE_MILLIS
    return left > 0 ? Effect.andThen(Effect.sleep(left), atRest) : Effect.void
  })

  /** A question waits for a pause in the typing, so that no key answers it unseen. */
  const oneAtATime = <A>(question: Effect.Effect<A>) => keyboard.withPermit(Effect.andThen(atRest, question))

  const read = Effect.fnUntraced(
    function* (question: Pick<Question, "prompt" | "hint" | "subject">, takes: (line: string) => boolean) {
      const given = yield* Deferred.make<string>()
      const answer = (line: string) => {
        if (!takes(line.trim())) return
        display.question = undefined
        Deferred.doneUnsafe(given, Effect.succeed(line.trim()))
      }
      yield* display.set({ question: { ...question, editor: new Editor(), answer } })
      return yield* Deferred.await(given)
    },
    Effect.ensuring(display.set({ question: undefined }))
  )

  const show = (request: Pending) => Effect.flatMap(boxOf(request), (box) => display.print(box))

  /**
   * Reads the answer about a call. The call is drawn with the prompt, below whatever is printed meanwhile, and is
   * printed once it is answered. One that is too tall for the screen is printed first, so that all of it can be read.
   */
  const readAbout = Effect.fnUntraced(function* (
    request: Pending,
    question: Pick<Question, "prompt" | "hint">,
    takes: (line: string) => boolean,
    offer?: Offer
  ) {
    const box = yield* boxOf(request)
    let drawn: { readonly width: number; readonly lines: Lines } | undefined
    let isPrinted = false
    const subject = (look: Look, room: number) => {
      if (drawn?.width !== look.width) drawn = { width: look.width, lines: box(look) }
      if (drawn.lines.length <= room) return drawn.lines
      if (!isPrinted) display.screen.print([...drawn.lines, ...(offer ? renderOffer(look, offer) : [])])
      isPrinted = true
      return abridged(look, drawn.lines, room)
    }
    const keep = display.print((look) => (isPrinted ? box(look).slice(0, 1) : box(look)))
    return yield* Effect.ensuring(read({ ...question, subject }, takes), keep)
  })

  const reply = Effect.fnUntraced(function* (request: Pending): Effect.fn.Return<Approval> {
    const choices = choicesIn(request)
    const hint = faint(choices.length > 0 ? "A number, or your own words" : "Enter sends it")
    const line = yield* readAbout(request, { prompt: "Reply:", hint }, Boolean)
    const reply = /^\d+$/.test(line) && !choices.includes(line) ? (choices[Number(line) - 1] ?? line) : line
    yield* display.print((look) => said(look, reply))
    return { approved: true, reply, by: "chat" }
  })

  const decide = Effect.fnUntraced(function* (request: Pending, session?: string): Effect.fn.Return<Approval> {
    if (request.needsReply) return yield* reply(request)
    const offer = yield* offerFor(request, session)
    if (offer?.isAdded) return { approved: true, by: "chat" }
    let advice = "Any other words deny it, and tell the model why"
    const hint = (look: Look) => [...(offer ? renderOffer(look, offer) : []), ...faint(advice)(look)]
    const takes = (line: string) => {
      if (commandIn(line) !== undefined) advice = "A command cannot run while this waits. Answer first, or press Esc"
      else if (offer === undefined && reachIn(line) !== undefined)
        advice = "No rule can be added for this call. Answer y or n"
      else return line !== ""
      return false
    }
    const line = yield* readAbout(request, { prompt: "Allow it? [y/n]", hint }, takes, offer)
    const reach = reachIn(line)
    if (offer !== undefined && reach !== undefined) {
      const outcome = yield* offer.accept(reach)
      yield* display.print((look) => renderOutcome(look, outcome))
      return { approved: true, by: "chat" }
    }
    const [approved, reason] = [isYes(line), isYes(line) || isNo(line) ? undefined : line]
    yield* display.print((look) => renderAnswer(look, approved, reason))
    return { approved, reason, by: "chat" }
  })

  const approve = Effect.fnUntraced(function* (request: Pending, session?: string) {
    display.turn?.asking(request)
    const approval = yield* oneAtATime(decide(request, session))
    display.turn?.answered(request, yield* Clock.currentTimeMillis)
    return approval
  })

  const confirm = (question: string, hint: string) =>
    Effect.map(
      oneAtATime(read({ prompt: `${question} [y/n]`, hint: faint(hint) }, (line) => isYes(line) || isNo(line))),
      isYes
    )

  return { show, approve, confirm }
}

export type Asking = ReturnType<typeof makeAsking>
