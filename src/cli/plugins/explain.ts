/** What `capstan plugins explain` does. It reads declarations, and acquires nothing. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type { Contribution } from "../../plugin/Contribution.ts"
import { stages } from "../../plugin/hooks.ts"
import * as surfaces from "../../plugin/surfaces.ts"
import { RunModel } from "../../stage/RunModel.ts"
import { SystemPrompt } from "../../stage/SystemPrompt.ts"
import { ToolCall, ToolHandler } from "../../stage/ToolCall.ts"
import { TapeStore } from "../../tape/TapeStore.ts"
import { table } from "../render/table.ts"
import { jsonLine, oneLine } from "../render/text.ts"
import { type Flags, resolveSettings } from "../settings.ts"
import { print } from "../terminal.ts"
import { loadAgent } from "./load.ts"

/** A contribution, or something that Capstan itself does. */
type Step = Contribution | string

const hookStages = new Map(surfaces.hookSurfaces.map(({ name, hook }) => [name, hook.stage.stageName]))

/** The stage that a contribution is middleware around. */
const wrapped = ({ options, surface }: Contribution) =>
  surface === surfaces.around.name && Predicate.isString(options.stage) ? options.stage : hookStages.get(surface)

const DEFAULT = "the default"

const sectionsOf = (inForce: ReadonlyArray<Contribution>) => {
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

type Section = ReturnType<typeof sectionsOf>[number]

const rowOf = (step: Step) => {
  if (Predicate.isString(step)) return [`(${step})`]
  const { name, options, plugin, priority, surface } = step
  const isReplacement = surface === surfaces.stage.name || surface === surfaces.service.name
  const what = isReplacement ? "replacement" : options.on ? `${surface} on ${JSON.stringify(options.on)}` : surface
  return [`${plugin}/${name}`, what, priority === 0 ? "" : `priority ${priority}`]
}

const render = ({ stage, steps }: Section) =>
  `${oneLine(stage)}\n${table(steps.map((step, index) => [`${index + 1}.`, ...rowOf(step)]))}`

const stepJson = (step: Step) =>
  Predicate.isString(step)
    ? { own: step }
    : { plugin: step.plugin, surface: step.surface, name: step.name, priority: step.priority }

const asJson = ({ stage, steps }: Section) => jsonLine({ stage, steps: steps.map(stepJson) })

export const explainPlugins = Effect.fnUntraced(function* (flags: Flags) {
  const settings = yield* resolveSettings(flags)
  const { inForce } = yield* loadAgent(settings)
  yield* print(
    sectionsOf(inForce)
      .map(settings.json ? asJson : render)
      .join("")
  )
})
