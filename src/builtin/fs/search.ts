/** Finding files by name, and lines by content. An answer says what it left out. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Glob from "effect/Glob"
import * as Stream from "effect/Stream"
import { basename, isAbsolute } from "node:path"
import { expandHome } from "../paths.ts"
import { type FileError, refuse } from "./FileError.ts"
import { LARGEST_TEXT, MEBI, PAGE_ENTRIES, PAGE_LINES, PAGE_MATCHES, SEARCH_SECONDS } from "./limits.ts"
import { makeMatcher, type Match } from "./matcher.ts"
import { type Entry, walk } from "./walk.ts"
import { readStart, requireFile, Workspace } from "./Workspace.ts"

interface Request {
  readonly pattern: string
  readonly path?: string | undefined
  readonly ignored?: boolean | undefined
}

type IsWanted = (way: string) => boolean

/** After `!`, a pattern says which files to leave out. `anywhere` lets one with no `/` match at every depth. */
const globOf = (given: string, { anywhere = false } = {}): Effect.Effect<IsWanted, FileError> => {
  const pattern = given.replace(/^!/, "")
  if (isAbsolute(expandHome(pattern)) || pattern.split("/").includes(".."))
    return Effect.fail(refuse(given, 'must be relative, with no "..". Give the directory as path.'))
  const glob = Glob.make(anywhere && !pattern.includes("/") ? `**/${pattern}` : pattern, { dot: true })
  return Effect.succeed((way) => Glob.match(glob, way) !== given.startsWith("!"))
}

/** What the two searches share: a start, a deadline, and an account of what was passed over. */
const begin = Effect.fnUntraced(function* ({ ignored = false, path = "." }: Request) {
  const { locate, nameOf } = yield* Workspace
  const start = yield* locate(path)
  const clock = yield* Clock.Clock
  const deadline = clock.currentTimeMillisUnsafe() + SEARCH_SECONDS * 1000
  let isLate = false
  const isOver = () => (isLate ||= clock.currentTimeMillisUnsafe() > deadline)
  const skipped: Array<string> = []
  const skip = (real: string, why: string) => void skipped.push(`${nameOf(real)} (${why})`)

  const report = (found: ReadonlyArray<string>, most: number, none: string) => {
    const more = skipped.length > 5 ? `, and ${skipped.length - 5} more` : ""
    const notes = [
      found.length === 0 && `${none}${ignored ? "" : " Files that Git ignores were left out."}`,
      found.length > most && `These are the first ${most}. Narrow the pattern or the path to see the rest.`,
      isLate && `The search was stopped after ${SEARCH_SECONDS} seconds. Narrow the path.`,
      skipped.length > 0 && `Not searched: ${skipped.sort().slice(0, 5).join(", ")}${more}.`
    ]
    return [...found.slice(0, most), ...notes.filter(Boolean).map((note) => `[${note}]`)].join("\n")
  }
  const matching = (isWanted: IsWanted) =>
    walk(start, { ignored, isOver, onUnreadable: (real) => skip(real, "unreadable") }).pipe(
      Stream.rechunk(16),
      Stream.takeWhile(() => !isOver()),
      Stream.filter(({ way }) => isWanted(way))
    )
  return { start, nameOf, matching, isOver, skip, report }
})

export const glob = Effect.fnUntraced(function* (request: Request) {
  const { matching, nameOf, report, start } = yield* begin(request)
  if (start.info.type !== "Directory") return yield* refuse(start.path, "is not a directory.")
  const found = yield* Stream.runCollect(Stream.take(matching(yield* globOf(request.pattern)), PAGE_ENTRIES + 1))
  const hint = request.pattern.includes("**") ? "" : " Start the pattern with **/ to look at every depth."
  return report(
    found.map(({ real }) => nameOf(real)),
    PAGE_ENTRIES,
    `No file matches.${hint}`
  )
})

interface Grep extends Request {
  readonly glob?: string | undefined
  readonly ignoreCase?: boolean | undefined
  readonly context?: number | undefined
}

/** Unicode mode gives `\p{L}` and whole characters, but refuses needless escapes such as `\-`, which people write. */
const compile = ({ ignoreCase, pattern }: Grep) => {
  const withFlags = (flags: string) =>
    Effect.try({
      try: () => new RegExp(pattern, flags + (ignoreCase ? "i" : "")),
      catch: (cause) => refuse(pattern, `is not a JavaScript regular expression: ${String(cause).split(": ").at(-1)}.`)
    })
  return Effect.catch(withFlags("u"), () => withFlags(""))
}

/** Each match as grep prints it. With context, `--` stands between lines that are not neighbours. */
const printed = (name: string, matches: ReadonlyArray<Match>, hasContext: boolean) =>
  matches.map((lines, nth) => {
    const isApart = hasContext && matches[nth - 1]?.at(-1)?.[0] !== lines[0]![0] - 1
    const rows = lines.map(([line, text, isMatch]) => [name, line, text].join(isMatch ? ":" : "-"))
    return (isApart ? "--\n" : "") + rows.join("\n")
  })

export const grep = Effect.fnUntraced(function* (request: Grep) {
  const pattern = yield* compile(request)
  const { isOver, matching, nameOf, report, skip, start } = yield* begin(request)
  const { files, info, real } = start
  const isOneFile = info.type !== "Directory"
  if (isOneFile) yield* requireFile(start)
  const entries = isOneFile
    ? Stream.succeed<Entry>({ real, way: basename(real), type: "File" })
    : matching(yield* globOf(request.glob || "*", { anywhere: true }))

  const textOf = Effect.fnUntraced(
    function* ({ real }: Entry) {
      const { size, type } = yield* files.lstat(real)
      if (type !== "File") return undefined
      if (Number(size) > LARGEST_TEXT) return skip(real, `over ${LARGEST_TEXT / MEBI} MiB`)
      const bytes = yield* readStart(files, real, Number(size))
      if (!bytes.includes(0)) return { real, text: new TextDecoder().decode(bytes) }
      return isOneFile ? skip(real, "binary or UTF-16") : undefined
    },
    (reading, { real }) => Effect.orElseSucceed(reading, () => skip(real, "unreadable"))
  )

  const { noteRead } = yield* Workspace
  const { context = 0 } = request
  const most = Math.min(PAGE_MATCHES, Math.floor(PAGE_LINES / (2 * context + 1)))
  const match = yield* makeMatcher(pattern, most + 1, context)
  const found = yield* entries.pipe(
    Stream.mapEffect(textOf, { concurrency: 8 }),
    Stream.filter((file) => file !== undefined),
    Stream.takeWhile(() => !isOver()),
    Stream.mapEffect(({ real, text }) =>
      match(text).pipe(
        Effect.tap((lines) => (lines.length > 0 ? noteRead(real, isOneFile ? start.path : real) : Effect.void)),
        Effect.map((matches) => printed(nameOf(real), matches, context > 0))
      )
    ),
    Stream.flattenIterable,
    Stream.take(most + 1),
    Stream.runCollect
  )
  return report(found, most, "No line matches.").replace(/^--\n/, "")
}, Effect.scoped)
