/** An agent is a description: a prompt, the plugins that it activates, and its limits. `Capstan.layer` runs it. */
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import type * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import type * as Types from "effect/Types"
import { hash } from "node:crypto"
import type { Envelope } from "../core/Envelope.ts"
import { InvalidInput, type TurnError } from "../core/Errors.ts"
import { Ids } from "../core/Ids.ts"
import type { Content } from "../core/Message.ts"
import type { Budget } from "../core/Spent.ts"
import type { ExtraEvent, StreamEvent } from "../core/StreamEvent.ts"
import { type TurnResult, Waiting } from "../core/TurnResult.ts"
import { AgentRuntime, type InboundOptions, type Including, type ResumeOptions } from "../stage/AgentRuntime.ts"
import type { Model } from "../stage/Model.ts"
import type { RetryPolicy } from "../stage/retry.ts"
import type { TapeStore } from "../tape/TapeStore.ts"
import type { Limits } from "./budget/Budget.ts"
import type { ChoosesModel, ModelChosenBy, Needs, NeedsOf, Typed } from "./Needs.ts"
import { decoderOf, misfit } from "./output.ts"
import { type AnswerOptions, storeAnswer } from "./tools/answers.ts"
import { type AgentEvent, type Includable, type PartialEvent, withPartials, withValue } from "./typedStream.ts"

/** The options of `Agent.make`. Only `name` is required. */
export interface Options<
  Plugins = Typed | string,
  ModelLayer = Layer.Layer<Model, unknown, unknown>,
  Output = unknown
> {
  /** The agent's name. It must be distinct within a runtime, and is recorded on the tape. */
  readonly name: string
  /** What the agent is good for. A parent agent's model reads this to decide when to start it. */
  readonly description?: string | undefined
  /** The start of the system prompt. Plugins can add to it. */
  readonly system?: string | undefined
  /**
   * The plugins that the agent activates: as values, which loads them too, or by the names of those given to
   * `Capstan.layer`.
   */
  readonly plugins?: ReadonlyArray<Plugins> | undefined
  /** A `Model` Layer for this agent alone. The default is the `Model` that is provided to `Capstan.layer`. */
  readonly model?: ModelLayer
  /** A Schema for a typed answer. The model must answer with JSON that fits it, and `run` returns the decoded value. */
  readonly output?: Schema.Codec<Output, unknown> | undefined
  /** The only tools that the agent and its descendants may call, by name or by a prefix such as `fs.*`. */
  readonly rights?: ReadonlyArray<string> | undefined
  /** The agents of the same runtime, or their names, that this agent may hand the conversation to. */
  readonly handoffs?: ReadonlyArray<string | Pick<Options, "name" | "description">> | undefined
  /** What one turn may spend, its children included. The defaults are 200 steps, 20 million tokens and one hour. */
  readonly budget?: Partial<Budget> | undefined
  /** Limits on the agent's loop, such as the size of its context and how many tool calls run at once. */
  readonly limits?: Partial<Limits> | undefined
  /** How failed model calls are retried. The default is 4 attempts on each model. */
  readonly retry?: Partial<RetryPolicy> | undefined
}

/** The options of one turn: its `namespace`, `caller`, idempotency `key` and `budget`. */
export type TurnOptions = Omit<InboundOptions, "agent">

/** The options of `agent.run`: the `session`, and the options that every turn takes. */
export interface RunOptions extends TurnOptions {
  /**
   * The conversation to continue or start. The default is a fresh session or, with a `key`, one that is named after the
   * key.
   */
  readonly session?: string | undefined
}

/** Any agent, whatever its plugins and output type. Use it as a constraint in generic code. */
export interface Any extends Typed, Options {}

/**
 * An agent, as `Agent.make` returns it. Its type records the services that its plugins provide and need, and their
 * errors.
 */
export interface Agent<
  out Provides = never,
  out Requires = never,
  out PerTurn = never,
  out E = never,
  out Host = never,
  out Output = string
