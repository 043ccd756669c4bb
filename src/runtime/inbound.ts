/** The door of the runtime: each way in to a turn, and the services that the turn is set among. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import { activate } from "../agent/activate.ts"
import { Call } from "../agent/Call.ts"
import type { StartChild } from "../agent/children.ts"
import { Meter } from "../agent/Meter.ts"
import type { Running } from "../agent/Mounted.ts"
import { SteeringInbox } from "../agent/steering.ts"
import type { Envelope } from "../core/Envelope.ts"
import { ConfigurationError, InvalidInput, type TurnError } from "../core/Errors.ts"
import { Ids } from "../core/Ids.ts"
import { mergeModelOptions } from "../core/ModelOptions.ts"
import { checkName } from "../core/names.ts"
import type { TurnResult } from "../core/TurnResult.ts"
import { TurnState } from "../core/TurnState.ts"
import * as surfaces from "../plugin/surfaces.ts"
import { AdmitMessage } from "../stage/AdmitMessage.ts"
import { AgentRuntime, type InboundOptions, type ResumeOptions } from "../stage/AgentRuntime.ts"
import type { Backstage, Outlet, Routed } from "../stage/Backstage.ts"
import { nameOfKey } from "../stage/define.ts"
import { blame, callOrFail, FromCaller, isFiberSetting, lasting, leave, only } from "../stage/Owner.ts"
import { sessionOf } from "../stage/ResolveSession.ts"
import { namespaceOr, Turn } from "../stage/Turn.ts"
import { makeOpenTape, noTape } from "../tape/Tape.ts"
import { type TapeId, TapeStore } from "../tape/TapeStore.ts"
import { type Acquired, on } from "./Acquired.ts"
import type { Wanted } from "./begin.ts"
import { compactNow } from "./compactNow.ts"
import { statusOf } from "./end.ts"
import type { ForSession } from "./packs.ts"
import { Progress } from "./Progress.ts"
import { pickAgent, type Ready } from "./Ready.ts"
import { reportFailure } from "./reportFailure.ts"
import { lastInbound, lastStart, type Restore } from "./resume.ts"
import { makeInSession } from "./session.ts"
import { streamed, type Watcher } from "./streamed.ts"
import { traceTurn } from "./trace/genAi.ts"
import { hasTracer } from "./trace/traced.ts"
import { takeTurn } from "./turn.ts"

type Services = Context.Context<never>

interface Options extends InboundOptions, Wanted, Pick<Routed, "steers" | "onTape" | "outlet"> {
  readonly isDelegated?: boolean
  /** The agent's name comes from the tape, so it may be that of a child. */
  readonly isRecorded?: boolean
}

const TURN_ID_LENGTH = 12

const isSetting = (key: string) => isFiberSetting(key) && nameOfKey(key) === undefined

