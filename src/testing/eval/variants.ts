/** Checks an eval's settings, and opens a runtime for each variant. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Agent from "../../agent/Agent.ts"
import { checkPrices } from "../../agent/budget/Meter.ts"
import type { MountedAgent } from "../../agent/MountedAgent.ts"
import { ConfigurationError, describe } from "../../core/Errors.ts"
import { isPluginSet } from "../../plugin/PluginSet.ts"
import { noModel } from "../../runtime/mount.ts"
import { open } from "../../runtime/open.ts"
import { AgentRuntime } from "../../stage/AgentRuntime.ts"
import { Model } from "../../stage/Model.ts"
import { TapeStore } from "../../tape/TapeStore.ts"
import type { Definition, Variant } from "./definition.ts"
import { aboutModel, describeRuntime, digestOf } from "./fingerprint.ts"
import { evalPlugin, type Tools } from "./tools.ts"

export const problemWith = ({ name, scorers, variants, repeats = 1, concurrency = 1, ...more }: Definition) => {
  if (typeof name !== "string" || name.trim() === "") return "has no name."
  if (scorers.length === 0) return "has no scorer. Add one with .scorer(name, ...)."
  const [twice] = scorers.find(([one], at) => scorers.findIndex(([other]) => one === other) < at) ?? []
  if (twice !== undefined) return `has two scorers named "${twice}". Rename one.`
  if (variants && Object.keys(variants).length === 0) return "has no variant. Add one, or leave out variants."
  for (const [variant, given] of Object.entries(variants ?? {})) {
    const stray = Object.keys(given).find((key) => !["system", "model", "plugins", "version"].includes(key))
    if (stray) return `gives the variant "${variant}" ${stray}, which is none of system, model, plugins and version.`
  }
  for (const [setting, count] of Object.entries({ repeats, concurrency }))
    if (!(Number.isInteger(count) && count > 0))
      return `sets ${setting} to ${count}. It must be a whole number, 1 or more.`
  for (const [bound, most = 1] of Object.entries(more.budget ?? {}))
    if (!(["money", "tokens"].includes(bound) && most > 0))
      return `sets budget.${bound} to ${most}. A budget has money or tokens, each more than 0.`
  return Array.isArray(more.realTools ?? []) ? undefined : "must give realTools as a list of tools' names."
}

/** Each model must have a price before anything is spent, if the budget is of money. */
const openPriced = Effect.fnUntraced(function* (
  { budget, name }: Definition,
  options: Parameters<typeof describeRuntime>[0],
  tools: Tools
) {
  const mounted: Array<MountedAgent> = []
  const onMount = (agent: MountedAgent) => (mounted.push(agent), agent)
  const opened = yield* open(options, { overrides: { plugins: [evalPlugin(tools)], onMount } })
  for (const { model, prices } of budget?.money === undefined ? [] : mounted)
    if (model !== noModel) yield* checkPrices(model, prices, `The eval "${name}" has a budget of money`)
  return { runtime: Context.get(opened, AgentRuntime), store: Context.get(opened, TapeStore), mounted }
})

export const openJudge = Effect.fnUntraced(function* (definition: Definition, judge: Agent.Any, tools: Tools) {
  const { prices, redact, spendingLimit } = definition
  const { runtime, mounted } = yield* openPriced(definition, { agents: [judge], prices, redact, spendingLimit }, tools)
  return { runtime, fingerprint: mounted.map(({ identity, model }) => [identity, aboutModel(model)]) }
})

const modelOf = (name: string, { model }: Variant) =>
  // The eval's type requires the services of each variant's model.
  Layer.build((model ?? Layer.empty) as Layer.Layer<never, unknown>).pipe(
    Effect.mapError(
      (cause) =>
        new ConfigurationError({
          message: `The variant "${name}" could not start its model: ${describe(cause)}`,
          cause
        })
    )
  )

export const openVariant = Effect.fnUntraced(function* (
  definition: Definition,
  namespace: string,
  tools: Tools,
  [name, variant]: readonly [string, Variant]
) {
  const { agents = [], plugins = [], config, approvals = false } = definition
  const loaded = [plugins].flat().flatMap((each) => (isPluginSet(each) ? each.names : each.name))
  const base: Agent.Options = definition.agent ?? { name: "default", plugins: loaded }
  const agent = Agent.make({
    ...base,
    system: variant.system ?? base.system,
    model: variant.model ? undefined : base.model,
    plugins: [...(base.plugins ?? []), ...(variant.plugins ?? [])]
  })
  const options = { ...definition, agents: [agent, ...agents.filter((each) => each !== base)] }
  const model: Context.Context<never> = Context.pick(Model)(yield* modelOf(name, variant))
  const described = yield* Effect.provideContext(describeRuntime(options, namespace), model)
  const configs = [
    config,
    ...[plugins].flat().flatMap((each) => (isPluginSet(each) ? each["~from"].options.config : []))
  ]
  const fingerprint = digestOf([described, configs, variant.version, tools.real, [...tools.fakes], approvals])
  return { name, agent, fingerprint, ...(yield* Effect.provideContext(openPriced(definition, options, tools), model)) }
})

export type OpenVariant = Effect.Success<ReturnType<typeof openVariant>>
