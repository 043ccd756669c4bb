/** Every surface that Capstan itself has: the one table that the loader reads. */
import type * as Command from "effect/cli/Command"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { isAbsolute, resolve } from "node:path"
import type * as Agent from "../agent/Agent.ts"
import type { Guard } from "../agent/Guard.ts"
import type { Reminder, ReminderProvider, Resident } from "../agent/model/reminders.ts"
import type { Policy } from "../agent/Policy.ts"
import type { ResultTransform } from "../agent/tools/transforms.ts"
import type { ChannelContribution, OpenChannel } from "../channel/Channel.ts"
import { inScope } from "../channel/inScope.ts"
import { type Answer, answer } from "../core/Answer.ts"
import { Content } from "../core/Message.ts"
import type { ModelOptions } from "../core/ModelOptions.ts"
import { didYouMean } from "../core/text/nearest.ts"
import { wireName } from "../core/text/wireName.ts"
import type { ModelOptionsQuery } from "../stage/AgentRuntime.ts"
import type { AnyStage, Run } from "../stage/middleware.ts"
import type { ChooseModel } from "../stage/Model.ts"
import { captured, captureScope } from "../stage/pluginScope.ts"
import type { ConfigSchema } from "./config.ts"
import { hooks, stages } from "./hooks.ts"
import { makeSurface as define, type Surface, type SurfaceScope } from "./Surface.ts"
import {
  aFunction,
  aLayer,
  bearingName,
  byName,
  field,
  having,
  namedAsItsTool,
  someOf,
  toolName
} from "./surfaceParts.ts"
import type * as Value from "./values.ts"

/** These stages run outside any one agent's part of a turn. */
const HOST_STAGES = new Set<unknown>(["AdmitMessage", "ResolveSession", "DispatchOutbound"])
const scopeOfStage = (name: unknown): SurfaceScope => (HOST_STAGES.has(name) ? "host" : "wiring")

// Part of an agent's identity.

/**
 * The surface of tools. A contribution with `builtin` has no value: it names a tool of a loaded plugin, which the agent
 * gets without the rest of that plugin.
 */
export const tool = define({
  name: "tool",
  scope: "identity",
  claims: (each) => (each.options.builtin ? [`the built-in tool "${each.name}"`] : toolName(each)),
  options: { builtin: Schema.optional(Schema.Literal(true)) },
  withoutRef: ({ options }) => options.builtin,
  adopt: namedAsItsTool,
  ...having<Value.BoundTool>("a tool with its handler, as Plugin.tool makes", "tool", "handler")
})

/**
 * The surface of child agents. With `tool`, a child has its own tool of that name. With `background`, the model need
 * not wait for it.
 */
export const agent = define({
  name: "agent",
  scope: "identity",
  claims: ({ name, options: { tool: own } }) => [
    `the agent "${name}"`,
    ...(Predicate.isString(own) ? [`the tool name "${wireName(own)}"`] : [])
  ],
  options: { tool: Schema.optional(Schema.NonEmptyString), background: Schema.optional(Schema.Boolean) },
  adopt: bearingName((value) => (Predicate.isObject(value) ? value.name : undefined)),
  ...having<Agent.Agent<never, never, never, never, never, unknown>>("an Agent", "run", "processInbound")
})

/** The surface of resident content, which stands between the system prompt and the conversation. */
export const contentKind = define({
  name: "content_kind",
  scope: "identity",
  ...byName("content kind"),
  adopt: (value) => (Schema.is(Content)(value) ? () => value : value),
  ...aFunction<Resident>(),
  expects: "content, or a function that gives it"
})

/** The surface of texts that follow an agent's system prompt. */
export const promptFragment = define({
  name: "prompt_fragment",
  scope: "identity",
  ...byName("prompt fragment"),
  is: Predicate.isString,
  expects: "a string"
})

/** The surface of policies, which decide each step of the agent loop. An agent can have only one. */
export const policy = define({
  name: "policy",
  scope: "identity",
  claims: () => ["the policy"],
  claimsPerAgent: true,
  ...aFunction<Policy>()
})

/** The surface of control tools, whose calls become decisions of the loop. */
export const controlTool = define({
  name: "control_tool",
  scope: "identity",
  claims: toolName,
  adopt: namedAsItsTool,
  ...having<Value.ControlTool>("an object with a tool and a factory", "tool", "factory")
})

// For every agent.

