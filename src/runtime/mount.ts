/** Puts the contributions that are in force for an agent in their places. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { hash } from "node:crypto"
import type * as Agent from "../agent/Agent.ts"
import { defaultBudget, defaultLimits, type OwnLimits, type Prices, problemWith } from "../agent/budget/Budget.ts"
import { handoffsOf, mountHandoff } from "../agent/handoff.ts"
import type { MountedAgent } from "../agent/MountedAgent.ts"
import { makeMetrics } from "../agent/observe/metrics.ts"
import { mountOutput } from "../agent/output.ts"
import { mountControl } from "../agent/Policy.ts"
import { mountChildren, START } from "../agent/tools/children.ts"
import { mountTool } from "../agent/tools/MountedTool.ts"
import { answer } from "../core/Answer.ts"
import { type Edit, OWN_PROMPT } from "../core/Edit.ts"
import { ConfigurationError, describe } from "../core/Errors.ts"
import type { Budget } from "../core/Spent.ts"
import { wireName } from "../core/text/wireName.ts"
import { starting } from "../plugin/acquire.ts"
import { idOf } from "../plugin/Contribution.ts"
import type { PluginSet } from "../plugin/PluginSet.ts"
import { scopeOf } from "../plugin/Surface.ts"
import * as surfaces from "../plugin/surfaces.ts"
import { isAnswer } from "../stage/Hook.ts"
import { Model, type ModelService } from "../stage/Model.ts"
import { label } from "../stage/Owner.ts"
import { defaultRetry } from "../stage/retry.ts"
import { type Acquired, on } from "./Acquired.ts"
import { isDefault, namesOf } from "./activation.ts"

const wrong = (agent: Agent.Any, problem: string, cause?: unknown) =>
  new ConfigurationError({ message: `Agent "${agent.name}" ${problem}`, cause })

const isNames = Schema.is(Schema.Array(Schema.String))

/** The model of an agent that has only what a plugin chooses. No turn starts with it. */
export const noModel: ModelService = { id: "none", stream: () => Stream.die("No model was chosen for the turn.") }

const modelOf = Effect.fnUntraced(function* (agent: Agent.Any, shared: Context.Context<never>, isChosen: boolean) {
  // `Capstan.layer` requires the services of each agent's model.
  const own = agent.model as Layer.Layer<Model, unknown> | undefined
  const services =
    own === undefined
      ? shared
      : yield* Layer.build(own).pipe(
          Effect.provideContext(shared),
          Effect.mapError((error) => wrong(agent, `could not start its model: ${describe(error)}`, error))
        )
  const model = Context.getOrUndefined(services, Model) ?? (isChosen ? noModel : undefined)
  if (model !== undefined) return model
  if (!isDefault(agent))
    return yield* wrong(agent, "has no model. Give it one, or provide a Model Layer to Capstan.layer.")
  const message = `Capstan.layer was given no agents, and its default agent has no model. List your agents in "agents", or provide a Model Layer to Capstan.layer.`
  return yield* new ConfigurationError({ message })
})

/** Defaults, with each field that is given in its place. */
const overlay = <A extends object>(defaults: A, given: Partial<A> = {}): A => ({
  ...defaults,
  ...Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined))
})

/** A tool, or a control tool unless its factory declines. Any other contribution gives none. */
const toolsOf = Effect.fnUntraced(function* (agent: Agent.Any, each: Acquired) {
  const { owner, config } = each
  for (const { value } of on(surfaces.controlTool, [each])) {
    const control = yield* answer(() => value.factory({ agent: agent.name, config }))
    if (typeof control === "function") return [{ owner, value: mountControl(value.tool, control) }]
    if (isAnswer(control)) return yield* Effect.fail("its factory must give a function, or nothing.")
  }
  return on(surfaces.tool, [each]).map(({ value }) => ({ owner, value: mountTool(value.tool, value.handler) }))
})

const allToolsOf = Effect.fnUntraced(function* (
  agent: Agent.Any,
  active: ReadonlyArray<Acquired>,
  shared: Context.Context<never>
) {
  const own = (yield* Effect.forEach(active, (each) =>
    Effect.provideContext(starting(each.contribution, toolsOf(agent, each)), each.owner.enter(shared))
  )).flat()
  const children = on(surfaces.agent, active).map(({ owner, value, contribution: { options } }) => ({
    owner,
    value: {
      agent: value,
      tool: typeof options.tool === "string" ? options.tool : undefined,
      background: options.background === true
    }
  }))
  const tools = [...own, ...mountChildren(children)]
  const [taken, other] = tools.filter(({ value }) => wireName(value.spec.name) === wireName(START))
  if (taken === undefined || other === undefined) return tools
  return yield* wrong(
    agent,
    `starts its children with the tool "${START}", which "${label(taken.owner)}" has too. Rename that.`
  )
})

/** Those whose option lists this name. With no such option, a contribution lists only `byDefault`. */
const listing = <A>(all: ReadonlyArray<Acquired<A>>, option: string, name: string, byDefault: string) =>
  all.filter(({ contribution }) => [contribution.options[option] ?? byDefault].flat().includes(name))

