/** Stages with their types erased, as the runtime handles them. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import * as Layer from "effect/Layer"
import type { Flow } from "./Flow.ts"
import { captured, lasting, without } from "./Owner.ts"

/** A stage's function, with its types erased. */
export type Run = (input: unknown) => unknown

/** What the runtime knows of any stage. */
export interface AnyStage {
  readonly key: string
  readonly stageName: string
  readonly "~stage": { readonly flow: Flow; readonly byDefault: Run }
}

const PREFIX = "effect-capstan/stage/"
export type StageKey<Name extends string> = `${typeof PREFIX}${Name}`

/** The service key of the stage with this name. */
export const keyOfStage = (name: string): string => PREFIX + name

/** The name of the stage with this service key, if it is a stage's. */
export const nameOfKey = (key: string): string | undefined =>
  key.startsWith(PREFIX) ? key.slice(PREFIX.length) : undefined

const wrapped = new WeakMap<Run, Run>()

/** The function under all the `wrap`s. */
export const innermost = (run: Run): Run => {
  const inner = wrapped.get(run)
  return inner === undefined ? run : innermost(inner)
}

type Services = Context.Context<never>

/** Makes a stage's key and its static members. `withContext` starts an Effect or a Stream from the current context. */
export const define = (
  stageName: string,
  byDefault: Run,
  flow: Flow,
  withContext: (start: (context: Services) => never) => unknown
): unknown => {
  const key = Context.Service<never, Run>(keyOfStage(stageName))
  const wrap = (middleware: (input: unknown, next: Run) => unknown) => (layer: Layer.Layer<never>) =>
    Effect.gen(function* () {
      const inner = yield* key
      const built = yield* captured
      const kept = lasting(built)
      const run: Run = (input) => {
        let outer = Context.empty()
        const next: Run = (changed) =>
          flow(
            () => inner(changed),
            (context) => without(context, built, outer),
            identity
          )
        return flow(
          () => middleware(input, next),
          (caller) => Context.mergeAll(built, (outer = caller), kept),
          identity
        )
      }
      wrapped.set(run, inner)
      return run
    }).pipe(Layer.effect(key), Layer.provide(layer))
  return Object.assign(key, {
    stageName,
    "~stage": { flow, byDefault },
    layer: Layer.succeed(key, byDefault),
    // What is installed under a stage's key returns what its default does.
    run: (input: unknown) =>
      withContext((context) => (Context.getOrUndefined(context, key) ?? byDefault)(input) as never),
    wrap
  })
}
