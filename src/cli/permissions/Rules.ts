/**
 * The rules that a person has added by answering "always". Each is a file in the home, so no repository can bring one,
 * and several commands can add and remove them with no lock.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { FileSystem } from "effect/FileSystem"
import * as Schema from "effect/Schema"
import { hash, randomUUID } from "node:crypto"
import { join } from "node:path"
import { RULE_ENDING } from "../../builtin/secretFiles.ts"
import { TapeStore } from "../../tape/TapeStore.ts"
import type { Settings } from "../config/settings.ts"

/** With no `session`, it is the workspace's. `began` tells a session from an earlier one that had its id. */
export const Saved = Schema.Struct({
  rule: Schema.String,
  session: Schema.optional(Schema.String),
  began: Schema.optional(Schema.Finite)
})
export type Saved = typeof Saved.Type

const decode = Schema.decodeUnknownEffect(Schema.fromJsonString(Saved))

const hashOf = (...parts: ReadonlyArray<unknown>) => hash("sha256", JSON.stringify(parts)).slice(0, 32)

/** A store that keeps no session has its sessions' rules in memory too. */
export const makeRules = Effect.fnUntraced(function* (settings: Settings, isDurable: boolean) {
  const { home, workspace } = settings
  const files = yield* FileSystem
  const folder = join(home, "permissions", hashOf(workspace))
  const pathOf = ({ began, rule, session }: Saved) => join(folder, hashOf(rule, session, began) + RULE_ENDING)
  const unsaved = new Map<string, Saved>()

  /** What a rule of this session has, besides its text. */
  const scopeOf = Effect.fnUntraced(function* (session: string) {
    const [first] = yield* (yield* TapeStore).read({ namespace: workspace, session }, { limit: 1 })
    return { session, began: first?.at }
  })

  /** A damaged file allows nothing. */
  const read = (path: string) =>
    files.readFileString(path).pipe(
      Effect.flatMap(decode),
      Effect.filterOrFail((saved) => pathOf(saved) === path),
      Effect.catch(() =>
        Effect.as(Effect.logWarning(`The rule in ${path} cannot be read, and is ignored. Remove the file.`), undefined)
      )
    )

  const isKept = Effect.fnUntraced(function* (saved: Saved) {
    const path = pathOf(saved)
    return unsaved.has(path) || ((yield* files.exists(path)) && (yield* read(path)) !== undefined)
  })

  const all = Effect.gen(function* () {
    const names = (yield* files.exists(folder)) ? yield* files.readDirectory(folder) : []
    const paths = names.filter((name) => name.endsWith(RULE_ENDING)).map((name) => join(folder, name))
    return [...unsaved.values(), ...(yield* Effect.forEach(paths, read))].filter((each) => each !== undefined)
  })

  const remove = (saved: Saved) =>
    Effect.suspend(() => (unsaved.delete(pathOf(saved)) ? Effect.void : files.remove(pathOf(saved), { force: true })))

  return {
    settings,
    files,
    /** The entries of config files that have been removed since those were read, as `key:entry`. */
    withdrawn: new Set<string>(),
    remove,
    isKept,
    /** The saved rule with this text that is in force for a session, if there is one. */
    find: Effect.fnUntraced(function* (rule: string, session: string) {
      const saved: Saved = (yield* isKept({ rule })) ? { rule } : { rule, ...(yield* scopeOf(session)) }
      return saved.session === undefined || (yield* isKept(saved)) ? saved : undefined
    }),
    /** With no session, the rule is the workspace's. */
    add: Effect.fnUntraced(function* (rule: string, session: string | undefined) {
      const saved = { rule, ...(session !== undefined && (yield* scopeOf(session))) }
      if (session !== undefined && !isDurable) return void unsaved.set(pathOf(saved), saved)
      const draft = join(folder, `.${randomUUID()}${RULE_ENDING}.new`)
      yield* files.makeDirectory(folder, { recursive: true, mode: 0o700 })
      yield* files.writeFileString(draft, `${JSON.stringify({ ...saved, workspace })}\n`, { mode: 0o600 })
      yield* files.rename(draft, pathOf(saved))
    }),
    /** Those in force for a session: its own, and then the workspace's. */
    list: Effect.fnUntraced(function* (session: string) {
      const { began } = yield* scopeOf(session)
      const sorted = (yield* all).toSorted((a, b) => a.rule.localeCompare(b.rule))
      return [
        ...sorted.filter((each) => each.session === session && each.began === began),
        ...sorted.filter((each) => each.session === undefined)
      ]
    }),
    erase: Effect.fnUntraced(function* (sessions: ReadonlyArray<string>) {
      for (const each of yield* all) if (sessions.includes(each.session ?? "")) yield* remove(each)
    })
  }
})

export class Rules extends Context.Service<Rules, Effect.Success<ReturnType<typeof makeRules>>>()(
  "effect-capstan/cli/Rules"
) {}
