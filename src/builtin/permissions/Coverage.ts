import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"

/** Says why the patterns do not cover a call with these arguments, or nothing if they do. */
export type Coverage = (
  patterns: ReadonlyArray<string>,
  args: Readonly<Record<string, unknown>>
) => Effect.Effect<string | undefined>

/** The annotation by which a tool gives a rule's pattern its meaning. Without it, a pattern covers nothing. */
export const Coverage = Context.Reference<Coverage | undefined>("effect-capstan/Coverage", {
  defaultValue: () => undefined
})
