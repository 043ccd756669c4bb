/** The agent loop: a view folded from the tape, the policy's decision, its execution, and more entries. */
import * as Effect from "effect/Effect"
import { InvalidInput } from "../core/Errors.ts"
import { isBlank } from "../core/Message.ts"
import type { StreamEvent } from "../core/StreamEvent.ts"
import type { Emit } from "../stage/emitting.ts"
import type { RunModelInput } from "../stage/RunModel.ts"
import { SystemPrompt } from "../stage/SystemPrompt.ts"
import { CUT_OFF } from "../tape/turns.ts"
import { askPending } from "./approval.ts"
import { callModel } from "./callModel.ts"
import { callTools } from "./callTools.ts"
import { answerIn, continuationFor } from "./cutOff.ts"
import { objectionTo } from "./finishing.ts"
import { takeIn } from "./intake.ts"
import type { Running } from "./Mounted.ts"
import { CORRECTION, correctionOf } from "./output.ts"
import { decide } from "./Policy.ts"
import { prompt, propose, speak } from "./speak.ts"
import { viewOf } from "./View.ts"

export const loop = Effect.fnUntraced(function* (running: Running, input: RunModelInput, emit: Emit<StreamEvent>) {
  const { agent, tape } = running
  if (isBlank(input.prompt)) return yield* new InvalidInput({ message: "The message is empty." })
  const system = yield* SystemPrompt.run({ prompt: input.prompt, state: input.state, fragments: agent.fragments })
  yield* takeIn(running, system, input.prompt)

  while (true) {
    const view = viewOf(tape.entries)
    const decision = yield* decide(agent.policy, view)
    switch (decision.kind) {
      case "call_model":
        yield* callModel(running, yield* prompt(running, view, "policy", decision.say), system, emit)
        break
      case "call_tools":
        yield* callTools(running, yield* propose(running, view, decision.calls, emit), emit)
        break
      case "wait":
        if (yield* hasToWait(running, emit, decision.reason)) return
        break
      case "finish": {
        const { text: replied, cut } = answerIn(view)
        const text = decision.text ?? replied
        if (cut?.continuable && view.isAnswered && text === replied) {
          const say = yield* continuationFor(agent.name, view)
          yield* callModel(running, yield* prompt(running, view, CUT_OFF, say), system, emit)
          break
        }
        const correction = yield* correctionOf(running, view, text)
        if (correction !== undefined) {
          yield* callModel(running, yield* prompt(running, view, CORRECTION, correction), system, emit)
          break
        }
        const objection = yield* objectionTo(running, view, text)
        if (objection?.status === "waiting") {
          if (yield* hasToWait(running, emit)) return
          break
        }
        if (objection !== undefined) {
          yield* callModel(running, yield* prompt(running, view, "guard", objection.content), system, emit)
          break
        }
        running.cleared = text
        if (text !== replied) {
          yield* speak(running, view, "policy", { role: "assistant", content: [{ type: "text", text }] })
          yield* emit([{ kind: "text", delta: text }])
        }
        return yield* emit([
          { kind: "final", status: "done", text, pending: [], ...(cut && text === replied && { truncated: true }) }
        ])
      }
    }
  }
})

/** Ends the attempt as waiting, unless an `Approver` can answer now. */
const hasToWait = Effect.fnUntraced(function* (running: Running, emit: Emit<StreamEvent>, reason = "") {
  const { pending } = viewOf(running.tape.entries)
  if (yield* askPending(running, pending)) return false
  const text = reason || pending.map((each) => `${each.name}: ${each.reason}`).join("\n")
  return yield* Effect.as(emit([{ kind: "final", status: "waiting", text, pending }]), true)
})
