/** A policy decides each step of the loop. A control tool lets the model ask for a decision. */
import * as Tool from "effect/ai/Tool"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { type Answer, answer } from "../core/Answer.ts"
import { Decision, DecisionSchema } from "../core/Decision.ts"
import { AbortTurn, type TurnError } from "../core/Errors.ts"
import { isAnswer } from "../stage/Hook.ts"
import { callOrFail, type Owned } from "../stage/Owner.ts"
import { Turn } from "../stage/Turn.ts"
import { type MountedTool, mountTool } from "./tools/MountedTool.ts"
import { runnableIn, type View, viewOf } from "./View.ts"

/** A function that decides the agent loop's next step. If it gives no answer, the ordinary loop decides. */
export type Policy = (view: View) => Answer<Decision | null | undefined | void>

/** What a control tool does with its arguments. */
export type Control = (parameters: never, view: View) => Answer<Decision>

/** Calls that wait for a person cannot be run. */
const runOrWait = (view: View): Decision => (runnableIn(view).length > 0 ? Decision.callTools() : Decision.wait(""))

/** The ordinary loop: run what the model asks for, until it answers. */
const ordinary = (view: View): Decision => {
  if (view.openCalls.length > 0) return runOrWait(view)
  return view.requested ?? (view.isAnswered ? Decision.finish() : Decision.callModel())
}

const isDecision = Schema.is(DecisionSchema)

const checked = (given: unknown, view: View): Effect.Effect<Decision> => {
  if (!isDecision(given)) return Effect.die(new TypeError("it must answer with a Decision"))
  if (given.kind !== "call_tools") return Effect.succeed(given)
  return (given.calls ?? view.openCalls).length === 0
    ? Effect.die(new TypeError("it decided to call tools, and there is no call to make"))
    : Effect.succeed(given.calls === undefined ? runOrWait(view) : given)
}

export const decide = (policy: Owned<Policy> | undefined, view: View): Effect.Effect<Decision, TurnError> =>
  policy === undefined
    ? Effect.succeed(ordinary(view))
    : callOrFail("policy", policy.owner, () =>
        Effect.flatMap(
          answer(() => policy.value(view)),
          (given) => checked(isAnswer(given) ? given : ordinary(view), view)
        )
      )

/** A control tool's call takes the tool path, guards and all. Its decision goes on the tape, where the view finds it. */
export const mountControl = (tool: Tool.Any, control: Control): MountedTool => ({
  isControl: true,
  ...mountTool(
    // It changes nothing outside the loop. Every Tool can be annotated, though `Tool.Any` does not say so.
    (tool as Tool.Tool<string, never>).annotate(Tool.Readonly, true),
    Effect.fnUntraced(function* (parameters, { toolCallId: callId = "" }) {
      const { tape } = yield* Turn
      const view = viewOf(tape.entries)
      const decision = yield* checked(yield* answer(() => control(parameters, view)), { ...view, openCalls: [] })
      yield* Effect.mapError(
        tape.append({ kind: "decision", callId, decision }),
        (cause) => new AbortTurn({ message: cause.message, cause })
      )
    })
  )
})
