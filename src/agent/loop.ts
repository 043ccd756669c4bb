/** The agent loop: a view folded from the tape, the policy's decision, its execution, and more entries. */
import * as Effect from "effect/Effect"
import { InvalidInput } from "../core/Errors.ts"
import { type Content, isBlank } from "../core/Message.ts"
import type { StreamEvent } from "../core/StreamEvent.ts"
import type { TurnState } from "../core/TurnState.ts"
import type { Emit } from "../stage/emitting.ts"
import { awaitedIn } from "../tape/turns.ts"
import type { Attempt } from "./Attempt.ts"
import { prompt, propose, recordPrompt, appendMessages, systemPromptFor } from "./conversation.ts"
import { review, type Review } from "./finishing.ts"
import { handOff } from "./handoff.ts"
import { callModel } from "./model/callModel.ts"
import { decide } from "./Policy.ts"
import { askPending } from "./tools/approval.ts"
import { callTools } from "./tools/callTools.ts"
import { type View, viewOf } from "./View.ts"
import { takeArrivals } from "./waiting/arrivals.ts"

/** The input of the `RunModel` stage, and of `runModel` hooks. */
export interface RunModelInput {
  readonly prompt: Content
  readonly session: string
  readonly state: TurnState
}

export const loop = Effect.fnUntraced(function* (attempt: Attempt, input: RunModelInput, emit: Emit<StreamEvent>) {
  const { agent, tape } = attempt
  if (isBlank(input.prompt)) return yield* new InvalidInput({ message: "The message is empty." })
  const system = yield* systemPromptFor(attempt, input.prompt, input.state)
  yield* recordPrompt(attempt, system, input.prompt)

  while (true) {
    const view = viewOf(tape.entries)
    const decision = yield* decide(agent.policy, view)
    if (decision.kind === "finish" && decision.handTo !== undefined)
      return yield* handOff(attempt, view, decision.handTo)
    const next =
      decision.kind === "finish" ? yield* review(attempt, view, decision.text) : { ...decision, source: "policy" }
    switch (next.kind) {
      case "call_model":
        yield* callModel(attempt, yield* prompt(attempt, view, next.source, next.say), system, emit)
        break
      case "call_tools": {
        const isHeld = yield* callTools(attempt, yield* propose(attempt, view, next.calls, emit), emit)
        if (isHeld && (yield* hasToWait(attempt, emit, ""))) return
        break
      }
      case "wait":
        if (yield* hasToWait(attempt, emit, next.reason)) return
        break
      case "finish":
        return yield* finish(attempt, view, next, emit)
    }
  }
})

const finish = Effect.fnUntraced(function* (
  attempt: Attempt,
  view: View,
  { text, isModels, isTruncated }: Extract<Review, { kind: "finish" }>,
  emit: Emit<StreamEvent>
) {
  attempt.loop.approvedAnswer = text
  if (!isModels) {
    yield* appendMessages(attempt, view, "policy", { role: "assistant", content: [{ type: "text", text }] })
    yield* emit([{ kind: "text", delta: text }])
  }
  yield* emit([{ kind: "final", status: "done", text, pending: [], ...(isTruncated && { truncated: true }) }])
})

/** Ends the attempt as waiting, unless an `Approver` can answer now, or an event or a time has come already. */
const hasToWait = Effect.fnUntraced(function* (attempt: Attempt, emit: Emit<StreamEvent>, reason: string) {
  const { entries, pending } = viewOf(attempt.tape.entries)
  const awaited = awaitedIn(entries)
  if (awaited.length > pending.length && (yield* takeArrivals(attempt.tape))) return false
  if (yield* askPending(attempt, pending)) return false
  const text = reason || awaited.map((each) => `${each.name}: ${each.reason}`).join("\n")
  return yield* Effect.as(emit([{ kind: "final", status: "waiting", text, pending }]), true)
})
