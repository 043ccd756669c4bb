/** Requests: who makes today's differ from the recorded one, and what that costs in cached tokens. */
import * as Predicate from "effect/Predicate"
import { isDeepStrictEqual } from "node:util"
import type { Attempt } from "../../agent/Attempt.ts"
import { estimate, ofMessage, ofText } from "../../agent/model/size.ts"
import { byIdentity } from "../../core/data/byIdentity.ts"
import { type Mark, markOf, type Section, whoDiffers } from "../../core/Edit.ts"
import type { ModelRequest } from "../../core/ModelRequest.ts"
import { label } from "../../stage/Owner.ts"
import type { Entry, EntryOf } from "../../tape/Entry.ts"
import { isSame, type Part, partsOf } from "../../tape/report/parts.ts"
import { SECTION_NAMES } from "../../tape/report/steps.ts"
import type { RecordedCall } from "../replay/attempts.ts"
import { diffOfRequests } from "../replay/difference.ts"
import type { Case } from "./findings.ts"

/** The model that an agent has today, as far as it is known. */
export interface Known {
  readonly id?: string | undefined
  readonly contextTokens?: number | undefined
}

/** A recorded request, and the one that today's agent sends in its place. */
export interface Pair {
  readonly call: RecordedCall
  readonly was: ModelRequest
  readonly is: ModelRequest
  readonly attempt: Attempt
  readonly residents: EntryOf<"residents"> | undefined
  /** What today's middleware and reminders did to it. */
  readonly edits: ReadonlyArray<Mark> | undefined
  /** The reminder providers that spoke on one side only. */
  readonly providers: ReadonlyArray<string>
  readonly model: Known
}

interface Cause {
  readonly section: Section | "model"
  readonly cause: string
  readonly by?: string | undefined
  /** The part of each request that is this cause's, where that is less than the section. */
  readonly parts?: ReadonlyArray<Partial<ModelRequest>>
}

const EMPTY: ModelRequest = { purpose: "step", system: "", tools: [], messages: [] }

/** A session's requests share their tools and most of their messages. */
const jsonOfObject = byIdentity((value: object) => JSON.stringify(value))

const jsonOf = (value: unknown) =>
  Predicate.isObjectKeyword(value) ? jsonOfObject(value) : JSON.stringify(value ?? null)

/** Whether a provider would be sent something else. The order of an object's keys does not count. */
const differ = (a: unknown, b: unknown): boolean => {
  if (a === b) return false
  if (Array.isArray(a) && Array.isArray(b)) return a.length !== b.length || a.some((item, at) => differ(item, b[at]))
  const [was, is] = [jsonOf(a), jsonOf(b)]
  return was !== is && !isDeepStrictEqual(JSON.parse(was), JSON.parse(is))
}

/** The keys under which two lists do not hold the same. */
const changedKeys = <A>(was: ReadonlyArray<A> = [], is: ReadonlyArray<A> = [], keyOf: (item: A) => string) => {
  const [before, after] = [was, is].map((items) => new Map(items.map((item) => [keyOf(item), item])))
  return [...new Set([...after!.keys(), ...before!.keys()])].filter((key) => differ(before!.get(key), after!.get(key)))
}

export const providersIn = (entries: ReadonlyArray<Entry>) =>
  entries.flatMap((entry) => (entry.kind === "message" && entry.source?.includes("/") ? entry.source : []))

/** A tape names no authors if the agent's own prompt was all of the text, or if it is older than the names. */
const causesOfSystem = ({ call: { setup }, attempt: { loop } }: Pair, credit: (by: string) => Cause): Array<Cause> => {
  if (setup?.edits) return whoDiffers("system", setup.edits, loop.edits.map(markOf)).map(credit)
  // Each author takes its words out of the recorded text, so that a short fragment is not found inside another's.
  let left = setup?.system ?? ""
  const authors: Array<string> = []
  for (const { by, text } of loop.edits) {
    if (left.includes(text.trim())) left = left.replace(text.trim(), "")
    else authors.push(by)
  }
  if (authors.length > 0 || left.trim() === "") return authors.map(credit)
  const cause = "The system prompt has lost words, of the agent's own prompt or of a contribution that is gone."
  return [{ section: "system", cause }]
}

