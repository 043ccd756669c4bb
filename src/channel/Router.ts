import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import * as Scope from "effect/Scope"
import { storeAnswer } from "../agent/tools/answers.ts"
import { storeEvent } from "../agent/waiting/events.ts"
import * as Envelope from "../core/Envelope.ts"
import { ConfigurationError, type StoreError } from "../core/Errors.ts"
import { didYouMean } from "../core/text/nearest.ts"
import { makeLocks } from "../session/bySession.ts"
import { Inbox } from "../session/Inbox.ts"
import { type Inboxes, type Objection, sessionsOf } from "../session/Sessions.ts"
import { listSetAside, takeBack } from "../session/setAside.ts"
import type { Timer } from "../session/timers.ts"
import { AgentRuntime } from "../stage/AgentRuntime.ts"
import { captureScope } from "../stage/pluginScope.ts"
import { namespaceOr } from "../stage/Turn.ts"
import { tapeKey } from "../tape/store/storeRules.ts"
import { readHeld } from "../tape/Tape.ts"
import { type TapeId, TapeStore } from "../tape/TapeStore.ts"
import { asksIn, keptIn, lastTurn, type RecordedTurn } from "../tape/turns.ts"
import { defaultLimits, isPause, type RouterLimits, submit } from "./admit.ts"
import type { ChannelContribution, OpenChannel } from "./Channel.ts"
import { declare, type Declared } from "./declared.ts"
import { keepTime } from "./firing.ts"
import { makeHealth } from "./health.ts"
import { inScope } from "./inScope.ts"
import { makeOutlets } from "./outlets.ts"
import { isLive, queued, withdraw } from "./queue.ts"
import { Busy, type ChannelKind, type RouterService, type SessionRef } from "./RouterService.ts"
import { stopWork } from "./stopWork.ts"
import { Supervised } from "./supervise.ts"
import { resume, unfinishedWork } from "./unfinished.ts"

/** The options of `Router.layer`. */
export interface RouterOptions {
  /** Which of the plugins' channels to run: their names, or a predicate. The default is all of them. */
  readonly enabled?: ReadonlyArray<string> | ((channel: { name: string; kind: ChannelKind }) => boolean) | undefined
  /** The host's own channels, by name. They are of the kind `interface`. */
  readonly channels?: Readonly<Record<string, OpenChannel>> | undefined
  /** The namespace for messages that do not give one. If you set it, only its unfinished work is recovered at start-up. */
  readonly namespace?: string | undefined
  /**
   * Whether unfinished work is recovered at start-up, as it is by default. With `false`, it waits for its session's
   * next message.
   */
  readonly recover?: boolean | undefined
  /**
   * Joins a sender's messages into one turn if they come within this time of each other. By default they are not
   * joined.
   */
  readonly debounce?: Duration.Input | undefined
  /**
   * How long to keep retrying a turn that fails for a temporary reason. By default it is not retried. If this is set,
   * work also waits for a failing store for as long as that takes.
   */
  readonly retryFor?: Duration.Input | undefined
  /**
   * Schedules to set in the router's namespace, by name. A schedule that an earlier start was given is removed if it is
   * no longer here.
   */
  readonly schedules?: Readonly<Record<string, Declared>> | undefined
  /** @internal Which timers it fires. The default is all, or none if `recover` is `false`. */
  readonly fires?: ((timer: Timer) => boolean) | undefined
  /** How much work the router takes on before `submit` fails with `Busy`. */
  readonly limits?: Partial<RouterLimits> | undefined
  /** Fields that are recorded with every message, such as where its tools are to run. */
  readonly stamp?: Schema.JsonObject | undefined
  /**
   * Given a recorded envelope, returns a reason why this process must not take its turn, or `undefined`. Refused work
   * stays queued.
   */
  readonly objection?: Objection | undefined
}

const surface = { name: "channel", is: (value: unknown): value is ChannelContribution => Predicate.isObject(value) }

const refuse = (message: string) => new ConfigurationError({ message })

const channelsOf = Effect.fnUntraced(function* ({ enabled = () => true, channels: own = {} }: RouterOptions) {
  const all = yield* Effect.orDie(AgentRuntime.use((runtime) => runtime.contributions(surface)))
  const names = all.map(({ name }) => name)
  const unknown = typeof enabled === "function" ? undefined : enabled.find((name) => !names.includes(name))
  if (unknown !== undefined)
    return yield* refuse(`No plugin has the channel "${unknown}".${didYouMean(unknown, names)}`)
  const chosen = all.filter(({ name, value: { kind } }) =>
    typeof enabled === "function" ? enabled({ name, kind }) : enabled.includes(name)
  )
  const twin = chosen.find(({ name }) => Object.hasOwn(own, name))
  if (twin !== undefined)
    return yield* refuse(`Plugin "${twin.plugin}" and the host both have a channel "${twin.name}".`)
  const enter = yield* captureScope
  const hosted = Object.entries(own).map(([name, open]) => ({
    name,
    value: { kind: "interface", open: inScope(enter, open) } as const
  }))
  return new Map<unknown, Supervised>(
    [...chosen, ...hosted].map(({ name, value }) => [name, new Supervised(name, value)])
  )
})

