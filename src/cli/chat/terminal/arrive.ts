/** Coming to a session: its last exchanges, and whatever it has left unfinished. */
import * as Effect from "effect/Effect"
import { counted } from "../../../builtin/wording.ts"
import { Router } from "../../../channel/Router.ts"
import { brief } from "../../render/text.ts"
import { type Conversation, tapeOf } from "../Conversation.ts"
import { note } from "../render/parts.ts"
import { recap } from "../render/recap.ts"
import type { Reopened } from "../reopen.ts"
import type { Asking } from "./asking.ts"
import type { Display } from "./Display.ts"

export const arrive = Effect.fnUntraced(function* (
  display: Display,
  asking: Asking,
  conversation: Conversation,
  { entries, pending, isOurs, unanswered, carryOn }: Reopened
) {
  const router = yield* Router
  const tape = tapeOf(conversation)
  const tell = (text: string) => display.print((look) => note(look, text))
  recap(display.screen, entries)

  if (carryOn !== undefined) {
    const messages = unanswered.map((text) => `\n↳ ${brief(text)}`).join("")
    const left =
      unanswered.length > 0 ? `${counted(unanswered.length, "message")} unanswered:${messages}` : "a turn cut off."
    yield* tell(`An earlier chat left ${left}`)
    // Whatever is not carried on is dropped, or the next message would set it going.
    const drop = Effect.all([router.quit(tape), router.idle(tape), tell("That work is dropped.")])
    const isWanted = yield* Effect.onInterrupt(asking.confirm("Carry on?", "No drops it"), () => Effect.ignore(drop))
    return yield* isWanted ? carryOn : Effect.asVoid(drop)
  }

  const [first] = pending
  if (first === undefined) return
  if (!isOurs) {
    yield* Effect.forEach(pending, asking.show)
    return yield* tell("Another channel began this turn. Answer there, or see capstan approvals. A message cancels it.")
  }
  // The turn asks about the others as it goes on.
  const approval = yield* Effect.onInterrupt(asking.approve(first, tape.session), () =>
    tell("It still waits. A message cancels it.")
  )
  yield* router.answer(first.id, approval, tape)
})