/** The services that the runtime was built with cover a caller's, except for a plugin that takes them per turn. */
export const makeRuntime = (
  agents: ReadonlyArray<Ready>,
  acquired: ReadonlyArray<Acquired>,
  host: Services,
  exported: Context.Context<TapeStore>,
  restore: Restore = () => Layer.empty
): AgentRuntime["Service"] => {
  const store = Context.get(exported, TapeStore)
  const closed = noTape(store)
  const openTape = makeOpenTape(store)
  const inSession = makeInSession(store, openTape)
  let outlet: Outlet | undefined
  const kept = lasting(host)
  const among = (caller: Services, ...over: Array<Services>) => {
    const all = leave(caller)
    const isCovered = (key: string) => kept.mapUnsafe.has(key) && kept.mapUnsafe.get(key) !== all.mapUnsafe.get(key)
    const fromCaller = Context.make(FromCaller, { all, covered: only(all, isCovered) })
    return Context.mergeAll(host, all, kept, exported, itself, fromCaller, ...over)
  }

  /** Does some work as this inbound's turn. `given` holds the services of whoever the turn is for. */
  const enter = Effect.fnUntraced(function* <A>(
    envelope: Envelope,
    options: Options,
    { emit, begun }: Watcher,
    given: Services | undefined,
    work: (progress: Progress, forSession: ForSession) => Effect.Effect<A, TurnError>
  ): Effect.fn.Return<A, TurnError> {
    if (!Predicate.isString(envelope) && !Predicate.isObjectKeyword(envelope)) {
      return yield* new InvalidInput({ message: `An envelope must be text or an object, not ${String(envelope)}.` })
    }
    const { plain, traced, perTurn } = yield* pickAgent(agents, options.agent, options.isRecorded === true)
    const ambient = yield* Effect.context()
    const { mounted, forSession, services } = hasTracer(ambient, host) ? traced : plain
    const caller = given ?? ambient
    const missing = perTurn.find(({ key }) => !caller.mapUnsafe.has(key) && !exported.mapUnsafe.has(key))
    if (missing !== undefined) {
      const remedy =
        given && !options.isDelegated
          ? 'To resume or queue a turn, give Capstan.layer a "restore" that provides it.'
          : "Provide it around the turn."
      const message = `Plugin "${missing.plugin}" takes the service "${missing.key}" from each turn's caller. ${remedy}`
      return yield* new ConfigurationError({ message })
    }
    // A turn that starts inside another belongs to the same tenant and caller.
    const parent = Context.getOrUndefined(ambient, Turn)
    const namespace = yield* namespaceOr(options.namespace)
    yield* checkName("namespace", namespace)
    if (options.key !== undefined) yield* checkName("key", options.key)

    const call = Context.get(ambient, Call)
    // A turn that starts after its parent's has ended keeps that one's rights, and has a budget of its own.
    const above = call?.running.tape.isOpen ? call.running.meter : undefined
    if (above !== undefined) yield* above.checkDepth()

    const steering: Array<SteeringInbox["Service"]> = options.steers ? [{ take: options.steers }] : []
    const running: Running = { agent: mounted, tape: closed, meter: new Meter(mounted, above), startChild, steering }
    const context = among(given ? Context.merge(only(ambient, isSetting), given) : ambient, services, activate(running))
    if (call === undefined) steering.push(...Option.toArray(Context.getOption(context, SteeringInbox)))
    const turn: Turn["Service"] = {
      id: Context.get(context, Ids)(TURN_ID_LENGTH),
      namespace,
      session: options.session ?? sessionOf(envelope),
      envelope,
      caller: options.caller ?? parent?.caller,
      agent: mounted.name,
      parent: call && parent,
      state: new TurnState(),
      tape: closed
    }
    const progress = new Progress(turn, running, emit, call && { call, isDelegated: options.isDelegated === true })
    begun?.(progress)
    options.onTape?.(() => running.tape.entries)
    return yield* work(progress, forSession).pipe(
      Effect.catchCause((cause) => reportFailure(acquired, progress, cause)),
      Effect.setContext(context)
    )
  })

  const process = (
    envelope: Envelope,
    options: Options,
    watcher: Watcher,
    given?: Services
  ): Effect.Effect<TurnResult, TurnError> =>
    enter(envelope, options, watcher, given, (progress, forSession) => {
      const { metrics, traceTool } = progress.running.agent
      const taking = takeTurn(progress, options, forSession, inSession, () => options.outlet ?? outlet)
      return Effect.acquireUseRelease(
        Effect.sync(metrics.turnBegan),
        () => (traceTool === undefined ? taking : traceTurn(progress, taking)),
        (began, exit) => Effect.sync(() => metrics.turnEnded(statusOf(exit), began))
      )
    })

  /** A child has the services of its root's caller, and none that its parent's plugins or stages have added. */
  const startChild: StartChild = ({ agent, task, session, key, emit }) =>
    FromCaller.use(({ all }) =>
      process({ content: task }, { agent, session, key, isDelegated: true }, { emit }, lasting(all))
    )

  /** Whoever resumes a turn, or takes it from a queue, is not its caller. Its per-turn services come from `restore`. */
  const restored = <A>(
    caller: InboundOptions["caller"],
    id: TapeId,
    use: (given: Services) => Effect.Effect<A, TurnError>
  ) =>
    Effect.suspend(() => Layer.build(restore(caller, id))).pipe(
      Effect.catchCause((cause) => Effect.failCause(blame(cause, "restore"))),
      Effect.provideContext(Context.merge(kept, exported)),
      Effect.flatMap(use),
      Effect.scoped
    )

  const resume = Effect.fnUntraced(function* (
    { session, namespace: named }: ResumeOptions,
    watcher: Watcher,
    routed?: Routed
  ) {
    const id = { namespace: yield* namespaceOr(named), session }
    const { envelope, ...recorded } = yield* lastInbound(store, id)
    return yield* restored(recorded.caller, id, (given) =>
      process(envelope, { ...routed, ...recorded, ...id, isRecorded: true }, watcher, given)
    )
  })

  const compact = Effect.fnUntraced(function* ({ session, namespace: named }: ResumeOptions) {
    const id = { namespace: yield* namespaceOr(named), session }
    const { agent, caller, envelope } = yield* lastStart(store, id)
    yield* restored(caller, id, (given) =>
      enter({ ...envelope }, { ...id, agent, caller, isRecorded: true }, {}, given, (progress) =>
        Effect.asVoid(
          inSession(
            id,
            (tape) => compactNow(progress, tape),
            () => Effect.void
          )
        )
      )
    )
  })

  const backstage: Backstage = {
    beforeTurn: (envelope, options, work) =>
      restored(
        options.caller,
        { namespace: options.namespace, session: options.session ?? sessionOf(envelope) },
        (given) =>
          enter(envelope, options, {}, given, (progress) =>
            progress.run({ stageName: AdmitMessage.stageName, run: () => work }, undefined)
          )
      ),
    deliver: (envelope, options) =>
      streamed(
        (watcher) =>
          restored(options.caller, { namespace: options.namespace, session: options.session }, (given) =>
            process(envelope, options, watcher, given)
          ),
        options.onResult
      ),
    resume: (options) => streamed((watcher) => resume(options, watcher, options), options.onResult),
    hold: openTape,
    bind: (given) =>
      Effect.acquireRelease(
        Effect.suspend(() => {
          if (outlet !== undefined)
            return Effect.fail(new ConfigurationError({ message: "This runtime has a router already." }))
          outlet = given
          return Effect.void
        }),
        () => Effect.sync(() => (outlet = undefined))
      )
  }

  const wanting = ({ agent, namespace, caller, key }: InboundOptions = {}) => ({ agent, namespace, caller, key })

  const runtime = AgentRuntime.of({
    processInbound: (envelope, options) => process(envelope, wanting(options), {}),
    stream: (envelope, options) => streamed((watcher) => process(envelope, wanting(options), watcher)),
    resume: (options) => resume(options, {}),
    resumeStream: (options) => streamed((watcher) => resume(options, watcher)),
    compact,
    "~backstage": backstage,
    contributions: (surface, agent) =>
      Effect.map(
        agent === undefined ? Effect.succeed({ active: acquired }) : pickAgent(agents, agent, true),
        ({ active }) => on(surface, active).map(({ owner: { plugin, name }, value }) => ({ plugin, name, value }))
      ),
    modelOptions: (query = {}) =>
      Effect.forEach(on(surfaces.modelOptions, acquired), ({ owner, value }) =>
        callOrFail("modelOptions", owner, () => value(query))
      ).pipe(
        Effect.map((all) => mergeModelOptions(all.filter(Predicate.isNotNullish))),
        Effect.updateContext((caller: Services) => among(caller))
      )
  })
  const itself = Context.make(AgentRuntime, runtime)
  return runtime
}