const fragmentBy = (by: string, text: string): Edit => ({ by, section: "system", text })

const describeChild = (child: Agent.Any) => [child.name, child.system ?? "", [...namesOf(child)].sort()]

/**
 * A hash of an agent's prompt, tools, children and policy. Code cannot be hashed, so a policy, and any other function, counts by its contribution's name.
 */
const identityOf = (
  set: PluginSet,
  { fragments, specs, rights }: Pick<MountedAgent, "fragments" | "specs" | "rights">,
  active: ReadonlyArray<Acquired>
): string => {
  const resolved = new Set([surfaces.tool, surfaces.controlTool, surfaces.promptFragment].map(({ name }) => name))
  const byName = active
    .map(({ contribution }) => contribution)
    .filter((each) => scopeOf(set.surfaceOf(each), each) === "identity" && !resolved.has(each.surface))
  const children = on(surfaces.agent, active).map(({ value }) => describeChild(value))
  const whole = JSON.stringify([fragments, specs, children, byName.map(idOf), ...rights])
  return hash("sha256", whole).slice(0, 16)
}

export const mount = Effect.fnUntraced(function* (
  set: PluginSet,
  agent: Agent.Any,
  active: ReadonlyArray<Acquired>,
  shared: Context.Context<never>,
  prices: Prices,
  everyone: ReadonlyArray<Agent.Any>
) {
  const limits = overlay<OwnLimits>(defaultLimits, agent.limits)
  const retry = overlay(defaultRetry, agent.retry)
  const { guardTimeout: _duration, corrections, ...counts } = limits
  for (const [name, count] of Object.entries({ ...counts, attempts: retry.attempts })) {
    if (!(count >= 1 && Math.floor(count) === count))
      return yield* wrong(agent, `sets ${name} to ${count}. It must be a whole number, 1 or more.`)
  }
  if (limits.tools < 2)
    return yield* wrong(agent, "sets tools to 1. It must leave room for the search and what that finds.")
  if (!(corrections >= 0)) return yield* wrong(agent, `sets corrections to ${corrections}. It must be 0 or more.`)
  const budget = overlay<Partial<Budget>>({}, agent.budget)
  const problem = problemWith({ ...defaultBudget, ...budget })
  if (problem !== undefined) return yield* wrong(agent, `sets ${problem}`)
  const output = yield* Effect.try({
    try: () => agent.output && mountOutput(agent.output),
    catch: (error) => wrong(agent, `has an output with no JSON Schema: ${describe(error)}`, error)
  })
  // A string in place of a list would be read letter by letter, and the `*` of "fs.*" would allow every tool.
  if (agent.rights !== undefined && !isNames(agent.rights))
    return yield* wrong(agent, `sets rights to ${JSON.stringify(agent.rights)}. It must be a list of tools' names.`)
  const tools = yield* allToolsOf(agent, active, shared)
  const handoffs = handoffsOf(agent)
  if (handoffs.length > 0) {
    const handoff = mountHandoff(everyone.filter(({ name }) => handoffs.includes(name)))
    const taken = tools.find(({ value }) => wireName(value.spec.name) === wireName(handoff.value.spec.name))
    if (taken)
      return yield* wrong(
        agent,
        `hands off with the tool "agent.handoff", which "${label(taken.owner)}" has too. Rename that.`
      )
    tools.push(handoff)
  }
  const rights = agent.rights === undefined ? [] : [[...agent.rights]]
  const edits = [
    fragmentBy(OWN_PROMPT, agent.system ?? ""),
    ...on(surfaces.promptFragment, active).map(({ owner, value }) => fragmentBy(label(owner), value)),
    ...(output === undefined ? [] : [fragmentBy("(the agent's output)", output.instruction)])
  ]
  const fragments = edits.map(({ text }) => text)
  const specs = Object.freeze(tools.map(({ value }) => value.spec))
  const guards = (kind: string) => listing(on(surfaces.guard, active), "on", kind, "tool")
  const providers = (seam: string) => listing(on(surfaces.reminderProvider, active), "seams", seam, "turn_intake")
  const mounted: MountedAgent = {
    name: agent.name,
    identity: identityOf(set, { fragments, specs, rights }, active),
    fragments,
    edits,
    model: yield* modelOf(agent, shared, on(surfaces.model, active).length > 0),
    retry,
    limits,
    budget,
    prices,
    rights,
    output,
    tools: new Map(tools.map((tool) => [tool.value.spec.name, tool])),
    children: on(surfaces.agent, active).map(({ value }) => value.name),
    handoffs,
    specs,
    guards: { tool: guards("tool"), child: guards("child"), finish: guards("finish") },
    policy: on(surfaces.policy, active)[0],
    residents: new Map(on(surfaces.contentKind, active).map((each) => [each.owner.name, each])),
    reminders: on(surfaces.reminder, active),
    providers: { session_start: providers("session_start"), turn_intake: providers("turn_intake") },
    transforms: on(surfaces.toolResultTransform, active),
    metrics: makeMetrics(agent.name, shared)
  }
  return mounted
})
