/** Opens a runtime: merges and checks its plugins, builds them, and readies each agent. */
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import type * as Agent from "../agent/Agent.ts"
import { CalledByLoop } from "../agent/Attempt.ts"
import { isPrice, type Price } from "../agent/budget/Budget.ts"
import { limitingSpend, type SpendingLimits } from "../agent/budget/spending.ts"
import { checkHandoffs } from "../agent/handoff.ts"
import type { MountedAgent } from "../agent/MountedAgent.ts"
import type { ChoosesModel, ModelChosenBy, NeedsOf } from "../agent/Needs.ts"
import { Call } from "../agent/tools/Call.ts"
import { Allowed } from "../agent/tools/ToolCall.ts"
import { ConfigurationError } from "../core/Errors.ts"
import { starting } from "../plugin/acquire.ts"
import { type AnyPlugin, type Contribution } from "../plugin/Contribution.ts"
import { byDisabling, type Fault, refuse } from "../plugin/faults.ts"
import { isPluginSet, type PluginSet, type SetOptions } from "../plugin/PluginSet.ts"
import * as surfaces from "../plugin/surfaces.ts"
import { Wiring, wiringOf } from "../plugin/Wiring.ts"
import { layerLocal } from "../session/local.ts"
import { Sessions, Turns } from "../session/Sessions.ts"
import { StopTimeout } from "../stage/abandon.ts"
import { AgentRuntime } from "../stage/AgentRuntime.ts"
import type { Environment } from "../stage/Environment.ts"
import { keyOfStage, nameOfKey } from "../stage/middleware.ts"
import { Model, type ModelService } from "../stage/Model.ts"
import { captured, leave, only, type Services, turnScope } from "../stage/pluginScope.ts"
import { Retries } from "../stage/retry.ts"
import { Turn } from "../stage/Turn.ts"
import { type Redact, redacting } from "../tape/redaction.ts"
import { TapeStore } from "../tape/TapeStore.ts"
import { acquireAll, on, startingIn } from "./Acquired.ts"
import { activationOf, gather } from "./activation.ts"
import { makeRuntime } from "./makeRuntime.ts"
import { mount } from "./mount.ts"
import { makeObservers } from "./observers.ts"
import { makeForSession } from "./packs.ts"
import type { Ready } from "./Ready.ts"
import { buildServices } from "./services.ts"
import { composeStages, stagesOf } from "./stages.ts"
import { makeTurns } from "./turn/makeTurns.ts"
import type { Opened, Restore } from "./turn/startAttempt.ts"
import { warnOfAgentOptions } from "./unknownOptions.ts"
import {
  checkingRights,
  warningOfStoreBeside,
  warningOfTwoServices,
  warnOfIdle,
  warnOfStrays,
  warnOfUnread,
  warnOfUnrestored
} from "./warnings.ts"

/** The options of `Capstan.layer`. */
export interface Options<Agents, Plugins, R = never, Shared = Plugins> extends SetOptions {
  /**
   * The agents to run. A message goes to the first unless it names another. With none, one default agent activates
   * every plugin.
   */
  readonly agents?: ReadonlyArray<Agents> | undefined
  /** Plugins to load, or sets from `loadPlugins`, besides those that the agents hold as values. */
  readonly plugins?: PluginSet | ReadonlyArray<Plugins | PluginSet> | undefined
  /** Plugins that every agent activates, children too: as values, or by the names of those in `plugins`. */
  readonly everyAgent?: ReadonlyArray<Shared | string> | undefined
  /**
   * Rewrites each text before it is stored or exported as telemetry. Applied to its own output, it must change nothing.
   */
  readonly redact?: Redact | undefined
  /** What each namespace may spend in a period, in all the processes that share the store. */
  readonly spendingLimit?: SpendingLimits | undefined
  /** The price of a million tokens of each model, by `provider:model`. A budget of money needs them. */
  readonly prices?: Readonly<Record<string, Price>> | undefined
  /** How long a cancelled turn or a closing plugin has to stop before it is abandoned. The default is 10 seconds. */
  readonly stopTimeout?: Duration.Input | undefined
  /** Rebuilds the per-turn services from a turn's recorded `caller`, when the turn is resumed or a router takes it. */
  readonly restore?: Restore<NoInfer<NeedsOf<Agents | Plugins | Shared, "perTurn">>, R> | undefined
}

