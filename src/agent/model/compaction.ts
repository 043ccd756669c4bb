/** Makes room in context: the older messages become a summary, on an anchor. */
import * as Effect from "effect/Effect"
import { clip } from "../../core/text/clip.ts"
import { InvalidInput, isProviderError } from "../../core/Errors.ts"
import { callsOf, type Message, textOf } from "../../core/Message.ts"
import { BYTES_A_TOKEN } from "../../core/sizes.ts"
import type { StreamEvent } from "../../core/StreamEvent.ts"
import { noUsage } from "../../core/Usage.ts"
import type { Emit } from "../../stage/emitting.ts"
import { currentModel } from "../../stage/Model.ts"
import { lastAnchor, sinceAnchor } from "../../tape/context/anchors.ts"
import { messagesOf } from "../../tape/context/conversation.ts"
import type { Entry } from "../../tape/Entry.ts"
import { summaryRequest } from "../../tape/context/transcript.ts"
import { promptOf } from "../../tape/turns.ts"
import type { Attempt } from "../Attempt.ts"
import { contextTokensOf } from "../budget/Budget.ts"
import { type View, viewOf } from "../View.ts"
import { send } from "./send.ts"
import { ofMessage, ofMessages } from "./size.ts"
import { PINNED_ROOM, pinnedBefore } from "../../tape/context/pinned.ts"

/** The shares of the room that go to the messages kept as they are, pinned ones, the summary, and the transcript that it is made of. */
const [KEPT, PINNED, SUMMARY, TRANSCRIPT] = [0.25, 0.2, 0.15, 0.75]

/** Below this the shares would be too small to be of use. */
const LEAST_ROOM = 1_000

/** The first position from which the messages fit in `tokens`, and no call is parted from its result. */
const cutOf = (entries: ReadonlyArray<Entry>, tokens: number, prompt: number | undefined) => {
  const awaited = new Set<string>()
  let cut: number | undefined
  for (const entry of entries.toReversed()) {
    if (entry.kind !== "message") continue
    const { message, position } = entry
    // The prompt stays in any case.
    if (position !== prompt && (tokens -= ofMessage(message)) < 0) break
    if (message.role === "tool") awaited.add(message.callId)
    if (message.role === "assistant") for (const { id } of callsOf(message)) awaited.delete(id)
    if (awaited.size === 0) cut = position
  }
  return cut
}

/**
 * Compacts the context to fit well within `room` tokens, unless that would free fewer than `least`. It gives the
 * reason when it could not. Pinned messages get their share of `whole`, where that is more than the room.
 */
export const compact = Effect.fnUntraced(function* (
  attempt: Attempt,
  view: View,
  { room: given, least, whole = given }: { readonly room: number; readonly least: number; readonly whole?: number },
  emit: Emit<StreamEvent>
) {
  const room = Math.max(given, LEAST_ROOM)
  const entries = sinceAnchor(attempt.tape.entries)
  const prompt = promptOf(view.entries)
  const keepFrom = cutOf(entries, Math.min(room * KEPT, ofMessages(messagesOf(entries)) / 3), prompt?.position)
  const older = entries.filter((entry) => entry.kind !== "message" || entry.position < (keepFrom ?? Infinity))

  const said = older.filter((entry) => entry.kind === "message").filter(({ position }) => position !== prompt?.position)
  const longest = Math.floor(room * SUMMARY * BYTES_A_TOKEN)
  const excess = Math.max(0, (lastAnchor(entries)?.summary?.length ?? 0) - 2 * longest) / BYTES_A_TOKEN
  const messages = messagesOf(older)
  if (messages.length === 0 || ofMessages(said.map(({ message }) => message)) + excess <= least) {
    return "the system prompt, the tools, resident content and the current request are all kept, and little else is left"
  }

  const words = Math.min(2_000, Math.floor((room * SUMMARY) / 2))
  const { reply, entry, event } = yield* summarise(attempt, messages, room * TRANSCRIPT, words)
  // `ModelCall.finish` is a hook's answer for the user, and no summary.
  const isSummary = reply.usage !== noUsage && reply.finish !== "refusal"
  const summary = isSummary ? clip(textOf(reply.message.content).trim(), 2 * longest) : ""
  if (reply.finish === "length")
    yield* Effect.logWarning(
      `An output limit cut off the summary of session "${attempt.tape.id.session}", so the model may forget more.`
    )
  const { state } = lastAnchor(entries) ?? {}
  const pinned = pinnedBefore(entries, keepFrom ?? Infinity, Math.min(PINNED_ROOM, whole * PINNED * BYTES_A_TOKEN))
  yield* summary === ""
    ? attempt.tape.append(entry)
    : attempt.tape.append(entry, { kind: "anchor", name: "compaction", summary, state, keepFrom, pinned })
  yield* emit([event])
  return summary === "" ? "the model gave an empty summary" : undefined
})

/** How often the transcript is halved when the provider says that it is too long. */
const HALVINGS = 3

/** The transcript takes at most `tokens`, and the model is asked for at most `words`. */
const summarise = (
  attempt: Attempt,
  messages: ReadonlyArray<Message>,
  tokens: number,
  words: number,
  halvings = HALVINGS
): ReturnType<typeof send> => {
  const request = summaryRequest(messages, tokens, words)
  const transcript = { messages: messages.length, tokens, words }
  return Effect.catchIf(
    send(attempt, request, { own: request.messages, by: [], transcript }, () => Effect.void),
    (error) => halvings > 0 && isProviderError(error, "context-overflow"),
    () => {
      const sent = Buffer.byteLength(textOf(request.messages[0]!.content)) / BYTES_A_TOKEN
      return summarise(attempt, messages, Math.min(tokens, sent) / 2, words, halvings - 1)
    }
  )
}

/** The compaction that a person asks for, between turns. */
export const compactNow = Effect.fnUntraced(function* (attempt: Attempt) {
  const { agent, tape } = attempt
  const refuse = (why: string) =>
    new InvalidInput({ message: `Session "${tape.id.session}" was not compacted: ${why}.` })
  if (viewOf(tape.entries).openCalls.length > 0) return yield* refuse("its last turn has calls with no result")
  const limit = yield* contextTokensOf(agent.limits, yield* currentModel)
  // Twice the size leaves the whole conversation room in the transcript.
  const room = Math.min(limit, 2 * ofMessages(messagesOf(sinceAnchor(tape.entries))))
  const why = yield* compact(attempt, viewOf([]), { room, least: 0, whole: limit }, () => Effect.void)
  if (why !== undefined) return yield* refuse(why)
})
