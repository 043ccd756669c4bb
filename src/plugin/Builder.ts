/** The type of the plugin builder. Each method gives a new plugin, whose type knows what the addition needs. */
import type { McpRequest, McpServer } from "effect/ai/McpServer"
import type * as Tool from "effect/ai/Tool"
import type * as Toolkit from "effect/ai/Toolkit"
import type * as Command from "effect/cli/Command"
import type * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import type * as Agent from "../agent/Agent.ts"
import type { Action, ToolAction, Verdict } from "../agent/Guard.ts"
import type { RunModelInput } from "../agent/loop.ts"
import type { Reminder, ReminderProvider, Said, Seam } from "../agent/model/reminders.ts"
import type { ChoosesModel, Needs, NeedsOf } from "../agent/Needs.ts"
import type { Policy } from "../agent/Policy.ts"
import type { RunModel } from "../agent/RunModel.ts"
import type { ResultTransform } from "../agent/tools/transforms.ts"
import type { View } from "../agent/View.ts"
import type { OpenChannel } from "../channel/Channel.ts"
import type { ChannelKind } from "../channel/RouterService.ts"
import type { Answer, ErrorOf, ServicesOf } from "../core/Answer.ts"
import type { Decision } from "../core/Decision.ts"
import type { Tagged } from "../core/Errors.ts"
import type { Content } from "../core/Message.ts"
import type { ModelOptions } from "../core/ModelOptions.ts"
import type { ModelOptionsQuery } from "../stage/AgentRuntime.ts"
import type { Hook } from "../stage/Hook.ts"
import type { AnyStage } from "../stage/middleware.ts"
import type { ChooseModel, Model } from "../stage/Model.ts"
import type { Turn } from "../stage/Turn.ts"
import type { ConfigKey, ConfigSchema, PluginConfig } from "./config.ts"
import type { AnyPlugin } from "./Contribution.ts"
import type { hooks } from "./hooks.ts"
import type * as Stage from "./StageTypes.ts"
import type { Surface } from "./Surface.ts"
import type * as Value from "./values.ts"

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
interface Adds<Handler extends AnyHandler, Fails extends boolean, P, R, T, E, H, L, Options = Placement> {
  <Out extends ReturnType<Handler>>(
    name: string,
    handler: (...args: Parameters<Handler>) => Out,
    placement?: Options
  ): Plugin<
    P,
    R | Exclude<ServicesOf<Out>, L | T | Turn>,
    T,
    E | (Fails extends true ? Extract<ErrorOf<Out>, Tagged> : never),
    H,
    L
  >
}

type Answered<Out> = Out extends Effect.Effect<infer A, unknown, unknown> ? A : Awaited<Out>

/** The config that a plugin with the services `L` has declared. */
type ConfigOf<L> = [Extract<L, { readonly "~config": unknown }>] extends [never]
  ? Readonly<Record<string, unknown>> | undefined
  : L extends PluginConfig<infer A>
    ? A
    : never

/** The services that the tools of a session pack need. */
type PackServices<Out> =
  Out extends Effect.Effect<infer A, unknown, unknown>
    ? PackServices<A>
    : Awaited<Out> extends infer Made
      ? Made extends { readonly tools: ReadonlyArray<Value.BoundTool<infer R>> }
        ? R
        : never
      : never

/** A value, or a scoped Effect that acquires it when the runtime opens. */
type Acquirable<A, R> = A | Effect.Effect<A, unknown, R>

