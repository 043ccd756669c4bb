/** Changes the text of a config file, and leaves its comments and layout as they are. */
import { patch } from "@decimalturn/toml-patch"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Result from "effect/Result"
import { parse, stringify } from "smol-toml"
import { isDeepStrictEqual } from "node:util"

type Table = Readonly<Record<string, unknown>>

const pluginsIn = ({ plugins }: Table): Table => (Predicate.isObject(plugins) ? plugins : {})

const missingFrom = (old: Table, wanted: Table) => Record.filter(wanted, (_, key) => !Object.hasOwn(old, key))

/** The tables that are new under a plugin's, as `[plugins.mcp.notes]` may be. */
const newTablesIn = (old: Table, wanted: Table) =>
  Record.filter(
    Record.map(old, (keys, name) =>
      Predicate.isObject(keys) && Predicate.isObject(wanted[name])
        ? Record.filter(missingFrom(keys, wanted[name]), Predicate.isObject)
        : {}
    ),
    (tables) => !Record.isEmptyRecord(tables)
  )

/** The text with each of `changes` for its key. One that is `undefined` removes it. */
export const edit = (text: string, changes: Table) => {
  const old = parse(text)
  const wanted = parse(stringify({ ...old, ...changes }))
  if (isDeepStrictEqual(wanted, old)) return text

  // `patch` would part a table from the comment above it, and make inline tables, to which nobody can add later.
  const { plugins: _, ...keys } = missingFrom(old, wanted)
  const plugins = /^\s*plugins\s*=/m.test(text) ? {} : missingFrom(pluginsIn(old), pluginsIn(wanted))
  const end = text.includes("\r\n") ? "\r\n" : "\n"
  const written = (plugins: Table) => (Record.isEmptyRecord(plugins) ? "" : stringify({ plugins }))
  const tables = written(newTablesIn(pluginsIn(old), pluginsIn(wanted)))
  // An inline table cannot be added to from outside, so that is left to `patch`.
  const canAppend = Result.isSuccess(Result.try(() => parse(`${text}\n${tables}`)))
  const extended = [stringify(keys), text, canAppend ? tables : "", written(plugins)]
    .filter((part) => part.trim() !== "")
    .map((part) => `${part.trimEnd()}\n`)
    .join("\n")
    .replaceAll(/\r?\n/g, end)

  const edited = patch(extended, wanted)
  if (isDeepStrictEqual(parse(edited), wanted)) return edited
  throw new Error("the change would alter another of its settings. Make it by hand.")
}
