/** What a turn records before its first step. */
import * as Effect from "effect/Effect"
import { isDeepStrictEqual } from "node:util"
import { frozen } from "../core/frozen.ts"
import type { Content } from "../core/Message.ts"
import type { Draft, EntryOf } from "../tape/Entry.ts"
import { lastOf } from "../tape/lastOf.ts"
import { lastTurn } from "../tape/turns.ts"
import type { Running } from "./Mounted.ts"
import { changeOfResidents, provided } from "./reminders.ts"
import { cancelled, closing } from "./results.ts"
import { viewOf } from "./View.ts"

const changeOfSetup = ({ agent, tape }: Running, system: string): Array<Draft> => {
  const last = lastOf(tape.entries, "setup")
  // A JSON Schema is JSON, and the tape checks that it is.
  const tools = agent.specs as EntryOf<"setup">["tools"]
  const output = agent.output?.jsonSchema as EntryOf<"setup">["output"]
  const isSame =
    last?.model === agent.model.id &&
    last.system === system &&
    isDeepStrictEqual([last.tools, last.output], [tools, output])
  return isSame ? [] : [{ kind: "setup", model: agent.model.id, system, tools, output }]
}

/** Middleware that runs the loop again after a failure carries the turn on: the prompt is not said twice. */
const isTakenIn = ({ tape, hasPrompt }: Running, content: Content) => {
  const turn = lastTurn(tape.entries)
  // Until a new turn's first commit, the last turn on the tape is the one before, which has ended.
  if (hasPrompt || turn === undefined || turn.end !== undefined) return hasPrompt
  const view = viewOf(turn.entries)
  return !view.isAnswered && isDeepStrictEqual(view.prompt, frozen(content))
}

export const takeIn = Effect.fnUntraced(function* (running: Running, system: string, content: Content) {
  const hasResidents = running.hasPrompt && running.agent.residents.size > 0
  const changes = [...changeOfSetup(running, system), ...(hasResidents ? [] : yield* changeOfResidents(running))]
  const said: Array<Draft> = isTakenIn(running, content)
    ? []
    : [
        ...closing(viewOf(running.tape.entries), cancelled),
        ...(yield* provided(running, content)),
        { kind: "message", message: { role: "user", content } }
      ]
  yield* running.tape.append(...changes, ...said)
  running.hasPrompt = false
})