> extends Options {
  readonly "~needs"?: Needs<Provides, Requires, PerTurn, E, Host>
  /**
   * Sends the agent one message, and returns its answer. Fails with `Waiting` if the turn stops to wait, as for an
   * approval.
   *
   * @example
   * const answer = yield* support.run("Refund 20 on order 7", { session: "ada" })
   */
  run(input: Content, options?: RunOptions): Effect.Effect<Output, TurnError | Waiting | E, AgentRuntime | PerTurn>
  /** Continues a session's last turn, after `Waiting` or a crash, and returns its answer. */
  resume(options: ResumeOptions): Effect.Effect<Output, TurnError | Waiting | E, AgentRuntime>
  /**
   * Approves a pending call, or gives a question its `reply`. Then it resumes the turn, and returns the turn's answer.
   *
   * @example
   * const answer = yield* support
   *   .run("Refund 500 on order 7")
   *   .pipe(Effect.catchTag("Waiting", ({ pending }) => support.approve(pending[0]!.id, { by: "grace" })))
   */
  approve(id: string, options?: AnswerOptions): Effect.Effect<Output, TurnError | Waiting | E, AgentRuntime | TapeStore>
  /** Denies a pending call, resumes the turn, and returns the turn's answer. The model is told the `reason`. */
  deny(id: string, options?: AnswerOptions): Effect.Effect<Output, TurnError | Waiting | E, AgentRuntime | TapeStore>
  /**
   * Runs one turn for an envelope, and returns the whole `TurnResult`. If the agent has an `output` Schema and the turn
   * is done, the result also has the decoded `value`.
   */
  processInbound(
    envelope: Envelope,
    options?: TurnOptions
  ): Effect.Effect<TurnResult & { readonly value?: Output }, TurnError | E, AgentRuntime | PerTurn>
  /**
   * Runs one turn, and streams its events: text, tool calls, results and a `final` event. Closing the stream early
   * interrupts the turn.
   *
   * @example
   * yield* support.stream({ content: "Where is order 7?", session: "ada" }).pipe(
   *   Stream.runForEach((event) => (event.kind === "text" ? Console.log(event.delta) : Effect.void))
   * )
   */
  stream<Kind extends Includable = never>(
    envelope: Envelope,
    options?: TurnOptions & Including<Kind>
  ): Stream.Stream<AgentEvent<Output, Types.NoInfer<Kind>>, TurnError | E, AgentRuntime | PerTurn>
  /** Continues a session's last turn, as `resume` does, and streams its events. */
  resumeStream<Kind extends Includable = never>(
    options: ResumeOptions & Including<Kind>
  ): Stream.Stream<AgentEvent<Output, Types.NoInfer<Kind>>, TurnError | E, AgentRuntime>
}

const SESSION_ID_LENGTH = 20

const sessionFor = (agent: string, key: string) =>
  hash("sha256", JSON.stringify([agent, key])).slice(0, SESSION_ID_LENGTH)

const textOf = ({ status, output, namespace, session, pending, truncated }: TurnResult) => {
  if (truncated)
    return Effect.as(Effect.logWarning(`The answer in session "${session}" was cut off by the output limit.`), output)
  if (status === "done") return Effect.succeed(output)
  const message = `Session "${session}" is waiting${pending.length > 0 ? " for a person" : ""}: ${output}`
  return Effect.fail(new Waiting({ message, namespace, session, pending }))
}

/**
 * Describes an agent: its prompt, plugins and limits. Nothing is built until the agent is given to `Capstan.layer`.
 *
 * @example
 * const support = Agent.make({ name: "support", system: "You run the order desk.", plugins: [orders] })
 */
export const make = <
  Plugins extends Typed | string = never,
  ModelLayer extends Layer.Layer<Model, unknown, unknown> | undefined = undefined,
  Output = string
