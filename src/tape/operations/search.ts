/** Search. A store's index only proposes entries: what matches is decided here, the same way for every store. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import { clip } from "../../core/text/clip.ts"
import { loadAttachments } from "../attachments.ts"
import type { EntryOf } from "../Entry.ts"
import { formsOf } from "../search/inflections.ts"
import type { Store } from "../siblings.ts"
import { readDecoded } from "../Tape.ts"
import type { TapeId, TapeStore } from "../TapeStore.ts"
import { HIDING, searchedText, wordsIn } from "../search/words.ts"
import { isDamage, lengthOf, list, PAGE, refuse, storeFor, storeWith, type TapesError } from "./sessions.ts"

type Searched = EntryOf<"message" | "anchor">

/** The options of `Tapes.search`. */
export interface SearchOptions {
  readonly namespace: string
  /** The one session to search. The default is every session of the namespace. */
  readonly session?: string | undefined
  /** The most hits to return. The default is 20. */
  readonly limit?: number | undefined
  /** Chooses which entries may be hits. Those that it rejects do not count towards the limit. */
  readonly filter?: ((entry: Searched, session: string) => boolean) | undefined
}

/** An entry that `Tapes.search` found, with its session and a snippet. */
export interface Hit {
  readonly session: string
  readonly entry: Searched
  /** The text around the match, with each run of white space as one space. */
  readonly snippet: string
}

const [BEFORE, SNIPPET] = [60, 240]

const snippetOf = (text: string, index: number) => {
  const start = clip(text, Math.max(0, index - BEFORE)).length
  const shown = clip(text.slice(start), SNIPPET)
  return `${start > 0 ? "…" : ""}${shown.replace(/\s+/g, " ")}${start + shown.length < text.length ? "…" : ""}`
}

/** The forms of each of its words, in order. */
type Phrase = ReadonlyArray<ReadonlyArray<string>>

/** Where the first phrase starts, if the text has every one. */
const matchIn = (text: string, phrases: ReadonlyArray<Phrase>) => {
  const words = wordsIn(text)
  const find = (phrase: Phrase) =>
    words.find((_, start) => phrase.every((forms, offset) => forms.includes(words[start + offset]?.word ?? "")))
  return phrases.every(find) ? find(phrases[0] ?? [])?.index : undefined
}

/** Each form costs a look-up, and a few long words narrow the candidates enough. */
const MOST_INFLECTED = 3

/** Reading this many entries is cheaper than looking up another word, which may be in every message. */
const FEW_CANDIDATES = 16

type LookUps = Array<Arr.NonEmptyArray<string>>

/** The look-ups for a query, in groups. An entry that matches is found by at least one look-up of every group. */
const lookUpsFor = (words: Arr.NonEmptyArray<string>): Array<LookUps> => {
  const exact = words.filter((word) => formsOf(word).length === 1)
  const inflected = words.filter((word) => formsOf(word).length > 1).sort((a, b) => b.length - a.length)
  if (inflected.length === 0) return [[words]]
  return inflected.slice(0, MOST_INFLECTED).map((word) => formsOf(word).map((form) => [form, ...exact]))
}

/** What to read of a tape, from its end: all of it, or what the index proposes and what may hide that. */
const planner = Effect.fnUntraced(function* (
  { search }: Store,
  words: Arr.NonEmptyArray<string>,
  { namespace, session }: SearchOptions
) {
  if (search === undefined) {
    return (_session: string, length: number) =>
      Arr.makeBy(Math.ceil(length / PAGE), (page) => ({ from: page * PAGE, limit: PAGE })).reverse()
  }
  const lookUp = (group: LookUps) =>
    Effect.map(
      Effect.forEach(group, (all) => search(namespace, all, session)),
      Arr.flatten
    )
  const keyOf = (found: { readonly session: string; readonly position: number }) => `${found.position} ${found.session}`
  const [first, ...others] = lookUpsFor(words)
  let candidates = yield* lookUp(first!)
  for (const group of others) {
    if (candidates.length <= FEW_CANDIDATES) break
    const keys = new Set((yield* lookUp(group)).map(keyOf))
    candidates = candidates.filter((each) => keys.has(keyOf(each)))
  }
  const positions = new Map<string, Set<number>>()
  for (const found of candidates) {
    positions.set(found.session, (positions.get(found.session) ?? new Set<number>()).add(found.position))
  }
  for (const found of yield* search(namespace, [HIDING], session)) positions.get(found.session)?.add(found.position)
  return (name: string) => [...(positions.get(name) ?? [])].sort((a, b) => b - a).map((from) => ({ from, limit: 1 }))
})

const extentOf = Effect.fnUntraced(function* (id: TapeId) {
  return { session: id.session, length: yield* lengthOf(yield* storeWith(id), id) }
})

/**
 * Finds the messages and summaries that have every word of the query and are not hidden. The latest session comes
 * first, and within a session the latest entry.
 *
 * @example
 * const hits = yield* Tapes.search("refund order", { namespace: "default", limit: 5 })
 */
export const search = Effect.fnUntraced(function* (
  query: string,
  options: SearchOptions
): Effect.fn.Return<Array<Hit>, TapesError, TapeStore> {
  const { namespace, session: only, limit = 20, filter } = options
  if (!(limit >= 1)) return yield* refuse(`A search's limit must be 1 or more, not ${limit}.`)
  const store = yield* storeFor(namespace)
  const tapes = only === undefined ? yield* list(namespace) : [yield* extentOf({ namespace, session: only })]

  const terms = [...new Set(query.normalize().split(/\s+/))]
    .map((term) => wordsIn(term).map(({ word }) => word))
    .filter((term) => term.length > 0)
  const phrases = terms.map((term) => term.map(formsOf))
  const words = [...new Set(terms.flat())]
  if (!Arr.isArrayNonEmpty(words)) return []

  const readsOf = yield* planner(store, words, options)
  const hits: Array<Hit> = []
  const look = Effect.fnUntraced(function* (session: string, length: number) {
    const id = { namespace, session }
    const hidden = new Set<number>()
    for (const range of readsOf(session, length)) {
      for (const entry of (yield* readDecoded(store, id, range)).reverse()) {
        if (entry.kind === "hidden") hidden.add(entry.target)
        if ((entry.kind !== "message" && entry.kind !== "anchor") || hidden.has(entry.position)) continue
        const text = searchedText(entry)
        const index = matchIn(text, phrases)
        if (index === undefined || filter?.(entry, session) === false) continue
        const [whole] = yield* loadAttachments(store, id, [entry])
        if (hits.push({ session, entry: whole as typeof entry, snippet: snippetOf(text, index) }) >= limit) return
      }
    }
  })
  for (const { session, length } of tapes) {
    if (hits.length >= limit) break
    yield* Effect.catchIf(
      look(session, length),
      (error) => only === undefined && isDamage(error),
      ({ message }) => Effect.logWarning(`The search passed over the session "${session}". ${message}`)
    )
  }
  return hits
})
