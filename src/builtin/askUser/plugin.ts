import * as Schema from "effect/Schema"
import * as Tool from "effect/ai/Tool"
import { Question } from "../../agent/index.ts"
import { Plugin } from "../../plugin/index.ts"
import { Turn } from "../../stage/index.ts"
import type { Entry } from "../../tape/index.ts"
import type { BuiltIn } from "../BuiltIn.ts"
import { strictTool } from "../strictTool.ts"

const Ask = strictTool("user.ask", {
  description: "Asks the user a question, and waits for the reply. Use it only for what you cannot find out yourself.",
  parameters: Schema.Struct({
    question: Schema.NonEmptyString,
    choices: Schema.optionalKey(Schema.Array(Schema.String).annotate({ description: "Replies to suggest." }))
  })
})
  .annotate(Question, true)
  .annotate(Tool.Readonly, true)

const replyTo = (entries: ReadonlyArray<Entry>, callId: string | undefined) => {
  const asked = entries
    .filter((entry) => entry.kind === "approval_requested")
    .findLast((each) => each.callId === callId)
  return entries.filter((entry) => entry.kind === "approval_answered").findLast(({ id }) => id === asked?.id)?.reply
}

/**
 * A plugin with the tool `user.ask`, which puts a question to a person. The call waits as an approval does, across
 * restarts too.
 */
export const askUser: BuiltIn = Plugin.make("ask-user").tool(Ask, (_, { toolCallId }) =>
  Turn.useSync(({ tape }) => replyTo(tape.entries, toolCallId) || "The user gave no reply.")
)
