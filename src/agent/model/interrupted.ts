/** What is kept of a reply that is interrupted: its text, as far as that had come through all the middleware. */
import * as Effect from "effect/Effect"
import { clip } from "../../core/text/clip.ts"
import { MAX_CONTENT } from "../../core/sizes.ts"
import type { Draft, Entry } from "../../tape/Entry.ts"
import { redactOf } from "../../tape/redaction.ts"
import { isStep } from "../../tape/context/requests.ts"
import { INTERRUPTED, lastTurn } from "../../tape/turns.ts"
import type { Attempt } from "../Attempt.ts"

/** It follows the text, so that no request ends with the model's own message. */
const NOTE = "This is not from the user. Your reply above was interrupted, and is unfinished."

/** Half a secret may not look like one to `redact`, so the word that was being written is left out. */
const withoutLastWord = (text: string) => {
  let end = text.length
  while (end > 0 && /\S/.test(text[end - 1]!)) end--
  return text.slice(0, end)
}

/** A guard on `finish` has not judged the text, so an agent that has one keeps none. */
export const keepInterrupted = ({ agent, loop: { streamed }, tape }: Attempt) => {
  if (streamed === undefined || agent.guards.finish.length > 0) return Effect.void
  const hasEnded = tape.entries.slice(streamed.from).some(isStep)
  const said = clip(streamed.text, MAX_CONTENT).replace(/\p{Surrogate}$/u, "")
  const text = (redactOf(tape.store) === undefined ? said : withoutLastWord(said)).trimEnd()
  if (hasEnded || text === "") return Effect.void
  // The turn's end commits them, and reports a store that fails.
  return Effect.ignore(
    tape.appendLazily(
      { kind: "message", source: INTERRUPTED, message: { role: "assistant", content: [{ type: "text", text }] } },
      { kind: "message", source: INTERRUPTED, message: { role: "user", content: NOTE } }
    )
  )
}

const reason = "The turn was resumed, and the model was asked again."

/** A resumed turn makes its request again as it was, since whoever gets the answer needs the whole of it. */
export const hidingInterrupted = (held: ReadonlyArray<Entry>): Array<Draft> => {
  const entries = lastTurn(held)?.entries ?? []
  const hidden = new Set(entries.flatMap((entry) => (entry.kind === "hidden" ? entry.target : [])))
  return entries
    .filter((entry) => entry.kind === "message" && entry.source === INTERRUPTED && !hidden.has(entry.position))
    .map(({ position }) => ({ kind: "hidden", target: position, reason }))
}