type Nothing = null | undefined | void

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

  /** Declares the plugin's config. The host's is laid over `defaults`, key by key. */
  config<A>(
    schema: ConfigSchema<A> | ConfigKey<A>,
    defaults?: object
  ): Plugin<P, Exclude<R, PluginConfig<A>>, T, E, H, L | PluginConfig<A>>
  /** Puts a value on any surface, such as one of the host's own. */
  contribute<A, LR = never>(
    surface: Surface<A> | string,
    name: string,
    value: Acquirable<NoInfer<A>, LR>,
    options?: Placement & Readonly<Record<string, unknown>>
  ): Plugin<P, R | Exclude<LR, L | Scope.Scope>, T, E, H, L>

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
    middleware: (acquire: Value.AcquireStore) => Value.AcquireStore<LE, LR>,
    placement?: Placement
  ): Plugin<P, R, T, E, H | Exclude<LR, L | Scope.Scope>, L>
  /** Mounts a named tape beside each session's, which hooks and tools reach as `turn.tape.sidecar(name)`. */
  sidecar(name: string): Plugin<P, R, T, E, H, L>

  /** A tool. Its declared dependencies are per-turn services, unless a plugin provides them. */
  tool<A extends Tool.Any, Out extends Value.ToolAnswer<A>>(
    tool: A,
    handler: (
      parameters: Tool.Parameters<A>,
      context: Toolkit.HandlerContext<A> & { readonly toolCallId: string }
    ) => Out,
    placement?: Placement
  ): Plugin<
    P,
    R | Exclude<ServicesOf<Out> | Tool.SchemaServices<A>, L | T | Turn | Tool.Requirements<A>>,
    T | Exclude<Tool.Requirements<A>, L | Turn>,
    E,
    H,
    L
  >
  /** One tool of a loaded plugin, such as a built-in, without the rest of that plugin. */
  tool(name: string): Plugin<P, R, T, E, H, L>
  /** Every tool of a Toolkit, with the Layer of its handlers. */
  toolkit<Tools extends Record<string, Tool.Any>, LE, LR>(
    toolkit: Toolkit.Toolkit<Tools>,
    handlers: Layer.Layer<Tool.HandlersFor<Tools>, LE, LR>,
    placement?: Placement
  ): Plugin<P, R, T | Exclude<Tool.HandlerServices<Tools[keyof Tools]>, L | Turn>, E, H | Exclude<LR, L>, L>
  /** Text after the agent's system prompt. */
  promptFragment<LR = never>(
    name: string,
    text: Acquirable<string, LR>,
    placement?: Placement
  ): Plugin<P, R | Exclude<LR, L | Scope.Scope>, T, E, H, L>
  /** Content between the system prompt and the conversation. A function is asked once a turn. */
  contentKind<Out extends Answer<Said> = never>(
    kind: string,
    content: Content | ((input: { readonly previous: Content | undefined }) => Out),
    placement?: Placement
  ): Plugin<P, R | Exclude<ServicesOf<Out>, L | T | Turn>, T, E | Stage.OwnErrorOf<Out>, H, L>
  /** A child that the activating agent may start: with the `agent.start` tool, or with a `tool` of its own. With `background`, the model may go on while the child works. */
  agent<A extends Agent.Any>(
    child: A,
    options?: Placement & { readonly tool?: string | undefined; readonly background?: boolean | undefined }
  ): Plugin<
    P | NeedsOf<A, "provides">,
    R | NeedsOf<A, "requires">,
    T | NeedsOf<A, "perTurn">,
    E,
    H | NeedsOf<A, "host">,
    L
  >
  /** Decides each step of the loop. Where it gives no answer, the ordinary loop decides. */
  readonly policy: Adds<Policy, true, P, R, T, E, H, L>
  /** Chooses the model, and so the key, for each turn. The Layer that it gives lasts as long as the turn. */
  model<Out extends ReturnType<ChooseModel>>(
    name: string,
    choose: (...args: Parameters<ChooseModel>) => Out,
    placement?: Placement
  ): Plugin<
    P | ([Answered<Out>] extends [Layer.Any] ? ChoosesModel : never),
    R | Exclude<ServicesOf<Out>, L | T | Turn>,
    T,
    E | Extract<ErrorOf<Out>, Tagged>,
    H,
    L
  >
  /** A tool whose call becomes a decision. The factory says which, or declines to mount it. */
  controlTool<A extends Tool.Any, Out extends Answer<Decision> = never>(
    tool: A,
    factory: (mounting: Value.Mounting<ConfigOf<L>>) => ((parameters: Tool.Parameters<A>, view: View) => Out) | Nothing,
    placement?: Placement
  ): Plugin<P, R | Exclude<ServicesOf<Out> | Tool.SchemaServices<A>, L | T | Turn>, T, E, H, L>

  /** Judges every agent's tool calls. A guard that fails, times out or answers nonsense denies. */
  guard<Out extends Answer<Verdict>>(
    name: string,
    guard: (action: ToolAction) => Out,
    placement?: Placement & { readonly on?: never }
  ): Plugin<P, R | Exclude<ServicesOf<Out>, L | T | Turn>, T, E, H, L>
  /** Judges the kinds of action that `on` names. */
  guard<Out extends Answer<Verdict>, const On extends Action["kind"]>(
    name: string,
    guard: (action: Extract<Action, { readonly kind: NoInfer<On> }>) => Out,
    options: Placement & { readonly on: ReadonlyArray<On> }
  ): Plugin<P, R | Exclude<ServicesOf<Out>, L | T | Turn>, T, E, H, L>
  /** Sees each entry of every tape after it is committed, outside the turn. */
  observer<Out>(
    name: string,
    observer: (...args: Parameters<Value.Observer>) => Out,
    placement?: Placement
  ): Plugin<P, R | Exclude<ServicesOf<Out>, L>, T, E, H, L>

  /** Says something at the end of each request. It is a pure function of the view, and never part of history. */
  reminder(name: string, reminder: Reminder, placement?: Placement): Plugin<P, R, T, E, H, L>
  /** Says something before the prompt, which is recorded. The default seam is `turn_intake`. */
  readonly reminderProvider: Adds<ReminderProvider, true, P, R, T, E, H, L, Placement & { seams?: ReadonlyArray<Seam> }>
  /** Rewrites each result before it is recorded or streamed. If it fails, the result is withheld. */
  readonly toolResultTransform: Adds<ResultTransform, false, P, R, T, E, H, L>
  /** Makes tools and resident content for one session. Its scope closes when the session has been idle a while. */
  sessionPack<Out extends Answer<Value.Pack | Nothing>>(
    name: string,
    factory: (packing: Value.Packing<ConfigOf<L>>) => Out,
    placement?: Placement
  ): Plugin<
    P,
    R | Exclude<ServicesOf<Out>, L | Scope.Scope> | Exclude<PackServices<Out>, L | T | Turn>,
    T,
    E | Stage.OwnErrorOf<Out>,
    H,
    L
  >

  /** A folder of skills, by its absolute path. */
  skills(name: string, folder: string | URL): Plugin<P, R, T, E, H, L>
  /** An in-process MCP server, such as `McpServer.toolkit` makes. Agents that activate `mcp` get its tools. */
  mcpServer<LE, LR>(
    alias: string,
    server: Layer.Layer<never, LE, LR>
  ): Plugin<P, R | Exclude<McpRequest.Without<LR>, L | McpServer>, T, E, H, L>
  /** A channel, which the router opens. It is an `interface` unless its `kind` is `lifecycle`. */
  channel<LR = never>(
    name: string,
    open: OpenChannel<LR>,
    options?: { readonly kind?: ChannelKind }
  ): Plugin<P, R | Exclude<LR, L | Scope.Scope>, T, E, H, L>
  /** Lists a provider of models, for the host to pick. */
  provider(
    name: string,
    provider: Acquirable<Value.ModelProvider | Layer.Layer<Model, unknown>, Extract<L, { "~config": unknown }>>
  ): Plugin<P, R, T, E, H, L>
  /** Lists a sandbox, for the host to pick. */
  sandboxProvider(
    name: string,
    sandbox: Acquirable<Value.SandboxProvider, Extract<L, { "~config": unknown }>>
  ): Plugin<P, R, T, E, H, L>
  /** Adds a command to the CLI. Its handler has this plugin's services. */
  cliCommand<Name extends string, Input, Parent, CE>(
    command: Command.Command<Name, Input, Parent, CE, L | Command.Environment>
  ): Plugin<P, R, T, E, H, L>
  /** Adds `/name` to `capstan chat`. It answers with text to show, or with a `prompt` for the agent. */
  slashCommand<Out extends Answer<Value.SlashReply>>(
    name: string,
    handler: (input: Value.SlashInput) => Out,
    options?: {
      readonly description?: string
      /** @internal The command is left out if another plugin has its name. */
      readonly givesWay?: boolean
    }
  ): Plugin<P, R | Exclude<ServicesOf<Out>, L>, T, E, H, L>
  /** Gives keys for this plugin's config when the host sets itself up. It may ask a person for them. */
  onboardConfig(name: string, onboard: Value.Onboard, placement?: Placement): Plugin<P, R, T, E, H, L>

  /** Middleware around a stage. */
  around<S extends AnyStage, Out extends Stage.Work<S>>(
    stage: S,
    name: string,
    middleware: (input: Stage.Input<S>, next: Stage.Next<S>) => Out,
    placement?: Placement
  ): Plugin<P, R | Exclude<Stage.ServicesOf<Out>, L | T | Turn>, T, E | Stage.OwnErrorOf<Out>, H, L>

  /** Says what becomes of a message that comes through the router, unless its channel has. The first answer wins. */
  readonly admitMessage: Adds<HandlerOf<"admit_message">, true, P, R, T, E, H, L>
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
  readonly onError: Adds<(failure: Value.Failure) => unknown, false, P, R, T, E, H, L>
  /** Offers models for a front end to choose from. */
  modelOptions<Out extends Answer<Partial<ModelOptions> | undefined>>(
    name: string,
    handler: (query: ModelOptionsQuery) => Out,
    placement?: Placement
  ): Plugin<P, R | Exclude<ServicesOf<Out>, L>, T, E, H, L>
}
