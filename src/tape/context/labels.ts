/** The record of the private and untrusted data that a session has read. It only ever grows. */
import * as Effect from "effect/Effect"
import { clip } from "../../core/text/clip.ts"
import type { Entry, EntryOf } from "../Entry.ts"
import { readHeld } from "../Tape.ts"
import type { TapeId, TapeStore } from "../TapeStore.ts"

type Label = Pick<EntryOf<"labelled">, "kind" | "label" | "source">

/** A session remembers this many sources of each kind. One is enough for a guard, and the rest are for its message. */
const MOST_SOURCES = 8

export const labelsIn = (entries: ReadonlyArray<Entry>) => entries.filter((entry) => entry.kind === "labelled")

/** Those of `labels` that add something to `known`. */
export const newLabels = (known: ReadonlyArray<Label>, labels: ReadonlyArray<Label>): Array<Label> => {
  const all = [...known]
  for (const { kind, label, source } of labels) {
    const alike = all.filter((each) => each.label === label)
    const hasRoom = label === "child" || alike.length < MOST_SOURCES
    if (hasRoom && !alike.some((each) => each.source === source)) all.push({ kind, label, source })
  }
  return all.slice(known.length)
}

type Read = { readonly [Key in "readsPrivate" | "readsUntrusted"]?: boolean | string | undefined }

/** What a call to `tool` adds to a tape. */
export const labelsFor = (entries: ReadonlyArray<Entry>, { readsPrivate, readsUntrusted }: Read, tool: string) => {
  const labelled = (label: Label["label"], given: boolean | string = false): Array<Label> =>
    given === false ? [] : [{ kind: "labelled", label, source: clip(typeof given === "string" ? given : tool, 200) }]
  const labels = [...labelled("private", readsPrivate), ...labelled("untrusted", readsUntrusted)]
  return labels.length > 0 ? newLabels(labelsIn(entries), labels) : labels
}

/** A session's labels, with those of its children in the background in place of the entries that point to them. */
export const readThrough = Effect.fnUntraced(function* (
  store: TapeStore["Service"],
  { namespace }: TapeId,
  entries: ReadonlyArray<Entry>
) {
  const found: Array<Label> = newLabels([], labelsIn(entries))
  // The list grows as it is read.
  for (const { label, source: session } of found)
    if (label === "child") found.push(...newLabels(found, labelsIn(yield* readHeld(store, { namespace, session }))))
  return found.filter(({ label }) => label !== "child")
})
