/** All that a tape can tell of one model call. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Mark } from "../../core/Edit.ts"
import { NotFound, type StoreError } from "../../core/Errors.ts"
import type { Entry, EntryOf } from "../Entry.ts"
import { isStep, Requests, rewritten } from "../context/requests.ts"
import { decodeWhole } from "../Tape.ts"
import { type TapeId, TapeStore } from "../TapeStore.ts"
import { callsIn, finalArguments, verdictsOn } from "./calls.ts"
import type { Sent } from "./causes.ts"
import { Change, compare, partsOf } from "./parts.ts"
import { Prefix, prefixOf } from "./prefix.ts"
import { costsOf, waitedMs, workedMs } from "./steps.ts"

const { Array: Many, optional, String: Text } = Schema

const Call = Schema.Struct({
  id: Text,
  name: Text,
  /** The arguments as the model wrote them, and as the guards saw them. */
  written: Text,
  arguments: optional(Schema.JsonObject),
  rewrittenBy: Many(Text),
  verdicts: Many(Schema.Struct({ guard: Text, verdict: Schema.Literals(["allow", "ask", "deny"]) })),
  /** The hook or middleware that answered in the tool's place. */
  answeredBy: optional(Text),
  /** The hooks, middleware and transforms that made its result out of another. */
  replacedBy: optional(Many(Text)),
  /** Its result's, once it has one. */
  status: optional(Text),
  /** Why it was denied, or why it waits. */
  reason: optional(Text)
})

/** A report on one model call: its request, which plugins shaped it, and what became of the tool calls in its reply. */
export const RequestReport = Schema.Struct({
  position: Schema.Natural,
  /**
   * The model that answered, which may be a fallback. For a request that is `unsent`, the model that it was meant for.
   */
  model: Text,
  /** The `ModelRequest` that the provider's adapter was given, or if it is `unsent`, the one that the loop made. */
  request: Schema.Unknown,
  /** No model got the request: the call failed first, or was `answeredBy` a hook or middleware. */
  unsent: optional(Schema.Boolean),
  answeredBy: optional(Text),
  /** The middleware that changed the reply. */
  replacedBy: optional(Many(Text)),
  /** The milliseconds that the call spent at work, apart from waits between attempts. */
  workedMs: optional(Schema.Finite),
  /** The milliseconds that the call spent waiting to try again. */
  waitedMs: optional(Schema.Finite),
  /** What the call cost, discarded replies included. It is left out if it is unknown. */
  cost: optional(Schema.Finite),
  /** The request's tools, system prompt and messages, compared with those of the last step that was answered. */
  parts: Many(Change),
  /**
   * How much of the request's start was unchanged, for a provider's cache. The first step, a summary and an `unsent`
   * request have none.
   */
  prefix: optional(Prefix),
  /** Which contributions changed the request that the loop made from the tape, and how. */
  rewrite: optional(
    Schema.Struct({
      by: Many(Text),
      /** The section that each of them changed. A tape of an earlier release does not say. */
      edits: optional(Many(Schema.Struct({ by: Text, section: Mark.fields.section }))),
      parts: Many(Change),
      settings: optional(Schema.JsonObject)
    })
  ),
  calls: Many(Call)
}).annotate({ identifier: "RequestReport" })
/** A report on one model call: its request, which plugins shaped it, and what became of the tool calls in its reply. */
export type RequestReport = typeof RequestReport.Type

const PAGE = 500

/** The entries as far as the step after this position, by when each call that was asked for has its result. */
const readPast = Effect.fnUntraced(function* (id: TapeId, position: number) {
  const store = yield* TapeStore
  const entries: Array<Entry> = []
  for (let from = 0; ; from += PAGE) {
    const stored = yield* store.read(id, { from, limit: PAGE })
    const page = yield* decodeWhole(store, id, stored)
    entries.push(...page)
    if (stored.length < PAGE || page.some((entry) => isStep(entry) && entry.position > position)) return entries
    yield* Effect.yieldNow
  }
})

const authorOf = (reply: Entry | undefined) =>
  reply?.kind === "message" && reply.message.role === "assistant" ? reply.message.model : undefined

/** A step that failed or was not sent may have left nothing in a cache, and would hide what had changed before it. */
const isAnswered = (entry: Entry) => isStep(entry) && entry.error === undefined && !entry.unsent

