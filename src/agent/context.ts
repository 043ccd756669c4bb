/** Composes the messages of a request: resident content, the conversation, then reminders. */
import * as Effect from "effect/Effect"
import type { Message } from "../core/Message.ts"
import { BuildContext } from "../stage/BuildContext.ts"
import { rewrittenBy } from "../stage/compose.ts"
import { sinceAnchor } from "../tape/anchors.ts"
import { messagesOf } from "../tape/conversation.ts"
import type { Running } from "./Mounted.ts"
import { remind, residentMessages } from "./reminders.ts"
import type { View } from "./View.ts"

const conversation = Effect.fnUntraced(function* ({ tape }: Running, view: View) {
  const entries = Object.freeze(sinceAnchor(tape.entries))
  const context = yield* BuildContext.run({ entries, step: view.replies.length })
  const own = messagesOf(entries)
  const by = rewrittenBy(context)
  if (!context.continuation?.length || own.at(-1)?.role === "user") return { own, messages: context.messages, by }
  const message: Message = { role: "user", content: context.continuation }
  yield* tape.append({ kind: "message", message, source: "continuation" })
  return { own: [...own, message], messages: [...context.messages, message], by }
})

/** The messages that the tape gives, those to send, and who made them differ. */
export const compose = Effect.fnUntraced(function* (running: Running, view: View) {
  const { agent, tape } = running
  const said = yield* conversation(running, view)
  if (agent.residents.size === 0 && agent.reminders.length === 0) return said
  const residents = residentMessages(tape.entries)
  const reminders = yield* remind(agent.reminders, view)
  return {
    own: [...residents, ...said.own],
    messages: Object.freeze([...residents, ...said.messages, ...reminders.messages]),
    by: [...said.by, ...reminders.by]
  }
})
