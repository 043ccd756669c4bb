import * as Effect from "effect/Effect"

/** A handler whose code is imported only when its command runs. */
export const lazily = <Module, A, E, R>(load: () => Promise<Module>, use: (module: Module) => Effect.Effect<A, E, R>) =>
  Effect.flatMap(Effect.promise(load), use)