/** The surface of guards, which judge the actions of every agent. */
export const guard = define({
  name: "guard",
  scope: "process",
  options: { on: someOf("tool", "child", "finish") },
  ...aFunction<Guard>()
})

/** The surface of observers, which see each tape entry after it is committed. */
export const observer = define({ name: "observer", scope: "process", ...aFunction<Value.Observer>() })

// For the agents that activate the plugin.

/** The surface of reminders, which add content to the end of each model request. */
export const reminder = define({ name: "reminder", scope: "wiring", ...byName("reminder"), ...aFunction<Reminder>() })

/** The surface of reminder providers, which add recorded content before a turn's prompt. */
export const reminderProvider = define({
  name: "reminder_provider",
  scope: "wiring",
  ...byName("reminder provider"),
  options: { seams: someOf("session_start", "turn_intake") },
  ...aFunction<ReminderProvider>()
})

/** The surface of functions that rewrite tool results before they are recorded or streamed. */
export const toolResultTransform = define({
  name: "tool_result_transform",
  scope: "wiring",
  ...byName("result transform"),
  ...aFunction<ResultTransform>()
})

export const model = define({
  name: "model",
  scope: "wiring",
  claims: () => ["the choice of the model"],
  claimsPerAgent: true,
  ...aFunction<ChooseModel>()
})

/** The surface of session packs, which make tools and resident content for each session. */
export const sessionPack = define({
  name: "session_pack",
  scope: "wiring",
  ...byName("session pack"),
  ...aFunction<Value.SessionPack>()
})

export const around = define({
  name: "around",
  scope: ({ options }) => scopeOfStage(options.stage),
  options: { stage: Schema.String },
  adopt: (value, { options }) => {
    if (!Predicate.isFunction(value) || Effect.isEffect(value)) return value
    const name = options.stage as string // The options have been checked.
    if (stages.has(name)) return { stage: stages.get(name), middleware: value }
    const nearest = didYouMean(name, stages.keys())
    throw new Error(`Capstan has no stage "${name}".${nearest} For a plugin's own, export { stage, middleware }.`)
  },
  ...having<{ stage: AnyStage; middleware: (input: unknown, next: Run) => unknown }>(
    "middleware",
    "stage",
    "middleware"
  )
})

/** A stage's replacement, under the stage's name. */
export const stage = define({
  name: "stage",
  scope: ({ name }) => scopeOfStage(name),
  ...byName("stage"),
  claimsPerAgent: true,
  ...aLayer
})

/** One surface for each named hook. */
export const hookSurfaces = Object.entries(hooks).map(([name, hook]) => ({
  ...define({ name, scope: scopeOfStage(hook.stage.stageName), ...aFunction<never>() }),
  hook
}))

// For the plugin's own code.

/** A private Layer. */
export const layer = define({ name: "layer", scope: "wiring", ...aLayer })

export const config = define({
  name: "config",
  scope: "wiring",
  claims: ({ plugin }) => [`the config of "${plugin}"`],
  adopt: (value) => (Schema.isSchema(value) ? { schema: value } : value),
  ...having<{ schema: ConfigSchema<unknown>; defaults?: object }>("a Schema, or a key from Plugin.config", "schema")
})

// For the host, once loaded.

/** An exported service, under its key. */
export const service = define({ name: "service", scope: "host", ...byName("service"), ...aLayer })

/** The surface of scoped Effects that run when the runtime opens. */
export const lifespan = define({
  name: "lifespan",
  scope: "host",
  adopt: (value) => (Layer.isLayer(value) ? Layer.build(value) : value),
  is: (value): value is Effect.Effect<unknown, unknown, Scope.Scope> => Effect.isEffect(value),
  expects: "an Effect or a Layer"
})

/** The surface of middleware around the acquisition of the `TapeStore`. */
export const aroundStore = define({
  name: "around_store",
  scope: "host",
  ...aFunction<(acquire: Value.AcquireStore<unknown>) => Value.AcquireStore<unknown>>()
})

/** The surface of sidecars, which are named tapes beside each session's own. A contribution has only a name. */
export const sidecar = define({
  name: "sidecar",
  scope: "host",
  ...byName("sidecar"),
  withoutRef: ({ name }) => name,
  adopt: (_value, { name }) => name,
  is: Predicate.isString,
  expects: "a name"
})

/** The surface of hooks that are told of each turn that fails. */
export const onError = define({
  name: "on_error",
  scope: "host",
  ...aFunction<(failure: Value.Failure) => Answer<unknown>>()
})

