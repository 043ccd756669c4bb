/** `/expand`: a call's whole result, from the tape. */
import * as Effect from "effect/Effect"
import { contentAsText, counted } from "../../builtin/wording.ts"
import { InvalidInput } from "../../core/Errors.ts"
import { callsOf } from "../../core/Message.ts"
import type { TapeId } from "../../tape/TapeStore.ts"
import { brief } from "../render/text.ts"
import { entriesOf } from "./cost.ts"

/** `argument` counts back from the latest result, which is 1. */
export const expand = Effect.fnUntraced(function* (id: TapeId, argument: string) {
  if (!/^([1-9]\d*)?$/.test(argument))
    return yield* new InvalidInput({ message: "/expand takes a number: 1 is the latest result, 2 the one before." })
  const entries = yield* entriesOf(id)
  const messages = entries.flatMap((entry) => (entry.kind === "message" ? [entry.message] : []))
  const results = messages.filter((message) => message.role === "tool")
  const back = Number(argument || 1)
  const result = results.at(-back)
  if (result === undefined)
    return yield* new InvalidInput({ message: `This session has ${counted(results.length, "result")} of calls.` })
  const call = messages
    .flatMap((message) => (message.role === "assistant" ? callsOf(message) : []))
    .findLast((each) => each.id === result.callId)
  return {
    text: `Result ${back} from the end (${result.status}): ${brief(`${result.name} ${call?.arguments ?? ""}`)}`,
    verbatim: contentAsText(result.content).trimEnd() || "(nothing)"
  }
})