/** The services that `Capstan.layer` provides, given the types of its agents and plugins. */
export type Provided<T> = Exclude<NeedsOf<T, "provides">, ChoosesModel> | AgentRuntime | TapeStore | Environment

/** The services that `Capstan.layer` needs, given the types of its agents and plugins. */
export type Required<Agents, Plugins, R, Shared = never> =
  | Exclude<
      | NeedsOf<Plugins, "requires">
      | R
      | Exclude<NeedsOf<Agents, "requires">, ModelChosenBy<Shared>>
      | ([Agents] extends [never] ? Exclude<Model, ModelChosenBy<Plugins>> : never),
      Provided<Agents | Plugins>
    >
  | NeedsOf<Agents | Plugins, "host">

/** What a test puts on every agent: this model in place of its own, and these plugins beside its own. */
export interface Overrides {
  /** With none, each agent keeps its own. */
  readonly model?: ModelService
  readonly plugins: ReadonlyArray<AnyPlugin>
  /** The default in place of this machine. */
  readonly environment?: Environment["Service"]
  /** Gives the agent to use in place of the one that was mounted. */
  readonly onMount?: (agent: MountedAgent) => MountedAgent
}

/** How a runtime is opened, where that is not as `Capstan.layer` does it. */
interface Opening {
  readonly overrides?: Overrides
  /** The owner of its sessions. The default takes every turn in this process. */
  readonly sessions?: Layer.Layer<Sessions, never, Turns | TapeStore>
}

const hostCollisions = (set: PluginSet, host: Services): Array<Fault> => {
  // What a runtime around this one exports is not the host's own.
  const inherited = Context.getOrUndefined(host, AgentRuntime)?.["~services"] ?? Context.empty()
  const keyOf = ({ surface, name }: Contribution) =>
    surface === surfaces.stage.name ? keyOfStage(name) : surface === surfaces.service.name ? name : ""
  return set.contributions
    .filter(
      (each) =>
        host.mapUnsafe.has(keyOf(each)) && host.mapUnsafe.get(keyOf(each)) !== inherited.mapUnsafe.get(keyOf(each))
    )
    .map((each) => ({
      plugins: [each.plugin],
      message: `Plugin "${each.plugin}" (${set.originOf(each.plugin)}) and the host both provide the ${each.surface} "${each.name}". To keep the host's${byDisabling([each], [set.originOf(each.plugin)])}`
    }))
}

/** A turn starts with none of the state of a tool call or a model call that it is inside. */
const noCall = Context.make(Call, undefined).pipe(Context.add(Allowed, undefined), Context.add(CalledByLoop, undefined))

/** The services around the Layer. Inside a turn, the stages around are that turn's, and not the host's. */
const hostOf = (around: Services) =>
  around.mapUnsafe.has(Turn.key) ? only(around, (key) => key !== Turn.key && nameOfKey(key) === undefined) : around

