/** Makes an attempt of a job: which agent takes it, with whose services and on which model. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { type Attempt, LoopState } from "../../agent/Attempt.ts"
import { Meter } from "../../agent/budget/Meter.ts"
import { traceModel } from "../../agent/observe/spans.ts"
import { SteeringInbox } from "../../agent/steering.ts"
import { Call } from "../../agent/tools/Call.ts"
import { answer } from "../../core/Answer.ts"
import { ConfigurationError, InvalidInput, type TurnError } from "../../core/Errors.ts"
import { Ids } from "../../core/Ids.ts"
import { checkName } from "../../core/text/names.ts"
import { TurnState } from "../../core/TurnState.ts"
import { queueingChildren } from "../../session/background.ts"
import { type InboundJob, sessionsOf, type TakeOptions } from "../../session/Sessions.ts"
import { AgentRuntime } from "../../stage/AgentRuntime.ts"
import type { Emit } from "../../stage/emitting.ts"
import { isAnswer } from "../../stage/Hook.ts"
import { sessionOf } from "../../stage/inbound.ts"
import { type ChooseModel, Model } from "../../stage/Model.ts"
import { blame, callOrFail, type Owned } from "../../stage/Owner.ts"
import { builtWith, inherited, type Services, withServices } from "../../stage/pluginScope.ts"
import { hasTracer } from "../../stage/span.ts"
import { namespaceOr, Turn } from "../../stage/Turn.ts"
import { noTape } from "../../tape/holdTape.ts"
import { type TapeId, TapeStore } from "../../tape/TapeStore.ts"
import type { Acquired } from "../Acquired.ts"
import { noModel } from "../mount.ts"
import { pickAgent, type Ready } from "../Ready.ts"
import { HOW_TO_RESTORE } from "../warnings.ts"

/** Rebuilds a turn's per-turn services from its recorded caller. */
export type Restore<Services = never, R = never> = (
  caller: Schema.Json | undefined,
  tape: TapeId
) => Layer.Layer<Services, unknown, R>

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

type Work<A> = (attempt: Attempt, ready: Ready) => Effect.Effect<A, TurnError>

const TURN_ID_LENGTH = 12

/** A child is a turn like any other, so it goes through the owner of its session. */
const startChild: Attempt["startChild"] = ({ agent, task, session, key, emit, include }) =>
  Effect.contextWith((services: Services) =>
    sessionsOf(Context.getUnsafe(services, AgentRuntime)).take(
      { kind: "inbound", envelope: { content: task }, agent, session, key },
      { emit, include, services: "inherited" }
    )
  )

const lacking = ({ key, plugin }: Ready["perTurn"][number], { services }: TakeOptions, { restore }: Opened) => {
  const remedy =
    services !== "restored"
      ? "Provide it around the turn."
      : restore === undefined
        ? `This turn is resumed or queued, so it has only its recorded caller. ${HOW_TO_RESTORE}`
        : 'This turn is resumed or queued, and the Layer that "restore" gave does not provide the service.'
  return new ConfigurationError({
    message: `Plugin "${plugin}" takes the service "${key}" from each turn's caller. ${remedy}`
  })
}

/** The code that resumes a turn, or takes it from a queue, is not its caller. `restore` makes that caller's services. */
const restored = ({ restore, host, exported }: Opened, job: InboundJob, namespace: string) =>
  Effect.suspend(() => {
    const id = { namespace, session: job.session ?? sessionOf(job.envelope) }
    return restore === undefined ? Effect.succeed(Context.empty()) : Layer.build(restore(job.caller, id))
  }).pipe(
    Effect.catchCause((cause) => Effect.failCause(blame(cause, "restore"))),
    Effect.provideContext(builtWith(host, exported))
  )

