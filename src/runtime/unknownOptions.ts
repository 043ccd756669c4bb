/** Plain JavaScript can give any option, and one that is misspelt or misplaced would do nothing. */
import * as Effect from "effect/Effect"
import * as Agent from "../agent/Agent.ts"
import { defaultLimits, type Limits } from "../agent/budget/Budget.ts"
import { didYouMean } from "../core/text/nearest.ts"
import { defaultRetry } from "../stage/retry.ts"

/** The compiler holds each list to its type, so that a new option cannot be taken for an unknown one. */
export const namesOf = <Given>(options: Record<keyof Given, unknown>) => Object.keys(options)

const AGENT = namesOf<Agent.Options>({
  name: true,
  description: true,
  system: true,
  plugins: true,
  model: true,
  output: true,
  rights: true,
  handoffs: true,
  budget: true,
  limits: true,
  retry: true
})
const LIMITS = namesOf<Limits>({ ...defaultLimits, contextTokens: true, attachmentTurns: true })

const TOOLS = " Put each tool in a plugin, with Plugin.make(name).tool(tool, handler), and give that to the agent."

export const warnOfUnknown = (whose: string, given: object | undefined, known: Array<string>, more: object = {}) =>
  Effect.forEach(
    Object.keys(given ?? {}).filter((key) => !known.includes(key) && !(key in more)),
    (key) => {
      const advice = key === "tools" ? TOOLS : didYouMean(key, known) || ` The options are ${known.join(", ")}.`
      return Effect.logWarning(`${whose} has no option "${key}", so that is ignored.${advice}`)
    }
  )

export const warnOfAgentOptions = Effect.fnUntraced(function* (agent: Agent.Any) {
  // An agent has its methods beside its options.
  yield* warnOfUnknown(`Agent "${agent.name}"`, agent, AGENT, Agent.make({ name: "" }))
  yield* warnOfUnknown(`The "limits" of agent "${agent.name}"`, agent.limits, LIMITS)
  yield* warnOfUnknown(`The "retry" of agent "${agent.name}"`, agent.retry, Object.keys(defaultRetry))
})
