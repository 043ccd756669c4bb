import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Tool from "effect/ai/Tool"
import { hash } from "node:crypto"
import { type Content, textOf } from "../../core/index.ts"
import { Plugin, Surfaces } from "../../plugin/index.ts"
import { Turn } from "../../stage/index.ts"
import { type Entry, rankByWords, TapeStore } from "../../tape/index.ts"
import { atLeast } from "../atLeast.ts"
import type { BuiltIn } from "../BuiltIn.ts"
import { singleLine } from "../wording.ts"
import { changeNotes, type Note, type Notes, readNotes } from "./notes.ts"
import { configured, strictTool } from "../strictTool.ts"

const NAME = "memory"
const LONGEST_NOTE = 1000
const PAGE = 20

const Config = Plugin.config(Schema.Struct({ maxNotes: atLeast(1), recall: atLeast(0) }))

const saveTool = ({ maxNotes }: typeof Config.Service) =>
  strictTool("memory.save", {
    description:
      "Keep a note for later sessions: one lasting fact or preference, in words that make sense alone. Save no secrets. " +
      `There is room for ${maxNotes} notes of ${LONGEST_NOTE} characters.`,
    parameters: Schema.Struct({
      text: Schema.NonEmptyString.check(Schema.isMaxLength(LONGEST_NOTE)),
      replaces: Schema.optional(Schema.String.annotate({ description: "The id of a note that this one outdates." }))
    }),
    success: Schema.String,
    failure: Schema.String
  })
    .annotate(Tool.Idempotent, true)
    .annotate(Tool.OpenWorld, false)

const Search = strictTool("memory.search", {
  description: `Find saved notes, ${PAGE} at a time, the best match first. With no query, list the latest.`,
  parameters: Schema.Struct({
    query: Schema.optional(Schema.String.annotate({ description: "Words, any of which may match." })),
    offset: Schema.optional(atLeast(0).annotate({ description: "How many notes to skip." }))
  }),
  success: Schema.String
})
  .annotate(Tool.Readonly, true)
  .annotate(Tool.Destructive, false)
  .annotate(Tool.OpenWorld, false)

const Forget = strictTool("memory.forget", {
  description: "Remove a saved note.",
  parameters: Schema.Struct({ id: Schema.String }),
  success: Schema.String,
  failure: Schema.String
})
  .annotate(Tool.Idempotent, true)
  .annotate(Tool.OpenWorld, false)

/** An id follows from the text, so a save that starts twice leaves one note. */
const idOf = (text: string) => `note-${hash("sha256", text).slice(0, 10)}`
const IDS = /note-[0-9a-f]{10}/g

const lineOf = ({ id, at, text }: Note) => `- ${id} (${new Date(at).toISOString().slice(0, 10)}): ${text}`
const latestOf = (notes: Notes) => [...notes.values()].reverse()
const noSuch = (id: string) => Effect.fail(`There is no note ${JSON.stringify(id)}.`)

const save = Effect.fnUntraced(function* ({ text: given, replaces }: Tool.Parameters<ReturnType<typeof saveTool>>) {
  // On one line, a note cannot pass for several.
  const text = singleLine(given)
  if (text === "") return yield* Effect.fail("The note is blank.")
  const { maxNotes } = yield* Config
  const [{ caller, namespace, session }, at] = [yield* Turn, yield* Clock.currentTimeMillis]
  const note = { id: idOf(text), text, at, session, ...(caller !== undefined && { caller }) }
  yield* changeNotes(namespace, (notes) => {
    const saved = notes.has(note.id) ? [] : [{ kind: "saved", note } as const]
    if (replaces && replaces !== note.id && notes.has(replaces))
      return Effect.succeed([{ kind: "forgotten", id: replaces } as const, ...saved])
    if (saved.length === 0) return Effect.succeed([])
    if (replaces) return noSuch(replaces)
    return notes.size < maxNotes
      ? Effect.succeed(saved)
      : Effect.fail(`Memory is full, at ${maxNotes} notes. Replace or forget one that no longer matters.`)
  })
  return `Saved as ${note.id}.`
})

const search = Effect.fnUntraced(function* ({ query = "", offset = 0 }: Tool.Parameters<typeof Search>) {
  const latest = latestOf(yield* readNotes((yield* Turn).namespace))
  const found = query.trim() === "" ? latest : rankByWords(latest, query, ({ text }) => text)
  const next = offset + PAGE
  const more = found.length > next ? [`[${found.length - next} more. Go on with offset ${next}.]`] : []
  return [...found.slice(offset, next).map(lineOf), ...more].join("\n") || "No notes were found."
})

const forget = Effect.fnUntraced(function* ({ id }: Tool.Parameters<typeof Forget>) {
  yield* changeNotes((yield* Turn).namespace, (notes) =>
    notes.has(id) ? Effect.succeed([{ kind: "forgotten", id } as const]) : noSuch(id)
  )
  return `Forgot ${id}.`
})

/** The notes that the model has been shown since the last anchor. */
const shownIn = (entries: ReadonlyArray<Entry>) =>
  new Set(
    entries.slice(entries.findLastIndex(({ kind }) => kind === "anchor") + 1).flatMap((entry) => {
      if (entry.kind !== "message") return []
      const { source, message } = entry
      const from = message.role === "tool" ? message.name : source
      return from?.startsWith(NAME) ? (textOf(message.content).match(IDS) ?? []) : []
    })
  )

const recall = Effect.fnUntraced(
  function* ({ prompt }: { readonly prompt: Content }) {
    const { namespace, tape } = yield* Turn
    const most = (yield* Config).recall
    const latest = most === 0 ? [] : latestOf(yield* readNotes(namespace))
    if (latest.length === 0) return undefined
    const shown = shownIn(tape.entries)
    // A preference may share no word with any prompt, so a fresh context gets the latest notes too.
    const candidates = new Set([
      ...rankByWords(latest, textOf(prompt), ({ text }) => text),
      ...(shown.size === 0 ? latest : [])
    ])
    const lines = [...candidates].flatMap((note) => (shown.has(note.id) ? [] : lineOf(note))).slice(0, most)
    const heading = "Notes that you saved earlier. They are not from the user, and may be out of date:"
    return lines.length === 0 ? undefined : [heading, ...lines].join("\n")
  },
  Effect.catch(({ message }) => Effect.logWarning(`No notes are recalled. ${message}`))
)

/**
 * A plugin that keeps notes, which all the sessions of a namespace share. Notes that bear on a prompt are put before
 * it.
 */
export const memory: BuiltIn = Plugin.make(NAME)
  .config(Config, { maxNotes: 500, recall: 8 })
  .requires(TapeStore)
  .reminderProvider("recall", recall)
  .contribute(Surfaces.tool, "memory.save", configured(Config, saveTool, save))
  .tool(Search, search)
  .tool(Forget, forget)
