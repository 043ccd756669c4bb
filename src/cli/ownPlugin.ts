/** The plugin `cli`: what the command adds to its agent. */
import * as Effect from "effect/Effect"
import { impatience } from "./impatience.ts"
import { aside } from "./terminal.ts"

export const ownPlugin = impatience.observer("compaction", (entry) =>
  entry.kind === "anchor" && entry.name === "compaction"
    ? aside("The context was nearly full, so older messages were summarised.\n")
    : Effect.void
)
