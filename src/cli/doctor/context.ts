/** The instructions, skills and children that a run would find, and those that it would skip. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as References from "effect/References"
import * as Schema from "effect/Schema"
import { all, skills, workspace as instructions } from "../../builtin/index.ts"
import { GRANTING } from "../../builtin/skills/allowedTools.ts"
import { Config } from "../../builtin/skills/plugin.ts"
import { survey } from "../../builtin/skills/survey.ts"
import * as Instructions from "../../builtin/workspace/plugin.ts"
import { configOf, valueOf } from "../../plugin/acquire.ts"
import { idOf } from "../../plugin/Contribution.ts"
import * as Plugin from "../../plugin/Plugin.ts"
import { BUILT_IN } from "../../plugin/PluginSet.ts"
import * as surfaces from "../../plugin/surfaces.ts"
import * as Demo from "../../provider/Demo.ts"
import * as Capstan from "../../runtime/Capstan.ts"
import { Environment } from "../../stage/Environment.ts"
import { AGENTS } from "../agent/children.ts"
import type { Settings } from "../config/settings.ts"
import type { Loaded } from "./plugins.ts"
import type { Report, Status } from "./Report.ts"

export const judgeSkipped = (warning: string): Status => (warning.includes("skipped, since") ? "problem" : "warning")

export const checkInstructions = Effect.fnUntraced(function* (report: Report, settings: Settings, loaded: Loaded) {
  const { activated, set } = loaded
  if (!activated.has(instructions.name) || set.originOf(instructions.name) !== BUILT_IN)
    return report.add("skipped", `The built-in "workspace" is switched off.`)
  const config = yield* Schema.decodeUnknownEffect(Instructions.Config.schema)(yield* configOf(set, instructions.name))
  const { sections } = yield* Effect.provide(Instructions.firstInstructions(config), Environment.layerLocal(settings))
  if (sections.length === 0) report.add("ok", "There are none.")
  for (const { path, imported, text } of sections) {
    if (text === "") report.add("ok", `${path}, which adds no new text`)
    else report.add("ok", imported.length === 0 ? path : `${path}, which imports ${imported.join(", ")}`)
  }
})

export const checkChildren = (report: Report, { children, inForce }: Loaded) => {
  const active = children.filter(({ name }) => inForce.some((each) => each.plugin === AGENTS && each.name === name))
  if (active.length === 0) report.add("skipped", `The built-in "${AGENTS}" gives no child.`)
  for (const { name, file, notes = [] } of active) {
    report.add("ok", `${name}: ${file ?? "built in"}`)
    for (const note of notes) report.add("warning", `${file}: ${note}`)
  }
}

/** Its runtime has built-ins and the folders of other plugins, so that none of those is started. */
export const checkSkills = Effect.fnUntraced(function* (report: Report, { workspace }: Settings, loaded: Loaded) {
  const { activated, set } = loaded
  if (!activated.has(skills.name)) return report.add("skipped", `The built-in "skills" is switched off.`)
  const config = yield* Schema.decodeUnknownEffect(Config.schema)(yield* configOf(set, skills.name))
  let folders = Plugin.make("folders")
  for (const each of set.on(surfaces.skills))
    folders = folders.skills(idOf(each), yield* valueOf(surfaces.skills, each))
  const granting = all.filter(({ name }) => GRANTING.has(name) && activated.has(name))
  const runtime = Layer.provide(Capstan.layer({ plugins: [folders, ...granting] }), [
    Demo.layer(),
    Environment.layerLocal({ workspace })
  ])
  const services = yield* Effect.provideService(Layer.build(runtime), References.MinimumLogLevel, "None")
  const { skills: found } = yield* Effect.provideContext(survey(config), services)
  if (found.size === 0) report.add("ok", "There are none.")
  for (const { name, file, note, source } of found.values()) {
    report.add("ok", `${name}: ${file}${source.untrusted === undefined ? "" : " (not trusted)"}`)
    if (note !== undefined) report.add("warning", `${file}: ${note}`)
  }
})
