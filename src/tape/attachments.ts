/**
 * The data of an image or a file is stored once, in a sidecar that is named after its hash. A stored entry has that
 * name in place of the data, and readers put the data back.
 */
import type * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import { hash } from "node:crypto"
import { StoreError } from "../core/Errors.ts"
import { frozen } from "../core/data/frozen.ts"
import type { Content, FilePart, ImagePart, Message } from "../core/Message.ts"
import type { Entry } from "./Entry.ts"
import { acquireSibling, sidecarId, type Store } from "./siblings.ts"
import { checkSidecar } from "./Sidecar.ts"
import { tapeName } from "./store/storeRules.ts"
import type { Lease, TapeId } from "./TapeStore.ts"

type Attachment = ImagePart | FilePart

/** Neither base64 nor an `http(s)` URL starts so. */
export const PREFIX = "attachment:"

/** Data of up to this many characters stays in its entry, where it costs less than a sidecar would. */
const LONGEST_INLINE = 1024

/** Whether a part's stored data, or a sidecar's name, is a reference to an attachment. */
export const isReference = (text: string) => text.startsWith(PREFIX)

/** A copy of an entry with each content in it changed. */
export const mapContents = (entry: Entry, change: (content: Content) => Content): Entry => {
  const within = <A extends { readonly content: Content }>(holder: A): A => ({
    ...holder,
    content: change(holder.content)
  })
  const inMessage = (message: Message): Message =>
    message.role === "assistant"
      ? { ...message, basis: message.basis && { ...message.basis, reminders: message.basis.reminders?.map(change) } }
      : within(message)
  switch (entry.kind) {
    case "message":
      return { ...entry, message: inMessage(entry.message) }
    case "tool_finished":
      return within(entry)
    case "residents":
      return { ...entry, contents: entry.contents.map(within) }
    case "anchor":
      return { ...entry, request: entry.request && within(entry.request) }
    case "model_call": {
      if (entry.rewrite?.messages === undefined) return entry
      const messages = entry.rewrite.messages.map((run) => ("role" in run ? inMessage(run) : run))
      return { ...entry, rewrite: { ...entry.rewrite, messages } }
    }
    default:
      return entry
  }
}

const attachmentsIn = (entries: ReadonlyArray<Entry>, isWanted: (data: string) => boolean) => {
  const found: Array<{ readonly entry: Entry; readonly part: Attachment }> = []
  for (const entry of entries) {
    mapContents(entry, (content) => {
      if (typeof content === "string") return content
      for (const part of content) if (part.type !== "text" && isWanted(part.data)) found.push({ entry, part })
      return content
    })
  }
  return found
}

/** Gives each wanted attachment the data that `exchange` makes for it. That is asked once for equal data. */
const replaceAttachmentData = (
  entries: ReadonlyArray<Entry>,
  isWanted: (data: string) => boolean,
  exchange: (part: Attachment, entry: Entry) => Effect.Effect<string, StoreError>
): Effect.Effect<ReadonlyArray<Entry>, StoreError> => {
  const found = attachmentsIn(entries, isWanted)
  if (found.length === 0) return Effect.succeed(entries)
  return Effect.gen(function* () {
    const made = new Map<string, string>()
    for (const { entry, part } of found) if (!made.has(part.data)) made.set(part.data, yield* exchange(part, entry))
    const changed = new Set(found.map(({ entry }) => entry))
    const change = (content: Content) =>
      typeof content === "string"
        ? content
        : content.map((part) => (part.type === "text" ? part : { ...part, data: made.get(part.data) ?? part.data }))
    return entries.map((entry) => (changed.has(entry) ? frozen(mapContents(entry, change)) : entry))
  })
}

/** Data that only looks like a reference is stored too, so that it is never taken for one. */
const isStoredApart = (data: string) => data.length > LONGEST_INLINE || isReference(data)

/** Stores the attachments of a commit that the session does not have yet, and gives the entries to commit. */
export const storeAttachments = (store: Store, held: Lease, entries: Arr.NonEmptyReadonlyArray<Entry>) =>
  replaceAttachmentData(
    entries,
    isStoredApart,
    Effect.fnUntraced(function* ({ data, mediaType }, { at }) {
      const id = PREFIX + hash("sha256", data)
      const lease = yield* acquireSibling(store, held, sidecarId(held.tape, id))
      // Redaction passes over a record that has a `mediaType`.
      const record = { position: 0, at, kind: "sidecar", id, before: entries[0].position, mediaType, data }
      if (lease.length === 0) yield* store.append(lease, [record])
      return id
    }, Effect.scoped)
  ) as Effect.Effect<Arr.NonEmptyReadonlyArray<Entry>, StoreError> // There are as many as were given.

/** Stored entries, with the data of their attachments in place of the references. */
export const loadAttachments = (store: Store, id: TapeId, entries: ReadonlyArray<Entry>) =>
  replaceAttachmentData(
    entries,
    isReference,
    Effect.fnUntraced(function* ({ data: name }, { position }) {
      const [stored] = yield* store.read(sidecarId(id, name), { limit: 1 })
      const data = stored && (yield* checkSidecar(name, stored)).data
      if (typeof data === "string") return data
      const message = `Entry ${position} of ${tapeName(id)} has an attachment, and the store lacks its sidecar "${name}". Restore the session from a backup, or fork it at an earlier turn.`
      return yield* new StoreError({ reason: "corrupt", message })
    })
  ) as Effect.Effect<Array<Entry>, StoreError> // Every caller gives an array of its own.
