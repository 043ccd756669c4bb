/** The one place where text is redacted: on its way into a tape, an inbox or a sidecar. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { describe, StoreError } from "../core/Errors.ts"
import { FilePart, ImagePart } from "../core/Message.ts"
import { parseJson } from "../core/data/json.ts"
import type { Store } from "./siblings.ts"

/** Gives the text to keep in place of this text. */
export type Redact = (text: string) => string

/** The fields that hold what somebody wrote. The rest are Capstan's own ids and names, which must stay as they are. */
const TEXT = new Set(["text", "content", "summary", "output", "reason", "message", "system", "say", "reminders"])
/** These hold JSON of any shape, or its text. */
const DATA = new Set(["arguments", "data", "values", "state", "envelope", "payload", "reply"])
/** These say whose a message is and where its reply goes, or are a provider's own. */
const KEPT = new Set(["caller", "by", "opaque", "tools", "waitsFor"])
const ADDRESS = new Set(["session", "channel", "chatId", "forkOf"])
/** Capstan reads back the numbers in these fields of an envelope, and in its own events. */
const OWN_NUMBERS = new Set(["messageId", "reportsInARow", "frontEnd"])
const OWN_EVENT = /^(tape|eval)\./

/** The events that say how sessions and turns are related. They hold only ids and positions. */
const LINKS = new Set(["tape.forked", "tape.merged", "tape.rewound"])

const eventName = (value: object) =>
  "kind" in value && value.kind === "event" && "name" in value ? String(value.name) : ""
const isMedia = Schema.is(Schema.Union([ImagePart, FilePart]))

/** The items of an array go by the name of the array. */
const mapFields = (value: object, change: (field: unknown, name: string) => unknown, arrayName = "") =>
  Array.isArray(value)
    ? value.map((each) => change(each, arrayName))
    : Object.fromEntries(Object.entries(value).map(([name, field]) => [name, change(field, name)]))

/** A whole number is redacted as its digits, and becomes text if they change. The digits of a fraction name nothing. */
export const redactedNumber = (value: number, redact: Redact, digits = String(value)) => {
  const clean = Number.isInteger(value) ? redact(digits) : digits
  return clean === digits ? value : clean
}

const everywhere = (value: unknown, redact: Redact, keepsNumbers = false): unknown => {
  if (typeof value === "string") return redact(value)
  if (typeof value === "number" && !keepsNumbers) return redactedNumber(value, redact)
  if (!Predicate.isObjectKeyword(value)) return value
  if (Array.isArray(value)) return value.map((each) => everywhere(each, redact, keepsNumbers))
  const hasBytes = "mediaType" in value && isMedia(value)
  const fields = new Map<string, unknown>()
  for (const [given, field] of Object.entries(value)) {
    const name = redact(given)
    // Two names may be redacted to the same one, and both values must be kept.
    let free = name
    for (let nth = 2; fields.has(free); nth++) free = `${name} ${nth}`
    fields.set(free, hasBytes && given === "data" ? field : everywhere(field, redact, keepsNumbers))
  }
  return Object.fromEntries(fields)
}

/** JSON text stays JSON, and stays as it was written unless something in it is redacted. */
const inJson = (text: string, redact: Redact) => {
  const parsed = parseJson(text)
  if (parsed === undefined || typeof parsed === "number") return redact(text)
  // A long number loses its last digits when it is parsed, so it is redacted as it was written.
  const asWritten = (_: string, each: unknown, { source }: { source?: string } = {}) =>
    typeof each === "number" && !Number.isSafeInteger(each) ? redactedNumber(each, redact, source) : each
  const changed = JSON.stringify(everywhere(JSON.parse(text, asWritten), redact))
  return changed === JSON.stringify(parsed) ? text : changed
}

/** An entry or an inbox item, with its text redacted. */
export const redacted = <A>(record: A, redact: Redact): A => {
  const walk = (value: unknown, name: string): unknown => {
    if (KEPT.has(name)) return value
    if (typeof value === "string")
      return DATA.has(name) ? inJson(value, redact) : TEXT.has(name) ? redact(value) : value
    if (name === "envelope" && Predicate.isObjectKeyword(value))
      return mapFields(value, (field, key) =>
        ADDRESS.has(key) ? field : everywhere(field, redact, OWN_NUMBERS.has(key))
      )
    if (DATA.has(name)) return everywhere(value, redact)
    // An `output` that is not text is a JSON Schema. The data of an image or a file is not text either.
    if (!Predicate.isObjectKeyword(value) || name === "output" || "mediaType" in value) return value
    if (LINKS.has(eventName(value))) return value
    return OWN_EVENT.test(eventName(value))
      ? mapFields(value, (field, key) => (key === "data" ? everywhere(field, redact, true) : field))
      : mapFields(value, walk, name)
  }
  return walk(record, "content") as A // Only text and JSON of any shape have changed.
}

/** How a store redacts, if it does. A tape's writer redacts entries first, so that it holds what the store does. */
export const redactOf = (store: (Store & { readonly "~redact"?: Redact }) | undefined) => store?.["~redact"]

/** An entry or an inbox item as this store keeps it, to compare with one that the store has. */
export const asStored = <A>(store: Store, record: A): A => {
  const redact = redactOf(store)
  return redact === undefined ? record : redacted(record, redact)
}

export const redacting = (store: Store, given: Redact | undefined): Store => {
  if (given === undefined) return store
  const redact: Redact = (text) => {
    const clean = Result.getOrUndefined(Result.try(() => given(text)))
    // What it threw may quote the text.
    if (typeof clean !== "string")
      throw new Error("The runtime's redact function threw, or gave something that is not text.")
    return clean
  }
  const clean = <A>(record: A) =>
    Effect.try({
      try: () => redacted(record, redact),
      catch: (error) => new StoreError({ reason: "format", message: `${describe(error)} Nothing was written.` })
    })
  const wrapped: Store & { readonly "~redact": Redact } = {
    ...store,
    "~redact": redact,
    enqueue: (tape, { key, data }) => Effect.flatMap(clean(data), (data) => store.enqueue(tape, { key, data })),
    append: (lease, entries, consume) => Effect.flatMap(clean(entries), (all) => store.append(lease, all, consume))
  }
  return wrapped
}
