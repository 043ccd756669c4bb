/** Composes the messages of a request: resident content, the conversation, then reminders. */
import * as Effect from "effect/Effect"
import type { Edit } from "../../core/Edit.ts"
import type { Message } from "../../core/Message.ts"
import { editsOf, rewrittenBy } from "../../stage/attribution.ts"
import { BuildContext } from "../../stage/prompt.ts"
import { sinceAnchor } from "../../tape/context/anchors.ts"
import { messagesOf } from "../../tape/context/conversation.ts"
import type { Draft } from "../../tape/Entry.ts"
import type { Attempt } from "../Attempt.ts"
import type { View } from "../View.ts"
import { remind, residentMessages } from "./reminders.ts"

/** The messages that the tape gives, those to send, and who made them differ. */
export interface Composed {
  readonly own: ReadonlyArray<Message>
  readonly messages: ReadonlyArray<Message>
  readonly by: ReadonlyArray<string>
  readonly edits?: ReadonlyArray<Edit>
  /** What the tape gives if the entries that were supposed are never recorded. */
  readonly ifRefused?: Pick<Composed, "own" | "by">
}

const conversation = Effect.fnUntraced(function* ({ tape }: Attempt, view: View, trial: ReadonlyArray<Draft>) {
  const entries = Object.freeze(sinceAnchor(trial.length === 0 ? tape.entries : tape.supposing(trial)))
  const context = yield* BuildContext.run({ entries, step: view.replies.length })
  const edits = editsOf(context).filter(({ section }) => section === "messages")
  const built: Composed = { own: messagesOf(entries), messages: context.messages, by: rewrittenBy(context), edits }
  if (!context.continuation?.length || built.own.at(-1)?.role === "user") return built
  const message: Message = { role: "user", content: context.continuation }
  yield* tape.append({ kind: "message", message, source: "continuation" })
  return { ...built, own: [...built.own, message], messages: [...built.messages, message] }
})

export const contextOf = Effect.fnUntraced(function* (attempt: Attempt, view: View, trial: ReadonlyArray<Draft> = []) {
  const { agent, tape } = attempt
  const said = yield* conversation(attempt, view, trial)
  if (agent.residents.size === 0 && agent.reminders.length === 0) return said
  const residents = residentMessages(tape.entries)
  const reminders = yield* remind(agent.reminders, view)
  return {
    own: [...residents, ...said.own],
    messages: Object.freeze([...residents, ...said.messages, ...reminders.messages]),
    by: [...said.by, ...reminders.edits.map(({ by }) => by)],
    edits: [...(said.edits ?? []), ...reminders.edits]
  }
})

/** Composes as if the entries of `trial` had been appended. */
export const contextSupposing = (attempt: Attempt, view: View, trial: ReadonlyArray<Draft>) =>
  Effect.map(contextOf(attempt, view, trial), (composed): Composed => {
    const { entries } = attempt.tape
    const residents = attempt.agent.residents.size > 0 ? residentMessages(entries) : []
    const own = [...residents, ...messagesOf(sinceAnchor(entries))]
    return { ...composed, ifRefused: { own, by: ["(a retry with less)", ...composed.by] } }
  })
