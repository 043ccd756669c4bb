/** What the commands that only read tapes do. */
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { counted } from "../../builtin/wording.ts"
import { callerNamed } from "../../tape/operations/listing.ts"
import { isDamage } from "../../tape/operations/sessions.ts"
import { withAttachments } from "../../tape/Tape.ts"
import * as Tapes from "../../tape/Tapes.ts"
import { type TapeId, TapeStore } from "../../tape/TapeStore.ts"
import { titleOf } from "../opening.ts"
import { entryRenderer, timeOf } from "../render/entry.ts"
import { table } from "../render/table.ts"
import { jsonLine, oneLine } from "../render/text.ts"
import type { Flags, Settings } from "../config/settings.ts"
import { aside, print } from "../terminal.ts"
import { type OnSession, onSession, onTapes, orNone, report } from "./inStore.ts"

const callerText = ({ caller = "" }: Tapes.Listed) => (typeof caller === "string" ? caller : JSON.stringify(caller))

export const list = ({ caller, ...only }: Tapes.ListOptions & { readonly caller: string | undefined }, flags: Flags) =>
  onTapes(
    flags,
    "read",
    Effect.fnUntraced(function* ({ json, workspace }) {
      const listed = yield* Tapes.list(workspace, {
        ...only,
        caller: caller === undefined ? caller : callerNamed(caller)
      })
      const tapes = yield* Effect.forEach(listed, (it) =>
        Effect.map(titleOf({ namespace: workspace, session: it.session }), (title) => ({ ...it, title }))
      )
      if (json) return yield* print(tapes.map(jsonLine).join(""))
      const such = (caller ?? only.parent ?? only.limit) === undefined && !only.offset ? "" : "such "
      if (tapes.length === 0) return yield* aside(`The workspace ${oneLine(workspace)} has no ${such}sessions.\n`)
      const rows = tapes.map((it) => [
        it.session,
        `${it.length}`,
        timeOf(it.updatedAt),
        callerText(it),
        it.parent ?? "",
        it.title
      ])
      const columns = rows.some((row) => row[3] || row[4]) ? 5 : 3
      const all = [["SESSION", "ENTRIES", "UPDATED", "CALLER", "PARENT", "TITLE"], ...rows]
      yield* print(table(all.map((row) => row.toSpliced(columns, 5 - columns))))
    })
  ).pipe(orNone)

/** A tape of any length is printed this many entries at a time. */
const PAGE = 1000

export const show = (input: OnSession) =>
  onSession(
    input,
    "read",
    Effect.fnUntraced(function* (tape, { json }) {
      const [store, renderEntry] = [yield* TapeStore, entryRenderer()]
      for (let from = 0; ; from += PAGE) {
        // As stored, a page also holds the entries of kinds that this release does not know.
        const stored = yield* store.read(tape, { from, limit: PAGE })
        const lines = json
          ? (yield* Effect.forEach(stored, (entry) => withAttachments(store, tape, entry))).map(jsonLine)
          : (yield* Tapes.read(tape, { from, limit: PAGE })).map(renderEntry)
        yield* print(lines.join(""))
        if (stored.length < PAGE) return
      }
    })
  )

const renderHit = ({ entry, session, snippet }: Tapes.Hit) => [
  session,
  `${entry.position}`,
  entry.kind === "anchor" ? "anchor" : entry.message.role,
  snippet
]

export const search = (query: string, { limit, session }: Omit<Tapes.SearchOptions, "namespace">, flags: Flags) =>
  onTapes(
    flags,
    "read",
    Effect.fnUntraced(function* ({ json, workspace }) {
      const hits = yield* Tapes.search(query, { namespace: workspace, session, limit })
      if (json) return yield* print(hits.map(jsonLine).join(""))
      if (hits.length === 0) return yield* aside("Nothing has all of those words.\n")
      yield* print(table(hits.map(renderHit)))
      if (hits.length === limit) yield* aside("There may be more. Raise --limit to see them.\n")
    })
  ).pipe(orNone)

export const follow = (input: OnSession & { readonly from: number }) =>
  onSession(input, "read", (tape, { json }) => {
    const renderEntry = entryRenderer()
    return Stream.runForEach(Tapes.follow(tape, { from: input.from }), (seen) => {
      if (seen.kind === "entry") return print(json ? jsonLine(seen.entry) : renderEntry(seen.entry))
      return json ? print(jsonLine(seen)) : aside("The session was reset or deleted. Waiting for its next turn.\n")
    })
  })

class Unsound extends Data.TaggedError("Unsound")<{ readonly message: string }> {}

/** Prints what is wrong with one tape, and gives whether anything is. Damage hides no other session's faults. */
const check = (tape: TapeId, settings: Settings) => {
  const { session } = tape
  const printed = Effect.fnUntraced(function* ({
    length,
    violations
  }: Effect.Success<ReturnType<typeof Tapes.verify>>) {
    const verdict = violations.length === 0 ? "sound" : counted(violations.length, "violation")
    yield* report(settings, { session, length, violations }, `${session}: ${counted(length, "entry")}, ${verdict}`)
    const rows = violations.map(({ law, message, position }) => [`entry ${position}`, `law ${law}`, message])
    if (!settings.json) yield* print(table(rows))
    return violations.length > 0
  })
  return Tapes.verify(tape).pipe(
    Effect.flatMap(printed),
    Effect.catchIf(isDamage, ({ message }) =>
      Effect.as(report(settings, { session, error: message }, `${session}: ${message}`), true)
    )
  )
}

export const verify = (session: string | undefined, flags: Flags) =>
  onTapes(
    flags,
    "read",
    Effect.fnUntraced(function* (settings) {
      const namespace = settings.workspace
      const tapes = session === undefined ? yield* Tapes.list(namespace) : [{ session }]
      if (tapes.length === 0) yield* aside(`The workspace ${oneLine(namespace)} has no sessions.\n`)
      const unsound = yield* Effect.filter(tapes, ({ session }) => check({ namespace, session }, settings))
      if (unsound.length === 0) return
      return yield* new Unsound({
        message: `${unsound.length} of ${counted(tapes.length, "session")} failed the check.`
      })
    })
  )
