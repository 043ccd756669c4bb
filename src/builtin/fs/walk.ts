/** The files under a directory, in order, less those that Git ignores. It follows no link. */
import * as Effect from "effect/Effect"
import type { DirectoryEntry } from "effect/FileSystem"
import * as IgnoreFile from "effect/IgnoreFile"
import * as Order from "effect/Order"
import * as PathFilter from "effect/PathFilter"
import * as Stream from "effect/Stream"
import { join, relative, sep } from "node:path"
import { isLoginFile } from "../secretFiles.ts"
import { onDisk } from "./FileError.ts"
import { MEBI } from "./limits.ts"
import { closedIn } from "./outside.ts"
import { type Found, readStart, Workspace } from "./Workspace.ts"

export interface Entry {
  readonly real: string
  /** From where the walk starts, with `/` between names. */
  readonly way: string
  readonly type: DirectoryEntry["type"]
}

export interface Walking {
  readonly ignored: boolean
  /** Asked at each directory. */
  readonly isOver: () => boolean
  readonly onUnreadable: (real: string) => void
}

const byName = Order.mapInput(Order.String, ({ name }: DirectoryEntry) => name)
const under = (scope: string, name: string) => (scope === "" ? name : `${scope}/${name}`)

/** A file that cannot be read has no rules. Nor has a link, as in Git. */
const rulesIn = Effect.fnUntraced(
  function* ({ files }: Found, real: string, scope: string) {
    const { size, type } = yield* files.lstat(real)
    if (type !== "File") return PathFilter.empty
    const bytes = yield* readStart(files, real, Math.min(Number(size), MEBI))
    return IgnoreFile.gitignore(new TextDecoder().decode(bytes), { scope })
  },
  Effect.orElseSucceed(() => PathFilter.empty)
)

/** The rules of the directories above the start. Whoever names an ignored directory wants to see into it. */
const rulesAbove = Effect.fnUntraced(function* (start: Found, names: ReadonlyArray<string>) {
  let rules = yield* Workspace.use(({ place }) => place(join(start.root, ".git", "info", "exclude"))).pipe(
    Effect.flatMap(({ real }) => rulesIn(start, real, "")),
    Effect.orElseSucceed(() => PathFilter.empty)
  )
  for (const depth of names.keys()) {
    const scope = names.slice(0, depth).join("/")
    rules = PathFilter.concat(rules, yield* rulesIn(start, join(start.root, scope, ".gitignore"), scope))
  }
  return names.length > 0 && PathFilter.excludes(rules, names.join("/"), { directory: true }) ? PathFilter.empty : rules
})

export const walk = Effect.fnUntraced(function* (start: Found, { ignored, isOver, onUnreadable }: Walking) {
  const names = relative(start.root, start.real).split(sep).filter(Boolean)
  const top = names.join("/")
  const isClosed = start.isOutside ? yield* closedIn(start.files) : () => false

  const entriesOf = Effect.fnUntraced(function* (real: string, way: string, inherited: PathFilter.PathFilter) {
    const all = yield* start.files.readDirectoryEntries(real)
    const scope = way === "" ? top : under(top, way)
    const hasRules = !ignored && all.some(({ name }) => name === ".gitignore")
    const rules = hasRules
      ? PathFilter.concat(inherited, yield* rulesIn(start, join(real, ".gitignore"), scope))
      : inherited
    return all
      .filter(({ name }) => name !== ".git" && !isLoginFile(name) && !isClosed(join(real, name)))
      .filter(({ name, type }) => !PathFilter.excludes(rules, under(scope, name), { directory: type === "Directory" }))
      .sort(byName)
      .map(({ name, type }) => ({ real: join(real, name), way: under(way, name), type, rules }))
  })

  const rules = ignored ? PathFilter.empty : yield* rulesAbove(start, names)
  // A stack: the entry to visit next is at its end.
  const waiting = (yield* onDisk(start.path, entriesOf(start.real, "", rules))).reverse()

  const nextFiles = Effect.fnUntraced(function* () {
    const found: Array<Entry> = []
    while (found.length === 0 && waiting.length > 0 && !isOver()) {
      while (waiting.length > 0 && waiting.at(-1)!.type !== "Directory") found.push(waiting.pop()!)
      if (found.length > 0) break
      const { real, rules, way } = waiting.pop()!
      const inside = yield* Effect.orElseSucceed(entriesOf(real, way, rules), () => (onUnreadable(real), []))
      for (const entry of inside.toReversed()) waiting.push(entry)
    }
    return found
  })
  return Stream.fromEffectRepeat(nextFiles()).pipe(
    Stream.takeWhile((found) => found.length > 0),
    Stream.flattenIterable
  )
}, Stream.unwrap)
