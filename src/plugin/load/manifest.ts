/** `capstan-plugin.toml`: reading it, checking its shape, and writing it. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { parse, stringify, TomlError } from "smol-toml"
import { join, posix, resolve } from "node:path"
import { describe } from "../../core/Errors.ts"
import { didYouMean } from "../../core/text/nearest.ts"
import type { AnyPlugin } from "../Contribution.ts"
import type { Declared } from "../Surface.ts"
import { readText } from "./disk.ts"

export const MANIFEST = "capstan-plugin.toml"

type Table = Readonly<Record<string, unknown>>

/** An export of a module. */
export interface Ref {
  /** As the manifest gives it. */
  readonly text: string
  /** An absolute path. */
  readonly file: string
  readonly exported: string
}

/** One of a manifest's `[[contributions]]`. */
export interface Listed extends Declared {
  readonly ref: Ref | undefined
}

export interface Manifest extends Pick<AnyPlugin, "name" | "requiresCapstan" | "requiredKeys" | "perTurnKeys"> {
  /** Its real path. */
  readonly folder: string
  /** In the order that they are declared, which is the order that Layers are built in. */
  readonly contributions: ReadonlyArray<Listed>
}

const key = <A>(schema: Schema.Codec<A>, expects: string) => ({ is: Schema.is(schema), expects })
const text = key(Schema.String.check(Schema.isPattern(/^(?=.*\S)\P{Cc}+$/u)), "one line of text, in quotes")
const serviceKeys = key(Schema.Array(Schema.NonEmptyString), 'a list of service keys, such as ["app/Orders"]')

const topKeys = {
  name: text,
  "requires-capstan": key(Schema.String, 'a range of versions in quotes, such as ">=0.1"'),
  requires: serviceKeys,
  "per-turn": serviceKeys,
  contributions: key(Schema.Array(Schema.Record(Schema.String, Schema.Unknown)), "tables, each under [[contributions]]")
}

const contributionKeys = { surface: text, name: text, ref: text, priority: key(Schema.Int, "a whole number") }

type Keys = Readonly<Record<string, { readonly is: (value: unknown) => boolean; readonly expects: string }>>
type Values<K extends Keys> = {
  readonly [Name in keyof K]?: K[Name]["is"] extends ((value: unknown) => value is infer A) ? A : never
}

/** Splits a table into the known keys that are right, those that are wrong, and the others. */
const sort = <K extends Keys>(keys: K, table: Table) => {
  const all = Object.entries(table)
  const known = all.filter(([name]) => Object.hasOwn(keys, name))
  return {
    // Each has passed its key's Schema.
    right: Object.fromEntries(known.filter(([name, value]) => keys[name]!.is(value))) as Values<K>,
    wrong: known.flatMap(([name, value]) =>
      keys[name]!.is(value) ? [] : [`a wrong "${name}": it must be ${keys[name]!.expects}.`]
    ),
    others: Object.fromEntries(all.filter(([name]) => !Object.hasOwn(keys, name)))
  }
}

const withSlashes = (path: string) => path.replaceAll("\\", "/")

/** `./file.js#export`. With no export, it is the default one. */
export const refOf = (folder: string, text: string): Ref => {
  const cut = text.lastIndexOf("#")
  const [path, exported] = cut < 0 ? [text, ""] : [text.slice(0, cut), text.slice(cut + 1)]
  return { text, file: resolve(folder, withSlashes(path)), exported: exported || "default" }
}

const defaultName = (ref: Ref | undefined, { path }: Table) => {
  if (ref === undefined) return Predicate.isString(path) ? posix.basename(withSlashes(path)) : undefined
  return ref.exported === "default" ? posix.parse(withSlashes(ref.file)).name : ref.exported
}

const listedIn = (
  plugin: string,
  folder: string,
  table: Table,
  index: number
): Result.Result<Listed, Array<string>> => {
  const { right, wrong, others } = sort(contributionKeys, table)
  const ref = right.ref === undefined ? undefined : refOf(folder, right.ref)
  const { surface, name = defaultName(ref, others), priority = 0 } = right
  const which = `contribution ${index + 1}${name === undefined ? "" : ` ("${name}")`}`
  if (wrong.length > 0) return Result.fail(wrong.map((problem) => `gives ${which} ${problem}`))
  if (surface === undefined || name === undefined) {
    const lack = surface === undefined ? '"surface"' : '"name", and no "ref" to take one from'
    return Result.fail([`gives ${which} no ${lack}. Its keys are: ${Object.keys(table).join(", ") || "none"}.`])
  }
  // Merging checks the options against their surface's Schemas.
  return Result.succeed({ plugin, surface, name, priority, ref, options: others as Schema.JsonObject })
}

/** A folder's manifest as far as its name, or `undefined` if it has none. */
export const readManifest = Effect.fnUntraced(function* (folder: string) {
  const path = join(folder, MANIFEST)
  const source = yield* readText(path)
  if (source === undefined) return undefined
  const table: Table = yield* Effect.try({
    try: () => parse(source),
    catch: (cause) =>
      cause instanceof TomlError
        ? `${path}, line ${cause.line}, column ${cause.column}: ${cause.message.split("\n")[0]}.`
        : `${path}: ${describe(cause)}`
  })
  if (text.is(table.name)) return { name: table.name, table }
  const keys = Object.keys(table).join(", ") || "none"
  return yield* Effect.fail(`${path} must begin with the plugin's name, as in name = "orders". Its keys are: ${keys}.`)
})

/** What is well formed in a manifest, and what is wrong with the rest. */
export const decodeManifest = (folder: string, { name, table }: { readonly name: string; readonly table: Table }) => {
  const { right, wrong, others } = sort(topKeys, table)
  const listed = (right.contributions ?? []).map((each, index) => listedIn(name, folder, each, index))
  const manifest: Manifest = {
    name,
    folder,
    requiresCapstan: right["requires-capstan"],
    requiredKeys: right.requires ?? [],
    perTurnKeys: right["per-turn"] ?? [],
    contributions: listed.filter(Result.isSuccess).map(({ success }) => success)
  }
  const problems = [
    ...Object.keys(others).map((other) => `has the unknown key "${other}".${didYouMean(other, Object.keys(topKeys))}`),
    ...wrong.map((problem) => `has ${problem}`),
    ...listed.filter(Result.isFailure).flatMap(({ failure }) => failure)
  ]
  return { manifest, problems }
}

const unlessEmpty = <A>(items: ReadonlyArray<A>) => (items.length === 0 ? undefined : items)

/** A manifest's text. It throws if an option is something that TOML cannot hold. */
export const formatManifest = (manifest: Manifest): string =>
  stringify({
    name: manifest.name,
    "requires-capstan": manifest.requiresCapstan,
    requires: unlessEmpty(manifest.requiredKeys),
    "per-turn": unlessEmpty(manifest.perTurnKeys),
    contributions: unlessEmpty(
      manifest.contributions.map(({ surface, name, ref, priority, options }) => ({
        surface,
        name,
        ref: ref?.text,
        priority: priority === 0 ? undefined : priority,
        ...options
      }))
    )
  })
