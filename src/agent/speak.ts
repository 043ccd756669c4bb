/** What the loop itself puts in the conversation, in the user's place or the model's. */
import * as Effect from "effect/Effect"
import type { Decision } from "../core/Decision.ts"
import { CALL_ID_LENGTH, Ids } from "../core/Ids.ts"
import { type Content, isBlank, type Message, type ToolCallPart } from "../core/Message.ts"
import type { StreamEvent } from "../core/StreamEvent.ts"
import type { Emit } from "../stage/emitting.ts"
import { callEvent } from "./arguments.ts"
import type { Running } from "./Mounted.ts"
import { cancelled, closing } from "./results.ts"
import { type View, viewOf } from "./View.ts"

/** Calls that a policy passes over are cancelled first, so each has its result before anything more is said. */
export const speak = ({ tape }: Running, view: View, source: string, ...messages: Array<Message>) =>
  Effect.map(
    tape.append(
      ...closing(view, cancelled),
      ...messages.map((message) => ({ kind: "message", message, source }) as const)
    ),
    () => viewOf(tape.entries)
  )

/** Makes it the model's turn to speak. */
export const prompt = (running: Running, view: View, source: string, say: Content = "") => {
  const content = !isBlank(say) ? say : view.isAnswered ? "Continue." : undefined
  if (content !== undefined) return speak(running, view, source, { role: "user", content })
  return view.openCalls.length > 0 ? speak(running, view, source) : Effect.succeed(view)
}

/** Records a policy's own calls as a reply, which counts as a step. */
export const propose = Effect.fnUntraced(function* (
  running: Running,
  view: View,
  calls: Extract<Decision, { kind: "call_tools" }>["calls"],
  emit: Emit<StreamEvent>
) {
  if (calls === undefined) return view
  yield* running.meter.step(view.replies.length)
  const mint = yield* Ids
  const content = calls.map(({ name, arguments: given = {} }): ToolCallPart => ({
    type: "tool_call",
    id: mint(CALL_ID_LENGTH),
    name,
    arguments: JSON.stringify(given)
  }))
  const next = yield* speak(running, view, "policy", { role: "assistant", content })
  for (const call of content) yield* emit([callEvent(call)])
  return next
})
