/** What stands between an answer and the end of its turn: the output limit, the output Schema, and the guards. */
import * as Effect from "effect/Effect"
import { AbortTurn, LimitError, type TurnError } from "../core/Errors.ts"
import { type Content, textOf } from "../core/Message.ts"
import { isStep } from "../tape/context/requests.ts"
import { approvalsOf, CUT_OFF, FINISHING, INTERRUPTED, isReply } from "../tape/turns.ts"
import type { Attempt } from "./Attempt.ts"
import { judge } from "./Guard.ts"
import { misfit } from "./output.ts"
import { approve } from "./tools/approval.ts"
import { timesSaid, type View } from "./View.ts"

/** The `source` of a message that says what is wrong with an answer. */
const CORRECTION = "output"

const MOST_CONTINUATIONS = 3

const GO_ON =
  "The output limit cut your reply off. Go on from exactly where it stopped, with no preamble and nothing repeated."

/** The model's last reply, joined to those that it continues, and the call that made it if that was cut off. */
const answerIn = ({ entries }: View) => {
  const at = entries.findLastIndex(isReply)
  let [text, isWanted] = ["", true]
  for (let index = at; index >= 0; index--) {
    const entry = entries[index]!
    if (entry.kind !== "message" || entry.source === INTERRUPTED) continue
    if (entry.source === CUT_OFF) isWanted = true
    else if (entry.message.role !== "user" && !isWanted) break
    else if (entry.message.role === "assistant") [text, isWanted] = [textOf(entry.message.content) + text, false]
  }
  const call = entries[at - 1]
  return { text, cut: call?.kind === "model_call" && call.finish === "length" ? call : undefined }
}

/** What to say so that the model goes on. It fails once the model has been told often enough. */
const continuationFor = (agent: string, view: View) => {
  if (timesSaid(view, CUT_OFF) < MOST_CONTINUATIONS) return Effect.succeed(GO_ON)
  const message = `The answer of agent "${agent}" was cut off by the output limit ${MOST_CONTINUATIONS + 1} times. Its text is on the tape. Raise maxTokens, or send another message to go on.`
  return Effect.fail(new LimitError({ reason: "output", message }))
}

/** What to tell the model of an answer that does not fit. It fails once the model has been told often enough. */
const correctionOf = ({ agent }: Attempt, view: View, text: string) =>
  agent.output === undefined
    ? Effect.undefined
    : Effect.matchEffect(agent.output.decode(text), {
        onSuccess: () => Effect.undefined,
        onFailure: (error) =>
          timesSaid(view, CORRECTION) >= agent.limits.corrections
            ? Effect.fail(misfit(agent.name, error, view.entries.findLast(isStep)?.finish === "length"))
            : Effect.succeed(`That answer does not fit the JSON Schema: ${error.message}\nAnswer again, in JSON alone.`)
      })

/** Gives what stands in the way of finishing, as a denial or a wait, or nothing. */
const objectionTo = Effect.fnUntraced(function* (attempt: Attempt, view: View, text: string) {
  const { agent } = attempt
  if (agent.guards.finish.length === 0) return undefined
  const { denial, asks } = yield* judge(agent.guards.finish, { kind: "finish", text }, agent.limits.guardTimeout)
  if (denial !== undefined) {
    agent.metrics.finishDenied()
    return { status: "denied", content: denial } as const
  }
  const isAwaited = approvalsOf(view.entries).some(({ callId, answer }) => callId === FINISHING && !answer)
  if (isAwaited) return { status: "waiting", content: "" } as const
  return yield* approve(
    attempt,
    { id: FINISHING, depth: 0, progress: { hasAsked: true } },
    { name: "finish", arguments: { text } },
    asks
  )
})

/** What the loop does about a decision to finish. */
export type Review =
  | { readonly kind: "call_model"; readonly source: string; readonly say: Content }
  | { readonly kind: "wait"; readonly reason: "" }
  | { readonly kind: "finish"; readonly text: string; readonly isModels: boolean; readonly isTruncated: boolean }

/** `given` is a policy's own answer, in place of the model's. */
export const review = Effect.fnUntraced(function* (
  attempt: Attempt,
  view: View,
  given: string | undefined
): Effect.fn.Return<Review, TurnError> {
  const { text: replied, cut } = answerIn(view)
  const text = given ?? replied
  const isModels = text === replied
  if (isModels && cut?.continuable && view.isAnswered)
    return { kind: "call_model", source: CUT_OFF, say: yield* continuationFor(attempt.agent.name, view) }
  const correction = yield* correctionOf(attempt, view, text)
  if (correction !== undefined) return { kind: "call_model", source: CORRECTION, say: correction }
  const objection = yield* objectionTo(attempt, view, text)
  if (objection?.status === "waiting") return { kind: "wait", reason: "" }
  if (objection !== undefined) return { kind: "call_model", source: "guard", say: objection.content }
  return { kind: "finish", text, isModels, isTruncated: isModels && cut !== undefined }
})

/** An answer that did not come from the loop cannot be sent back to the model, so any objection fails the turn. */
export const checkOutput = Effect.fnUntraced(function* ({ agent, loop }: Attempt, text: string) {
  if (loop.approvedAnswer === text) return
  if (agent.output !== undefined)
    yield* Effect.mapError(agent.output.decode(text), (error) => misfit(agent.name, error))
  const { denial, asks } = yield* judge(agent.guards.finish, { kind: "finish", text }, agent.limits.guardTimeout)
  if (denial !== undefined) agent.metrics.finishDenied()
  const message =
    denial ?? (asks[0] && `The guard "${asks[0].guard}" asks for approval, which only the agent loop can wait for.`)
  if (message !== undefined) return yield* new AbortTurn({ message })
})
