/** A reply that the output limit has cut off. */
import * as Effect from "effect/Effect"
import { LimitError } from "../core/Errors.ts"
import { textOf } from "../core/Message.ts"
import { CUT_OFF } from "../tape/turns.ts"
import { timesSaid, type View } from "./View.ts"

const MOST_CONTINUATIONS = 3

const GO_ON =
  "The output limit cut your reply off. Go on from exactly where it stopped, with no preamble and nothing repeated."

/** The model's last reply, joined to those that it continues, and the call that made it if that was cut off. */
export const answerIn = ({ entries }: View) => {
  const at = entries.findLastIndex((entry) => entry.kind === "message" && entry.message.role === "assistant")
  let [text, isWanted] = ["", true]
  for (let index = at; index >= 0; index--) {
    const entry = entries[index]!
    if (entry.kind !== "message") continue
    if (entry.source === CUT_OFF) isWanted = true
    else if (entry.message.role !== "user" && !isWanted) break
    else if (entry.message.role === "assistant") [text, isWanted] = [textOf(entry.message.content) + text, false]
  }
  const call = entries[at - 1]
  return { text, cut: call?.kind === "model_call" && call.finish === "length" ? call : undefined }
}

/** What to say so that the model goes on. It fails once the model has been told often enough. */
export const continuationFor = (agent: string, view: View) => {
  if (timesSaid(view, CUT_OFF) < MOST_CONTINUATIONS) return Effect.succeed(GO_ON)
  const message = `The answer of agent "${agent}" was cut off by the output limit ${MOST_CONTINUATIONS + 1} times. Its text is on the tape. Raise maxTokens, or send another message to go on.`
  return Effect.fail(new LimitError({ reason: "output", message }))
}
