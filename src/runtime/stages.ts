/** Composes one agent's stages: each one's Layer, with the hooks and middleware that are in force around it. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { CallTool } from "../agent/Mounted.ts"
import { onlyAllowed } from "../agent/toolPath.ts"
import { type Fault, refuse } from "../plugin/faults.ts"
import { stages as ownStages } from "../plugin/hooks.ts"
import * as surfaces from "../plugin/surfaces.ts"
import { BuildContext } from "../stage/BuildContext.ts"
import { compose, creditingOutput, type Link } from "../stage/compose.ts"
import { type AnyStage, innermost, keyOfStage, type Run } from "../stage/define.ts"
import { ModelCall, sending } from "../stage/ModelCall.ts"
import { namingAnswers, ToolCall, ToolHandler } from "../stage/ToolCall.ts"
import { type Acquired, on } from "./Acquired.ts"
import type { Built } from "./services.ts"

const hookOf = new Map(surfaces.hookSurfaces.map(({ name, hook }) => [name, hook]))

/** Capstan's stages, and those that plugins wrap. */
export const stagesOf = (all: ReadonlyArray<Acquired>): Array<AnyStage> => {
  const stages = [...ownStages.values(), ...on(surfaces.around, all).map(({ value }) => value.stage)]
  return [...new Map(stages.map((stage) => [stage.key, stage])).values()]
}

const linksOn = (stage: AnyStage, active: ReadonlyArray<Acquired>): Array<Link> => {
  const links = active.flatMap((each): Array<Link> => {
    const hook = hookOf.get(each.contribution.surface)
    // A hook's surface has checked that the value is a function, and the builder has typed it.
    if (hook?.stage === stage) return [hook.link(each.value as never, each.owner)]
    return on(surfaces.around, [each]).flatMap(({ owner, value }) =>
      value.stage.key === stage.key ? [{ owner, run: value.middleware }] : []
    )
  })
  // Both of these stages return Effects.
  const ofEffects = links as Array<Link<unknown, Effect.Effect<unknown>>>
  if (stage === ToolCall) return ofEffects.map((link) => (link.isAfter ? link : namingAnswers(link)))
  return stage === BuildContext ? ofEffects.map(creditingOutput) : links
}

const isDefault = (stage: AnyStage, run: Run) => innermost(run) === stage["~stage"].byDefault

/** `hosted` holds the stages that the host has provided as Layers. */
export const composeStages = Effect.fnUntraced(function* (
  stages: ReadonlyArray<AnyStage>,
  active: ReadonlyArray<Acquired>,
  built: ReadonlyMap<string, Built>,
  hosted: Context.Context<never>,
  composing = compose
) {
  const faults: Array<Fault> = []
  const replacements = new Map(
    on(surfaces.stage, active).map(({ owner }) => [
      keyOfStage(owner.name),
      { owner, run: built.get(owner.plugin)!.stages.get(owner.name)! }
    ])
  )
  // A plugin's own stage that nobody wraps has only its replacement.
  const composed = new Map<string, unknown>([...replacements].map(([key, { run }]) => [key, run]))

  for (const stage of stages) {
    const replacement = replacements.get(stage.key)
    let base: Run = replacement?.run ?? hosted.mapUnsafe.get(stage.key) ?? stage["~stage"].byDefault
    if (stage === ToolCall && !isDefault(stage, base)) {
      const plugins = replacement === undefined ? [] : [replacement.owner.plugin]
      const culprit = replacement === undefined ? "The host" : `Plugin "${replacement.owner.plugin}"`
      faults.push({
        plugins,
        message: `${culprit} replaces ToolCall, which would switch off the guards. Wrap it, or replace ToolHandler.`
      })
    }
    // What is provided under a stage's key has its type.
    if (stage === ToolHandler && !isDefault(stage, base)) base = onlyAllowed(base as CallTool) as Run
    if (stage === ModelCall && !isDefault(stage, base)) base = sending(base as ModelCall["Service"]) as Run
    composed.set(stage.key, composing(stage, base, linksOn(stage, active), replacement?.owner))
  }
  yield* refuse(faults)
  return Context.makeUnsafe<ToolCall | ModelCall>(composed)
})
