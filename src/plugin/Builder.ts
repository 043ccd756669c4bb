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

/** Where a contribution stands among those of all plugins. */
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
 * A plugin, which is also its own builder: each method returns a new plugin with one more contribution.
 *
 * It exports the services `P`, requires `R` from other plugins or the host, takes `T` from each turn's caller, can fail
 * a turn with `E`, and needs `H` from the host itself. `L` is every service that its own code can count on.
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

  /** Declares the Schema of the plugin's config. The config that the host gives overrides `defaults`, key by key. */
  config<A>(
    schema: ConfigSchema<A> | ConfigKey<A>,
    defaults?: object
  ): Plugin<P, Exclude<R, PluginConfig<A>>, T, E, H, L | PluginConfig<A>>
  /** Adds a value to any surface, such as one that the host has defined. */
  contribute<A, LR = never>(
    surface: Surface<A> | string,
    name: string,
    value: Acquirable<NoInfer<A>, LR>,
    options?: Placement & Readonly<Record<string, unknown>>
  ): Plugin<P, R | Exclude<LR, L | Scope.Scope>, T, E, H, L>

  /** Builds a Layer once, and exports the service with this key. With a stage's key, the Layer replaces that stage. */
  provide<K extends AnyKey, LE, LR>(
    key: K,
    layer: Layer.Layer<K["Identifier"], LE, LR>
  ): Plugin<P | Exported<K>, R, T, E, H | Exclude<LR, L>, L | Exported<K>>
  /** Builds a Layer once, whose services only this plugin can see. */
  use<A, LE, LR>(layer: Layer.Layer<A, LE, LR>): Plugin<P, Exclude<R, Exclude<A, L>>, T, E, H | Exclude<LR, L>, L | A>
  /** Declares a service that the plugin needs from the host, or from another plugin, which is then built first. */
  requires<I>(key: Context.Key<I, unknown>): Plugin<P, R | I, T, E, H, L | I>
  /**
   * Declares a service that the code which starts each turn must provide, such as the current user. It is never
   * captured at start-up. For a resumed turn, the `restore` option of `Capstan.layer` rebuilds it.
   *
   * @example
   * const greeting = Plugin.make("greeting")
   *   .perTurn(CurrentUser)
   *   .systemPrompt("user", () => CurrentUser.useSync((user) => `You are talking to ${user.name}.`))
   */
  perTurn<I>(key: Context.Key<I, unknown>): Plugin<P, Exclude<R, I>, T | I, E, H, L>
  /** Adds an Effect that runs when the runtime opens. Its scope closes with the runtime. */
  lifespan<LE, LR>(
    name: string,
    acquire: Effect.Effect<unknown, LE, LR>,
    placement?: Placement
  ): Plugin<P, R | Exclude<LR, L | Scope.Scope>, T, E, H, L>
  /** Adds middleware around the acquisition of the `TapeStore`. The middleware may wrap the store that it gets. */
  aroundStore<LE, LR>(
    name: string,
    middleware: (acquire: Value.AcquireStore) => Value.AcquireStore<LE, LR>,
    placement?: Placement
  ): Plugin<P, R, T, E, H | Exclude<LR, L | Scope.Scope>, L>
  /** Adds a named tape beside each session's own, which hooks and tools reach as `turn.tape.sidecar(name)`. */
  sidecar(name: string): Plugin<P, R, T, E, H, L>

  /**
   * Adds a tool and its handler, which may return a value, a Promise or an Effect. If the handler fails, the model gets
   * an error result. The tool's declared dependencies are per-turn services, unless a plugin provides them.
   *
   * @example
   * const Add = Tool.make("math.add", { parameters: Schema.Struct({ a: Schema.Finite, b: Schema.Finite }) })
   * const math = Plugin.make("math").tool(Add, ({ a, b }) => a + b)
   */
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
  /** Adds one tool of a loaded plugin, such as a built-in, by its name and without the rest of that plugin. */
  tool(name: string): Plugin<P, R, T, E, H, L>
  /** Adds every tool of an `effect/ai` Toolkit, with the Layer of its handlers. */
  toolkit<Tools extends Record<string, Tool.Any>, LE, LR>(
    toolkit: Toolkit.Toolkit<Tools>,
    handlers: Layer.Layer<Tool.HandlersFor<Tools>, LE, LR>,
    placement?: Placement
  ): Plugin<P, R, T | Exclude<Tool.HandlerServices<Tools[keyof Tools]>, L | Turn>, E, H | Exclude<LR, L>, L>
  /** Adds text after the agent's system prompt. For text that changes from turn to turn, use `systemPrompt`. */
  promptFragment<LR = never>(
    name: string,
    text: Acquirable<string, LR>,
    placement?: Placement
  ): Plugin<P, R | Exclude<LR, L | Scope.Scope>, T, E, H, L>
  /**
   * Adds resident content, which stands between the system prompt and the conversation. A function is called once a
   * turn.
   */
  contentKind<Out extends Answer<Said> = never>(
    kind: string,
    content: Content | ((input: { readonly previous: Content | undefined }) => Out),
    placement?: Placement
  ): Plugin<P, R | Exclude<ServicesOf<Out>, L | T | Turn>, T, E | Stage.OwnErrorOf<Out>, H, L>
  /**
   * Adds a child agent, which the model starts with the tool `agent.start`, or with the tool that the option `tool`
   * names. With `background`, the model may go on while the child works.
   *
   * @example
   * const reader = Agent.make({ name: "reader", description: "Finds things in the order history." })
   * const team = Plugin.make("team").agent(reader, { tool: "look_up" })
   */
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
  /** Adds a policy, which decides each step of the agent loop. If it gives no answer, the ordinary loop decides. */
  readonly policy: Adds<Policy, true, P, R, T, E, H, L>
  /**
   * Adds a function that chooses the `Model` Layer, and so the API key, for each turn. The Layer lasts as long as the
   * turn.
   */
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
  /**
   * Adds a tool whose call becomes a `Decision` of the loop. The factory returns the function that decides, or nothing
   * to leave the tool out.
   */
  controlTool<A extends Tool.Any, Out extends Answer<Decision> = never>(
    tool: A,
    factory: (mounting: Value.Mounting<ConfigOf<L>>) => ((parameters: Tool.Parameters<A>, view: View) => Out) | Nothing,
    placement?: Placement
  ): Plugin<P, R | Exclude<ServicesOf<Out> | Tool.SchemaServices<A>, L | T | Turn>, T, E, H, L>

  /**
   * Adds a guard, which allows, denies or asks a person about each tool call of every agent in the runtime. A guard
   * that fails, times out or returns no `Verdict` denies the call.
   *
   * @example
   * const limits = Plugin.make("limits").guard("large refunds", (action) =>
   *   action.isCallTo(Refund) && action.arguments.amount > 100 ? Verdict.ask("Over 100") : Verdict.allow
   * )
   */
  guard<Out extends Answer<Verdict>>(
    name: string,
    guard: (action: ToolAction) => Out,
    placement?: Placement & { readonly on?: never }
  ): Plugin<P, R | Exclude<ServicesOf<Out>, L | T | Turn>, T, E, H, L>
  /**
   * Adds a guard for the kinds of action that `on` names: `tool` calls, the start of a `child`, or a turn's `finish`.
   */
  guard<Out extends Answer<Verdict>, const On extends Action["kind"]>(
    name: string,
    guard: (action: Extract<Action, { readonly kind: NoInfer<On> }>) => Out,
    options: Placement & { readonly on: ReadonlyArray<On> }
  ): Plugin<P, R | Exclude<ServicesOf<Out>, L | T | Turn>, T, E, H, L>
  /** Adds a function that sees each entry of every tape after it is committed. It runs outside the turn. */
  observer<Out>(
    name: string,
    observer: (...args: Parameters<Value.Observer>) => Out,
    placement?: Placement
  ): Plugin<P, R | Exclude<ServicesOf<Out>, L>, T, E, H, L>

  /**
   * Adds content to the end of each model request. The function must be pure, and its content never joins the history.
   */
  reminder(name: string, reminder: Reminder, placement?: Placement): Plugin<P, R, T, E, H, L>
  /**
   * Adds a function whose content is put before the prompt, and recorded. By default it runs in every turn, at the seam
   * `turn_intake`.
   */
  readonly reminderProvider: Adds<ReminderProvider, true, P, R, T, E, H, L, Placement & { seams?: ReadonlyArray<Seam> }>
  /**
   * Adds a function that rewrites each tool result before it is recorded or streamed. If it fails, the result is
   * withheld.
   */
  readonly toolResultTransform: Adds<ResultTransform, false, P, R, T, E, H, L>
  /**
   * Adds a factory that makes tools and resident content for each session. Its scope closes when the session has been
   * idle for five minutes.
   */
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

  /** Adds a folder of skills, by its absolute path, for the built-in `skills` plugin to offer. */
  skills(name: string, folder: string | URL): Plugin<P, R, T, E, H, L>
  /**
   * Adds an in-process MCP server, such as `McpServer.toolkit` makes. Agents that activate the `mcp` plugin get its
   * tools.
   */
  mcpServer<LE, LR>(
    alias: string,
    server: Layer.Layer<never, LE, LR>
  ): Plugin<P, R | Exclude<McpRequest.Without<LR>, L | McpServer>, T, E, H, L>
  /**
   * Adds a channel, which the router opens. Its `kind` is `interface` by default, or `lifecycle` for one that runs in
   * the background.
   *
   * @example
   * const printer = Plugin.make("printer").channel("console", () =>
   *   Effect.succeed({ send: ({ content }) => Console.log(content) })
   * )
   */
  channel<LR = never>(
    name: string,
    open: OpenChannel<LR>,
    options?: { readonly kind?: ChannelKind }
  ): Plugin<P, R | Exclude<LR, L | Scope.Scope>, T, E, H, L>
  /** Offers a provider of models, which the host can choose with `pick`. */
  provider(
    name: string,
    provider: Acquirable<Value.ModelProvider | Layer.Layer<Model, unknown>, Extract<L, { "~config": unknown }>>
  ): Plugin<P, R, T, E, H, L>
  /** Offers a sandbox, which the host can choose with `pick`. */
  sandboxProvider(
    name: string,
    sandbox: Acquirable<Value.SandboxProvider, Extract<L, { "~config": unknown }>>
  ): Plugin<P, R, T, E, H, L>
  /** Adds a command to the CLI. Its handler has this plugin's services. */
  cliCommand<Name extends string, Input, Parent, CE>(
    command: Command.Command<Name, Input, Parent, CE, L | Command.Environment>
  ): Plugin<P, R, T, E, H, L>
  /** Adds `/name` to `capstan chat`. The handler returns text to show, or a `prompt` for the agent. */
  slashCommand<Out extends Answer<Value.SlashReply>>(
    name: string,
    handler: (input: Value.SlashInput) => Out,
    options?: {
      readonly description?: string
      /** @internal The command is left out if another plugin has its name. */
      readonly givesWay?: boolean
    }
  ): Plugin<P, R | Exclude<ServicesOf<Out>, L>, T, E, H, L>
  /**
   * Adds a set-up step, which returns keys for this plugin's config when the host sets itself up. It may ask a person
   * for them.
   */
  onboardConfig(name: string, onboard: Value.Onboard, placement?: Placement): Plugin<P, R, T, E, H, L>

  /**
   * Adds middleware around a stage. The middleware may call `next` never, once or several times.
   *
   * @example
   * const brief = Plugin.make("brief").around(ModelCall, "cap", (request, next) => next({ ...request, maxTokens: 512 }))
   */
  around<S extends AnyStage, Out extends Stage.Work<S>>(
    stage: S,
    name: string,
    middleware: (input: Stage.Input<S>, next: Stage.Next<S>) => Out,
    placement?: Placement
  ): Plugin<P, R | Exclude<Stage.ServicesOf<Out>, L | T | Turn>, T, E | Stage.OwnErrorOf<Out>, H, L>

  /**
   * Adds a hook that gives the `Admission` of a message that comes through the router, unless its channel has decided.
   * The first answer wins.
   */
  readonly admitMessage: Adds<HandlerOf<"admit_message">, true, P, R, T, E, H, L>
  /** Adds a hook that says which session an inbound message belongs to. The first answer wins. */
  readonly resolveSession: Adds<HandlerOf<"resolve_session">, true, P, R, T, E, H, L>
  /** Adds a hook that gives values for the turn's state. All answers are merged, and the earlier hook wins a key. */
  readonly loadState: Adds<HandlerOf<"load_state">, true, P, R, T, E, H, L>
  /** Adds a hook that makes the turn's prompt from the inbound message. The first answer wins. */
  readonly buildPrompt: Adds<HandlerOf<"build_prompt">, true, P, R, T, E, H, L>
  /** Adds a hook that may answer the turn with text, in place of the whole agent loop. */
  readonly runModel: Adds<HandlerOf<"run_model">, true, P, R, T, E, H, L>
  /** Adds a hook that may answer the turn with a Stream of events, in place of the whole agent loop. */
  runModelStream<Out extends Stage.Work<typeof RunModel> | undefined>(
    name: string,
    handler: (input: RunModelInput) => Out,
    placement?: Placement
  ): Plugin<P, R | Exclude<Stage.ServicesOf<Out>, L | T | Turn>, T, E | Stage.OwnErrorOf<Out>, H, L>
  /** Adds a hook whose text is appended to the system prompt. It runs once a turn. */
  readonly systemPrompt: Adds<HandlerOf<"system_prompt">, true, P, R, T, E, H, L>
  /** Adds a hook that turns the tape's entries into the messages of a model request. The first answer wins. */
  readonly buildTapeContext: Adds<HandlerOf<"build_tape_context">, true, P, R, T, E, H, L>
  /** Adds a hook that gives a user message to send before each step but the first. The first answer wins. */
  readonly continuePrompt: Adds<HandlerOf<"continue_prompt">, true, P, R, T, E, H, L>
  /**
   * Adds a hook that may change a model request, or answer it with `ModelCall.finish`. Its failure is logged and
   * skipped.
   */
  readonly beforeLlmCall: Adds<HandlerOf<"before_llm_call">, false, P, R, T, E, H, L>
  /** Adds a hook that sees how each model call ended. Its failure is logged and skipped. */
  readonly afterLlmCall: Adds<HandlerOf<"after_llm_call">, false, P, R, T, E, H, L>
  /**
   * Adds a hook that runs before each tool call, and may return `ToolCall.proceed`, `ToolCall.replace` or
   * `ToolCall.deny`. Its failure is logged and skipped, so use `guard` to enforce a rule.
   */
  readonly beforeToolCall: Adds<HandlerOf<"before_tool_call">, false, P, R, T, E, H, L>
  /**
   * Adds a hook that sees how each tool call ended, and may replace a success with `ToolCall.replace`. Its failure is
   * logged and skipped.
   */
  readonly afterToolCall: Adds<HandlerOf<"after_tool_call">, false, P, R, T, E, H, L>
  /** Adds a hook for saving the turn's state. It runs exactly once, however the `RunModel` stage ends. */
  readonly saveState: Adds<HandlerOf<"save_state">, true, P, R, T, E, H, L>
  /** Adds a hook that makes envelopes to send from the turn's output. The envelopes of all such hooks are joined. */
  readonly renderOutbound: Adds<HandlerOf<"render_outbound">, true, P, R, T, E, H, L>
  /** Adds a hook that is given each outbound envelope, to send it. */
  readonly dispatchOutbound: Adds<HandlerOf<"dispatch_outbound">, true, P, R, T, E, H, L>
  /** Adds a hook that is told of each turn that fails. Its own failure is logged and skipped. */
  readonly onError: Adds<(failure: Value.Failure) => unknown, false, P, R, T, E, H, L>
  /** Adds a hook that offers models for a front end to choose from. `Capstan.modelOptions` merges the offers. */
  modelOptions<Out extends Answer<Partial<ModelOptions> | undefined>>(
    name: string,
    handler: (query: ModelOptionsQuery) => Out,
    placement?: Placement
  ): Plugin<P, R | Exclude<ServicesOf<Out>, L>, T, E, H, L>
}
