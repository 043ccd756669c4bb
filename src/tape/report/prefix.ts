/** How much of a request a provider could take from its cache, and what kept it from taking more. */
import * as Schema from "effect/Schema"
import type { Entry } from "../Entry.ts"
import { Cause, causesOf, modelCauses, type Sent } from "./causes.ts"
import { isSame, partsOf } from "./parts.ts"

/** What a request shares with the last step before it that was answered. */
export const Prefix = Schema.Struct({
  /** Where that step is, and how long after its end this one began. */
  previous: Schema.Natural,
  idleMs: Schema.Finite,
  /** How many parts at the start are the same. */
  parts: Schema.Natural,
  /** Unless the request only adds to that one: the first thing to differ, and why. */
  broken: Schema.optional(Schema.Struct({ at: Schema.String, causes: Schema.Array(Cause) }))
})

/** `between` holds the entries from the one step to the other. */
export const prefixOf = (before: Sent, now: Sent, between: ReadonlyArray<Entry>): typeof Prefix.Type => {
  const idleMs = Math.max(0, now.entry.at - now.entry.durationMs - before.entry.at)
  const since = { previous: before.entry.position, idleMs }
  if (before.model !== now.model)
    return { ...since, parts: 0, broken: { at: "the model", causes: modelCauses(before, now, between) } }
  const [was, is] = [partsOf(before.request), partsOf(now.request)]
  const parts = was.findIndex((part, index) => !isSame(part, is[index]))
  if (parts === -1) return { ...since, parts: was.length }
  // A reminder ends one request, and no cache is meant to hold it.
  if (was.slice(parts).every(({ label }) => label === "reminder")) return { ...since, parts }
  const part = is[parts]?.section === "tools" ? is[parts] : was[parts]!
  const at = { tools: "the tools", system: "the system prompt", messages: `message ${part.index + 1}` }[part.section]
  return { ...since, parts, broken: { at, causes: causesOf(part, before, now, between) } }
}
