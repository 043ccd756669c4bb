/** The skills that a run would find, and those that it would skip. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as References from "effect/References"
import * as Schema from "effect/Schema"
import { all, skills } from "../../builtin/index.ts"
import { GRANTING } from "../../builtin/skills/allowedTools.ts"
import { Config } from "../../builtin/skills/plugin.ts"
import { survey } from "../../builtin/skills/survey.ts"
import { configOf, valueOf } from "../../plugin/acquire.ts"
import { idOf } from "../../plugin/Contribution.ts"
import * as Plugin from "../../plugin/Plugin.ts"
import * as surfaces from "../../plugin/surfaces.ts"
import * as Demo from "../../provider/Demo.ts"
import * as Capstan from "../../runtime/Capstan.ts"
import { Environment } from "../../stage/Environment.ts"
import type { Settings } from "../settings.ts"
import type { Loaded } from "./plugins.ts"
import type { Report, Status } from "./Report.ts"

/** A skill may ask to be skipped. */
export const judgeSkill = (warning: string): Status =>
  /skipped, since (?!it is not for the model)/.test(warning) ? "problem" : "warning"

/** Its runtime has built-ins and the folders of other plugins, so that none of those is started. */
export const checkSkills = Effect.fnUntraced(function* (report: Report, { workspace }: Settings, loaded: Loaded) {
  const { activated, set } = loaded
  if (!activated.has(skills.name)) return report.add("skipped", `The built-in "skills" is switched off.`)
  const { trust, userDirs } = yield* Schema.decodeUnknownEffect(Config.schema)(yield* configOf(set, skills.name))
  let folders = Plugin.make("folders")
  for (const each of set.on(surfaces.skills))
    folders = folders.skills(idOf(each), yield* valueOf(surfaces.skills, each))
  const granting = all.filter(({ name }) => GRANTING.has(name) && activated.has(name))
  const runtime = Layer.provide(Capstan.layer({ plugins: [folders, ...granting] }), [
    Demo.layer(),
    Environment.layerLocal({ workspace })
  ])
  const services = yield* Effect.provideService(Layer.build(runtime), References.MinimumLogLevel, "None")
  const { names } = yield* Effect.provideContext(survey(userDirs, trust), services)
  report.add("ok", names.length === 0 ? "There are none." : names.join(", "))
})
