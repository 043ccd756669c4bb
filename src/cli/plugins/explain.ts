/** What `capstan plugins explain` does. It reads declarations, and acquires nothing. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as surfaces from "../../plugin/surfaces.ts"
import { sectionsOf, type Step, stepJson } from "../../plugin/Wiring.ts"
import { table } from "../render/table.ts"
import { jsonLine, oneLine } from "../render/text.ts"
import { type Flags, resolveSettings } from "../config/settings.ts"
import { print } from "../terminal.ts"
import { loadAgent } from "./load.ts"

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
