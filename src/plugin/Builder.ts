/** The type of the plugin builder. Each method gives a new plugin, whose type knows what the addition needs. */
import type * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import type * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type * as Tool from "effect/ai/Tool"
import type * as Toolkit from "effect/ai/Toolkit"
import type { ToolAction, Verdict } from "../agent/Guard.ts"
import type { Needs } from "../agent/Needs.ts"
import type { Answer, ErrorOf, ServicesOf } from "../core/Answer.ts"
import type { Tagged } from "../core/Errors.ts"
import type { ModelOptions } from "../core/ModelOptions.ts"
import type { ModelOptionsQuery } from "../stage/AgentRuntime.ts"
import type { AnyStage } from "../stage/define.ts"
import type { Hook } from "../stage/Hook.ts"
import type { RunModel, RunModelInput } from "../stage/RunModel.ts"
import type * as Stage from "../stage/StageTypes.ts"
import type { Turn } from "../stage/Turn.ts"
import type { AnyPlugin } from "./Contribution.ts"
import type { hooks } from "./hooks.ts"
import type { AcquireStore, Failure } from "./surfaces.ts"

/** Where a contribution stands in the one order. */
export interface Placement {
  /** A whole number. Lower runs first, and is outermost. The default is 0. */
  readonly priority?: number | undefined
}

/** Any service's key. */
export type AnyKey = Context.Key<unknown, unknown>

/** The services that these keys export. A stage's replacement belongs to an agent, and is not one of them. */
export type Exported<K> = K extends AnyStage ? never : K extends Context.Key<infer I, unknown> ? I : never

type HandlerOf<Name extends keyof typeof hooks> = (typeof hooks)[Name] extends Hook<infer Handler> ? Handler : never
type AnyHandler = (...args: never) => unknown

/** A method that adds a named handler. `Fails` says whether its own errors can fail a turn. */
interface Adds<Handler extends AnyHandler, Fails extends boolean, P, R, T, E, H, L> {
  <Out extends ReturnType<Handler>>(
    name: string,
    handler: (...args: Parameters<Handler>) => Out,
    placement?: Placement
  ): Plugin<
    P,
    R | Exclude<ServicesOf<Out>, L | T | Turn>,
    T,
    E | (Fails extends true ? Extract<ErrorOf<Out>, Tagged> : never),
    H,
    L
  >
}

/** What a tool's handler answers with. With no `success` declared, that is anything. */
export type ToolAnswer<T extends Tool.Any> = T["successSchema"] extends Schema.Void ? unknown : Answer<Tool.Success<T>>

/**
 * A plugin, and the builder of one.
 *
 * It exports the services `P`, requires `R` from other plugins or the host, takes `T` from each turn's caller, can
 * fail a turn with `E`, and needs `H` from the host itself. `L` is every service that its own code can count on.
 */
export interface Plugin<
  out P = never,
  out R = never,
  in out T = never,
  out E = never,
  out H = never,
  in out L = never
