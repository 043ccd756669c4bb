/** The door of the runtime: picks an inbound's agent, sets its turn among the right services, and reports failure. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type * as Agent from "../agent/Agent.ts"
import { activate } from "../agent/activate.ts"
import type { Mounted, Running } from "../agent/Mounted.ts"
import type { Envelope } from "../core/Envelope.ts"
import { ConfigurationError, errorJson, InvalidInput, isTagged, NotFound, type TurnError } from "../core/Errors.ts"
import { Ids } from "../core/Ids.ts"
import { mergeModelOptions } from "../core/ModelOptions.ts"
import type { StreamEvent } from "../core/StreamEvent.ts"
import type { TurnResult } from "../core/TurnResult.ts"
import { TurnState } from "../core/TurnState.ts"
import * as surfaces from "../plugin/surfaces.ts"
import { AgentRuntime, type InboundOptions } from "../stage/AgentRuntime.ts"
import { type Emit, emitting } from "../stage/emitting.ts"
import { blame, callOrFail, callOrSkip, FromCaller, lasting, leave, only } from "../stage/Owner.ts"
import { sessionOf } from "../stage/ResolveSession.ts"
import { Turn } from "../stage/Turn.ts"
import { noTape } from "../tape/Tape.ts"
import { TapeStore } from "../tape/TapeStore.ts"
import { type Acquired, on } from "./Acquired.ts"
import { Outcome } from "./Outcome.ts"
import type { ForSession } from "./packs.ts"
import { makeInSession } from "./session.ts"
import { type Progress, takeTurn } from "./turn.ts"

type Services = Context.Context<never>

/** An agent that is ready for turns. */
export interface Ready {
  readonly definition: Agent.Any
  readonly active: ReadonlyArray<Acquired>
  readonly mounted: Mounted
  readonly forSession: ForSession
  /** Its model and its stages. */
  readonly services: Services
  /** The services that its caller must provide, with the plugin that asks for each. */
  readonly perTurn: ReadonlyArray<{ readonly key: string; readonly plugin: string }>
}

const TURN_ID_LENGTH = 12

/** The services that the runtime was built with cover a caller's, except for a plugin that takes them per turn. */
export const makeRuntime = (
  agents: ReadonlyArray<Ready>,
  acquired: ReadonlyArray<Acquired>,
  host: Services,
  exported: Context.Context<TapeStore>
): AgentRuntime["Service"] => {
  const inSession = makeInSession(Context.get(exported, TapeStore))
  const onError = on(surfaces.onError, acquired)
  const kept = lasting(host)
  const among = (caller: Services, ...over: Array<Services>) => {
    const all = leave(caller)
    const isCovered = (key: string) => kept.mapUnsafe.has(key) && kept.mapUnsafe.get(key) !== all.mapUnsafe.get(key)
    const fromCaller = Context.make(FromCaller, { all, covered: only(all, isCovered) })
    return Context.mergeAll(host, all, kept, exported, itself, fromCaller, ...over)
  }

  const pick = (wanted: InboundOptions["agent"]) => {
    const found = agents.find(
      ({ definition }) => wanted === undefined || wanted === definition || wanted === definition.name
    )
    if (found !== undefined) return Effect.succeed(found)
    const names = agents.map(({ definition }) => `"${definition.name}"`).join(", ")
    const message = Predicate.isString(wanted)
      ? `There is no agent named "${wanted}". This runtime has ${names}.`
      : `This agent "${wanted?.name}" was not given to Capstan.layer, which has ${names}. Add it to "agents".`
    return Effect.fail(new NotFound({ message }))
  }

  const report = (progress: Progress, cause: Cause.Cause<unknown>) => {
    // A fiber that is being interrupted does not get here, so an interruption that does came from inside the turn.
    const blamed = blame(Cause.hasInterruptsOnly(cause) ? Cause.die("it interrupted itself.") : cause, progress.stage)
    const error = Cause.squash(blamed)
    if (!isTagged(error)) return Effect.failCause(blamed)
    const stage =
      Predicate.hasProperty(error, "stage") && Predicate.isString(error.stage) ? error.stage : progress.stage
    return Effect.forEach(onError, ({ owner, value }) =>
      callOrSkip("onError hook", owner, () => value({ error, stage }))
    ).pipe(Effect.provideService(Turn, progress.turn), Effect.andThen(Effect.failCause(blamed)))
  }

  const process = Effect.fnUntraced(function* (
    envelope: Envelope,
    options: InboundOptions,
    emit?: Emit<StreamEvent>,
    begun?: (progress: Progress) => void
  ) {
    if (!Predicate.isString(envelope) && !Predicate.isObjectKeyword(envelope)) {
      return yield* new InvalidInput({ message: `An envelope must be text or an object, not ${String(envelope)}.` })
    }
    const { mounted, forSession, services, perTurn } = yield* pick(options.agent)
    const caller = yield* Effect.context()
    const running: Running = { agent: mounted, tape: noTape }
    const context = among(caller, services, activate(running))
    const missing = perTurn.find(({ key }) => !caller.mapUnsafe.has(key) && !exported.mapUnsafe.has(key))
    if (missing !== undefined) {
      const message = `Plugin "${missing.plugin}" takes the service "${missing.key}" from each turn's caller. Provide it around the turn.`
      return yield* new ConfigurationError({ message })
    }
    // A turn that starts inside another belongs to the same tenant and caller.
    const parent = Context.getOrUndefined(caller, Turn)
    const turn: Turn["Service"] = {
      id: Context.get(context, Ids)(TURN_ID_LENGTH),
      namespace: options.namespace ?? parent?.namespace ?? "default",
      sessionId: sessionOf(envelope),
      envelope,
      caller: options.caller ?? parent?.caller,
      agent: mounted.name,
      state: new TurnState(),
      tape: noTape
    }
    const progress: Progress = { turn, running, stage: "ResolveSession", outcome: new Outcome(), emit }
    begun?.(progress)
    return yield* takeTurn(forSession, inSession, progress).pipe(
      Effect.catchCause((cause) => report(progress, cause)),
      Effect.setContext(context)
    )
  })

  const stream = (envelope: Envelope, options: InboundOptions = {}) =>
    emitting((emit: Emit<StreamEvent>) => {
      let progress: Progress | undefined
      const done = ({ output, status, pending, sessionId, usage }: TurnResult) =>
        emit([{ kind: "final", text: output, status, pending, sessionId, usage }])
      const failed = (failure: TurnError) => {
        const error = errorJson(failure)
        const soFar = progress && { sessionId: progress.turn.sessionId, usage: progress.outcome.usage }
        return emit([
          { kind: "error", error, retrying: false },
          { kind: "final", text: "", status: "failed", pending: [], error, ...soFar }
        ])
      }
      return process(envelope, options, emit, (begun) => (progress = begun)).pipe(
        Effect.tapError(failed),
        Effect.flatMap(done)
      )
    })

  const runtime = AgentRuntime.of({
    processInbound: (envelope, options = {}) => process(envelope, options),
    stream,
    contributions: (surface, agent) =>
      Effect.map(agent === undefined ? Effect.succeed({ active: acquired }) : pick(agent), ({ active }) =>
        on(surface, active).map(({ owner: { plugin, name }, value }) => ({ plugin, name, value }))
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
