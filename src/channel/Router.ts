import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import * as Scope from "effect/Scope"
import * as Approvals from "../agent/Approvals.ts"
import * as Envelope from "../core/Envelope.ts"
import { ConfigurationError, type StoreError } from "../core/Errors.ts"
import { Ids } from "../core/Ids.ts"
import { didYouMean } from "../core/nearest.ts"
import { AgentRuntime } from "../stage/AgentRuntime.ts"
import { namespaceOr } from "../stage/Turn.ts"
import { readHeld } from "../tape/Tape.ts"
import { type TapeId, TapeStore } from "../tape/TapeStore.ts"
import { asksIn, lastTurn, pendingIn } from "../tape/turns.ts"
import { defaultLimits, isPause, type RouterLimits, submit } from "./admit.ts"
import type { ChannelContribution, ChannelKind, OpenChannel } from "./Channel.ts"
import { crewOf, type Objection } from "./Crew.ts"
import { makeOutlets } from "./outlets.ts"
import { keyOf, Queue } from "./queue.ts"
import { Busy, type RouterService, type SessionRef } from "./RouterService.ts"
import { Supervised } from "./supervise.ts"

/** What a router is made from. */
export interface RouterOptions {
  /** The plugins' channels to run: their names, or a test of each. The default is all of them. */
  readonly enabled?: ReadonlyArray<string> | ((channel: { name: string; kind: ChannelKind }) => boolean) | undefined
  /** The host's own interfaces, by name. */
  readonly channels?: Readonly<Record<string, OpenChannel>> | undefined
  /** The namespace of whatever names none. With it, only that namespace's unfinished work is taken up at start. */
  readonly namespace?: string | undefined
  /** `false` leaves unfinished work until its session's next message. */
  readonly recover?: boolean | undefined
  /** Messages from one sender that come within this of each other have one turn. The default is none. */
  readonly debounce?: Duration.Input | undefined
  readonly limits?: Partial<RouterLimits> | undefined
  /** Fields that are recorded with every message, such as where its tools are to run. */
  readonly stamp?: Schema.JsonObject | undefined
  /** Says why this process must not take the turn of an envelope that was recorded. Such work stays queued. */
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
  const hosted = Object.entries(own).map(([name, open]) => ({ name, value: { kind: "interface", open } as const }))
  return new Map<unknown, Supervised>(
    [...chosen, ...hosted].map(({ name, value }) => [name, new Supervised(name, value)])
  )
})