const causesIn = (section: Section, pair: Pair): Array<Cause> => {
  const { call, was, is, attempt } = pair
  const credit = (by: string): Cause => ({ section, by, cause: `${by} changes the ${SECTION_NAMES[section]}.` })
  const causes = whoDiffers(section, call.entry.edits, pair.edits).map(credit)
  if (section === "system") causes.push(...causesOfSystem(pair, credit))
  if (section === "tools" && causes.length === 0) {
    for (const name of changedKeys(was.tools, is.tools, (tool) => tool.name)) {
      const [isOld, isKept] = [was, is].map(({ tools }) => tools.some((tool) => tool.name === name))
      const owner = attempt.agent.tools.get(name)?.owner
      const change = !isKept ? "is no longer offered" : isOld ? "has another description or Schema" : "is new"
      const by = owner && label(owner)
      const parts = [was, is].map(({ tools }) => ({ tools: tools.filter((tool) => tool.name === name) }))
      causes.push({ section, by, parts, cause: `The tool "${name}"${owner ? `, of ${owner.plugin},` : ""} ${change}.` })
    }
  }
  if (section === "messages") {
    for (const kind of changedKeys(call.residents?.contents, pair.residents?.contents, (each) => each.kind)) {
      const owner = attempt.agent.residents.get(kind)?.owner
      const parts = [call.residents, pair.residents].map((residents) => ({
        messages: (residents?.contents ?? []).flatMap((each) =>
          each.kind === kind ? { role: "user" as const, content: each.content } : []
        )
      }))
      causes.push({
        parts,
        ...(owner ? credit(label(owner)) : { section, cause: `The resident content "${kind}" is gone.` })
      })
    }
    causes.push(...pair.providers.map(credit))
  }
  const unknown = {
    section,
    cause: `The ${SECTION_NAMES[section]} would change, by a contribution that the tape does not name.`
  }
  return causes.length > 0 ? causes : [unknown]
}

const causesOf = (pair: Pair): Array<Cause> => {
  const { call, was, is, model } = pair
  const causes: Array<Cause> = []
  if (model.id !== undefined && model.id !== call.setup?.model)
    causes.push({ section: "model", cause: `The model would be ${model.id}, and was ${call.setup?.model}.` })
  for (const section of ["tools", "system", "messages"] as const)
    if (differ(was[section], is[section])) causes.push(...causesIn(section, pair))
  // An older tape has the output Schema only in its system prompt.
  const rest = ({ tools: _t, system: _s, messages: _m, output, ...settings }: ModelRequest) => [
    settings,
    was.output && output
  ]
  if (differ(rest(was), rest(is))) causes.push(...causesIn("settings", pair))
  const { contextTokens = Infinity } = model
  if ((call.entry.usage.inputTokens ?? Infinity) > contextTokens && estimate(is) > contextTokens)
    causes.push({ section: "messages", cause: `The context is over ${contextTokens} tokens, and would be summarised.` })
  return causes
}

const tokensOf = (parts: ReadonlyArray<Part>) =>
  parts.reduce(
    (sum, { value }) =>
      sum +
      (typeof value === "string" ? ofText(value) : "role" in value ? ofMessage(value) : ofText(JSON.stringify(value))),
    0
  )

/** The tokens of `request` that a cache of `cached` would give, and those that it would not. */
const split = (request: ModelRequest, cached: ModelRequest) => {
  const [parts, others] = [partsOf(request), partsOf(cached)]
  const at = parts.findIndex((part, index) => !isSame(part, others[index]))
  return at < 0
    ? { hit: tokensOf(parts), miss: 0 }
    : { hit: tokensOf(parts.slice(0, at)), miss: tokensOf(parts.slice(at)) }
}

/** What the change of one section takes from the cache that the recorded request left. */
const cacheLostOnce = ({ was, is }: Pair, section: Cause["section"]) =>
  section === "model" ? estimate(was) : section === "settings" ? 0 : split(was, { ...was, [section]: is[section] }).miss

/** What today's requests lose from one to the next and the recorded ones did not, as with a time in the prompt. */
const cacheLostEachRequest = (before: Pair, { was, is }: Pair) => {
  const [then, today] = [split(was, before.was), split(is, before.is)]
  return Math.max(0, Math.min(then.hit - today.hit, today.miss - then.miss))
}

/**
 * Compares one session's requests. The cache is lost once, for the session's next request, and again at each step whose
 * beginning does not hold still. Estimates are scaled to what the provider counted.
 */
export const compareRequests = (pairs: ReadonlyArray<Pair>) => {
  let total = 0
  const cases = pairs.flatMap((pair, at) => {
    const causes = causesOf(pair)
    if (causes.length === 0) return []
    const { entry } = pair.call
    const scale = entry.usage.inputTokens ? entry.usage.inputTokens / estimate(pair.was) : 1
    const again = at === 0 ? 0 : cacheLostEachRequest(pairs[at - 1]!, pair)
    const lost = causes.map(({ section }) => {
      const once = at === pairs.length - 1 ? cacheLostOnce(pair, section) : 0
      return Math.round(scale * (once + (section === "model" || section === "settings" ? 0 : again)))
    })
    total += Math.max(...lost)
    return causes.map(({ section, parts, ...cause }, index): Case => {
      const only = section === "model" || section === "settings" ? {} : { [section]: pair.is[section] }
      const [was, is = section === "settings" ? pair.is : only] = parts ?? []
      const rest = parts === undefined ? pair.was : EMPTY
      const example = () => diffOfRequests({ ...rest, ...was }, { ...rest, ...is })
      return { kind: "request", ...cause, of: entry.position, example, cachedTokens: lost[index] }
    })
  })
  return { cases, cachedTokens: total }
}