> extends AnyPlugin {
  readonly "~needs"?: Needs<P, R, T, E, H>

  /** Builds a Layer once, and exports one of its services. With a stage's key, it replaces that stage. */
  provide<K extends AnyKey, LE, LR>(
    key: K,
    layer: Layer.Layer<K["Identifier"], LE, LR>
  ): Plugin<P | Exported<K>, R, T, E, H | Exclude<LR, L>, L | Exported<K>>
  /** Builds a Layer once, for this plugin alone. */
  use<A, LE, LR>(layer: Layer.Layer<A, LE, LR>): Plugin<P, Exclude<R, Exclude<A, L>>, T, E, H | Exclude<LR, L>, L | A>
  /** Takes a service from another plugin, which is then built first, or from the host. */
  requires<I>(key: Context.Key<I, unknown>): Plugin<P, R | I, T, E, H, L | I>
  /** Takes a service from whoever starts each turn. It is never captured at start-up. */
  perTurn<I>(key: Context.Key<I, unknown>): Plugin<P, Exclude<R, I>, T | I, E, H, L>
  /** Runs when the runtime opens. Its scope closes with the runtime. */
  lifespan<LE, LR>(
    name: string,
    acquire: Effect.Effect<unknown, LE, LR>,
    placement?: Placement
  ): Plugin<P, R | Exclude<LR, L | Scope.Scope>, T, E, H, L>
  /** Middleware around the tape store's acquisition, which may wrap the store that it gives. */
  aroundStore<LE, LR>(
    name: string,
    middleware: (acquire: AcquireStore) => AcquireStore<LE, LR>,
    placement?: Placement
  ): Plugin<P, R, T, E, H | Exclude<LR, L | Scope.Scope>, L>

  /** A tool. Its declared dependencies are per-turn services, unless a plugin provides them. */
  tool<A extends Tool.Any, Out extends ToolAnswer<A>>(
    tool: A,
    handler: (parameters: Tool.Parameters<A>, context: Toolkit.HandlerContext<A>) => Out,
    placement?: Placement
  ): Plugin<
    P,
    R | Exclude<ServicesOf<Out> | Tool.SchemaServices<A>, L | T | Turn | Tool.Requirements<A>>,
    T | Exclude<Tool.Requirements<A>, L | Turn>,
    E,
    H,
    L
  >
  /** Every tool of a Toolkit, with the Layer of its handlers. */
  toolkit<Tools extends Record<string, Tool.Any>, LE, LR>(
    toolkit: Toolkit.Toolkit<Tools>,
    handlers: Layer.Layer<Tool.HandlersFor<Tools>, LE, LR>,
    placement?: Placement
  ): Plugin<P, R, T | Exclude<Tool.HandlerServices<Tools[keyof Tools]>, L | Turn>, E, H | Exclude<LR, L>, L>
  /** Text after the agent's system prompt. */
  promptFragment(name: string, text: string, placement?: Placement): Plugin<P, R, T, E, H, L>
  /** Judges every tool call of every agent. A guard that fails, times out or answers nonsense denies. */
  readonly guard: Adds<(action: ToolAction) => Answer<Verdict>, false, P, R, T, E, H, L>

  /** Middleware around a stage. */
  around<S extends AnyStage, Out extends Stage.Work<S>>(
    stage: S,
    name: string,
    middleware: (input: Stage.Input<S>, next: Stage.Next<S>) => Out,
    placement?: Placement
  ): Plugin<P, R | Exclude<Stage.ServicesOf<Out>, L | T | Turn>, T, E | Stage.OwnErrorOf<Out>, H, L>

  /** Says which session an inbound belongs to. The first answer wins. */
  readonly resolveSession: Adds<HandlerOf<"resolve_session">, true, P, R, T, E, H, L>
  /** Gives values for the turn's state. All are merged, and the earlier wins a key. */
  readonly loadState: Adds<HandlerOf<"load_state">, true, P, R, T, E, H, L>
  /** Gives the prompt. The first answer wins. */
  readonly buildPrompt: Adds<HandlerOf<"build_prompt">, true, P, R, T, E, H, L>
  /** Answers in place of the whole model stage, with text. */
  readonly runModel: Adds<HandlerOf<"run_model">, true, P, R, T, E, H, L>
  /** Answers in place of the whole model stage, with a Stream of events. */
  runModelStream<Out extends Stage.Work<typeof RunModel> | undefined>(
    name: string,
    handler: (input: RunModelInput) => Out,
    placement?: Placement
  ): Plugin<P, R | Exclude<Stage.ServicesOf<Out>, L | T | Turn>, T, E | Stage.OwnErrorOf<Out>, H, L>
  /** Adds to the system prompt, once a turn. */
  readonly systemPrompt: Adds<HandlerOf<"system_prompt">, true, P, R, T, E, H, L>
  /** Turns entries into the messages of a request. The first answer wins. */
  readonly buildTapeContext: Adds<HandlerOf<"build_tape_context">, true, P, R, T, E, H, L>
  /** Gives a message to say before each step but the first. The first answer wins. */
  readonly continuePrompt: Adds<HandlerOf<"continue_prompt">, true, P, R, T, E, H, L>
  /** Changes a request, or answers it with `ModelCall.finish`. A failure is logged and skipped. */
  readonly beforeLlmCall: Adds<HandlerOf<"before_llm_call">, false, P, R, T, E, H, L>
  /** Sees how a model call ended. A failure is logged and skipped. */
  readonly afterLlmCall: Adds<HandlerOf<"after_llm_call">, false, P, R, T, E, H, L>
  /** Answers with `ToolCall.proceed`, `replace` or `deny`. A failure is logged and skipped: to enforce, use `guard`. */
  readonly beforeToolCall: Adds<HandlerOf<"before_tool_call">, false, P, R, T, E, H, L>
  /** Sees how a call ended, and may `ToolCall.replace` a success. A failure is logged and skipped. */
  readonly afterToolCall: Adds<HandlerOf<"after_tool_call">, false, P, R, T, E, H, L>
  /** Runs exactly once, however the model stage ends. */
  readonly saveState: Adds<HandlerOf<"save_state">, true, P, R, T, E, H, L>
  /** Gives envelopes to send. All are joined. */
  readonly renderOutbound: Adds<HandlerOf<"render_outbound">, true, P, R, T, E, H, L>
  /** Gets each outbound envelope. */
  readonly dispatchOutbound: Adds<HandlerOf<"dispatch_outbound">, true, P, R, T, E, H, L>
  /** Is told of each turn that fails. Its own failure is logged and skipped. */
  readonly onError: Adds<(failure: Failure) => unknown, false, P, R, T, E, H, L>
  /** Offers models for a front end to choose from. */
  readonly modelOptions: Adds<
    (query: ModelOptionsQuery) => Answer<Partial<ModelOptions> | undefined>,
    false,
    P,
    R,
    T,
    E,
    H,
    L
  >
}