/** The calls' requests, for those that can be rebuilt. */
const rebuild = (entries: ReadonlyArray<Entry>, wanted: ReadonlyArray<Entry | undefined>) => {
  const requests = new Requests()
  const found = new Map<Entry | undefined, Sent>()
  let setup: Sent["setup"]
  let residents: Sent["residents"]
  for (const [index, entry] of entries.entries()) {
    if (entry.kind === "model_call" && wanted.includes(entry)) {
      const own = requests.ownOf(entry)
      const request = own && rewritten(own, entry.rewrite)
      const usual = requests.model ?? ""
      const named = request?.model === undefined ? usual : `${usual.split(":")[0]}:${request.model}`
      // A `Model` may put its own id on a reply, whichever of its provider's models was named.
      const author = authorOf(entries[index + 1]) ?? usual
      const model = author === usual ? named : author
      if (own && request) found.set(entry, { entry, named, model, own, request, setup, residents })
    } else if (entry.kind === "setup") setup = entry
    else if (entry.kind === "residents") residents = entry
    requests.add(entry)
  }
  return wanted.map((entry) => found.get(entry))
}

const callsAfter = (entries: ReadonlyArray<Entry>, { position }: EntryOf<"model_call">) =>
  [...callsIn(entries).values()]
    .filter(({ from, written }) => from.position === position + 1 && written !== undefined)
    .map((call): typeof Call.Type => {
      const { asks, ended, id, name, written = "" } = call
      const denial = ended?.status === "denied" && typeof ended.content === "string" ? ended.content : undefined
      const reason = ended === undefined ? asks.at(-1)?.request.reason : denial
      const fate = {
        answeredBy: ended?.stopped?.answeredBy,
        replacedBy: ended?.replacedBy,
        status: ended?.status,
        reason
      }
      return { id, name, written, ...finalArguments(call), verdicts: verdictsOn(call), ...fate }
    })

/** Who replaced each message that was replaced. A reply's authors are on the entry of its call. */
const replacersIn = (entries: ReadonlyArray<Entry>) =>
  new Map<unknown, ReadonlyArray<string> | undefined>(
    entries.flatMap((entry, index) => {
      if (entry.kind !== "message") return []
      const before = entries[index - 1]
      const isReply = entry.message.role === "assistant" && before?.kind === "model_call"
      return [[entry.message, (isReply ? before : entry).replacedBy]]
    })
  )

const noCall = (session: string, calls: ReadonlyArray<Entry>, position: number | undefined) => {
  if (calls.length === 0 || position === undefined) return `Session "${session}" has no model call.`
  const near = [calls.findLast((each) => each.position < position), calls.find((each) => each.position > position)]
  const positions = near.flatMap((each) => each?.position ?? []).join(" and ")
  return `Entry ${position} of session "${session}" is not a model call. The nearest: ${positions}.`
}

/** Makes a `RequestReport` for the model call at a position of a session, or by default for its last model call. */
export const reportOn = Effect.fnUntraced(function* (
  id: TapeId,
  position?: number
): Effect.fn.Return<{ entry: EntryOf<"model_call">; report: RequestReport }, NotFound | StoreError, TapeStore> {
  const entries = yield* readPast(id, position ?? Infinity)
  const calls = entries.filter((each) => each.kind === "model_call")
  const entry = position === undefined ? calls.at(-1) : calls.find((each) => each.position === position)
  if (entry === undefined) return yield* new NotFound({ message: noCall(id.session, calls, position) })

  const upTo = entries.slice(0, entries.indexOf(entry) + 1)
  const previous = entry.purpose ? undefined : upTo.slice(0, -1).findLast(isAnswered)
  const [now, before] = rebuild(entries.slice(0, upTo.length + 1), [entry, previous])
  if (now === undefined) {
    const message = `The request of entry ${entry.position} cannot be rebuilt: this tape lacks what it was made from.`
    return yield* new NotFound({ message })
  }
  const replacers = replacersIn(upTo)
  const partsIn = ({ request }: Sent) =>
    partsOf(request).map((part) => ({ ...part, replacedBy: replacers.get(part.value) }))
  const parts = partsIn(now)
  const { answeredBy, edits, replacedBy, unsent } = entry
  const report = {
    position: entry.position,
    model: now.model,
    request: now.request,
    unsent,
    answeredBy,
    replacedBy,
    workedMs: workedMs(entry),
    waitedMs: waitedMs(entry),
    cost: costsOf(entry).reduce((sum, cost) => (sum === null || cost === null ? null : sum + cost), 0) ?? undefined,
    parts: compare(before ? partsIn(before) : [], parts),
    prefix: before && !unsent ? prefixOf(before, now, upTo.slice(upTo.indexOf(before.entry))) : undefined,
    rewrite: entry.rewrite && {
      by: entry.rewrite.by,
      edits: edits && Arr.dedupe(edits.map(({ by, section }) => ({ by, section }))),
      parts: compare(partsOf(now.own), parts).filter(({ change }) => change !== "same"),
      settings: entry.rewrite.settings
    },
    calls: callsAfter(entries, entry)
  }
  return { entry, report }
})
