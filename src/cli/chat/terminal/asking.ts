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
import { GRACE_MILLIS } from "../lines.ts"
import { type Before, choicesIn, pathIn, renderAnswer, renderAsk } from "../render/ask.ts"
import { said } from "../render/parts.ts"
import type { Display } from "./Display.ts"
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

export const makeAsking = (display: Display) => {
  const keyboard = Semaphore.makeUnsafe(1)

  const atRest: Effect.Effect<void> = Effect.flatMap(Clock.currentTimeMillis, (now) => {
    const left = Math.min(display.typedAt - now, 0) + GRACE_MILLIS
    return left > 0 ? Effect.andThen(Effect.sleep(left), atRest) : Effect.void
  })

  /** A question waits for a pause in the typing, so that no key answers it unseen. */
  const oneAtATime = <A>(question: Effect.Effect<A>) => keyboard.withPermit(Effect.andThen(atRest, question))

  const read = Effect.fnUntraced(
    function* (prompt: string, hint: string, takes: (line: string) => boolean) {
      const given = yield* Deferred.make<string>()
      const answer = (line: string) => {
        if (!takes(line.trim())) return
        display.question = undefined
        Deferred.doneUnsafe(given, Effect.succeed(line.trim()))
      }
      yield* display.set({ question: { prompt, hint, editor: new Editor(), answer } })
      return yield* Deferred.await(given)
    },
    Effect.ensuring(display.set({ question: undefined }))
  )

  const show = Effect.fnUntraced(function* (request: Pending) {
    const path = pathIn(request)
    const before = path === undefined ? undefined : yield* fileAt(path)
    yield* display.print((look) => renderAsk(look, request, before))
  })

  const decide = Effect.fnUntraced(function* (request: Pending): Effect.fn.Return<Approval> {
    yield* show(request)
    if (request.needsReply) {
      const choices = choicesIn(request)
      const line = yield* read("Reply:", choices.length > 0 ? "A number, or your own words" : "Enter sends it", Boolean)
      const reply = /^\d+$/.test(line) && !choices.includes(line) ? (choices[Number(line) - 1] ?? line) : line
      yield* display.print((look) => said(look, reply))
      return { approved: true, reply, by: "chat" }
    }
    const line = yield* read("Allow it? [y/n]", "Any other words deny it, and tell the model why", Boolean)
    const [approved, reason] = [isYes(line), isYes(line) || isNo(line) ? undefined : line]
    yield* display.print((look) => renderAnswer(look, approved, reason))
    return { approved, reason, by: "chat" }
  })

  const approve = Effect.fnUntraced(function* (request: Pending) {
    display.turn?.asking(request)
    const approval = yield* oneAtATime(decide(request))
    display.turn?.answered(request, yield* Clock.currentTimeMillis)
    return approval
  })

  const confirm = (question: string, hint: string) =>
    Effect.map(oneAtATime(read(`${question} [y/n]`, hint, (line) => isYes(line) || isNo(line))), isYes)

  return { show, approve, confirm }
}

export type Asking = ReturnType<typeof makeAsking>
