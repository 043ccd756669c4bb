/** Puts the contributions that are in force for an agent in their places. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Agent from "../agent/Agent.ts"
import { defaultLimits } from "../agent/Limits.ts"
import type { CallTool, Mounted } from "../agent/Mounted.ts"
import { mountTool } from "../agent/MountedTool.ts"
import { ConfigurationError, describe } from "../core/Errors.ts"
import * as surfaces from "../plugin/surfaces.ts"
import { Model } from "../stage/Model.ts"
import { defaultRetry } from "../stage/retry.ts"
import { ToolCall } from "../stage/ToolCall.ts"
import { type Acquired, on } from "./Acquired.ts"
import { starting } from "./services.ts"

const wrong = (agent: Agent.Any, problem: string, cause?: unknown) =>
  new ConfigurationError({ message: `Agent "${agent.name}" ${problem}`, cause })

const modelOf = Effect.fnUntraced(function* (agent: Agent.Any, shared: Context.Context<never>) {
  // `Capstan.layer` requires the services of each agent's model.
  const own = agent.model as Layer.Layer<Model, unknown> | undefined
  const services =
    own === undefined
      ? shared
      : yield* Layer.build(own).pipe(
          Effect.provideContext(shared),
          Effect.mapError((error) => wrong(agent, `could not start its model: ${describe(error)}`, error))
        )
  return (
    Context.getOrUndefined(services, Model) ??
    (yield* wrong(agent, "has no model. Give it one, or provide a Model Layer to Capstan.layer."))
  )
})

/** Defaults, with each field that is given in its place. */
const overlay = <A extends object>(defaults: A, given: Partial<A> = {}): A => ({
  ...defaults,
  ...Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined))
})

export const mount = Effect.fnUntraced(function* (
  agent: Agent.Any,
  active: ReadonlyArray<Acquired>,
  stages: Context.Context<ToolCall>,
  shared: Context.Context<never>
) {
  const limits = overlay(defaultLimits, agent.limits)
  const retry = overlay(defaultRetry, agent.retry)
  const { steps, repeats, concurrency } = limits
  for (const [name, count] of Object.entries({ steps, repeats, concurrency, attempts: retry.attempts })) {
    if (!(count >= 1 && Math.floor(count) === count))
      return yield* wrong(agent, `sets ${name} to ${count}. It must be a whole number, 1 or more.`)
  }
  const tools = yield* Effect.forEach(on(surfaces.tool, active), ({ contribution, owner, value: { tool, handler } }) =>
    starting(
      contribution,
      Effect.sync(() => ({ owner, value: mountTool(tool, handler) }))
    )
  )
  const mounted: Mounted = {
    name: agent.name,
    fragments: [agent.system ?? "", ...on(surfaces.promptFragment, active).map(({ value }) => value)],
    model: yield* modelOf(agent, shared),
    retry,
    limits,
    tools: new Map(tools.map((tool) => [tool.value.spec.name, tool])),
    specs: Object.freeze(tools.map(({ value }) => value.spec)),
    guards: on(surfaces.guard, active),
    // Composing gives every error a tag, and a plugin's own are in its agent's type.
    callTool: Context.get(stages, ToolCall) as CallTool
  }
  return mounted
})
