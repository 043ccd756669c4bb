/** How much of a request a provider could take from its cache, and what kept it from taking more. */
import * as Schema from "effect/Schema"
import type { ModelRequest } from "../../core/ModelRequest.ts"
import type { Entry, EntryOf } from "../Entry.ts"
import { isLeaving } from "../oldAttachments.ts"
import { isSame, type Part, partsOf } from "./parts.ts"

/** A model call, with the request that the tape gave and the one that was sent. */
export interface Sent {
  readonly entry: EntryOf<"model_call">
  /** The model that it named, and the one that answered, which is another if that is a fallback. */
  readonly named: string
  readonly model: string
  readonly own: ModelRequest
  readonly request: ModelRequest
}

const Cause = Schema.Struct({ position: Schema.Natural, text: Schema.String })
type Cause = typeof Cause.Type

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

const partAt = (request: ModelRequest, { index, section }: Part) =>
  partsOf(request).find((each) => each.section === section && each.index === index)

const sectionOf = (request: ModelRequest, { section }: Part) =>
  partsOf(request).filter((each) => each.section === section)

const told = (entry: Entry, { section }: Part): string | undefined => {
  if (section !== "messages") {
    if (entry.kind !== "setup") return undefined
    return section === "tools" ? "The agent's tools changed" : "The agent's system prompt changed"
  }
  if (entry.kind === "anchor") return `The anchor "${entry.name}" started the context again`
  if (isLeaving(entry)) return "Old attachments left the context"
  if (entry.kind === "hidden") return `Entry ${entry.target} was hidden${entry.reason ? `: ${entry.reason}` : ""}`
  return entry.kind === "residents" ? "Resident content was recorded anew" : undefined
}

const rewriter = ({ entry: { position, rewrite } }: Sent, what: string): Array<Cause> =>
  rewrite ? [{ position, text: `${rewrite.by.join(", ")} rewrote ${what}` }] : []

const causesOf = (part: Part, before: Sent, now: Sent, between: ReadonlyArray<Entry>): Array<Cause> => {
  const [was, is] = [sectionOf(before.own, part), sectionOf(now.own, part)]
  const hasTapeChanged =
    was.some((each, index) => !isSame(each, is[index])) || (part.section === "tools" && was.length !== is.length)
  // An anchor has resident content recorded again, changed or not.
  const entries = between.filter((entry, index) => {
    return entry.kind !== "residents" || !between.slice(0, index).some(({ kind }) => kind === "anchor")
  })
  const recorded = (hasTapeChanged ? entries : []).flatMap((entry) => {
    const text = told(entry, part)
    return text === undefined ? [] : [{ position: entry.position, text }]
  })
  const hasRewritten = ({ own, request }: Sent) => !isSame(partAt(own, part), partAt(request, part))
  if (hasRewritten(now)) return [...recorded, ...rewriter(now, "this request")]
  return [...recorded, ...(hasRewritten(before) ? rewriter(before, "the request before") : [])]
}

const modelCauses = (before: Sent, now: Sent, between: ReadonlyArray<Entry>): Array<Cause> => {
  const change = `from ${before.model} to ${now.model}`
  const fallen = [now, before].find(({ model, named }) => model !== named)
  if (fallen !== undefined) {
    const text = `${fallen.model} answered in place of ${fallen.named}, so the model changed ${change}`
    return [{ position: fallen.entry.position, text }]
  }
  if (now.request.model !== before.request.model)
    return rewriter(now.request.model === undefined ? before : now, `the model, so it changed ${change}`)
  const { position } = between.findLast(({ kind }) => kind === "setup") ?? now.entry
  return [{ position, text: `The model changed ${change}` }]
}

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
