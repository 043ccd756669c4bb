/** Asks the model to summarise the start of the conversation. */
import * as Effect from "effect/Effect"
import { isProviderError } from "../core/Errors.ts"
import { type Message, textOf } from "../core/Message.ts"
import { BYTES_A_TOKEN } from "../core/sizes.ts"
import { summaryRequest } from "../tape/transcript.ts"
import type { Running } from "./Mounted.ts"
import { send } from "./send.ts"

/** How often the transcript is halved when the provider says that it is too long. */
const HALVINGS = 3

/** The transcript takes at most `tokens`, and the model is asked for at most `words`. */
export const summarise = (
  running: Running,
  messages: ReadonlyArray<Message>,
  tokens: number,
  words: number,
  halvings = HALVINGS
): ReturnType<typeof send> => {
  const request = summaryRequest(messages, tokens, words)
  const transcript = { messages: messages.length, tokens, words }
  return Effect.catchIf(
    send(running, request, { own: request.messages, by: [], transcript }, () => Effect.void),
    (error) => halvings > 0 && isProviderError(error, "context-overflow"),
    () => {
      const sent = Buffer.byteLength(textOf(request.messages[0]!.content)) / BYTES_A_TOKEN
      return summarise(running, messages, Math.min(tokens, sent) / 2, words, halvings - 1)
    }
  )
}
