/** What a tool can tell Capstan about itself, with `tool.annotate`. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"

/**
 * Annotate a tool with `true` if each call puts its `question` argument to a person. The call waits as it would for an
 * approval, and its handler finds the `reply` in the `approval_answered` entry.
 */
export const Question = Context.Reference<boolean>("effect-capstan/Question", { defaultValue: () => false })

/**
 * Annotate a tool with a check that changes nothing, and fails if the call could not succeed. It runs after the guards,
 * when a person is about to be asked. If it fails, the model is told why and nobody is asked.
 */
export const Precheck = Context.Reference<((args: never) => Effect.Effect<unknown, unknown, unknown>) | undefined>(
  "effect-capstan/Precheck",
  { defaultValue: () => undefined }
)

/** Annotate a tool with `true` if its result holds instructions, which must stay in context after compaction. */
export const Pinned = Context.Reference<boolean>("effect-capstan/Pinned", { defaultValue: () => false })

/**
 * Annotate a tool with the name of what it reads or changes, such as `"workspace"`. Calls that touch the same thing
 * take effect in the order that the model gave. Neighbours that are all `Tool.Readonly` still run together.
 * A name such as `"workspace/notes"` is a part: it keeps its order with the whole, and not with the other parts.
 */
export const Touches = Context.Reference<string | undefined>("effect-capstan/Touches", {
  defaultValue: () => undefined
})
