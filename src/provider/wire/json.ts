/** Reading and writing provider JSON. Vendors null, omit and retype fields freely, so a wrong type reads as absent. */
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import { parseJson } from "../../core/data/json.ts"

/** A JSON object whose fields are yet to be checked. */
export type Fields = Readonly<Record<string, unknown>>

const noFields: Fields = {}
const noItems: ReadonlyArray<unknown> = []

export const fields = (value: unknown): Fields => (Predicate.isObject(value) ? value : noFields)
export const items = (value: unknown): ReadonlyArray<unknown> => (Array.isArray(value) ? value : noItems)
export const string = (value: unknown): string => (typeof value === "string" ? value : "")
export const count = (value: unknown): number | undefined =>
  typeof value === "number" && Number.isFinite(value) && value >= 0 ? value : undefined

/** A field to keep as it came. The cast is sound because every field read here came out of `JSON.parse`. */
export const json = (value: unknown): Schema.Json | undefined => (value ?? undefined) as Schema.Json | undefined

export const isObjectText = (text: string): boolean => Predicate.isObject(parseJson(text))

/** `JSON.stringify` escapes a surrogate only when it is alone, and strict servers refuse those. They become U+FFFD. */
export const stringify = (value: unknown): string => {
  const text = JSON.stringify(value)
  if (!text.includes("\\ud")) return text
  return text.replace(/\\(?:\\|ud[89a-f]..)/g, (escape) => (escape.length === 2 ? escape : "\ufffd"))
}

/** A call's arguments as the text of a JSON object, which is all that providers accept in history. */
export const argumentsText = (written: string): string => {
  const value = parseJson(written)
  if (!Predicate.isObject(value)) return "{}"
  return /\\ud[89a-f]/i.test(written) ? stringify(value) : written.toWellFormed()
}
