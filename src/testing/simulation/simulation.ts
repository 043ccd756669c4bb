/** Runs one scenario, through as many simulated processes as its crashes need. */
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as FileSystem from "effect/FileSystem"
import * as Layer from "effect/Layer"
import * as PlatformError from "effect/PlatformError"
import * as Scheduler from "effect/Scheduler"
import type * as Scope from "effect/Scope"
import type * as Agent from "../../agent/Agent.ts"
import { ASSUMED_CONTEXT } from "../../agent/budget/Budget.ts"
import type { MountedAgent } from "../../agent/MountedAgent.ts"
import type { AnyPlugin } from "../../plugin/Contribution.ts"
import type * as Capstan from "../../runtime/Capstan.ts"
import { open } from "../../runtime/open.ts"
import type { InboundOptions } from "../../stage/AgentRuntime.ts"
import type { Environment } from "../../stage/Environment.ts"
import { label } from "../../stage/Owner.ts"
import { CommitsEveryAppend } from "../../tape/holdTape.ts"
import * as MemoryTapeStore from "../../tape/MemoryTapeStore.ts"
import { TapeStore } from "../../tape/TapeStore.ts"
import { seeded } from "../explore/seeded.ts"
import type { Law } from "../Law.ts"
import { makeRecorder } from "../Recorded.ts"
import { type Run, withOutcomes } from "../Run.ts"
import type { Scenario } from "../Scenario.ts"
import { makeScenarioPlayer } from "./playScenario.ts"
import { makeProbe } from "./probe.ts"
import { makeHoldings } from "./resource.ts"
import { CurrentSaboteur, Saboteur } from "./Saboteur.ts"
import { lastWordOf } from "./script.ts"
import { makeTimerLog } from "./timerLog.ts"
import { makeVirtualTime } from "./virtualTime.ts"
import { watchStore } from "./watchedStore.ts"

/** Where built-in tools run in a simulation that names no other place: a made-up call must not reach this machine. */
const nowhere: Environment["Service"] = {
  name: "simulation",
  workspace: "/workspace",
  hasNetwork: false,
  files: Effect.succeed(FileSystem.makeNoop({ realPath: Effect.succeed, readDirectory: () => Effect.succeed([]) })),
  spawn: () =>
    Effect.fail(
      PlatformError.systemError({
        _tag: "PermissionDenied",
        module: "ChildProcess",
        method: "spawn",
        description: "A simulation starts no process, unless its world has an Environment."
      })
    )
}

/** No services. */
export type None = Layer.Layer<never, unknown>

/**
 * What a check or a simulation tests: the options of `Capstan.layer`, a fake world, and the laws. Every Layer is built
 * afresh for each scenario.
 */
export interface Subject<
  Agents = Agent.Any,
  Plugins = AnyPlugin,
  World extends Layer.Any = None,
  Services extends Layer.Any = None,
  L extends Law<unknown> = Law,
  Shared = Plugins
> extends Omit<Capstan.Options<Agents, Plugins, never, Shared>, "restore"> {
  /** The agent that gets the scenario's inbounds, or its name. The default is the first. */
  readonly agent?: InboundOptions["agent"]
  /** A Layer of the fake world outside the process. It survives a crash, and laws can read it. */
  readonly world?: World | undefined
  /**
   * A Layer of what the process itself holds, per-turn services and replaced stages too. It is built again after a
   * crash.
   */
  readonly services?: Services | undefined
  /** The store to run on, by default the memory store. It survives a crash. */
  readonly store?: Layer.Layer<TapeStore, unknown> | undefined
  /** The laws that must hold in every run. The default is `Laws.all`. */
  readonly laws?: ReadonlyArray<L> | undefined
  readonly seed?: number | string | undefined
}

const fresh = <A>(layer: Layer.Layer<A, unknown>) =>
  Effect.flatMap(Effect.scope, (scope) => Layer.buildWithMemoMap(layer, Layer.makeMemoMapUnsafe(), scope))

/** What a check must know of the agent that takes the inbounds, and of each that may be started as a child. */
const aboutAgents = (mounted: ReadonlyMap<string, MountedAgent>, name: string | undefined) => {
  /** After a handoff, the same turn's replies call the next agent's tools. */
  const toolsOf = (first: MountedAgent | undefined) => {
    const reached = new Set([first])
    for (const each of reached) for (const next of each?.handoffs ?? []) reached.add(mounted.get(next))
    const tools = [...reached].flatMap((each) => [...(each?.tools.values() ?? [])])
    return [...new Set(tools.map(({ value }) => value.tool))]
  }
  const all = [...mounted.values()]
  const agent = name === undefined ? all[0] : mounted.get(name)
  return {
    agent: agent?.name,
    tools: toolsOf(agent),
    children: Object.fromEntries(
      all.flatMap((each) => each.children).map((child) => [child, toolsOf(mounted.get(child))])
    ),
    guards: all.flatMap(({ guards }) => Object.values(guards).flatMap((each) => each.map(({ owner }) => label(owner)))),
    contextTokens: agent?.limits.contextTokens ?? ASSUMED_CONTEXT,
    hasBackground: [...(agent?.tools.values() ?? [])].some(({ value }) =>
      agent?.children.some((child) => value.assignmentOf?.({ agent: child, background: true }).isBackground)
    ),
    hasOutput: agent?.output !== undefined
  }
}

