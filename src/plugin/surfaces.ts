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
import { didYouMean } from "../core/nearest.ts"
import { wireName } from "../core/wireName.ts"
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

/** With `builtin`, it has no value: it names a tool of a loaded plugin, which the agent gets without the rest. */
export const tool = define({
  name: "tool",
  scope: "identity",
  claims: (each) => (each.options.builtin ? [`the built-in tool "${each.name}"`] : toolName(each)),
  options: { builtin: Schema.optional(Schema.Literal(true)) },
  withoutRef: ({ options }) => options.builtin,
  adopt: namedAsItsTool,
  ...having<Value.BoundTool>("a tool with its handler, as Plugin.tool makes", "tool", "handler")
})

/** With `tool`, the child has a tool of that name to itself. With `background`, the model need not wait for it. */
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

export const contentKind = define({
  name: "content_kind",
  scope: "identity",
  ...byName("content kind"),
  adopt: (value) => (Schema.is(Content)(value) ? () => value : value),
  ...aFunction<Resident>(),
  expects: "content, or a function that gives it"
})

export const promptFragment = define({
  name: "prompt_fragment",
  scope: "identity",
  ...byName("prompt fragment"),
  is: Predicate.isString,
  expects: "a string"
})

export const policy = define({
  name: "policy",
  scope: "identity",
  claims: () => ["the policy"],
  claimsPerAgent: true,
  ...aFunction<Policy>()
})

export const controlTool = define({
  name: "control_tool",
  scope: "identity",
  claims: toolName,
  adopt: namedAsItsTool,
  ...having<Value.ControlTool>("an object with a tool and a factory", "tool", "factory")
})

// For every agent.

export const guard = define({
  name: "guard",
  scope: "process",
  options: { on: someOf("tool", "child", "finish") },
  ...aFunction<Guard>()
})

export const observer = define({ name: "observer", scope: "process", ...aFunction<Value.Observer>() })

// For the agents that activate the plugin.

export const reminder = define({ name: "reminder", scope: "wiring", ...byName("reminder"), ...aFunction<Reminder>() })

export const reminderProvider = define({
  name: "reminder_provider",
  scope: "wiring",
  ...byName("reminder provider"),
  options: { seams: someOf("session_start", "turn_intake") },
  ...aFunction<ReminderProvider>()
})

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

export const lifespan = define({
  name: "lifespan",
  scope: "host",
  adopt: (value) => (Layer.isLayer(value) ? Layer.build(value) : value),
  is: (value): value is Effect.Effect<unknown, unknown, Scope.Scope> => Effect.isEffect(value),
  expects: "an Effect or a Layer"
})

export const aroundStore = define({
  name: "around_store",
  scope: "host",
  ...aFunction<(acquire: Value.AcquireStore<unknown>) => Value.AcquireStore<unknown>>()
})

/** A named tape beside each session's. Its name is all that it has. */
export const sidecar = define({
  name: "sidecar",
  scope: "host",
  ...byName("sidecar"),
  withoutRef: ({ name }) => name,
  adopt: (_value, { name }) => name,
  is: Predicate.isString,
  expects: "a name"
})

export const onError = define({
  name: "on_error",
  scope: "host",
  ...aFunction<(failure: Value.Failure) => Answer<unknown>>()
})

export const modelOptions = define({
  name: "model_options",
  scope: "host",
  ...aFunction<(query: ModelOptionsQuery) => Answer<Partial<ModelOptions> | undefined>>()
})

export const skills = define({
  name: "skills",
  scope: "host",
  options: { path: Schema.optional(Schema.String) },
  withoutRef: ({ options: { path } }, folder) =>
    Predicate.isString(path) ? resolve(folder, path.replaceAll("\\", "/")) : undefined,
  is: (value): value is string => Predicate.isString(value) && isAbsolute(value),
  expects: "an absolute path"
})

/** The Layer is built later, by whoever serves it, so its plugin's services are kept with it. */
export const mcpServer = define({
  name: "mcp_server",
  scope: "host",
  ...byName("MCP server alias"),
  adopt: (value) =>
    aLayer.is(value) ? Effect.map(captured, (services) => ({ registrations: value, services })) : value,
  ...having<Value.InProcessServer>("a Layer that registers tools with McpServer", "registrations", "services")
})

/** The router opens it later, so its plugin's services are kept with it. */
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

/** A chat runs it later, so its plugin's services are kept with it. */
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

export const provider = define({
  name: "provider",
  scope: "listing",
  ...byName("provider"),
  adopt: (value) => (Layer.isLayer(value) ? () => value : value),
  ...aFunction<Value.ModelProvider>(),
  expects: "a Model Layer, or a function that gives one"
})

export const sandboxProvider = define({
  name: "sandbox_provider",
  scope: "listing",
  ...byName("sandbox provider"),
  ...aFunction<Value.SandboxProvider>(),
  expects: "a function that gives an Environment Layer"
})

export const cliCommand = define({
  name: "cli_command",
  scope: "listing",
  ...byName("command"),
  adopt: bearingName((value) => (Predicate.hasProperty(value, "subcommands") ? field(value, "name") : undefined)),
  ...having<Command.Command.Any>("an effect/cli Command", "subcommands")
})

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
