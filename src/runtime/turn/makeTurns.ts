/** Each way in to a turn: which agent takes it, and with whose services. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Tracer from "effect/Tracer"
import { type Attempt, LoopState, statusOf } from "../../agent/Attempt.ts"
import { Meter } from "../../agent/budget/Meter.ts"
import { compactNow } from "../../agent/model/compaction.ts"
import { traceModel, traceTurn } from "../../agent/observe/spans.ts"
import { SteeringInbox } from "../../agent/steering.ts"
import { Call } from "../../agent/tools/Call.ts"
import { keptCallDue } from "../../agent/waiting/arrivals.ts"
import { answer } from "../../core/Answer.ts"
import { ConfigurationError, InvalidInput, NotFound, type TurnError } from "../../core/Errors.ts"
import { Ids } from "../../core/Ids.ts"
import { checkName } from "../../core/names.ts"
import type { StreamEvent } from "../../core/StreamEvent.ts"
import { TurnState } from "../../core/TurnState.ts"
import * as surfaces from "../../plugin/surfaces.ts"
import { queueingChildren } from "../../session/background.ts"
import { type HoldSession, type InboundJob, sessionsOf, type TakeOptions, type Turns } from "../../session/Sessions.ts"
import { AgentRuntime } from "../../stage/AgentRuntime.ts"
import type { Emit } from "../../stage/emitting.ts"
import { isAnswer } from "../../stage/Hook.ts"
import { AdmitMessage, sessionOf } from "../../stage/inbound.ts"
import { type ChooseModel, Model } from "../../stage/Model.ts"
import { ModelCall } from "../../stage/ModelCall.ts"
import { blame, callOrFail, type Owned } from "../../stage/Owner.ts"
import { builtWith, inherited, type Services, withServices } from "../../stage/pluginScope.ts"
import { hasTracer } from "../../stage/span.ts"
import { namespaceOr, Turn } from "../../stage/Turn.ts"
import { loadAttachments } from "../../tape/attachments.ts"
import type { EntryOf } from "../../tape/Entry.ts"
import { noTape } from "../../tape/holdTape.ts"
import { readHeld } from "../../tape/Tape.ts"
import { type TapeId, TapeStore } from "../../tape/TapeStore.ts"
import { hasReply, holderOf, lastTurn, lateCallIn, promptOf } from "../../tape/turns.ts"
import { type Acquired, on } from "../Acquired.ts"
import { pickAgent, type Ready } from "../Ready.ts"
import type { TurnRequest } from "./begin.ts"
import { during, report, type StageFailure, STORE } from "./failure.ts"
import { takeTurn } from "./takeTurn.ts"

/** Rebuilds a turn's per-turn services from its recorded caller. */
export type Restore<Services = never, R = never> = (
  caller: Schema.Json | undefined,
  tape: TapeId
) => Layer.Layer<Services, unknown, R>

/** What a resume takes up: a kept call whose answer has come, in a turn of its own, or else the last turn. */
const resumed = Effect.fnUntraced(function* (store: TapeStore["Service"], id: TapeId, key: string | undefined) {
  const turn = lastTurn(yield* readHeld(store, id))
  if (turn === undefined) return yield* new NotFound({ message: `Session "${id.session}" has no turn to resume.` })
  const isRetry = turn.start.key === key && turn.entries.some(lateCallIn) && (key !== undefined || !hasReply(turn.end))
  const kept = isRetry ? undefined : yield* keptCallDue(store, id, turn.entries, key)
  if (kept !== undefined) return { job: lateJob(id, kept, key), position: undefined }

  const content = promptOf(yield* loadAttachments(store, id, turn.entries))?.content
  if (content === undefined && turn.end?.status !== "done") {
    const message = `The last turn of session "${id.session}" has no message: it was never recorded, or is hidden. Send it again.`
    return yield* new NotFound({ message })
  }
  const { caller, position, envelope } = turn.start
  const job = {
    kind: "inbound",
    ...id,
    envelope: { session: id.session, ...envelope, content },
    ...holderOf(turn),
    caller
  } as const
  return { job, position }
})

const lateJob = (
  id: TapeId,
  { call, agent, handedFrom, caller, envelope, budget }: EntryOf<"call_kept">,
  key?: string
): InboundJob => {
  const content = `This is not from the user. The wait of your earlier call to ${call.name} is over.`
  const sender = { agent, handedFrom, caller, envelope: { session: id.session, ...envelope, content }, bounds: budget }
  return { kind: "inbound", ...id, ...sender, key, isAutomatic: true, continues: call.id }
}

const lastStart = Effect.fnUntraced(function* (store: TapeStore["Service"], id: TapeId) {
  const turn = lastTurn(yield* readHeld(store, id))
  if (turn !== undefined) return turn.start
  return yield* new NotFound({ message: `Session "${id.session}" has had no turn since its context last began.` })
})

