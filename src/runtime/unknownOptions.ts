/** Plain JavaScript can give any option, and one that is misspelt or misplaced would do nothing. */
import * as Effect from "effect/Effect"
import * as Agent from "../agent/Agent.ts"
import { defaultLimits } from "../agent/budget/Budget.ts"
import { didYouMean } from "../core/text/nearest.ts"
import { defaultRetry } from "../stage/retry.ts"

const AGENT = "name description system plugins model output rights handoffs budget limits retry".split(" ")
const LIMITS = [...Object.keys(defaultLimits), "contextTokens", "attachmentTurns"]
const LAYER =
  "agents plugins everyAgent redact spendingLimit prices stopTimeout restore config disabled surfaces strict"

const TOOLS = " Put each tool in a plugin, with Plugin.make(name).tool(tool, handler), and give that to the agent."

const warnOfUnknown = (whose: string, given: object | undefined, known: Array<string>, more: object = {}) =>
  Effect.forEach(
    Object.keys(given ?? {}).filter((key) => !known.includes(key) && !(key in more)),
    (key) => {
      const advice = key === "tools" ? TOOLS : didYouMean(key, known) || ` The options are ${known.join(", ")}.`
      return Effect.logWarning(`${whose} has no option "${key}", so that is ignored.${advice}`)
    }
  )

export const warnOfLayerOptions = (options: object) => warnOfUnknown("Capstan.layer", options, LAYER.split(" "))

export const warnOfAgentOptions = Effect.fnUntraced(function* (agent: Agent.Any) {
  // An agent has its methods beside its options.
  yield* warnOfUnknown(`Agent "${agent.name}"`, agent, AGENT, Agent.make({ name: "" }))
  yield* warnOfUnknown(`The "limits" of agent "${agent.name}"`, agent.limits, LIMITS)
  yield* warnOfUnknown(`The "retry" of agent "${agent.name}"`, agent.retry, Object.keys(defaultRetry))
})
