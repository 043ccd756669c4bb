/** What `capstan plugins list` does. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { join } from "node:path"
import { version } from "../../core/version.ts"
import { type Contribution, idOf } from "../../plugin/Contribution.ts"
import { readJson } from "../../plugin/load/disk.ts"
import { BUILT_IN } from "../../plugin/PluginSet.ts"
import { scopeOf } from "../../plugin/Surface.ts"
import { table } from "../render/table.ts"
import { jsonLine, oneLine } from "../render/text.ts"
import { type Flags, resolveSettings } from "../config/settings.ts"
import { print } from "../terminal.ts"
import { loadAgent } from "./load.ts"

/** That of its package. A single file has none. */
const versionAt = Effect.fnUntraced(function* (origin: string) {
  if (origin === BUILT_IN) return version
  const json = yield* Effect.orElseSucceed(readJson(join(origin, "package.json")), () => undefined)
  return Predicate.isString(json?.version) ? json.version : null
})

const describeAll = Effect.fnUntraced(function* (loaded: Effect.Success<ReturnType<typeof loadAgent>>) {
  const { activated, set } = loaded
  const [inForce, disabled] = [new Set(loaded.inForce), new Set(set.disabled)]
  const describeOne = (each: Contribution) => {
    const { name, options, priority, surface } = each
    const scope = scopeOf(set.surfaceOf(each), each)
    const isActive = inForce.has(each) || (scope !== "listing" && activated.has(each.plugin))
    const state = disabled.has(each) ? "disabled" : isActive ? "active" : scope === "listing" ? "listed" : "inactive"
    return { id: idOf(each), surface, name, priority, options, scope, state }
  }
  return yield* Effect.forEach(set["~from"].found.values(), ({ origin, plugin }) =>
    Effect.map(versionAt(origin), (version) => ({
      name: plugin.name,
      version,
      origin,
      requiresCapstan: plugin.requiresCapstan ?? null,
      activated: activated.has(plugin.name),
      contributions: plugin.contributions.map(describeOne)
    }))
  )
})

type Described = Effect.Success<ReturnType<typeof describeAll>>[number]

const render = ({ activated, contributions, name, origin, version }: Described) => {
  const heading = `${name} ${version ?? ""} (${origin}), ${activated ? "activated" : "not activated"}`
  const rows = contributions.map(({ name, options, priority, scope, state, surface }) => {
    const more = Object.entries({ ...options, ...(priority !== 0 && { priority }) })
    return [surface, name, scope, state, more.map(([key, value]) => `${key} = ${JSON.stringify(value)}`).join(", ")]
  })
  return `${oneLine(heading)}\n${table(rows)}`
}

export const listPlugins = Effect.fnUntraced(function* (flags: Flags) {
  const settings = yield* resolveSettings(flags)
  const plugins = yield* describeAll(yield* loadAgent(settings))
  yield* print(settings.json ? plugins.map(jsonLine).join("") : plugins.map(render).join("\n"))
})
