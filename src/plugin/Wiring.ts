/** What runs where, and for whom. It is read from declarations, and acquires nothing. */
import * as Arr from "effect/Array"
import * as Context from "effect/Context"
import * as Predicate from "effect/Predicate"
import { RunModel } from "../agent/RunModel.ts"
import { ToolCall, ToolHandler } from "../agent/tools/ToolCall.ts"
import { SystemPrompt } from "../stage/prompt.ts"
import { TapeStore } from "../tape/TapeStore.ts"
import type { Contribution } from "./Contribution.ts"
import { stages } from "./hooks.ts"
import { BUILT_IN, type PluginSet } from "./PluginSet.ts"
import { scopeOf } from "./Surface.ts"
import * as surfaces from "./surfaces.ts"

/** A contribution, or something that Capstan itself does. */
export type Step = Contribution | string

const hookStages = new Map(surfaces.hookSurfaces.map(({ name, hook }) => [name, hook.stage.stageName]))

/** The stage that a contribution is middleware around. */
const wrapped = ({ options, surface }: Contribution) =>
  surface === surfaces.around.name && Predicate.isString(options.stage) ? options.stage : hookStages.get(surface)

const DEFAULT = "the default"

/** Each stage, with its steps in the order that they run. */
export const sectionsOf = (inForce: ReadonlyArray<Contribution>) => {
  const on = ({ name }: { readonly name: string }) => inForce.filter(({ surface }) => surface === name)
  const guards = (action: string) =>
    on(surfaces.guard).filter(({ options }) => [options.on ?? "tool"].flat().includes(action))
  const centres = new Map<string, ReadonlyArray<Step>>([
    [RunModel.stageName, ["the agent loop", ...on(surfaces.policy), ...guards("finish")]],
    [ToolCall.stageName, ["validate the arguments", ...guards("tool"), `the stage ${ToolHandler.stageName}`]],
    [ToolHandler.stageName, ["the tool's handler"]]
  ])
  const stepsOf = (stage: string): ReadonlyArray<Step> => {
    const links = inForce.filter((each) => wrapped(each) === stage)
    const isAfter = ({ surface }: Contribution) => surface.startsWith("after_")
    const replacement = on(surfaces.stage).find(({ name }) => name === stage)
    return [
      ...(stage === SystemPrompt.stageName ? on(surfaces.promptFragment) : []),
      ...links.filter((each) => !isAfter(each)),
      ...(replacement ? [replacement] : (centres.get(stage) ?? [DEFAULT])),
      // The outermost is the last to see the outcome.
      ...links.filter(isAfter).toReversed(),
      ...(stage === ToolCall.stageName ? on(surfaces.toolResultTransform) : [])
    ]
  }
  const named = [...inForce.flatMap((each) => wrapped(each) ?? []), ...on(surfaces.stage).map(({ name }) => name)]
  const store = on(surfaces.service).find(({ name }) => name === TapeStore.key)
  return [
    ...Arr.union(stages.keys(), named).map((stage) => ({ stage, steps: stepsOf(stage) })),
    { stage: "TapeStore", steps: [...on(surfaces.aroundStore), store ?? DEFAULT, ...on(surfaces.observer)] }
  ]
}

/** An agent, and the contributions that are in force for it. */
interface Activation {
  readonly agent: { readonly name: string; readonly plugins?: ReadonlyArray<string | { name: string }> | undefined }
  readonly contributions: ReadonlyArray<Contribution>
}

export const stepJson = (step: Step) =>
  Predicate.isString(step)
    ? { own: step }
    : { plugin: step.plugin, surface: step.surface, name: step.name, priority: step.priority }

export const wiringOf = (set: PluginSet, activations: ReadonlyArray<Activation>) => ({
  agents: activations.map(({ agent: { name, plugins = [] }, contributions }) => ({
    name,
    activates: plugins.map((plugin) => (Predicate.isString(plugin) ? plugin : plugin.name)),
    stages: sectionsOf(contributions).map(({ stage, steps }) => ({ stage, steps: steps.map(stepJson) }))
  })),
  plugins: set.names.map((name) => ({
    name,
    builtIn: set.originOf(name) === BUILT_IN,
    contributions: set.contributions
      .filter(({ plugin }) => plugin === name)
      .map((each) => ({
        surface: each.surface,
        name: each.name,
        scope: scopeOf(set.surfaceOf(each), each),
        agents: activations.filter(({ contributions }) => contributions.includes(each)).map(({ agent }) => agent.name)
      }))
  }))
})

/**
 * A function that describes the runtime's plugins and agents as plain data. Yield `Wiring` under `Capstan.layer` to get
 * it.
 */
export const Wiring = Context.Reference<() => ReturnType<typeof wiringOf>>("effect-capstan/Wiring", {
  defaultValue: () => () => ({ agents: [], plugins: [] })
})
