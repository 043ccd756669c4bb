/** Makes room in context: the older messages become a summary, on an anchor. */
import * as Effect from "effect/Effect"
import { clip } from "../core/clip.ts"
import { callsOf, textOf } from "../core/Message.ts"
import { BYTES_A_TOKEN } from "../core/sizes.ts"
import type { StreamEvent } from "../core/StreamEvent.ts"
import { noUsage } from "../core/Usage.ts"
import type { Emit } from "../stage/emitting.ts"
import { lastAnchor, sinceAnchor } from "../tape/anchors.ts"
import { messagesOf } from "../tape/conversation.ts"
import type { Entry } from "../tape/Entry.ts"
import { promptOf } from "../tape/turns.ts"
import type { Running } from "./Mounted.ts"
import { ofMessage, ofMessages } from "./size.ts"
import { summarise } from "./summary.ts"
import type { View } from "./View.ts"

/** The shares of the room that go to the messages kept as they are, the summary, and the transcript that it is made of. */
const [KEPT, SUMMARY, TRANSCRIPT] = [0.25, 0.15, 0.75]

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
 * reason when it could not.
 */
export const compact = Effect.fnUntraced(function* (
  running: Running,
  view: View,
  { room: given, least }: { readonly room: number; readonly least: number },
  emit: Emit<StreamEvent>
) {
  const room = Math.max(given, LEAST_ROOM)
  const entries = sinceAnchor(running.tape.entries)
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
  const { reply, entry, event } = yield* summarise(running, messages, room * TRANSCRIPT, words)
  // `ModelCall.finish` is a hook's answer for the user, and no summary.
  const isSummary = reply.usage !== noUsage && reply.finish !== "refusal"
  const summary = isSummary ? clip(textOf(reply.message.content).trim(), 2 * longest) : ""
  if (reply.finish === "length")
    yield* Effect.logWarning(
      `An output limit cut off the summary of session "${running.tape.id.session}", so the model may forget more.`
    )
  const { state } = lastAnchor(entries) ?? {}
  yield* summary === ""
    ? running.tape.append(entry)
    : running.tape.append(entry, { kind: "anchor", name: "compaction", summary, state, keepFrom })
  yield* emit([event])
  return summary === "" ? "the model gave an empty summary" : undefined
})
