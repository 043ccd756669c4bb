/** Every surface that Capstan itself reads. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import type * as Scope from "effect/Scope"
import type * as Tool from "effect/ai/Tool"
import type { Guard } from "../agent/Guard.ts"
import type { Handler } from "../agent/MountedTool.ts"
import type { Answer } from "../core/Answer.ts"
import type { StoreError, Tagged } from "../core/Errors.ts"
import type { ModelOptions } from "../core/ModelOptions.ts"
import { wireName } from "../core/wireName.ts"
import type { ModelOptionsQuery } from "../stage/AgentRuntime.ts"
import type { AnyStage, Run } from "../stage/define.ts"
import type { TapeStore } from "../tape/TapeStore.ts"
import type { Contribution } from "./Contribution.ts"
import { hooks } from "./hooks.ts"
import type { Surface, SurfaceScope } from "./Surface.ts"

/** What `onError` is told. */
export interface Failure {
  readonly error: Tagged
  /** The stage that the turn was in. */
  readonly stage: string
}

/** Acquires the store. Middleware may act around that, and may wrap the store that it gives. */
export type AcquireStore<E = StoreError, R = never> = Effect.Effect<TapeStore["Service"], E, R | Scope.Scope>

const aFunction = <F>() => ({ expects: "a function", is: (value: unknown): value is F => Predicate.isFunction(value) })

/** A function's parameters cannot be checked, nor what a Layer needs: the builder's types hold those. */
const withFunction = <A>(field: keyof A, expects: string) => ({
  expects,
  is: (value: unknown): value is A => Predicate.hasProperty(value, field) && Predicate.isFunction(value[field])
})

const aLayer = {
  expects: "a Layer",
  is: (value: unknown): value is Layer.Layer<never, unknown> => Layer.isLayer(value)
}

const byName = (what: string) => ({ claims: ({ name }: Contribution) => [`the ${what} "${name}"`] })

/** These stages run outside any one agent's part of a turn. */
const HOST_STAGES = new Set<string | undefined>(["ResolveSession", "DispatchOutbound"])
const scopeOfStage = ({ stage }: Contribution): SurfaceScope => (HOST_STAGES.has(stage) ? "host" : "wiring")

const define = <A>(surface: Surface<A>) => surface

export const tool = define({
  name: "tool",
  scope: "identity",
  claims: ({ name }) => [`the tool name "${wireName(name)}"`],
  ...withFunction<{ tool: Tool.Any; handler: Handler }>("handler", "a tool with its handler")
})

export const promptFragment = define({
  name: "prompt_fragment",
  scope: "identity",
  ...byName("prompt fragment"),
  is: Predicate.isString,
  expects: "a string"
})

export const guard = define({ name: "guard", scope: "process", ...aFunction<Guard>() })

export const around = define({
  name: "around",
  scope: scopeOfStage,
  ...withFunction<{ stage: AnyStage; middleware: (input: unknown, next: Run) => unknown }>("middleware", "middleware")
})

/** A stage's replacement. */
export const stage = define({ name: "stage", scope: scopeOfStage, ...byName("stage"), claimsPerAgent: true, ...aLayer })

/** An exported service, under its key. */
export const service = define({ name: "service", scope: "host", ...byName("service"), ...aLayer })

/** A private Layer. */
export const layer = define({ name: "layer", scope: "wiring", ...aLayer })

export const lifespan = define({
  name: "lifespan",
  scope: "host",
  is: (value): value is Effect.Effect<unknown, unknown, Scope.Scope> => Effect.isEffect(value),
  expects: "an Effect"
})

export const aroundStore = define({
  name: "around_store",
  scope: "host",
  ...aFunction<(acquire: AcquireStore<unknown>) => AcquireStore<unknown>>()
})

export const onError = define({
  name: "on_error",
  scope: "host",
  ...aFunction<(failure: Failure) => Answer<unknown>>()
})

export const modelOptions = define({
  name: "model_options",
  scope: "host",
  ...aFunction<(query: ModelOptionsQuery) => Answer<Partial<ModelOptions> | undefined>>()
})

/** One surface for each named hook. */
export const hookSurfaces = Object.entries(hooks).map(([name, hook]) => ({
  ...define({ name, scope: HOST_STAGES.has(hook.stage.stageName) ? "host" : "wiring", ...aFunction<never>() }),
  hook
}))

export const all: ReadonlyArray<Surface> = [
  tool,
  promptFragment,
  guard,
  around,
  stage,
  service,
  layer,
  lifespan,
  aroundStore,
  onError,
  modelOptions,
  ...hookSurfaces
]
