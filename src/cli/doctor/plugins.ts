/** The plugins, and the trust that they need. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { existsSync } from "node:fs"
import { join } from "node:path"
import { counted } from "../../builtin/wording.ts"
import { configOf } from "../../plugin/acquire.ts"
import * as Trust from "../../plugin/load/Trust.ts"
import { BUILT_IN } from "../../plugin/PluginSet.ts"
import * as Demo from "../../provider/Demo.ts"
import * as Capstan from "../../runtime/Capstan.ts"
import { warnOfIdle, warnOfStrays, warnOfUnread } from "../../runtime/warnings.ts"
import { buildEnvironment } from "../config/environment.ts"
import type { loadAgent } from "../plugins/load.ts"
import type { Settings } from "../config/settings.ts"
import type { Report } from "./Report.ts"

export type Loaded = Effect.Success<ReturnType<typeof loadAgent>>

/** It reads each plugin's config, and builds none of its Layers. */
export const checkPlugins = Effect.fnUntraced(function* (report: Report, { activated, agent, inForce, set }: Loaded) {
  const own = set.names.filter((name) => set.originOf(name) !== BUILT_IN)
  report.add(
    "ok",
    `${counted(set.names.length, "plugin")}, with no collision. Activated: ${[...activated].join(", ")}.`
  )
  for (const name of own) report.add("ok", `"${name}" is from ${set.originOf(name)}.`)
  const used = new Set(inForce)
  yield* Effect.all([warnOfIdle(set, [agent], used), warnOfUnread(set, used), warnOfStrays(set)])
  for (const name of new Set(inForce.map(({ plugin }) => plugin))) yield* report.attempt(configOf(set, name))
})

/** As a run would, but with a scripted model and a store in memory, unless a plugin has its own. */
export const startPlugins = Effect.fnUntraced(function* (report: Report, settings: Settings, { agent, set }: Loaded) {
  const environment = Layer.succeedContext(yield* buildEnvironment(settings, set))
  const runtime = Capstan.layer({ agents: [agent], plugins: set, prices: settings.prices })
  yield* Layer.build(Layer.provide(runtime, [Demo.layer(), environment]))
  report.add("ok", "They all start.")
})

export const checkTrust = Effect.fnUntraced(function* (report: Report, { trust, workspace }: Settings) {
  const own = join(workspace, ".capstan")
  if (yield* Trust.isTrusted(trust, workspace)) return report.add("ok", `${workspace} is trusted.`)
  const hasOwn = ["config.toml", "plugins", "agents", "../.claude/agents", "../.mcp.json"].some((name) =>
    existsSync(join(own, name))
  )
  report.add("ok", `${workspace} is not trusted${hasOwn ? "" : ", and has no config or plugins that need it"}.`)
})
