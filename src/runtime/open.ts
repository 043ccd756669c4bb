/** Opens a runtime: merges and checks its plugins, builds them, and readies each agent. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import type * as Agent from "../agent/Agent.ts"
import { isPrice, type Price } from "../agent/Budget.ts"
import type { Mounted } from "../agent/Mounted.ts"
import type { NeedsOf } from "../agent/Needs.ts"
import { ConfigurationError } from "../core/Errors.ts"
import { starting } from "../plugin/acquire.ts"
import { type AnyPlugin, type Contribution, idOf } from "../plugin/Contribution.ts"
import { type Fault, refuse } from "../plugin/faults.ts"
import { isPluginSet, type PluginSet, type SetOptions } from "../plugin/PluginSet.ts"
import * as surfaces from "../plugin/surfaces.ts"
import { Wiring, wiringOf } from "../plugin/Wiring.ts"
import { AgentRuntime } from "../stage/AgentRuntime.ts"
import { keyOfStage, nameOfKey } from "../stage/define.ts"
import type { Environment } from "../stage/Environment.ts"
import { Model, type ModelService } from "../stage/Model.ts"
import { captured, leave, only } from "../stage/Owner.ts"
import { Turn } from "../stage/Turn.ts"
import { TapeStore } from "../tape/TapeStore.ts"
import { acquireAll, on } from "./Acquired.ts"
import { activationOf, warnOfIdle, warnOfStrays, warnOfUnread } from "./activation.ts"
import { gather } from "./gather.ts"
import { makeRuntime } from "./inbound.ts"
import { mount } from "./mount.ts"
import { makeObservers } from "./observers.ts"
import { makeForSession } from "./packs.ts"
import type { Ready } from "./Ready.ts"
import type { Restore } from "./resume.ts"
import { buildServices } from "./services.ts"
import { composeStages, stagesOf } from "./stages.ts"
import { composeTraced, traced } from "./trace/traced.ts"

/** What a runtime is made from. */
export interface Options<Agents, Plugins, R = never> extends SetOptions {
  /** An inbound goes to the first unless it names another. With none, one default agent activates every plugin. */
  readonly agents?: ReadonlyArray<Agents> | undefined
  /** Plugins to load, or sets that are loaded, beside those that agents hold as values. */
  readonly plugins?: PluginSet | ReadonlyArray<Plugins | PluginSet> | undefined
  /** The price of a million tokens of each model, by `provider:model`. A budget of money needs them. */
  readonly prices?: Readonly<Record<string, Price>> | undefined
  /** Rebuilds the per-turn services from a turn's recorded caller, when it is resumed. */
  readonly restore?: Restore<NoInfer<NeedsOf<Agents | Plugins, "perTurn">>, R> | undefined
}

/** The services that a runtime gives. */
export type Provided<T> = NeedsOf<T, "provides"> | AgentRuntime | TapeStore | Environment

/** The services that a runtime needs. */
export type Required<Agents, Plugins, R> =
  | Exclude<
      NeedsOf<Agents | Plugins, "requires"> | R | ([Agents] extends [never] ? Model : never),
      Provided<Agents | Plugins>
    >
  | NeedsOf<Agents | Plugins, "host">

/** What a test puts on every agent: this model in place of its own, and these plugins beside its own. */
export interface Rig {
  readonly model: ModelService
  readonly plugins: ReadonlyArray<AnyPlugin>
  /** The default in place of this machine. */
  readonly environment?: Environment["Service"]
  readonly onMount?: (agent: Mounted) => void
}

/** Gives the runtime that programs and lifespans use in place of this process's own. */
export type Place = (
  own: AgentRuntime["Service"],
  store: TapeStore["Service"]
) => Effect.Effect<AgentRuntime["Service"], never, Scope.Scope>

type Services = Context.Context<never>

/** What each open runtime exports, so that one opened inside it does not take those for the host's own. */
const exportsOf = new WeakMap<AgentRuntime["Service"], Services>()

const hostCollisions = (set: PluginSet, host: Services): Array<Fault> => {
  const outer = Context.getOrUndefined(host, AgentRuntime)
  const inherited = (outer && exportsOf.get(outer)) ?? Context.empty()
  const keyOf = ({ surface, name }: Contribution) =>
    surface === surfaces.stage.name ? keyOfStage(name) : surface === surfaces.service.name ? name : ""
  return set.contributions
    .filter(
      (each) =>
        host.mapUnsafe.has(keyOf(each)) && host.mapUnsafe.get(keyOf(each)) !== inherited.mapUnsafe.get(keyOf(each))
    )
    .map((each) => ({
      plugins: [each.plugin],
      message: `Plugin "${each.plugin}" (${set.originOf(each.plugin)}) and the host both provide the ${each.surface} "${each.name}". To keep the host's: disabled = ["${idOf(each)}"]`
    }))
}