/** The surface of hooks that offer models for a front end to choose from. */
export const modelOptions = define({
  name: "model_options",
  scope: "host",
  ...aFunction<(query: ModelOptionsQuery) => Answer<Partial<ModelOptions> | undefined>>()
})

/** The surface of folders of skills, each given by its absolute path. */
export const skills = define({
  name: "skills",
  scope: "host",
  options: { path: Schema.optional(Schema.String) },
  withoutRef: ({ options: { path } }, folder) =>
    Predicate.isString(path) ? resolve(folder, path.replaceAll("\\", "/")) : undefined,
  is: (value): value is string => Predicate.isString(value) && isAbsolute(value),
  expects: "an absolute path"
})

/**
 * The surface of in-process MCP servers. Each Layer is built later, when it is served, so its plugin's services are
 * kept with it.
 */
export const mcpServer = define({
  name: "mcp_server",
  scope: "host",
  ...byName("MCP server alias"),
  adopt: (value) =>
    aLayer.is(value) ? Effect.map(captured, (services) => ({ registrations: value, services })) : value,
  ...having<Value.InProcessServer>("a Layer that registers tools with McpServer", "registrations", "services")
})

/** The surface of channels. The router opens each later, so its plugin's services are kept with it. */
export const channel = define({
  name: "channel",
  scope: "host",
  ...byName("channel"),
  options: { kind: Schema.optional(Schema.Literals(["interface", "lifecycle"])) },
  adopt: (value, { options: { kind = "interface" } }) =>
    Predicate.isFunction(value) && !Effect.isEffect(value)
      ? Effect.map(captureScope, (enter) => ({ kind, open: inScope(enter, value as OpenChannel) })) // Erased here.
      : value,
  ...having<ChannelContribution>("a function that opens a channel", "open")
})

/** The surface of slash commands. A chat runs each later, so its plugin's services are kept with it. */
export const slashCommand = define({
  name: "slash_command",
  scope: "host",
  claims: ({ name }) => [`the slash command "${name.toLowerCase()}"`],
  options: { description: Schema.optional(Schema.String), givesWay: Schema.optional(Schema.Boolean) },
  adopt: (value, { name, options: { description = "" } }) => {
    if (!/^[\w:.-]+$/.test(name)) throw new Error("its name must be letters, digits and any of _ - . : with no slash.")
    if (!Predicate.isFunction(value) || Effect.isEffect(value)) return value
    return Effect.map(captureScope, (enter) => ({
      description,
      run: (input: Value.SlashInput) =>
        Effect.updateContext(
          answer(() => value(input)),
          enter
        )
    }))
  },
  ...having<Value.SlashCommand>("a function", "run")
})

// For the host to pick from.

/** The surface of model providers, which the host chooses with `pick`. */
export const provider = define({
  name: "provider",
  scope: "listing",
  ...byName("provider"),
  adopt: (value) => (Layer.isLayer(value) ? () => value : value),
  ...aFunction<Value.ModelProvider>(),
  expects: "a Model Layer, or a function that gives one"
})

/** The surface of sandboxes, which the host chooses with `pick`. */
export const sandboxProvider = define({
  name: "sandbox_provider",
  scope: "listing",
  ...byName("sandbox provider"),
  ...aFunction<Value.SandboxProvider>(),
  expects: "a function that gives an Environment Layer"
})

/** The surface of `effect/cli` commands that plugins add to the `capstan` command. */
export const cliCommand = define({
  name: "cli_command",
  scope: "listing",
  ...byName("command"),
  adopt: bearingName((value) => (Predicate.hasProperty(value, "subcommands") ? field(value, "name") : undefined)),
  ...having<Command.Command.Any>("an effect/cli Command", "subcommands")
})

/** The surface of set-up steps that give keys for a plugin's config. `onboard` runs them. */
export const onboardConfig = define({ name: "onboard_config", scope: "listing", ...aFunction<Value.Onboard>() })

export const all: ReadonlyArray<Surface> = [
  ...[tool, agent, contentKind, promptFragment, policy, controlTool, guard, observer],
  ...[
    reminder,
    reminderProvider,
    toolResultTransform,
    model,
    sessionPack,
    around,
    stage,
    ...hookSurfaces,
    layer,
    config
  ],
  ...[service, lifespan, aroundStore, sidecar, onError, modelOptions, skills, mcpServer, channel, slashCommand],
  ...[provider, sandboxProvider, cliCommand, onboardConfig]
]
