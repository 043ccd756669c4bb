/** The agent loop: a view folded from the tape, the policy's decision, its execution, and more entries. */
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import { InvalidInput } from "../core/Errors.ts"
import { type Content, textOf } from "../core/Message.ts"
import type { StreamEvent } from "../core/StreamEvent.ts"
import type { Emit } from "../stage/emitting.ts"
import type { RunModelInput } from "../stage/RunModel.ts"
import { SystemPrompt } from "../stage/SystemPrompt.ts"
import type { Draft, EntryOf } from "../tape/Entry.ts"
import { callModel } from "./callModel.ts"
import { callTools } from "./callTools.ts"
import type { Running } from "./Mounted.ts"
import { defaultPolicy } from "./Policy.ts"
import { viewOf } from "./View.ts"

export const loop = Effect.fnUntraced(function* (
  running: Running,
  { prompt, state }: RunModelInput,
  emit: Emit<StreamEvent>
) {
  if (isBlank(prompt)) return yield* new InvalidInput({ message: "The message is empty." })
  const system = yield* SystemPrompt.run({ prompt, state, fragments: running.agent.fragments })
  yield* running.tape.append(...changeOfSetup(running, system), ...intake(running, prompt))

  while (true) {
    const view = viewOf(running.tape.entries)
    switch (defaultPolicy(view)._tag) {
      case "CallModel":
        yield* callModel(running, view, system, emit)
        break
      case "CallTools":
        yield* callTools(running, view, emit)
        break
      case "Finish":
        return yield* emit([
          { kind: "final", status: "done", text: textOf(view.replies.at(-1)?.content ?? ""), pending: [] }
        ])
    }
  }
})

const isBlank = (content: Content) =>
  textOf(content).trim() === "" && (typeof content === "string" || content.every((part) => part.type === "text"))

/** Middleware that runs the loop again after a failure carries the turn on, and does not say the prompt twice. */
const intake = ({ tape }: Running, content: Content): Array<Draft> => {
  const view = viewOf(tape.entries)
  const isRetry = view.entries.at(-1)?.kind !== "turn_ended" && !view.isAnswered && Equal.equals(view.prompt, content)
  return isRetry ? [] : [{ kind: "message", message: { role: "user", content } }]
}

const changeOfSetup = ({ agent, tape }: Running, system: string): Array<Draft> => {
  const last = tape.entries.findLast((entry) => entry.kind === "setup")
  // A JSON Schema is JSON, and the tape checks that it is.
  const tools = agent.specs as EntryOf<"setup">["tools"]
  const isSame = last?.model === agent.model.id && last.system === system && Equal.equals(last.tools, tools)
  return isSame ? [] : [{ kind: "setup", model: agent.model.id, system, tools }]
}
