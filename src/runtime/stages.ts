/** Composes one agent's stages: each one's Layer, with the hooks and middleware that are in force around it. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type { CheckSpending } from "../agent/budget/spending.ts"
import { chargingCalls, chargingPlugins } from "../agent/model/charging.ts"
import { tracingModel } from "../agent/observe/spans.ts"
import { recordingCallsFromCode } from "../agent/tools/callTools.ts"
import { onlyAllowed, ToolCall, type toolHandler, ToolHandler } from "../agent/tools/ToolCall.ts"
import { type Fault, refuse } from "../plugin/faults.ts"
import { stages as ownStages } from "../plugin/hooks.ts"
import * as surfaces from "../plugin/surfaces.ts"
import { named } from "../stage/abandon.ts"
import { A_LAYER } from "../stage/attribution.ts"
import { type AnyStage, chainOf, compose, keyOfStage, type Link, type Run } from "../stage/middleware.ts"
import { ModelCall, sending } from "../stage/ModelCall.ts"
import { DispatchOutbound } from "../stage/outbound.ts"
import { inWords, label, type Owner } from "../stage/Owner.ts"
import type { Services } from "../stage/pluginScope.ts"
import { BuildPrompt } from "../stage/prompt.ts"
import { traced } from "../stage/span.ts"
import { LoadState, SaveState } from "../stage/state.ts"
import { type Acquired, on } from "./Acquired.ts"
import { credited } from "./crediting.ts"
import type { Built } from "./services.ts"
import { replacer, warningOfUnsaved } from "./warnings.ts"

const hookOf = new Map(surfaces.hookSurfaces.map(({ name, hook }) => [name, hook]))

/** Capstan's stages, and those that plugins wrap. */
export const stagesOf = (all: ReadonlyArray<Acquired>): Array<AnyStage> => {
  const stages = [...ownStages.values(), ...on(surfaces.around, all).map(({ value }) => value.stage)]
  return [...new Map(stages.map((stage) => [stage.key, stage])).values()]
}

/** The links of the plugins' hooks and middleware. Each is credited with what it changes, and traced. */
const pluginLinks = (stage: AnyStage, active: ReadonlyArray<Acquired>): Array<Link> =>
  active.flatMap((each) => {
    const { owner } = each
    const hook = hookOf.get(each.contribution.surface)
    const [around] = on(surfaces.around, [each]).filter(({ value }) => value.stage.key === stage.key)
    // A hook's surface has checked that the value is a function, and the builder has typed it.
    let link: Link | undefined = hook?.stage === stage ? hook.link(each.value as never, owner) : undefined
    if (around !== undefined) {
      const name = inWords(owner)
      const noted = (work: unknown) => (!stage["~stage"].isStream && Effect.isEffect(work) ? named(name, work) : work)
      link = { owner, run: (input, next) => noted(around.value.middleware(input, next)) }
    }
    if (link === undefined) return []
    return [traced(stage, credited(stage, link, label(owner)), `${stage.stageName} ${label(owner)}`, owner)]
  })

const passThrough: Link = { run: (input, next) => next(input) }

/** The runtime's own middleware that is outside all other. */
const outermost = new Map<AnyStage, Link>([
  [ToolCall, recordingCallsFromCode],
  [ModelCall, chargingPlugins]
])

/** What the default does at the centre of a stage, and a replacement must do too. What has a stage's key has its type. */
const heldToContract = (stage: AnyStage, base: Run): Run => {
  if (stage === ToolHandler) return onlyAllowed(base as typeof toolHandler) as Run
  return stage === ModelCall ? (sending((request) => (base as ModelCall["Service"])(request)) as Run) : base
}

const replacesToolCall = (owner: Owner | undefined): Fault => ({
  plugins: owner === undefined ? [] : [owner.plugin],
  message: `${replacer(owner)} replaces ToolCall, which would switch off the guards. Wrap it, or replace ToolHandler.`
})

/** `hosted` holds the stages that the host has provided as Layers. */
export const composeStages = Effect.fnUntraced(function* (
  stages: ReadonlyArray<AnyStage>,
  active: ReadonlyArray<Acquired>,
  built: ReadonlyMap<string, Built>,
  hosted: Services,
  checkSpending: CheckSpending | undefined
) {
  const replacements = new Map(
    on(surfaces.stage, active).map(({ owner }) => [
      keyOfStage(owner.name),
      { owner, run: built.get(owner.plugin)!.stages.get(owner.name)! }
    ])
  )
  const layerOf = (stage: AnyStage) => {
    const { owner, run = hosted.mapUnsafe.get(stage.key) ?? stage["~stage"].byDefault } =
      replacements.get(stage.key) ?? {}
    const { base, links: wraps } = chainOf(run)
    return { owner, base, wraps, isReplaced: base !== stage["~stage"].byDefault }
  }
  if (layerOf(ToolCall).isReplaced) yield* refuse([replacesToolCall(layerOf(ToolCall).owner)])

  // A plugin's own stage that nobody wraps has only its replacement.
  const composed = new Map<string, unknown>([...replacements].map(([key, { run }]) => [key, run]))
  for (const stage of stages) {
    const { owner, base, wraps, isReplaced } = layerOf(stage)
    const losesState = stage === SaveState && isReplaced && !layerOf(LoadState).isReplaced
    const layer = owner === undefined ? A_LAYER : label(owner)
    const links = [
      outermost.get(stage),
      traced(stage, passThrough, stage.stageName, owner),
      losesState ? warningOfUnsaved(owner) : undefined,
      ...pluginLinks(stage, active),
      ...wraps.map((link) => credited(stage, link, layer)),
      stage === BuildPrompt && isReplaced ? credited(stage, passThrough, layer) : undefined,
      ...(stage === ModelCall ? [chargingCalls(checkSpending), tracingModel] : [])
    ].filter(Predicate.isNotUndefined)
    composed.set(stage.key, compose(stage, isReplaced ? heldToContract(stage, base) : base, links, owner))
  }
  const { isReplaced, wraps } = layerOf(DispatchOutbound)
  const dispatches = isReplaced || wraps.length + pluginLinks(DispatchOutbound, active).length > 0
  return { stages: Context.makeUnsafe(composed), dispatches }
})
