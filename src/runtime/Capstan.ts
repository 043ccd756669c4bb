/** The runtime. */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Stream from "effect/Stream"
import type * as Agent from "../agent/Agent.ts"
import * as Approvals from "../agent/Approvals.ts"
import type { AnswerOptions } from "../agent/tools/answers.ts"
import { storeEvent } from "../agent/waiting/events.ts"
import type { Envelope } from "../core/Envelope.ts"
import type { ConfigurationError, NotFound, PluginError, TurnError } from "../core/Errors.ts"
import type { ModelOptions } from "../core/ModelOptions.ts"
import type { ExtraEvent, StreamEvent } from "../core/StreamEvent.ts"
import type { TurnResult } from "../core/TurnResult.ts"
import type { AnyPlugin } from "../plugin/Contribution.ts"
import type { Surface } from "../plugin/Surface.ts"
import {
  AgentRuntime,
  type Contributed,
  type InboundOptions,
  type Including,
  type ModelOptionsQuery,
  type ResumeOptions
} from "../stage/AgentRuntime.ts"
import { namespaceOr } from "../stage/Turn.ts"
import { TapeStore } from "../tape/TapeStore.ts"
import { open, type Options, type Provided, type Required } from "./open.ts"
import { namesOf, warnOfUnknown } from "./unknownOptions.ts"

export type { AnswerOptions } from "../agent/tools/answers.ts"
export type { Options, Provided, Required } from "./open.ts"

const OPTIONS = namesOf<Options<never, never>>({
  agents: true,
  plugins: true,
  everyAgent: true,
  redact: true,
  spendingLimit: true,
  prices: true,
  stopTimeout: true,
  restore: true,
  config: true,
  disabled: true,
  surfaces: true,
  strict: true
})

/**
 * Builds the runtime that runs agents. It needs a `Model`, and any services that the plugins require and do not provide
 * each other. Sessions are kept in memory by default. A `TapeStore` or a stage that you provide replaces the default one.
 *
 * If the compiler says that a service is missing, provide its Layer to this one. If the service differs for each caller,
 * as the signed-in user does, declare it with `.perTurn(Service)` on the plugin instead, and provide it around each turn.
 *
 * @example
 * const Live = Capstan.layer({ agents: [support] }).pipe(
 *   Layer.provide([Responses.layer({ model: "gpt-6-luna" }), SqliteTapeStore.layer({ filename: "tapes.db" })])
 * )
 * const answer = yield* Effect.provide(support.run("Hello"), Live)
 */
export const layer = <
  Agents extends Agent.Any = never,
  Plugins extends AnyPlugin = never,
  R = never,
  Shared extends AnyPlugin = never
>(
  options: Options<Agents, Plugins, R, Shared> = {}
): Layer.Layer<
  Provided<Agents | Plugins | Shared>,
  PluginError | ConfigurationError,
  Required<Agents, Plugins | Shared, R, Shared>
> =>
  // `open` exports every key that a plugin declares, or fails.
  Layer.effectContext(
    Effect.andThen(warnOfUnknown("Capstan.layer", options, OPTIONS), open(options)) as Effect.Effect<
      Context.Context<unknown>,
      PluginError | ConfigurationError
    >
  )

/**
 * Runs one turn for an envelope, and returns its `TurnResult`. The runtime's first agent takes it, unless `agent` names
 * another.
 */
export const processInbound = (
  envelope: Envelope,
  options?: InboundOptions
): Effect.Effect<TurnResult, TurnError, AgentRuntime> =>
  AgentRuntime.use((runtime) => runtime.processInbound(envelope, options))

/**
 * Runs one turn, and streams its events, of which `final` is the last. A turn that fails gives an `error` and a
 * `final`, and then fails the stream. Closing the stream early interrupts the turn.
 */
export const stream = <Kind extends ExtraEvent["kind"] = never>(
  envelope: Envelope,
  options?: InboundOptions & Including<Kind>
): Stream.Stream<StreamEvent | ExtraEvent<NoInfer<Kind>>, TurnError, AgentRuntime> =>
  Stream.unwrap(AgentRuntime.useSync((runtime) => runtime.stream(envelope, options)))

/**
 * Continues a session's last turn, with no new message. If the turn is over or still waits, this returns its result.
 */
export const resume = (options: ResumeOptions): Effect.Effect<TurnResult, TurnError, AgentRuntime> =>
  AgentRuntime.use((runtime) => runtime.resume(options))

/** Continues a session's last turn, as `Capstan.resume` does, and streams its events. */
export const resumeStream = <Kind extends ExtraEvent["kind"] = never>(
  options: ResumeOptions & Including<Kind>
): Stream.Stream<StreamEvent | ExtraEvent<NoInfer<Kind>>, TurnError, AgentRuntime> =>
  Stream.unwrap(AgentRuntime.useSync((runtime) => runtime.resumeStream(options)))

/** Summarises a session's older messages now, as a turn does when its context is nearly full. */
export const compact = (options: ResumeOptions): Effect.Effect<void, TurnError, AgentRuntime> =>
  AgentRuntime.use((runtime) => runtime.compact(options))

const answering =
  (approved: boolean) =>
  (
    id: string,
    { reason, reply, by, ...where }: AnswerOptions = {}
  ): Effect.Effect<TurnResult, TurnError, AgentRuntime | TapeStore> =>
    Effect.flatMap(Approvals.answer(id, { approved, reason, reply, by }, where), resume)

/** Approves a pending call, or gives a question its `reply`, and resumes its turn. */
export const approve = answering(true)

/** Denies a pending call, and resumes its turn. The model is told the `reason`. */
export const deny = answering(false)

/** The options of `Capstan.deliver`: the event's session, and its idempotency `key`. */
export interface EventOptions extends ResumeOptions {
  /**
   * An idempotency key. An event is a duplicate if it has the same key as an earlier one or, with no key, the same
   * payload.
   */
  readonly key?: string | undefined
}

/**
 * Delivers an event to a session, and resumes the call that waits for it with `Wait.forEvent`. If no call waits for it,
 * the event is kept and the result is `undefined`.
 */
export const deliver = Effect.fnUntraced(function* (
  event: string,
  payload: unknown,
  { namespace, session, key }: EventOptions
): Effect.fn.Return<TurnResult | undefined, TurnError, AgentRuntime | TapeStore> {
  const id = { namespace: yield* namespaceOr(namespace), session }
  const stored = yield* storeEvent(yield* TapeStore, id, event, payload, key)
  return stored.wakes === undefined ? undefined : yield* resume(stored)
})

/** Returns the models that the plugins' `modelOptions` hooks offer, merged. */
export const modelOptions = (query?: ModelOptionsQuery): Effect.Effect<ModelOptions, TurnError, AgentRuntime> =>
  AgentRuntime.use((runtime) => runtime.modelOptions(query))

/**
 * Returns the contributions on a surface, in order: all that are in force for any agent, or only those of the agent
 * that is named.
 */
export const contributions = <A>(
  surface: Surface<A>,
  agent?: InboundOptions["agent"]
): Effect.Effect<ReadonlyArray<Contributed<A>>, NotFound, AgentRuntime> =>
  AgentRuntime.use((runtime) => runtime.contributions(surface, agent))