/** What an open runtime has for its turns. */
export interface Opened {
  readonly agents: ReadonlyArray<Ready>
  readonly acquired: ReadonlyArray<Acquired>
  /** The services around the runtime's Layer, and those that it exports. */
  readonly host: Services
  readonly exported: Context.Context<TapeStore>
  readonly restore: Restore | undefined
  /** Gives the context of a turn that this caller starts. */
  readonly scope: (caller: Services, ...fixed: Array<Services>) => Services
  /** It warns of what can be seen only from a turn's caller. */
  readonly checkCaller: (caller: Services) => Effect.Effect<void>
}

const TURN_ID_LENGTH = 12

/** A child is a turn like any other, so it goes through the owner of its session. */
const startChild: Attempt["startChild"] = ({ agent, task, session, key, emit, include }) =>
  Effect.contextWith((services: Services) =>
    sessionsOf(Context.getUnsafe(services, AgentRuntime)).take(
      { kind: "inbound", envelope: { content: task }, agent, session, key },
      { emit, include, services: "inherited" }
    )
  )

/** Builds the model that a plugin chooses for a turn, for as long as the scope lasts. */
const chosenModel = Effect.fnUntraced(function* (
  { owner, value }: Owned<ChooseModel>,
  { agent, turn }: Attempt,
  services: Services
) {
  const scope = yield* Effect.scope
  const building = Effect.flatMap(
    answer(() => value(turn)),
    (layer) => {
      if (!isAnswer(layer)) return Effect.succeed(agent.model)
      if (!Layer.isLayer(layer)) return Effect.die(new TypeError("it must answer with a Layer of Model, or nothing"))
      return Effect.map(Layer.buildWithScope(layer, scope), Context.getUnsafe(Model))
    }
  )
  return yield* Effect.setContext(
    callOrFail("model", owner, () => building),
    Context.add(services, Turn, turn)
  )
})

const lacking = ({ key, plugin }: Ready["perTurn"][number], { services }: TakeOptions) => {
  const remedy =
    services === "restored"
      ? 'To resume or queue a turn, give Capstan.layer a "restore" that provides it.'
      : "Provide it around the turn."
  return new ConfigurationError({
    message: `Plugin "${plugin}" takes the service "${key}" from each turn's caller. ${remedy}`
  })
}

