/** Who or what made a request differ from the one before it. */
import * as Schema from "effect/Schema"
import { isDeepStrictEqual } from "node:util"
import { type Mark, markOf, OWN_PROMPT, type Section, whoDiffers } from "../../core/Edit.ts"
import type { ModelRequest } from "../../core/ModelRequest.ts"
import type { Entry, EntryOf } from "../Entry.ts"
import { isLeaving } from "../context/oldAttachments.ts"
import { isSame, type Part, partsOf } from "./parts.ts"

/** A model call, with the request that the tape gave and the one that was sent. */
export interface Sent {
  readonly entry: EntryOf<"model_call">
  /** The model that it named, and the one that answered, which is another if that is a fallback. */
  readonly named: string
  readonly model: string
  readonly own: ModelRequest
  readonly request: ModelRequest
  /** The entries that were in force. */
  readonly setup: EntryOf<"setup"> | undefined
  readonly residents: EntryOf<"residents"> | undefined
}

export const Cause = Schema.Struct({ position: Schema.Natural, text: Schema.String })
type Cause = typeof Cause.Type

const partAt = (request: ModelRequest, { index, section }: Part) =>
  partsOf(request).find((each) => each.section === section && each.index === index)

const sectionOf = (request: ModelRequest, { section }: Part) =>
  partsOf(request).filter((each) => each.section === section)

const hashOf = (text: string) => markOf({ by: "", section: "system", text }).hash

const OWN_CHANGE = "The agent's system prompt changed"

/** A setup has no marks if its text is all the agent's own, or if its tape is older than marks. Only a hash tells which. */
const systemChanges = (before: Sent, now: Sent) => {
  const marksOf = ({ setup }: Sent, other: Sent) => {
    const own = other.setup?.edits?.filter(({ by, hash }) => by === OWN_PROMPT && hash === hashOf(setup?.system ?? ""))
    return setup?.edits ?? (own?.length || !setup?.system ? own : undefined)
  }
  const [was, is] = [marksOf(before, now), marksOf(now, before)]
  const authors = was && is ? whoDiffers("system", was, is) : []
  if (authors.length === 0) return [OWN_CHANGE]
  return authors.map((by) => (by === OWN_PROMPT ? OWN_CHANGE : `${by} changed its part of the system prompt`))
}

const residentChanges = (...both: [Sent, Sent]) => {
  const [was = [], is = []] = both.map(({ residents }) => residents?.contents)
  const changed = [...is, ...was].filter(
    (each) => ![was, is].every((all) => all.some((a) => isDeepStrictEqual(a, each)))
  )
  const kinds = [...new Set(changed.map(({ kind }) => kind))]
  return kinds.length === 0
    ? ["Resident content was recorded anew"]
    : kinds.map((kind) => `The resident content "${kind}" changed`)
}

const changesMadeBy = (entry: Entry, { section }: Part, before: Sent, now: Sent): Array<string> => {
  if (section !== "messages") {
    if (entry !== now.setup) return []
    return section === "tools" ? ["The agent's tools changed"] : systemChanges(before, now)
  }
  if (entry.kind === "anchor") return [`The anchor "${entry.name}" started the context again`]
  if (isLeaving(entry)) return ["Old attachments left the context"]
  if (entry.kind === "hidden") return [`Entry ${entry.target} was hidden${entry.reason ? `: ${entry.reason}` : ""}`]
  return entry.kind === "residents" ? residentChanges(before, now) : []
}

/** Names these, or says that it is not known which of them it was. */
const rewriters = ({ entry }: Sent, names: ReadonlyArray<string>, what: string, isSure: boolean): Array<Cause> => {
  const doubt = isSure ? "" : ", and the tape does not say who made this change"
  return names.length === 0 ? [] : [{ position: entry.position, text: `${names.join(", ")} rewrote ${what}${doubt}` }]
}