/** A gentle crash: the process runs on with no disk, a minute at a time, until its handlers end or it would be called stuck. */
const lastMinutes = (running: ReadonlySet<unknown>) =>
  Effect.repeat(Effect.sleep("1 minute"), { until: () => running.size === 0, times: 58 })

/** Gives the run, and the world as it was left, which stays open with the scope. */
export const simulation = Effect.fnUntraced(function* (subject: Subject, scenario: Scenario, grace?: number) {
  const { world = Layer.empty, services = Layer.empty, store = MemoryTapeStore.layer, seed = 0 } = subject
  const agent = typeof subject.agent === "object" ? subject.agent.name : subject.agent
  const saboteur = new Saboteur(scenario)
  const time = yield* makeVirtualTime(scenario.interleaving, grace)
  const lastWords = new Map<string, string>()
  const timers = makeTimerLog()
  const conversation = makeScenarioPlayer(scenario, agent, lastWords, saboteur, time, timers)
  const recorder = makeRecorder(conversation.reply)
  const probe = makeProbe(time.progress)
  saboteur.onWrite = time.progress
  const mounted = new Map<string, MountedAgent>()
  const onMount = (each: MountedAgent) => (mounted.set(each.name, each), probe.watchGuards(each))
  const overrides = {
    model: recorder.model,
    plugins: [saboteur.arm(conversation.attach(probe.attach(recorder.plugin)))],
    onMount,
    environment: nowhere
  }
  const base = Context.mergeAll(
    yield* Effect.context(),
    time.services,
    yield* seeded(seed),
    recorder.services,
    Context.make(CurrentSaboteur, saboteur)
  )
  const outside = Context.merge(base, yield* Effect.provideContext(fresh(Layer.merge(world, store)), base))
  const stores = yield* Effect.provideContext(
    watchStore(Context.get(outside, TapeStore), saboteur, scenario, timers),
    outside
  )

  const work = Effect.gen(function* () {
    const own = yield* fresh(services)
    // A turn keeps its process's scheduler, or it would outlive a crash.
    const restored = Context.omit(Scheduler.Scheduler)(Context.merge(outside, own))
    const restore = () => Layer.succeedContext(Context.makeUnsafe<unknown>(restored.mapUnsafe))
    const runtime = yield* Effect.provideContext(
      open({ ...subject, restore }, { overrides, sessions: conversation.sessions }),
      own
    )
    for (const [name, each] of mounted) lastWords.set(name, yield* lastWordOf(each))
    yield* Effect.provideContext(conversation.carryOn, Context.merge(own, runtime))
  }).pipe(Effect.scoped)

  /** One process, from its start to its close or its death. It gives what it leaked, unless it died. */
  const live = Effect.fnUntraced(function* (lifetime: Scope.Scope) {
    const ended = Deferred.makeUnsafe<boolean, unknown>()
    let isDead = false
    const kill = () => {
      isDead = true
      Deferred.doneUnsafe(ended, Exit.succeed(false))
    }
    saboteur.isDying = false
    probe.running.clear()
    saboteur.crash = (isGentle) => {
      if (!isGentle) return kill()
      saboteur.isDying = true
      Fiber.runIn(Effect.runForkWith(base)(Effect.map(lastMinutes(probe.running), kill)), lifetime)
    }
    const { held, services: holdings } = makeHoldings()
    const mayCrash = saboteur.plans("crash")
    const context = Context.merge(outside, holdings).pipe(
      Context.add(CommitsEveryAppend, scenario.version === undefined),
      Context.add(TapeStore, mayCrash ? stores.forProcess(lifetime) : stores.watched),
      Context.add(
        Scheduler.Scheduler,
        time.schedulerFor(() => isDead)
      )
    )
    const from = probe.tallies.length
    const process = Effect.runForkWith(context)(work)
    process.addObserver((exit) =>
      Deferred.doneUnsafe(
        ended,
        Exit.map(exit, () => true)
      )
    )
    // What a process has leaked must not run on into the next scenario.
    const hasClosed = yield* Effect.ensuring(
      // A fiber that has been told to stop may have been kept waiting by the interleaving.
      Effect.tap(Deferred.await(ended), () =>
        scenario.interleaving ? Effect.provideContext(Effect.sleep(1), base) : Effect.void
      ),
      Effect.sync(() => (isDead = true))
    )
    if (!hasClosed) return undefined
    probe.closed(from)
    held.delete(process)
    return [...new Set(held.values())]
  })

  let leaks: ReadonlyArray<string> | undefined
  while (leaks === undefined) leaks = yield* Effect.scopedWith(live)

  const tapes = yield* stores.tapes
  const calls = withOutcomes(probe.starts, tapes)
  const run: Run = {
    ...recorder.recorded,
    scenario,
    turns: conversation.turns(),
    tapes,
    calls,
    // A call to a tool has been through that tool's validator.
    callsTo: (tool) => calls.filter(({ name }) => name === tool.name) as never,
    tallies: probe.tallies,
    leaks,
    writes: saboteur.writes,
    unreliableCalls: saboteur.unreliableCalls,
    verdicts: probe.verdicts,
    timers: timers.timers,
    calmAt: conversation.calmAt(),
    ...(yield* stores.routed)
  }
  return { run, outside, about: aboutAgents(mounted, agent) }
})