export const makeTurns = ({
  agents,
  acquired,
  host,
  exported,
  restore,
  scope,
  checkCaller
}: Opened): Turns["Service"] => {
  const store = Context.get(exported, TapeStore)
  const tape = noTape(store)
  const onError = on(surfaces.onError, acquired)

  /** The code that resumes a turn, or takes it from a queue, is not its caller. `restore` makes that caller's services. */
  const restored = (job: InboundJob, namespace: string) =>
    Effect.suspend(() => {
      const id = { namespace, session: job.session ?? sessionOf(job.envelope) }
      return restore === undefined ? Effect.succeed(Context.empty()) : Layer.build(restore(job.caller, id))
    }).pipe(
      Effect.catchCause((cause) => Effect.failCause(blame(cause, "restore"))),
      Effect.provideContext(builtWith(host, exported))
    )

  /** Checks a job, and does `work` as its turn, which has no session yet. */
  const start = Effect.fnUntraced(function* <A>(
    job: InboundJob,
    options: TakeOptions,
    work: (attempt: Attempt, ready: Ready) => Effect.Effect<A, TurnError>
  ): Effect.fn.Return<A, TurnError, Scope.Scope> {
    const { envelope } = job
    if (!Predicate.isString(envelope) && !Predicate.isObjectKeyword(envelope))
      return yield* new InvalidInput({ message: `An envelope must be text or an object, not ${String(envelope)}.` })
    const ready = yield* pickAgent(agents, job.agent, job.mayBeChild === true)
    // A turn that starts inside another belongs to the same tenant and caller.
    const namespace = yield* namespaceOr(job.namespace)
    yield* checkName("namespace", namespace)
    if (job.key !== undefined) yield* checkName("key", job.key)

    const starter = yield* Effect.context()
    yield* checkCaller(starter)
    const isDelegated = options.services === "inherited"
    const given = isDelegated ? inherited(starter) : options.services && (yield* restored(job, namespace))
    const caller = given === undefined ? starter : withServices(starter, given)
    const missing = ready.perTurn.find(
      ({ key }) => !(given ?? starter).mapUnsafe.has(key) && !exported.mapUnsafe.has(key)
    )
    if (missing !== undefined) return yield* lacking(missing, options)
    const services = scope(caller, ready.services)

    const [outer, call] = [Context.getOrUndefined(starter, Turn), Context.get(starter, Call)]
    // A turn that starts after its parent's has ended keeps that one's rights, and has a budget of its own.
    const above = call?.attempt.tape.isOpen ? call.attempt.meter : undefined
    if (above !== undefined) yield* above.checkDepth()
    const { background } = sessionsOf(Context.getUnsafe(services, AgentRuntime))
    const attempt: Attempt = {
      turn: {
        id: Context.get(services, Ids)(TURN_ID_LENGTH),
        namespace,
        session: job.session ?? sessionOf(envelope),
        envelope,
        caller: job.caller ?? outer?.caller,
        agent: ready.mounted.name,
        ...(job.handedFrom && { handedFrom: job.handedFrom }),
        parent: call && outer,
        state: new TurnState(),
        tape
      },
      agent: ready.mounted,
      tape,
      meter: new Meter(ready.mounted, above),
      parent: call && { id: call.id, attempt: call.attempt, depth: call.depth, isDelegated },
      recordedPrompt: undefined,
      steering: [
        ...(options.steers ? [{ take: options.steers }] : []),
        ...(call === undefined ? Option.toArray(Context.getOption(services, SteeringInbox)) : [])
      ],
      loop: new LoopState(),
      // Whoever gives `include` has widened the type of its own stream.
      extras: options.emit && options.include && { include: options.include, emit: options.emit as Emit<unknown> },
      startChild,
      queueChild: background.isServed() ? queueingChildren(background) : undefined
    }
    const model = ready.chooseModel ? yield* chosenModel(ready.chooseModel, attempt, services) : attempt.agent.model
    const isOwn = model === attempt.agent.model
    const withModel = hasTracer(services)
      ? Context.add(services, Model, traceModel(model))
      : isOwn
        ? services
        : Context.add(services, Model, model)
    return yield* Effect.setContext(
      work(isOwn ? attempt : { ...attempt, agent: { ...attempt.agent, model } }, ready),
      withModel
    )
  }, Effect.scoped)

  const reporting = <A>(work: Effect.Effect<A, StageFailure>, emit?: Emit<StreamEvent>) =>
    Effect.catch(work, (failure) => report(failure, onError, emit))

  const agentNamed = (name: string) => agents.find(({ mounted }) => mounted.name === name)?.mounted

  /** A turn's request. Another agent starts from the same services as the first did, which are `starter`. */
  const requestFor = (
    job: InboundJob,
    options: TakeOptions,
    hold: HoldSession,
    position: number | undefined,
    starter: Services,
    attempt: Attempt,
    ready: Ready
  ): TurnRequest => ({
    ...options,
    ready,
    hold,
    position,
    key: job.key,
    session: job.session,
    job,
    agentNamed,
    passTo: (holder, held, at) => {
      const next = { ...job, ...holder, ...held.tape.id, mayBeChild: true }
      const taking = start(next, options, (inner, ready) =>
        Effect.result(
          traceTurn(
            inner,
            takeTurn(
              inner,
              requestFor(next, options, () => Effect.succeed(held), at, starter, inner, ready)
            )
          )
        )
      )
      const inSpan = (here: Services) => Context.merge(starter, Context.pick(Tracer.ParentSpan)(here))
      return Effect.flatMap(during(attempt, STORE, Effect.updateContext(taking, inSpan)), Effect.fromResult)
    }
  })

  const take = (job: InboundJob, options: TakeOptions, hold: HoldSession, position?: number) =>
    Effect.contextWith((starter: Services) =>
      start(job, options, (attempt, ready) => {
        const { metrics } = attempt.agent
        const request = requestFor(job, options, hold, position, starter, attempt, ready)
        return Effect.acquireUseRelease(
          Effect.sync(metrics.turnBegan),
          () => traceTurn(attempt, reporting(takeTurn(attempt, request), options.emit)),
          (began, exit) => Effect.sync(() => metrics.turnEnded(statusOf(exit), began))
        )
      })
    )

  return {
    take: (job, options, hold) =>
      job.kind === "inbound"
        ? take(job, options, hold)
        : Effect.flatMap(
            resumed(store, { namespace: job.namespace, session: job.session }, job.key),
            ({ job, position }) =>
              take({ ...job, mayBeChild: true }, { ...options, services: "restored" }, hold, position)
          ),

    compact: Effect.fnUntraced(function* (id, hold) {
      const { agent, caller, envelope } = yield* lastStart(store, id)
      const job: InboundJob = { kind: "inbound", ...id, envelope: { ...envelope }, agent, caller, mayBeChild: true }
      const compacting = Effect.fnUntraced(function* (unheld: Attempt) {
        const { tape } = yield* during(unheld, STORE, hold(id))
        const attempt = { ...unheld, tape, turn: { ...unheld.turn, tape } }
        attempt.meter.begin(attempt.turn.id, [], yield* Clock.Clock)
        yield* during(attempt, ModelCall.stageName, compactNow(attempt))
      }, Effect.scoped)
      yield* start(job, { services: "restored" }, (attempt) => reporting(compacting(attempt)))
    }),

    beforeTurn: (envelope, { agent, namespace, caller, key, session }, work) =>
      start(
        { kind: "inbound", envelope, agent, namespace, caller, key, session },
        { services: "restored" },
        (attempt) => reporting(during(attempt, AdmitMessage.stageName, work))
      )
  }
}