/** A call's marks in one section. Those of reminders are left out, since no cache is meant to hold a reminder. */
const marksIn = ({ entry: { edits = [] }, request }: Sent, section: Section) => {
  const reminders = request.messages.flatMap((message) =>
    message.role === "user" && message.transient ? hashOf(JSON.stringify(message.content)) : []
  )
  return edits.filter((mark) => mark.section === section && !reminders.includes(mark.hash))
}

const isRemoval = ({ hash }: Mark) => hash === hashOf("[]")

/** The plugins whose rewrites made this part differ. With `isExplained`, a change on the tape accounts for it too. */
const rewritesOf = (part: Part, before: Sent, now: Sent, isExplained: boolean): Array<Cause> => {
  const last = [now, before].find(({ own, request }) => !isSame(partAt(own, part), partAt(request, part)))
  if (last === undefined) return []
  const what = last === now ? "this request" : "the request before"
  const [was, is] = [marksIn(before, part.section), marksIn(now, part.section)]
  const marks = [...is, ...was]
  if (marks.length === 0 || [before, now].some(({ entry }) => entry.rewrite && !entry.edits)) {
    const { by = [] } = last.entry.rewrite ?? {}
    return rewriters(last, by, what, by.length === 1 && !isExplained)
  }
  // If both requests have one of the tape's own parts here, then something was taken out, and nothing put in.
  const isShifted = [before, now].every(({ own, request }) => {
    const here = partAt(request, part)
    return here === undefined || sectionOf(own, part).some((each) => isSame(each, here))
  })
  const suspects = new Set((isShifted && marks.some(isRemoval) ? marks.filter(isRemoval) : marks).map(({ by }) => by))
  const authors = whoDiffers(part.section, was, is).filter((by) => suspects.has(by))
  if (authors.length === 0) return isExplained ? [] : rewriters(last, [...suspects], what, suspects.size === 1)
  const [present, gone] = [true, false].map((isIn) =>
    authors.filter((name) => is.some(({ by }) => by === name) === isIn)
  )
  return [...rewriters(now, present!, "this request", true), ...rewriters(before, gone!, "the request before", true)]
}

export const causesOf = (part: Part, before: Sent, now: Sent, between: ReadonlyArray<Entry>): Array<Cause> => {
  const [was, is] = [sectionOf(before.own, part), sectionOf(now.own, part)]
  const hasTapeChanged =
    was.some((each, index) => !isSame(each, is[index])) || (part.section === "tools" && was.length !== is.length)
  // An anchor has resident content recorded again, changed or not.
  const entries = between.filter((entry, index) => {
    return entry.kind !== "residents" || !between.slice(0, index).some(({ kind }) => kind === "anchor")
  })
  const recorded = (hasTapeChanged ? entries : []).flatMap((entry) =>
    changesMadeBy(entry, part, before, now).map((text) => ({ position: entry.position, text }))
  )
  return [...recorded, ...rewritesOf(part, before, now, recorded.length > 0)]
}

export const modelCauses = (before: Sent, now: Sent, between: ReadonlyArray<Entry>): Array<Cause> => {
  const change = `from ${before.model} to ${now.model}`
  const fallen = [now, before].find(({ model, named }) => model !== named)
  if (fallen !== undefined) {
    const text = `${fallen.model} answered in place of ${fallen.named}, so the model changed ${change}`
    return [{ position: fallen.entry.position, text }]
  }
  if (now.request.model !== before.request.model) {
    const last = now.request.model === undefined ? before : now
    const authors = last.entry.edits
      ? whoDiffers("settings", before.entry.edits, now.entry.edits)
      : (last.entry.rewrite?.by ?? [])
    return rewriters(last, authors, `the model, so it changed ${change}`, authors.length === 1)
  }
  const { position } = between.findLast(({ kind }) => kind === "setup") ?? now.entry
  return [{ position, text: `The model changed ${change}` }]
}
