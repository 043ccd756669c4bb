/** What the loop itself puts in the conversation: the prompt, steers, and what a policy or a guard has to say. */
import * as Effect from "effect/Effect"
import { isDeepStrictEqual } from "node:util"
import type { Decision } from "../core/Decision.ts"
import { marksOf } from "../core/Edit.ts"
import type { TurnError } from "../core/Errors.ts"
import { frozen } from "../core/data/frozen.ts"
import { CALL_ID_LENGTH, Ids } from "../core/Ids.ts"
import { type Content, isBlank, type Message, type ToolCallPart } from "../core/Message.ts"
import type { StreamEvent } from "../core/StreamEvent.ts"
import type { TurnState } from "../core/TurnState.ts"
import { SystemEdits } from "../stage/attribution.ts"
import type { Emit } from "../stage/emitting.ts"
import { currentModel } from "../stage/Model.ts"
import { SystemPrompt } from "../stage/prompt.ts"
import type { Turn } from "../stage/Turn.ts"
import type { Draft, EntryOf } from "../tape/Entry.ts"
import { lastOf } from "../tape/lastOf.ts"
import { leavingNow } from "../tape/context/oldAttachments.ts"
import { asStored } from "../tape/redaction.ts"
import { type HeldTape, readHeld } from "../tape/Tape.ts"
import { lastTurn } from "../tape/turns.ts"
import type { Attempt } from "./Attempt.ts"
import { hidingInterrupted } from "./model/interrupted.ts"
import { changeOfResidents, provided } from "./model/reminders.ts"
import { STEER } from "./steering.ts"
import { callEvent } from "./tools/arguments.ts"
import { cancelled, closing } from "./tools/results.ts"
import { type View, viewOf } from "./View.ts"
import { labelsIn, newLabels, readThrough } from "../tape/context/labels.ts"
import { shownTools } from "./tools/finding.ts"

export const systemPromptFor = ({ agent: { edits, fragments }, loop }: Attempt, prompt: Content, state: TurnState) =>
  Effect.provideService(SystemPrompt.run({ prompt, state, fragments }), SystemEdits, (loop.edits = [...edits]))

export const changeOfSetup = ({ agent, loop, tape }: Attempt, model: string, system: string): Array<Draft> => {
  const last = lastOf(tape.entries, "setup")
  // A JSON Schema is JSON, and the tape checks that it is.
  const tools = shownTools(agent, tape.entries) as EntryOf<"setup">["tools"]
  const output = agent.output?.jsonSchema as EntryOf<"setup">["output"]
  const isSame =
    last?.model === model &&
    last.system === asStored(tape.store, system) &&
    isDeepStrictEqual([last.tools, last.output], [tools, output])
  return isSame
    ? []
    : [{ kind: "setup", model, system, tools, output, edits: marksOf(loop.edits), namesReplacers: true }]
}

/** Middleware that runs the loop again after a failure carries the turn on: the prompt is not said twice. */
const isPromptRecorded = (tape: HeldTape, content: Content) => {
  const turn = lastTurn(tape.entries)
  // Until a new turn's first commit, the last turn on the tape is the one before, which has ended.
  if (turn === undefined || turn.end !== undefined) return false
  const view = viewOf(turn.entries)
  return !view.isAnswered && isDeepStrictEqual(view.prompt, frozen(asStored(tape.store, content)))
}

/** A child's task may hold whatever its parent has read. */
const inheritedLabels = Effect.fnUntraced(function* ({ parent, turn, tape: { id, store, entries } }: Attempt) {
  if (turn.parent === undefined) return []
  const { namespace, session } = turn.parent
  const above = parent?.attempt.tape.entries ?? (yield* readHeld(store, { namespace, session }))
  return newLabels(labelsIn(entries), yield* readThrough(store, id, above))
})

/** Records what comes before the first step: any change of setup or resident content, and then the prompt. */
export const recordPrompt = Effect.fnUntraced(function* (attempt: Attempt, system: string, content: Content) {
  const { agent, loop, tape } = attempt
  const isResuming = attempt.recordedPrompt !== undefined && !loop.hasBegun
  const setup = changeOfSetup(attempt, (yield* currentModel).id, system)
  const residents = isResuming && agent.residents.size > 0 ? [] : yield* changeOfResidents(agent.residents, tape)
  const leaving = leavingNow(tape.entries, attempt.turn.id, agent.limits.attachmentTurns)
  const said: Array<Draft> =
    isResuming || isPromptRecorded(tape, content)
      ? hidingInterrupted(tape.entries)
      : [
          ...closing(viewOf(tape.entries), cancelled),
          ...(yield* inheritedLabels(attempt)),
          ...(yield* provided(agent.providers, tape, content)),
          { kind: "message", message: { role: "user", content }, replacedBy: loop.replacedPrompt?.by }
        ]
  yield* tape.append(...setup, ...residents, ...leaving, ...said)
  loop.hasBegun = true
})

/** Calls that a policy passes over are cancelled first, so each has its result before anything more is said. */
export const appendMessages = ({ tape }: Attempt, view: View, source: string, ...messages: Array<Message>) =>
  Effect.map(
    tape.append(
      ...closing(view, cancelled),
      ...messages.map((message) => ({ kind: "message", message, source }) as const)
    ),
    () => viewOf(tape.entries)
  )

/** Makes it the model's turn to speak. */
export const prompt = (attempt: Attempt, view: View, source: string, say: Content = "") => {
  const content = !isBlank(say) ? say : view.isAnswered ? "Continue." : undefined
  if (content !== undefined) return appendMessages(attempt, view, source, { role: "user", content })
  return view.openCalls.length > 0 ? appendMessages(attempt, view, source) : Effect.succeed(view)
}

/** Records a policy's own calls as a reply, which counts as a step. */
export const propose = Effect.fnUntraced(function* (
  attempt: Attempt,
  view: View,
  calls: Extract<Decision, { kind: "call_tools" }>["calls"],
  emit: Emit<StreamEvent>
) {
  if (calls === undefined) return view
  yield* attempt.meter.step(view.replies.length)
  const mint = yield* Ids
  const content = calls.map(({ name, arguments: given = {} }): ToolCallPart => ({
    type: "tool_call",
    id: mint(CALL_ID_LENGTH),
    name,
    arguments: JSON.stringify(given)
  }))
  const next = yield* appendMessages(attempt, view, "policy", { role: "assistant", content })
  for (const call of content) yield* emit([callEvent(call)])
  return next
})

/** Records the steers that have arrived, and gives the view with them. */
export const steered = ({ steering, tape }: Attempt, view: View): Effect.Effect<View, TurnError, Turn> =>
  steering.length === 0
    ? Effect.succeed(view)
    : Effect.flatMap(
        Effect.forEach(steering, ({ take }) => take),
        (all) => {
          const steers = all.flat()
          if (steers.length === 0) return Effect.succeed(view)
          const said = tape.commit(
            steers.map(({ content, key, replacedBy }) => ({
              kind: "message",
              message: { role: "user", content },
              source: STEER,
              key,
              replacedBy
            })),
            steers.flatMap(({ key }) => key ?? [])
          )
          return Effect.map(said, () => viewOf(tape.entries))
        }
      )