const make = Effect.fnUntraced(function* (options: RouterOptions) {
  const limits = { ...defaultLimits, ...options.limits }
  const [wrong] = Object.entries(limits).find(([, count]) => !(count >= 0)) ?? []
  if (wrong !== undefined) return yield* refuse(`The router's limits.${wrong} must be a number, 0 or more.`)
  if (!isPause(options.debounce)) return yield* refuse(`The router's debounce must be a duration, such as "1 second".`)
  const store = yield* TapeStore
  const backstage = (yield* AgentRuntime)["~backstage"]
  const channels = yield* channelsOf(options)
  const outlets = makeOutlets(channels)
  yield* backstage.bind(outlets.send)
  // Channels close after the turns have stopped, so that no reply finds its channel gone.
  const channelScope = yield* Effect.flatMap(Effect.scope, (scope) => Scope.fork(scope, "parallel"))
  const speaking = () => [...channels.values()].filter(({ maySpeak }) => maySpeak).map(({ name }) => name)
  const crew = yield* crewOf(backstage, { store, outlets, speaking }, options.objection)
  let isDraining = false
  yield* Effect.addFinalizer(() => Effect.sync(() => (isDraining = true)))

  /** What a turn does through the router belongs to that turn's tenant. */
  const namespaceOf = (named: string | undefined) => namespaceOr(named, options.namespace)
  const onSession =
    <A, E, R>(use: (id: TapeId) => Effect.Effect<A, E, R>) =>
    ({ namespace, session }: SessionRef) =>
      Effect.flatMap(namespaceOf(namespace), (named) => use({ namespace: named, session }))

  const noteCancel = Effect.fnUntraced(function* (id: TapeId, dropsQueued: boolean) {
    const queue = yield* Queue.read(store, id)
    const keys = [...(dropsQueued ? queue.line : (queue.next?.work ?? [])), ...queue.forked].map(keyOf)
    if (keys.length === 0 && pendingIn(lastTurn(yield* readHeld(store, id))?.entries ?? []).length === 0)
      return undefined
    yield* crew.post(id, { kind: "cancel", id: (yield* Ids)(16), session: id.session, keys })
    return keys
  })
  const cancel = (dropsQueued: boolean) =>
    onSession((id) =>
      Effect.flatMap(crew.alone(id, noteCancel(id, dropsQueued)), (keys) =>
        Effect.as(crew.stop(id, keys ?? []), keys !== undefined)
      ).pipe(Effect.uninterruptible)
    )

  const answer = Effect.fnUntraced(function* (
    via: string | undefined,
    ...[id, approval, where = {}]: Parameters<RouterService["answer"]>
  ) {
    const namespace = yield* namespaceOf(where.namespace)
    const tape = yield* Effect.provideService(Approvals.answer(id, approval, { ...where, namespace }), TapeStore, store)
    const { start, entries } = lastTurn(yield* readHeld(store, tape))!
    const isStillLast = entries.some((entry) => asksIn(entry).includes(id))
    const objection = isStillLast ? options.objection?.(start.envelope ?? {}) : undefined
    if (objection !== undefined) return yield* refuse(`The answer is recorded, and waits. ${objection}`)
    const resume = { kind: "resume", id, session: tape.session, via, turn: start.turn } as const
    yield* isStillLast ? crew.alone(tape, crew.post(tape, resume)) : crew.wake(tape)
    return tape
  }, Effect.uninterruptible)

  const door = { store, backstage, crew, limits, channels, stamp: options.stamp }
  const routerFor = (via?: string): RouterService => ({
    submit: (envelope, given = {}) =>
      Effect.flatMap(namespaceOf(given.namespace), (namespace) => {
        if (isDraining)
          return new Busy({ reason: "draining", message: "The router is stopping. Send the message again later." })
        const named =
          via === undefined
            ? envelope
            : { ...Envelope.normalize(envelope), channel: Envelope.field(envelope, "channel", via) }
        return submit(door, named, { ...given, debounce: given.debounce ?? options.debounce, namespace, via })
      }),
    answer: (...given) => answer(via, ...given),
    cancel: cancel(false),
    quit: cancel(true),
    snapshot: onSession((id) => Effect.map(Queue.read(store, id), (queue) => queue.snapshot(id.session))),
    watch: onSession(crew.watch),
    idle: onSession(crew.idle),
    dispatch: (outbound) => outlets.send(outbound, { status: "done", pending: [], inbound: undefined }),
    drain: (deadline) =>
      Effect.suspend(() => {
        isDraining = true
        return Effect.map(Effect.timeoutOption(crew.allIdle, deadline), Option.isSome)
      }),
    isDraining: Effect.sync(() => isDraining),
    channels: Effect.sync(() => [...channels.values()].map(({ state }) => state))
  })

  /** It gives the channels that the session's work came through. */
  const inherit = (id: TapeId) =>
    Queue.read(store, id).pipe(
      Effect.map(
        (queue) => (
          crew.inherit(id, queue),
          queue.items.length > 0 ? [{ id, vias: queue.items.flatMap(({ via }) => via ?? []) }] : []
        )
      ),
      Effect.catch(({ message }) => Effect.as(Effect.logWarning(message), []))
    )
  const unfinished =
    options.recover === false ? [] : (yield* Effect.forEach(yield* store.inboxes(options.namespace), inherit)).flat()
  for (const each of channels.values()) yield* Scope.provide(each.start(routerFor(each.name)), channelScope)

  // Work that came through a channel which is not running here is left for a router that has it.
  const ours = unfinished.filter(({ vias }) => vias.every((via) => (channels.get(via)?.state.state ?? "off") !== "off"))
  const takeUp = ({ id }: { id: TapeId }) =>
    Effect.suspend(() => (isDraining ? Effect.void : Effect.andThen(crew.wake(id), crew.idle(id)))).pipe(
      Effect.catch(({ message }) => Effect.logWarning(message))
    )
  yield* Effect.forkScoped(Effect.forEach(ours, takeUp, { concurrency: Math.max(1, limits.turns) }), {
    startImmediately: true
  })
  return routerFor()
})

/** Joins channels to the runtime: it admits, stores and orders their messages, and sends each reply back. */
export class Router extends Context.Service<Router, RouterService>()("effect-capstan/Router") {
  /** Opens the channels, binds them to the runtime, and takes up the work that an earlier process left unfinished. */
  static layer(
    options: RouterOptions = {}
  ): Layer.Layer<Router, ConfigurationError | StoreError, AgentRuntime | TapeStore> {
    return Layer.effect(Router, make(options))
  }
}
