/** One agent passes the conversation to another, which takes the turn's next attempt and the session's later turns. */
import * as Tool from "effect/ai/Tool"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Decision } from "../core/Decision.ts"
import { ConfigurationError, LimitError } from "../core/Errors.ts"
import { didYouMean } from "../core/text/nearest.ts"
import { leave } from "../stage/pluginScope.ts"
import type { Draft, Entry } from "../tape/Entry.ts"
import { lastOf } from "../tape/lastOf.ts"
import { handedOn, type Route } from "../tape/turns.ts"
import type * as Agent from "./Agent.ts"
import type { Attempt } from "./Attempt.ts"
import { mountControl } from "./Policy.ts"
import type { View } from "./View.ts"

const MOST_IN_A_TURN = 8

/** The key of the session's state that has its route. State outlives compaction, and goes back with a rewind. */
const ROUTE = "effect-capstan/route"

export const handoffsOf = ({ handoffs = [] }: Agent.Any) =>
  handoffs.map((each) => (typeof each === "string" ? each : each.name))

/** The caller of the first agent decodes the answer, so every agent on the way must give that kind of answer. */
export const checkHandoffs = (agents: ReadonlyArray<Agent.Any>) => {
  const names = agents.map(({ name }) => name)
  const [message] = agents.flatMap((from) =>
    handoffsOf(from).flatMap((name) => {
      const to = agents.find((each) => each.name === name)
      const problem =
        to === undefined
          ? `which is not among the runtime's agents.${didYouMean(name, names)}`
          : to === from
            ? "which is itself."
            : from.output && to.output !== from.output && "which has another output Schema. Give both the same."
      return problem ? `Agent "${from.name}" hands off to "${name}", ${problem}` : []
    })
  )
  return message === undefined ? Effect.void : Effect.fail(new ConfigurationError({ message }))
}

export const mountHandoff = (targets: ReadonlyArray<Agent.Any>) => {
  const description = [
    "Passes the conversation to another agent, which sees all of it and answers the user in your place. The agents:",
    ...targets.map((each) => `- ${each.name}${each.description ? `: ${each.description}` : ""}`)
  ].join("\n")
  const parameters = Schema.Struct({ agent: Schema.Literals(targets.map(({ name }) => name)) })
  const tool = Tool.make("agent.handoff", { description, parameters }).annotate(Tool.Strict, true)
  const value = mountControl(tool, ({ agent }: { readonly agent: string }) => Decision.handoff(agent))
  return { owner: { plugin: "capstan", name: "handoff", enter: leave }, value }
}

/** Ends the loop, for another agent to go on. */
export const handOff = ({ agent, loop }: Attempt, { entries }: View, to: string) => {
  if (!agent.handoffs.includes(to))
    return Effect.fail(
      new ConfigurationError({
        message: `Agent "${agent.name}" decided to hand off to "${to}", which is not among its handoffs.`
      })
    )
  const earlier = entries.flatMap((entry) => (entry.kind === "turn_ended" && entry.handedTo) || [])
  if (earlier.length < MOST_IN_A_TURN) return Effect.sync(() => void (loop.handedTo = to))
  const message = `The conversation was handed off ${MOST_IN_A_TURN} times in one turn, to ${earlier.join(", ")}, and no agent answered. Say in their prompts which of them is to.`
  return Effect.fail(new LimitError({ reason: "repeats", message }))
}

/** What is committed with the end of the attempt that hands off. */
export const handingOff = ({ tape, turn }: Attempt, to: string): Array<Draft> => {
  const content = `This is not from the user. Agent "${turn.agent}" has passed the conversation to you, agent "${to}". Answer the user.`
  const route = handedOn([...(turn.handedFrom ?? []), turn.agent], to)
  return [
    { kind: "message", message: { role: "user", content }, source: "handoff" },
    { kind: "state", values: { ...lastOf(tape.entries, "state")?.values, [ROUTE]: route } }
  ]
}

const isRoute = Schema.is(Schema.NonEmptyArray(Schema.String))

/** The route of a session's next message to this agent. */
export const routeOf = (entries: ReadonlyArray<Entry>, addressee: string): Route => {
  const route = lastOf(entries, "state")?.values[ROUTE]
  return isRoute(route) && route[0] === addressee ? route : [addressee]
}
