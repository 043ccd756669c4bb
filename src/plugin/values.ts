/** The values that contributions have, where the agent or a stage does not own the type. */
import type * as Tool from "effect/ai/Tool"
import type * as Toolkit from "effect/ai/Toolkit"
import type * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import type * as Redacted from "effect/Redacted"
import type * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type { Control } from "../agent/Policy.ts"
import type { Handler } from "../agent/tools/MountedTool.ts"
import type { Answer, ServicesOf } from "../core/Answer.ts"
import type { StoreError, Tagged } from "../core/Errors.ts"
import type { Content } from "../core/Message.ts"
import type { Effort } from "../core/ModelRequest.ts"
import type { Environment, EnvironmentOptions } from "../stage/Environment.ts"
import type { Model } from "../stage/Model.ts"
import type { Entry } from "../tape/Entry.ts"
import type { TapeId, TapeStore } from "../tape/TapeStore.ts"
import type { Ask } from "./Ask.ts"

/** A failed turn, as an `onError` hook sees it. */
export interface Failure {
  readonly error: Tagged
  /** The stage that the turn was in. */
  readonly stage: string
}

/**
 * An Effect that acquires the `TapeStore`. `aroundStore` middleware may act around it, and may wrap the store that it
 * gives.
 */
export type AcquireStore<E = StoreError, R = never> = Effect.Effect<TapeStore["Service"], E, R | Scope.Scope>

/** What a tool's handler answers with. With no `success` declared, that is anything. */
export type ToolAnswer<T extends Tool.Any> = T["successSchema"] extends Schema.Void ? unknown : Answer<Tool.Success<T>>

/** A tool together with its handler, which needs the services `R`. `Plugin.tool` makes one. */
export interface BoundTool<out R = unknown> {
  readonly tool: Tool.Any
  readonly handler: Handler
  readonly "~services"?: R
}

/** Binds a tool to its handler, for a session pack to give or a manifest to name. */
export const tool = <T extends Tool.Any, Out extends ToolAnswer<T>>(
  definition: T,
  handler: (parameters: Tool.Parameters<T>, context: Toolkit.HandlerContext<T> & { readonly toolCallId: string }) => Out
): BoundTool<ServicesOf<Out> | Tool.SchemaServices<T>> => ({ tool: definition, handler: handler as Handler }) // Erased here.

/** What a factory is told of the agent that it is for. */
export interface Mounting<Config = unknown> {
  readonly agent: string
  /** The config of the factory's plugin. */
  readonly config: Config
}

/**
 * A tool whose call becomes a `Decision`, with the factory that makes its deciding function or declines to mount it.
 */
export interface ControlTool {
  readonly tool: Tool.Any
  readonly factory: (mounting: Mounting) => Answer<Control | null | undefined | void>
}

/** The input of a session pack's factory: the agent, the namespace and session, and the plugin's config. */
export interface Packing<Config = unknown> extends Mounting<Config> {
  readonly namespace: string
  readonly session: string
}

/** The tools and resident content that a session pack adds to one session. */
export interface Pack<out R = unknown> {
  readonly tools?: ReadonlyArray<BoundTool<R>> | undefined
  /** Resident content, by kind. */
  readonly residents?: Readonly<Record<string, Content>> | undefined
  /** Runs before each later turn. If it gives `true`, the session's packs are made again. */
  readonly isStale?: Effect.Effect<boolean> | undefined
}

/** A function that makes tools and resident content for one session, or returns nothing. */
export type SessionPack = (packing: Packing) => Answer<Pack | null | undefined | void>

/** A function that sees each tape entry after it is committed. It cannot change or delay a turn. */
export type Observer = (entry: Entry, tape: TapeId) => Answer<unknown>

/** What the host asks of a `provider` that it has picked. */
export interface ModelChoiceOptions {
  /** The `ID` of `PROVIDER:ID`. */
  readonly model: string
  readonly baseUrl?: string | undefined
  readonly effort?: Effort | undefined
  readonly maxTokens?: number | undefined
  readonly headers?: Readonly<Record<string, string | Redacted.Redacted>> | undefined
  readonly body?: Schema.JsonObject | undefined
}

/**
 * A function that makes a `Model` Layer for the model that the host has chosen. Offer one with the builder's
 * `provider`.
 */
export type ModelProvider = (options: ModelChoiceOptions) => Layer.Layer<Model, unknown>

/**
 * A function that makes a sandboxed `Environment` Layer for a workspace. Offer one with the builder's
 * `sandboxProvider`.
 */
export type SandboxProvider = (options: EnvironmentOptions) => Layer.Layer<Environment, unknown>

/**
 * A set-up step for the builder's `onboardConfig`. Given the plugin's config so far, it returns keys that override it.
 * A key whose value is `undefined` stays as it was.
 */
export type Onboard = (
  current: Readonly<Record<string, unknown>>,
  ask: Ask
) => Answer<Readonly<Record<string, unknown>> | undefined>

/** What a slash command is told. */
export interface SlashInput {
  /** What was typed after the command's name, trimmed. */
  readonly argument: string
  readonly namespace: string
  readonly session: string
}

/** Text to show, or a `prompt` to send to the agent in the user's name. */
export type SlashReply = string | { readonly prompt: string } | null | undefined | void

/** A slash command of the chat, as a host reads it from the `slash_command` surface. */
export interface SlashCommand {
  readonly description: string
  readonly run: (input: SlashInput) => Effect.Effect<SlashReply, unknown>
  /** A few words for the chat's footer, such as "2 jobs", or nothing. It is asked about once a second. */
  readonly status?: (where: Omit<SlashInput, "argument">) => Effect.Effect<string | undefined>
  /** Gives further commands, which are only known at run time. One whose name is `taken` is left out. */
  readonly moreCommands?: (
    taken: ReadonlyArray<string>
  ) => Effect.Effect<ReadonlyArray<SlashCommand & { readonly name: string }>, unknown>
}

/** An MCP server inside a plugin, as a host reads it from the `mcp_server` surface. */
export interface InProcessServer {
  /** Registers tools with `McpServer`. */
  readonly registrations: Layer.Layer<never, unknown>
  /** The plugin's services, with which to build and run the server. */
  readonly services: Context.Context<never>
}
