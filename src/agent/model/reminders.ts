/** What plugins say to the model beside the conversation. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { isDeepStrictEqual } from "node:util"
import { type Answer, answer } from "../../core/Answer.ts"
import { byIdentity } from "../../core/data/byIdentity.ts"
import type { Edit } from "../../core/Edit.ts"
import { Content, isBlank, type UserMessage } from "../../core/Message.ts"
import { isAnswer } from "../../stage/Hook.ts"
import { callOrFail, label, type Owned, type Owner } from "../../stage/Owner.ts"
import type { Draft, Entry, EntryOf } from "../../tape/Entry.ts"
import { lastOf } from "../../tape/lastOf.ts"
import { hasConversation } from "../../tape/operations/rewind.ts"
import type { Tape } from "../../tape/Tape.ts"
import type { View } from "../View.ts"

/** Content, or nothing. */
export type Said = Content | null | undefined | void

/**
 * A function that gives content for the end of each model request. It must be pure, and its content never joins the
 * history.
 */
export type Reminder = (view: View) => Said

/** Where a reminder provider is asked: in a session's first turn, or in every turn. */
export type Seam = "session_start" | "turn_intake"

/**
 * A function that gives content to put before a turn's prompt. It may do I/O, and its content is recorded with the
 * prompt.
 */
export type ReminderProvider = (input: { readonly seam: Seam; readonly prompt: Content }) => Answer<Said>

/**
 * A function that gives resident content, which stands between the system prompt and the conversation. It is called
 * once a turn. `previous` is what it last gave since the anchor.
 */
export type Resident = (input: { readonly previous: Content | undefined }) => Answer<Said>

const isContent = Schema.is(Content)

const callReminder = (what: string, owner: Owner, speak: () => Answer<Said>) =>
  callOrFail(what, owner, () =>
    Effect.flatMap(answer(speak), (said) => {
      if (!isAnswer(said)) return Effect.succeed([])
      if (!isContent(said)) return Effect.die(new TypeError("it must answer with text, content parts or nothing"))
      return Effect.succeed(isBlank(said) ? [] : [said])
    })
  )

/** The reminders for one request, and whose they are. */
export const remind = Effect.fnUntraced(function* (reminders: ReadonlyArray<Owned<Reminder>>, view: View) {
  const messages: Array<UserMessage> = []
  const edits: Array<Edit> = []
  for (const { owner, value } of reminders) {
    for (const content of yield* callReminder("reminder", owner, () => value(view))) {
      messages.push({ role: "user", content, transient: true })
      edits.push({ by: label(owner), section: "messages", text: JSON.stringify(content) })
    }
  }
  return { messages, edits }
})

/** What the providers say before a prompt. */
export const provided = Effect.fnUntraced(function* (
  providers: Readonly<Record<Seam, ReadonlyArray<Owned<ReminderProvider>>>>,
  tape: Tape,
  prompt: Content
) {
  const isFirst = providers.session_start.length > 0 && !hasConversation(tape.entries)
  const drafts: Array<Draft> = []
  for (const seam of isFirst ? (["session_start", "turn_intake"] as const) : (["turn_intake"] as const)) {
    for (const { owner, value } of providers[seam]) {
      for (const content of yield* callReminder("reminder_provider", owner, () => value({ seam, prompt }))) {
        drafts.push({ kind: "message", message: { role: "user", content }, source: label(owner) })
      }
    }
  }
  return drafts
})

/** What each kind of resident content says now, given what they said last. */
export const residentContents = Effect.fnUntraced(function* (
  residents: ReadonlyMap<string, Owned<Resident>>,
  last: EntryOf<"residents">["contents"]
) {
  const contents: Array<EntryOf<"residents">["contents"][number]> = []
  for (const [kind, { owner, value }] of residents) {
    const previous = last.find((each) => each.kind === kind)?.content
    for (const content of yield* callReminder("content_kind", owner, () => value({ previous })))
      contents.push({ kind, content })
  }
  return contents
})

/** The entry that records this turn's resident content, if that has changed. */
export const changeOfResidents = Effect.fnUntraced(function* (
  residents: ReadonlyMap<string, Owned<Resident>>,
  tape: Tape
) {
  const last = lastOf(tape.entries, "residents")?.contents ?? []
  const contents = yield* residentContents(residents, last)
  const drafts: Array<Draft> = isDeepStrictEqual(last, contents) ? [] : [{ kind: "residents", contents }]
  return drafts
})

const asMessages = byIdentity(({ contents }: EntryOf<"residents">) =>
  contents.map(({ content }): UserMessage => Object.freeze({ role: "user", content }))
)

/** The messages that stand before the conversation. They keep their identity, so that they are encoded once. */
export const residentMessages = (entries: ReadonlyArray<Entry>): ReadonlyArray<UserMessage> => {
  const entry = lastOf(entries, "residents")
  return entry === undefined ? [] : asMessages(entry)
}