const make = Effect.fnUntraced(function* (options: RouterOptions) {
  const limits = { ...defaultLimits, ...options.limits }
  const [wrong] = Object.entries(limits).find(([, count]) => !(count >= 0)) ?? []
  if (wrong !== undefined) return yield* refuse(`The router's limits.${wrong} must be a number, 0 or more.`)
  if (limits.crashes < 2)
    return yield* refuse("The router's limits.crashes must be 2 or more, since the first crash has no known culprit.")
  const unreadable = (["debounce", "retryFor"] as const).find((name) => !isPause(options[name]))
  if (unreadable !== undefined)
    return yield* refuse(`The router's ${unreadable} must be a duration, such as "1 second".`)
  const store = yield* TapeStore
  const sessions = sessionsOf(yield* AgentRuntime)
  const channels = yield* channelsOf(options)
  const outlets = makeOutlets(channels)
  // Channels close after the turns have stopped, so that no reply finds its channel gone.
  const channelScope = yield* Effect.flatMap(Effect.scope, (scope) => Scope.fork(scope, "parallel"))
  const speaking = () => [...channels.values()].filter(({ maySpeak }) => maySpeak).map(({ name }) => name)
  const health = yield* makeHealth(store, options.namespace)
  const attached = yield* sessions.attach({
    outlets,
    speaking,
    objection: options.objection,
    limits: { ...limits, retryFor: Duration.toMillis(options.retryFor ?? 0) },
    saw: health.saw
  })
  const inboxes: Inboxes = { ...attached, post: (id, item) => health.storing(attached.post(id, item)) }
  const states = () => [...channels.values()].map(({ state }) => state)
  let isDraining = false
  yield* Effect.addFinalizer(() => Effect.sync(() => (isDraining = true)))

  /** What a turn does through the router belongs to that turn's tenant. */
  const namespaceOf = (named: string | undefined) => namespaceOr(named, options.namespace)
  const onSession =
    <A, E, R>(use: (id: TapeId) => Effect.Effect<A, E, R>) =>
    ({ namespace, session }: SessionRef) =>
      Effect.flatMap(namespaceOf(namespace), (named) => use({ namespace: named, session }))

  /** A cancel has a fiber of its own, so it is carried through even if it interrupts the code that asked for it. */
  const cancel = (dropsQueued: boolean) =>
    onSession((id) =>
      Effect.flatMap(
        Effect.forkIn(stopWork(store, inboxes, id, dropsQueued), channelScope, { startImmediately: true }),
        Fiber.join
      )
    )

  const answer = Effect.fnUntraced(function* (
    via: string | undefined,
    ...[id, approval, where = {}]: Parameters<RouterService["answer"]>
  ) {
    const namespace = yield* namespaceOf(where.namespace)
    const at = yield* Clock.currentTimeMillis
    const resumeOf = ({ session }: TapeId, { turn }: RecordedTurn["start"]) =>
      ({ kind: "resume", id, session, via, turn, at }) as const
    const objectionTo = (start: RecordedTurn["start"]) => options.objection?.(start.envelope ?? {})
    // The answer carries its resume, so that recovery can queue that if this process dies before it has.
    const tape = yield* storeAnswer(id, approval, { ...where, namespace }, (asker, start) =>
      objectionTo(start) === undefined ? resumeOf(asker, start) : undefined
    ).pipe(Effect.provideService(TapeStore, store))
    const { start, entries, end } = lastTurn(yield* readHeld(store, tape))!
    const isAwaited =
      (end?.status !== "done" || keptIn(entries).size > 0) && entries.some((entry) => asksIn(entry).includes(id))
    const objection = isAwaited ? objectionTo(start) : undefined
    if (objection !== undefined) return yield* refuse(`The answer is recorded, and waits. ${objection}`)
    yield* isAwaited ? inboxes.exclusively(tape, inboxes.post(tape, resumeOf(tape, start))) : inboxes.wake(tape)
    return tape
  }, Effect.uninterruptible)

  const deliver = Effect.fnUntraced(function* (
    via: string | undefined,
    id: TapeId,
    event: string,
    payload: unknown,
    key?: string
  ) {
    const { wakes, ...delivered } = yield* storeEvent(store, id, event, payload, key)
    const [{ namespace, session }, at] = [delivered, yield* Clock.currentTimeMillis]
    const tape = { namespace, session }
    if (wakes !== undefined)
      yield* inboxes.exclusively(tape, inboxes.post(tape, { kind: "resume", id: wakes, session, via, at }))
    return delivered
  }, Effect.uninterruptible)

  const admitter = { store, sessions, inboxes, oneAtATime: makeLocks(), limits, channels, stamp: options.stamp }
  const routerFor = (via?: string): RouterService => ({
    submit: (envelope, given = {}) =>
      Effect.flatMap(namespaceOf(given.namespace), (namespace) => {
        if (isDraining)
          return new Busy({ reason: "draining", message: "The router is stopping. Send the message again later." })
        const named =
          via === undefined
            ? envelope
            : { ...Envelope.normalize(envelope), channel: Envelope.field(envelope, "channel", via) }
        return submit(admitter, named, { ...given, debounce: given.debounce ?? options.debounce, namespace, via })
      }),
    answer: (...given) => answer(via, ...given),
    deliver: (event, payload, where) => onSession((id) => deliver(via, id, event, payload, where.key))(where),
    cancel: cancel(false),
    quit: cancel(true),
    withdraw: (key, where) => onSession((id) => inboxes.exclusively(id, withdraw(store, id, key)))(where),
    resume: onSession((id) => resume(store, inboxes, id, { via, objection: options.objection })),
    queued: onSession((id) => queued(store, id)),
    isLive: onSession((id) => isLive(store, inboxes, id)),
    snapshot: onSession((id) =>
      Effect.map(Inbox.read(store, id), (inbox) => {
        const problem = inboxes.heldUp.get(tapeKey(id))
        return { ...inbox.snapshot(id.session), ...(problem && { problem }) }
      })
    ),
    // A watcher is given only the further kinds of event that it names.
    watch: ((where) =>
      onSession((id) => inboxes.watch(id, where.include, where.catchUp))(where)) as RouterService["watch"],
    idle: onSession(inboxes.idle),
    dispatch: (outbound) => outlets.send(outbound, { status: "done", pending: [], inbound: undefined }),
    drain: (deadline) =>
      Effect.suspend(() => {
        isDraining = true
        return Effect.map(
          Effect.timeoutOption(inboxes.allIdle, deadline),
          (idle) => Option.isSome(idle) && inboxes.heldUp.size === 0
        )
      }),
    isDraining: Effect.sync(() => isDraining),
    channels: Effect.sync(states),
    health: Effect.suspend(() => health.check(inboxes.heldUp, states())),
    listSetAside: (where) =>
      Effect.flatMap(namespaceOf(where?.namespace), (namespace) => listSetAside(store, namespace)),
    retrySetAside: (key, where) => onSession((id) => takeBack(store, inboxes, id, key))(where)
  })

  if (options.schedules !== undefined) yield* declare(yield* namespaceOf(undefined), options.schedules)
  const unfinished = options.recover === false ? [] : yield* unfinishedWork(store, options.namespace)
  for (const each of channels.values()) yield* Scope.provide(each.start(routerFor(each.name)), channelScope)

  // Work that came through a channel which is not running here is left for a router that has it.
  const isHere = (via: string) => (channels.get(via)?.state.state ?? "off") !== "off"
  const ours = unfinished.filter(({ vias }) => vias.every(isHere))
  const { fires = options.recover === false ? undefined : () => true, namespace, stamp } = options
  if (fires !== undefined) {
    const isOurs = (timer: Timer, via?: string) => !isDraining && (via === undefined || isHere(via)) && fires(timer)
    yield* keepTime({ store, inboxes, namespace, stamp, isOurs })
  }
  const takeUp = ({ id }: { id: TapeId }) =>
    Effect.suspend(() => (isDraining ? Effect.void : Effect.andThen(inboxes.wake(id), inboxes.idle(id)))).pipe(
      Effect.catch(({ message }) => Effect.logWarning(message))
    )
  yield* Effect.forkScoped(Effect.forEach(ours, takeUp, { concurrency: Math.max(1, limits.turns) }), {
    startImmediately: true
  })
  return routerFor()
})

/**
 * The service that joins channels to the runtime. It admits, stores and orders their messages, and sends each reply
 * back.
 *
 * @example
 * const router = yield* Router
 * const accepted = yield* router.submit({ channel: "web", chatId: 7, content: "Hello" })
 * yield* router.idle(accepted)
 */
export class Router extends Context.Service<Router, RouterService>()("effect-capstan/Router") {
  /**
   * Provides a `Router`. It opens the channels, binds them to the runtime, and recovers the work that an earlier
   * process left unfinished.
   *
   * @example
   * const Live = Router.layer({ retryFor: "1 hour" }).pipe(Layer.provide(Capstan.layer({ agents: [support] })))
   */
  static layer(
    options: RouterOptions = {}
  ): Layer.Layer<Router, ConfigurationError | StoreError, AgentRuntime | TapeStore> {
    return Layer.effect(Router, make(options))
  }
}