/** The context that a turn's stages run in. It fails if a per-turn service is missing. */
const servicesFor = Effect.fnUntraced(function* (
  opened: Opened,
  ready: Ready,
  job: InboundJob,
  namespace: string,
  options: TakeOptions
) {
  const { checkCaller, exported, scope } = opened
  const starter = yield* Effect.context()
  yield* checkCaller(starter)
  const given =
    options.services === "inherited"
      ? inherited(starter)
      : options.services && (yield* restored(opened, job, namespace))
  const caller = given === undefined ? starter : withServices(starter, given)
  const missing = ready.perTurn.find(
    ({ key }) => !(given ?? starter).mapUnsafe.has(key) && !exported.mapUnsafe.has(key)
  )
  if (missing !== undefined) return yield* lacking(missing, options, opened)
  return scope(caller, ready.services)
})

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

/** Does `work` in a turn's context, with that turn's model. */
const withModel = Effect.fnUntraced(function* <A>(attempt: Attempt, ready: Ready, services: Services, work: Work<A>) {
  const { agent } = attempt
  const model = ready.chooseModel ? yield* chosenModel(ready.chooseModel, attempt, services) : agent.model
  if (model === noModel) {
    const message = `Agent "${agent.name}" has no model for this turn: the plugin "${ready.chooseModel?.owner.plugin}" chose none. Give the agent one, or provide a Model Layer to Capstan.layer.`
    return yield* new ConfigurationError({ message })
  }
  const isOwn = model === agent.model
  const inContext = hasTracer(services) ? traceModel(model) : model
  return yield* Effect.setContext(
    work(isOwn ? attempt : { ...attempt, agent: { ...agent, model } }, ready),
    inContext === agent.model ? services : Context.add(services, Model, inContext)
  )
})

/** Checks a job, and does `work` as its turn, which has no session yet. */
export const startAttempt = Effect.fnUntraced(function* <A>(
  opened: Opened,
  job: InboundJob,
  options: TakeOptions,
  work: Work<A>
): Effect.fn.Return<A, TurnError, Scope.Scope> {
  const { envelope } = job
  if (!Predicate.isString(envelope) && !Predicate.isObjectKeyword(envelope))
    return yield* new InvalidInput({ message: `An envelope must be text or an object, not ${String(envelope)}.` })
  const ready = yield* pickAgent(opened.agents, job.agent, job.mayBeChild === true)
  // A turn that starts inside another belongs to the same tenant and caller.
  const namespace = yield* namespaceOr(job.namespace)
  yield* checkName("namespace", namespace)
  if (job.key !== undefined) yield* checkName("key", job.key)

  const services = yield* servicesFor(opened, ready, job, namespace, options)

  const starter = yield* Effect.context()
  const [outer, call] = [Context.getOrUndefined(starter, Turn), Context.get(starter, Call)]
  // A turn that starts after its parent's has ended keeps that one's rights, and has a budget of its own.
  const above = call?.attempt.tape.isOpen ? call.attempt.meter : undefined
  if (above !== undefined) yield* above.checkDepth()
  const { background } = sessionsOf(Context.getUnsafe(services, AgentRuntime))
  const tape = noTape(Context.get(opened.exported, TapeStore))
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
    parent: call && {
      id: call.id,
      attempt: call.attempt,
      depth: call.depth,
      isDelegated: options.services === "inherited"
    },
    recordedPrompt: undefined,
    steering: [
      ...(options.steers ? [{ take: options.steers }] : []),
      ...(call === undefined ? Option.toArray(Context.getOption(services, SteeringInbox)) : [])
    ],
    loop: new LoopState(),
    // Whoever gives `include` has widened the type of its own stream.
    extras: options.emit && options.include && { include: options.include, emit: options.emit as Emit<unknown> },
    agentNamed: (name) => opened.agents.find(({ mounted }) => mounted.name === name)?.mounted,
    startChild,
    queueChild: background.isServed() ? queueingChildren(background) : undefined
  }
  return yield* withModel(attempt, ready, services, work)
}, Effect.scoped)