>(
  options: Options<Plugins, ModelLayer, Output>
): Agent<
  Exclude<NeedsOf<Plugins, "provides">, ChoosesModel>,
  | NeedsOf<Plugins, "requires">
  | (ModelLayer extends Layer.Any ? Layer.Services<ModelLayer> : Exclude<Model, ModelChosenBy<Plugins>>),
  Exclude<NeedsOf<Plugins, "perTurn">, NeedsOf<Plugins, "provides">>,
  NeedsOf<Plugins, "errors">,
  NeedsOf<Plugins, "host">,
  // TypeScript's own `NoInfer` would stay in the type that a user sees.
  Types.NoInfer<Output>
> => {
  const { model, ...rest } = options
  // With no Schema, `Output` is the text.
  const decode =
    options.output === undefined ? (text: string) => Effect.succeed(text as Output) : decoderOf<Output>(options.output)
  const valueOf = (text: string) => Effect.mapError(decode(text), (error) => misfit(options.name, error))
  const answerOf = (result: TurnResult) => Effect.flatMap(textOf(result), valueOf)
  const hasValue = ({ status }: { readonly status: string }) => options.output !== undefined && status === "done"
  const take = (envelope: Envelope, turn?: TurnOptions) =>
    AgentRuntime.use((runtime) => runtime.processInbound(envelope, { ...turn, agent }))
  const answering =
    (approved: boolean) =>
    (id: string, { reason, reply, by, ...where }: AnswerOptions = {}) =>
      Effect.flatMap(storeAnswer(id, { approved, reason, reply, by }, where), (session) => agent.resume(session))

  const typed = <Kind extends Includable>(
    { include }: Including<Kind>,
    open: (
      runtime: AgentRuntime["Service"],
      include?: Array<ExtraEvent["kind"]>
    ) => Stream.Stream<StreamEvent | ExtraEvent, TurnError>
  ) => {
    const kinds: ReadonlyArray<Includable> | undefined = include
    const events = Stream.unwrap(
      AgentRuntime.useSync((runtime) =>
        open(
          runtime,
          kinds?.filter((kind) => kind !== "partial")
        )
      )
    )
    const wantsPartials = kinds?.includes("partial")
    if (options.output === undefined && wantsPartials)
      return Stream.fail(
        new InvalidInput({
          message: `Agent "${options.name}" has no output Schema, so its stream has no partial values.`
        })
      )
    const all: Stream.Stream<StreamEvent | ExtraEvent | PartialEvent<unknown>, TurnError, AgentRuntime> = wantsPartials
      ? withPartials(events)
      : events
    const decoded =
      options.output === undefined
        ? all
        : Stream.mapEffect(all, (event) =>
            event.kind === "final" && hasValue(event)
              ? Effect.map(valueOf(event.text), (value) => withValue(event, value))
              : Effect.succeed(event)
          )
    // It has only the kinds that were asked for, and its value came from the agent's Schema.
    return decoded as Stream.Stream<AgentEvent<Output, Kind>, TurnError, AgentRuntime>
  }

  const agent: Agent<never, never, never, never, never, Output> = {
    ...rest,
    ...(model !== undefined && { model }),
    run: Effect.fnUntraced(function* (content, { session: named, ...turn } = {}) {
      if (named === "") return yield* new InvalidInput({ message: "The session is empty. Name one, or leave it out." })
      const session =
        named ?? (turn.key === undefined ? (yield* Ids)(SESSION_ID_LENGTH) : sessionFor(options.name, turn.key))
      return yield* answerOf(yield* take({ content, session }, turn))
    }),
    resume: (where) => AgentRuntime.use((runtime) => Effect.flatMap(runtime.resume(where), answerOf)),
    approve: answering(true),
    deny: answering(false),
    processInbound: (envelope, turn) =>
      Effect.flatMap(take(envelope, turn), (result) =>
        hasValue(result)
          ? Effect.map(valueOf(result.output), (value) => ({ ...result, value }))
          : Effect.succeed(result)
      ),
    stream: (envelope, turn = {}) =>
      typed(turn, (runtime, include) => runtime.stream(envelope, { ...turn, agent, include })),
    resumeStream: (where) => typed(where, (runtime, include) => runtime.resumeStream({ ...where, include }))
  }
  return agent
}