const opening = Effect.fnUntraced(function* <
  Agents extends Agent.Any,
  Plugins extends AnyPlugin,
  R,
  Shared extends AnyPlugin
>(
  {
    agents: given = [],
    plugins = [],
    everyAgent = [],
    prices = {},
    redact,
    spendingLimit,
    restore,
    stopTimeout: _,
    ...options
  }: Options<Agents, Plugins, R, Shared>,
  { overrides, sessions = layerLocal }: Opening
) {
  const [unpriced] = Object.entries(prices).find(([, price]) => !isPrice(price)) ?? []
  if (unpriced !== undefined) {
    const message = `The price of "${unpriced}" must have an input and an output, each a number that is 0 or more.`
    return yield* new ConfigurationError({ message })
  }
  const loaded = [...(isPluginSet(plugins) ? [plugins] : plugins), ...(overrides?.plugins ?? [])]
  const { set, agents, everyone, children, faults } = yield* gather(given, loaded, everyAgent, options)
  const overridden = (agent: Agent.Any): Agent.Any => ({
    ...agent,
    ...(overrides?.model && { model: Layer.succeed(Model, overrides.model) }),
    plugins: [...(agent.plugins ?? []), ...everyAgent, ...(overrides?.plugins ?? [])]
  })
  const activations = everyone.map((definition) => ({ definition, ...activationOf(set, overridden(definition)) }))
  const host = hostOf(leave(yield* captured))
  // A clash that no agent may have is reported once, and not again for each agent.
  const isNew = (fault: Fault) =>
    !faults.some(({ message }) => message === fault.message.replace(/ for agent "[^"]*"/, ""))
  yield* refuse([...faults, ...hostCollisions(set, host), ...activations.flatMap((each) => each.faults).filter(isNew)])

  yield* Effect.forEach(everyone, warnOfAgentOptions)
  yield* checkHandoffs(everyone)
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
  const { built, exported, isStoreDefault } = yield* buildServices(
    set,
    needed,
    host,
    (store) => redacting(isObserved ? observers.watch(store) : store, redact),
    overrides?.environment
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

  const store = Context.get(exported, TapeStore)
  const limiting = spendingLimit && (yield* limitingSpend(store, spendingLimit))

  const ready = Effect.fnUntraced(function* ({ definition, agent, contributions }: (typeof activations)[number]) {
    const its = new Set(contributions)
    const active = acquired.filter(({ contribution }) => its.has(contribution))
    const { stages, dispatches } = yield* composeStages(stagesOf(acquired), active, built, host, limiting)
    const own = yield* mount(set, agent, active, shared, new Map(Object.entries(prices)), everyone)
    const mounted = overrides?.onMount?.(own) ?? own
    const forSession = yield* makeForSession(mounted, on(surfaces.sessionPack, active), shared)
    const perTurn = [...new Set(contributions.map(({ plugin }) => plugin))].flatMap((plugin) =>
      set["~from"].found.get(plugin)!.plugin.perTurnKeys.map((key) => ({ key, plugin }))
    )
    const services = Context.merge(stages, noCall).pipe(
      Context.add(Model, mounted.model),
      Context.add(Retries, { policy: mounted.retry, onRetry: mounted.metrics.retried })
    )
    const takesInbound = agents.includes(definition)
    // A test's model answers for every tenant.
    const [chooseModel] = overrides?.model ? [] : on(surfaces.model, active)
    return {
      definition,
      takesInbound,
      chooseModel,
      active,
      mounted,
      forSession,
      services,
      dispatches,
      perTurn
    } satisfies Ready
  })

  const inTurn = turnScope(host)
  const checkStore = isStoreDefault ? yield* warningOfStoreBeside(store) : () => Effect.void
  const checkServices = warningOfTwoServices(set, host)
  const opened: Opened = {
    agents: yield* checkingRights(yield* Effect.forEach(activations, ready)),
    acquired,
    host,
    exported,
    // The types of the Layer require the services of `restore`.
    restore: restore as Restore | undefined,
    scope: (caller, ...fixed) => inTurn(caller, exported, Context.make(AgentRuntime, runtime), ...fixed),
    checkCaller: (caller) => Effect.andThen(checkServices(caller), checkStore(caller))
  }
  if (restore === undefined) yield* warnOfUnrestored(opened.agents, exported, isStoreDefault)
  const owner = yield* Layer.build(Layer.fresh(sessions)).pipe(
    Effect.provideService(Turns, makeTurns(opened)),
    Effect.provideService(TapeStore, store)
  )
  const runtime = makeRuntime(opened, Context.get(owner, Sessions))

  const running = Context.add(shared, AgentRuntime, runtime)
  for (const { contribution, owner, value } of on(surfaces.lifespan, acquired)) {
    yield* Effect.provideContext(starting(contribution, value), yield* startingIn(owner, running))
  }
  return exported.pipe(
    Context.add(AgentRuntime, runtime),
    Context.add(Wiring, () => wiringOf(set, activations))
  )
})

export const open = Effect.fnUntraced(function* <
  Agents extends Agent.Any,
  Plugins extends AnyPlugin,
  R,
  Shared extends AnyPlugin
>(options: Options<Agents, Plugins, R, Shared>, how: Opening = {}) {
  // A test's clock leaps, so there nothing is left behind unless the test asks for that.
  const given = Duration.fromInput(options.stopTimeout ?? (how.overrides?.model ? Infinity : yield* StopTimeout))
  if (Option.isNone(given))
    return yield* new ConfigurationError({ message: `stopTimeout must be a duration, such as "10 seconds".` })
  const millis = Duration.toMillis(given.value)
  return Context.add(yield* Effect.provideService(opening(options, how), StopTimeout, millis), StopTimeout, millis)
})
