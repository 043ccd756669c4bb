/** Each way in to a turn: a message, a resume, a handoff, a compaction, and the admission of a message. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Tracer from "effect/Tracer"
import { type Attempt, statusOf } from "../../agent/Attempt.ts"
import { compactNow } from "../../agent/model/compaction.ts"
import { traceTurn } from "../../agent/observe/spans.ts"
import type { StreamEvent } from "../../core/StreamEvent.ts"
import * as surfaces from "../../plugin/surfaces.ts"
import type { HoldSession, InboundJob, TakeOptions, Turns } from "../../session/Sessions.ts"
import type { Emit } from "../../stage/emitting.ts"
import { AdmitMessage } from "../../stage/inbound.ts"
import { ModelCall } from "../../stage/ModelCall.ts"
import type { Services } from "../../stage/pluginScope.ts"
import { TapeStore } from "../../tape/TapeStore.ts"
import { on } from "../Acquired.ts"
import type { Ready } from "../Ready.ts"
import { during, report, type StageFailure, STORE } from "./failure.ts"
import type { TurnRequest } from "./findTurn.ts"
import { jobToCompact, jobToResume } from "./recordedJobs.ts"
import { type Opened, startAttempt } from "./startAttempt.ts"
import { takeTurn } from "./takeTurn.ts"

/** A job, and how it is to be taken. `starter` is the context of the code that asked for it. */
interface Taking extends Pick<TurnRequest, "job" | "hold" | "position"> {
  readonly options: TakeOptions
  readonly starter: Services
}

export const makeTurns = (opened: Opened): Turns["Service"] => {
  const { agents, acquired, exported } = opened
  const store = Context.get(exported, TapeStore)
  const onError = on(surfaces.onError, acquired)

  const reporting = <A>(work: Effect.Effect<A, StageFailure>, emit?: Emit<StreamEvent>) =>
    Effect.catch(work, (failure) => report(failure, onError, emit))

  const agentNamed = (name: string) => agents.find(({ mounted }) => mounted.name === name)?.mounted

  /** A turn's request. An agent that it is passed to starts from the same services as the first did, which are `starter`. */
  const requestFor = (taking: Taking, attempt: Attempt, ready: Ready): TurnRequest => {
    const { job, options, hold, position, starter } = taking
    const passTo: TurnRequest["passTo"] = (holder, held, at) => {
      const passed = { ...job, ...holder, ...held.tape.id, mayBeChild: true }
      const next = { ...taking, job: passed, hold: () => Effect.succeed(held), position: at }
      const taken = startAttempt(opened, passed, options, (inner, itsReady) =>
        Effect.result(traceTurn(inner, takeTurn(inner, requestFor(next, inner, itsReady))))
      )
      const inSpan = (here: Services) => Context.merge(starter, Context.pick(Tracer.ParentSpan)(here))
      return Effect.flatMap(during(attempt, STORE, Effect.updateContext(taken, inSpan)), Effect.fromResult)
    }
    return { ...options, ready, hold, position, key: job.key, session: job.session, job, agentNamed, passTo }
  }

  const take = (job: InboundJob, options: TakeOptions, hold: HoldSession, position?: number) =>
    Effect.contextWith((starter: Services) =>
      startAttempt(opened, job, options, (attempt, ready) => {
        const { metrics } = attempt.agent
        const request = requestFor({ job, options, hold, position, starter }, attempt, ready)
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
            jobToResume(store, { namespace: job.namespace, session: job.session }, job.key),
            ({ job, position }) =>
              take({ ...job, mayBeChild: true }, { ...options, services: "restored" }, hold, position)
          ),

    compact: Effect.fnUntraced(function* (id, hold) {
      const job = yield* jobToCompact(store, id)
      const compacting = Effect.fnUntraced(function* (unheld: Attempt) {
        const { tape } = yield* during(unheld, STORE, hold(id))
        const attempt = { ...unheld, tape, turn: { ...unheld.turn, tape } }
        attempt.meter.begin(attempt.turn.id, [], yield* Clock.Clock)
        yield* during(attempt, ModelCall.stageName, compactNow(attempt))
      }, Effect.scoped)
      yield* startAttempt(opened, job, { services: "restored" }, (attempt) => reporting(compacting(attempt)))
    }),

    beforeTurn: (envelope, { agent, namespace, caller, key, session }, work) =>
      startAttempt(
        opened,
        { kind: "inbound", envelope, agent, namespace, caller, key, session },
        { services: "restored" },
        (attempt) => reporting(during(attempt, AdmitMessage.stageName, work))
      )
  }
}