/** The services around the Layer. Inside a turn, the stages around are that turn's, and not the host's. */
const hostOf = (around: Services) =>
  around.mapUnsafe.has(Turn.key) ? only(around, (key) => key !== Turn.key && nameOfKey(key) === undefined) : around

export const open = Effect.fnUntraced(function* <Agents extends Agent.Any, Plugins extends AnyPlugin, R>(
  { agents: given = [], plugins = [], prices = {}, restore, ...options }: Options<Agents, Plugins, R>,
  rig?: Rig,
  place?: Place
) {
  const [unpriced] = Object.entries(prices).find(([, price]) => !isPrice(price)) ?? []
  if (unpriced !== undefined) {
    const message = `The price of "${unpriced}" must have an input and an output, each a number that is 0 or more.`
    return yield* new ConfigurationError({ message })
  }
  const loaded = [...(isPluginSet(plugins) ? [plugins] : plugins), ...(rig?.plugins ?? [])]
  const { set, agents, everyone, children } = yield* gather(given, loaded, options)
  const rigged = (agent: Agent.Any): Agent.Any =>
    rig === undefined
      ? agent
      : { ...agent, model: Layer.succeed(Model, rig.model), plugins: [...(agent.plugins ?? []), ...rig.plugins] }
  const activations = everyone.map((definition) => ({ definition, ...activationOf(set, rigged(definition)) }))
  const host = hostOf(leave(yield* captured))
  yield* refuse([...hostCollisions(set, host), ...activations.flatMap(({ faults }) => faults)])

  const used = new Set(activations.flatMap(({ contributions }) => contributions))
  yield* warnOfIdle(
    set,
    activations.map(({ agent }) => agent),
    used
  )
  yield* warnOfUnread(set, used)
  yield* warnOfStrays(set)
  const needed = new Set([...used].map(({ plugin }) => plugin).sort())
  const observers = makeObservers()
  const isObserved = set.on(surfaces.observer).length > 0
  const { built, exported } = yield* buildServices(
    set,
    needed,
    host,
    isObserved ? observers.watch : undefined,
    rig?.environment
  )
  const shared = Context.merge(host, exported)
  const acquired = yield* acquireAll(
    set,
    set.contributions.filter((each) => used.has(each)),
    built,
    shared,
    children
  )
  yield* observers.add(on(surfaces.observer, acquired), shared)

  const ready = Effect.fnUntraced(function* ({ definition, agent, contributions }: (typeof activations)[number]) {
    const its = new Set(contributions)
    const active = acquired.filter(({ contribution }) => its.has(contribution))
    const stages = yield* composeStages(stagesOf(acquired), active, built, host)
    const mounted = yield* mount(set, agent, active, stages, shared, new Map(Object.entries(prices)))
    rig?.onMount?.(mounted)
    const forSession = yield* makeForSession(mounted, on(surfaces.sessionPack, active), shared)
    const perTurn = [...new Set(contributions.map(({ plugin }) => plugin))].flatMap((plugin) =>
      set["~from"].found.get(plugin)!.plugin.perTurnKeys.map((key) => ({ key, plugin }))
    )
    const plain = { mounted, forSession, services: Context.add(stages, Model, mounted.model) }
    return {
      definition,
      takesInbound: agents.includes(definition),
      active,
      plain,
      traced: traced(plain, yield* composeStages(stagesOf(acquired), active, built, host, composeTraced)),
      perTurn
    } satisfies Ready
  })
  // The types of the Layer require the services of `restore`.
  const own = makeRuntime(
    yield* Effect.forEach(activations, ready),
    acquired,
    host,
    exported,
    restore as Restore | undefined
  )
  const runtime = place === undefined ? own : yield* place(own, Context.get(exported, TapeStore))
  exportsOf.set(own, exported).set(runtime, exported)

  const running = shared.pipe(Context.add(AgentRuntime, runtime), Context.add(Scope.Scope, yield* Effect.scope))
  for (const { contribution, owner, value } of on(surfaces.lifespan, acquired)) {
    yield* Effect.provideContext(starting(contribution, value), owner.enter(running))
  }
  return exported.pipe(
    Context.add(AgentRuntime, runtime),
    Context.add(Wiring, () => wiringOf(set, activations))
  )
})
