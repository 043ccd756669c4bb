/** An eval is a description. Its type carries what its agent answers, what its cases expect, and what it all needs. */
import type * as Tool from "effect/ai/Tool"
import type * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import type * as Agent from "../../agent/Agent.ts"
import type { NeedsOf } from "../../agent/Needs.ts"
import type { Approver } from "../../agent/tools/approval.ts"
import type { Handler } from "../../agent/tools/MountedTool.ts"
import type { Answer, ServicesOf } from "../../core/Answer.ts"
import type { AnyPlugin } from "../../plugin/Contribution.ts"
import type { ToolAnswer } from "../../plugin/values.ts"
import type * as Runtime from "../../runtime/open.ts"
import type { Model } from "../../stage/Model.ts"
import type { Turn } from "../../stage/Turn.ts"
import type { EvalCase } from "./cases.ts"
import type { Run, Score } from "./scorers.ts"

/** One version of the agent for an eval to try, described by how it differs from the eval's agent. */
export interface Variant {
  /** A system prompt in place of the agent's. */
  readonly system?: string | undefined
  /** A model in place of the agent's, and of the runtime's. */
  readonly model?: Layer.Layer<Model, unknown, unknown> | undefined
  /** Plugins that the agent gets in addition to its own. */
  readonly plugins?: ReadonlyArray<AnyPlugin | string> | undefined
  /** Change it to have this variant run afresh, as after an edit to code that a guard or a real tool calls. */
  readonly version?: string | number | undefined
}

/** The options of `Capstan.layer`, and what to try. */
export interface Options<
  A = Agent.Any,
  Cases = EvalCase,
  Variants = Readonly<Record<string, Variant>>,
  Others = Agent.Any,
  Plugins = AnyPlugin,
  E = unknown,
  R = unknown
> extends Omit<Runtime.Options<Others, Plugins>, "restore"> {
  readonly name: string
  /**
   * The agent to try. The default is the command's agent under `capstan eval`, and otherwise one that activates all the
   * `plugins`.
   */
  readonly agent?: A
  /** The cases, or an Effect that loads them, such as `Eval.fromJsonLines`. */
  readonly cases: ReadonlyArray<Cases> | Effect.Effect<ReadonlyArray<Cases>, E, R>
  /** The variants to try, by name. Each is compared with the first. The default is the agent as it is. */
  readonly variants?: Variants
  /** The tools whose handlers do run, by name or as in `fs.*`. Any other is answered by its fake or the case's recording. */
  readonly realTools?: ReadonlyArray<string> | undefined
  /** The answer to each call that needs approval. The default is to deny it. */
  readonly approvals?: boolean | Approver["Service"] | undefined
  /** How often each variant takes each case. The default is 1. */
  readonly repeats?: number | undefined
  /** How many runs are under way at once. The default is 4. */
  readonly concurrency?: number | undefined
  /** The most that one start of the eval may spend, judges included. Once that is spent, it begins no further turn. */
  readonly budget?: { readonly money?: number | undefined; readonly tokens?: number | undefined } | undefined
}

/** An eval with its types erased. */
export interface Definition extends Options {
  readonly scorers: ReadonlyArray<readonly [name: string, scorer: (run: Run<never, never>) => Answer<Score>]>
  readonly fakes: ReadonlyArray<readonly [name: string, handler: Handler]>
  readonly layers: ReadonlyArray<Layer.Layer<never, unknown, unknown>>
}

/** An eval, as `Eval.make` returns it. Each method returns a new eval with one more part. */
export interface Eval<out Output = unknown, out Expected = unknown, out E = never, out R = never> {
  readonly "~definition": Definition
  readonly "~types"?: { readonly error: E; readonly services: R }
  /**
   * Adds a scorer, which grades each run. A scorer that fails, throws or returns no `Score` counts as an error, and
   * never as a zero.
   */
  scorer<Out extends Answer<Score>>(
    name: string,
    scorer: (run: Run<Output, Expected>) => Out
  ): Eval<Output, Expected, E, R | ServicesOf<Out>>
  /** Adds a fake that answers a tool's calls in place of its handler, for every agent. */
  fake<T extends Tool.Any, Out extends ToolAnswer<T>>(
    tool: T,
    handler: (parameters: Tool.Parameters<T>) => Out
  ): Eval<Output, Expected, E, R | Exclude<ServicesOf<Out>, Turn>>
  /**
   * Provides services to all that has been added so far. A file for `capstan eval` must provide its own services in
   * this way.
   */
  provide<Provided, E2, R2>(
    layer: Layer.Layer<Provided, E2, R2>
  ): Eval<Output, Expected, E | E2, Exclude<R, Provided> | R2>
}

type Needed<Agents, Plugins> =
  | Runtime.Required<Agents, Plugins, never, Plugins>
  | Exclude<NeedsOf<Agents | Plugins, "perTurn">, Runtime.Provided<Agents | Plugins>>

type PluginsOf<V> = V extends { readonly plugins: ReadonlyArray<infer Plugins> } ? Plugins : never

type NeededBy<V, Agents, Plugins> = V extends { readonly model: infer Own extends Layer.Any }
  ? Exclude<Needed<Agents, Plugins | PluginsOf<V>>, Model> | Layer.Services<Own>
  : Needed<Agents, Plugins | PluginsOf<V>>

const evalOf = (definition: Definition): Eval<never, never> => ({
  "~definition": definition,
  scorer: (name, scorer) => evalOf({ ...definition, scorers: [...definition.scorers, [name, scorer]] }),
  fake: ({ name }, handler) => evalOf({ ...definition, fakes: [...definition.fakes, [name, handler]] }),
  provide: (layer) => evalOf({ ...definition, layers: [layer, ...definition.layers] })
})

/**
 * Describes an eval, which compares variants of an agent on the same cases. Add scorers to it, and then give it to
 * `Eval.run` or export it for `capstan eval`.
 *
 * @example
 * const tone = Eval.make({
 *   name: "tone",
 *   agent: support,
 *   cases: [{ id: "late", input: "Where is order 7?" }],
 *   variants: { plain: {}, terse: { system: "Answer in one sentence." } }
 * }).scorer("short", (run) => run.answer.length < 200)
 * const report = yield* Eval.run(tone)
 */
export const make = <
  Cases extends EvalCase,
  A extends Agent.Any = Agent.Agent<never, Model>,
  Variants extends Readonly<Record<string, Variant>> = { readonly default: {} },
  Others extends Agent.Any = never,
  Plugins extends AnyPlugin = never,
  E = never,
  R = never
>(
  options: Options<A, Cases, Variants, Others, Plugins, E, R>
): Eval<
  A extends Agent.Agent<unknown, unknown, unknown, unknown, unknown, infer Output> ? Output : unknown,
  "expected" extends keyof Cases ? Cases["expected"] : undefined,
  E,
  R | NeededBy<Variants[keyof Variants], A | Others, Plugins>
> => evalOf({ ...options, scorers: [], fakes: [], layers: [] })
