/** An agent is a description: a prompt, the plugins that it activates, and its limits. `Capstan.layer` runs it. */
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import type * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import type * as Types from "effect/Types"
import { createHash } from "node:crypto"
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

/** What an agent is made from. */
export interface Options<
  Plugins = Typed | string,
  ModelLayer = Layer.Layer<Model, unknown, unknown>,
  Output = unknown
> {
  /** It is recorded on the tape, and is distinct within a runtime. */
  readonly name: string
  /** What it is good for, as a parent's model is told. */
  readonly description?: string | undefined
  readonly system?: string | undefined
  /** Plugins as values, which loads them too, or the names of plugins given to `Capstan.layer`. */
  readonly plugins?: ReadonlyArray<Plugins> | undefined
  /** This agent's own model. The default is the runtime's. */
  readonly model?: ModelLayer
  /** Its answer is JSON that fits this, and `run` gives it decoded. */
  readonly output?: Schema.Codec<Output, unknown> | undefined
  /** The only tools that it and all below it may call, by name, or by the start of one as in `fs.*`. */
  readonly rights?: ReadonlyArray<string> | undefined
  /** The agents of the same runtime, or their names, that it may pass the conversation to. */
  readonly handoffs?: ReadonlyArray<string | Pick<Options, "name" | "description">> | undefined
  readonly budget?: Partial<Budget> | undefined
  readonly limits?: Partial<Limits> | undefined
  readonly retry?: Partial<RetryPolicy> | undefined
}

/** The options of one turn. */
export type TurnOptions = Omit<InboundOptions, "agent">

/** The options of `run`. */
export interface RunOptions extends TurnOptions {
  /** The default is a fresh session, or with a `key`, that key's own. */
  readonly session?: string | undefined
}

/** Any agent, as the runtime sees it. */
export interface Any extends Typed, Options {}

/** An agent. Its type carries what its plugins provide, need and fail with. */
export interface Agent<
  out Provides = never,
  out Requires = never,
  out PerTurn = never,
  out E = never,
  out Host = never,
  out Output = string
> extends Options {
  readonly "~needs"?: Needs<Provides, Requires, PerTurn, E, Host>
  /** Takes one turn, and gives its answer. */
  run(input: Content, options?: RunOptions): Effect.Effect<Output, TurnError | Waiting | E, AgentRuntime | PerTurn>
  /** Carries on a session's last turn, as after `Waiting`, and gives its answer. */
  resume(options: ResumeOptions): Effect.Effect<Output, TurnError | Waiting | E, AgentRuntime>
  /** Approves a pending call, or gives a question its `reply`, and gives the turn's answer. */
  approve(id: string, options?: AnswerOptions): Effect.Effect<Output, TurnError | Waiting | E, AgentRuntime | TapeStore>
  /** Denies a pending call, and gives the turn's answer. The model is told the `reason`. */
  deny(id: string, options?: AnswerOptions): Effect.Effect<Output, TurnError | Waiting | E, AgentRuntime | TapeStore>
  /** Takes an envelope through every stage. With an `output` Schema, a result that is done has the decoded `value`. */
  processInbound(
    envelope: Envelope,
    options?: TurnOptions
  ): Effect.Effect<TurnResult & { readonly value?: Output }, TurnError | E, AgentRuntime | PerTurn>
  /** `processInbound` as a stream of events. Closing it early interrupts the turn. */
  stream<Kind extends Includable = never>(
    envelope: Envelope,
    options?: TurnOptions & Including<Kind>
  ): Stream.Stream<AgentEvent<Output, Types.NoInfer<Kind>>, TurnError | E, AgentRuntime | PerTurn>
  /** `resume` as a stream of events. */
  resumeStream<Kind extends Includable = never>(
    options: ResumeOptions & Including<Kind>
  ): Stream.Stream<AgentEvent<Output, Types.NoInfer<Kind>>, TurnError | E, AgentRuntime>
}

const SESSION_ID_LENGTH = 20

const sessionFor = (agent: string, key: string) =>
  createHash("sha256")
    .update(JSON.stringify([agent, key]))
    .digest("hex")
    .slice(0, SESSION_ID_LENGTH)

const textOf = ({ status, output, namespace, session, pending, truncated }: TurnResult) => {
  if (truncated)
    return Effect.as(Effect.logWarning(`The answer in session "${session}" was cut off by the output limit.`), output)
  if (status === "done") return Effect.succeed(output)
  const message = `Session "${session}" is waiting${pending.length > 0 ? " for a person" : ""}: ${output}`
  return Effect.fail(new Waiting({ message, namespace, session, pending }))
}

/** Describes an agent. Nothing is built until it is given to `Capstan.layer`. */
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
