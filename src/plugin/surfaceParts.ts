/** The parts that surfaces are described with: what a value must be, and what its name claims. */
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { wireName } from "../core/text/wireName.ts"
import type { Declared } from "./Surface.ts"

export const aFunction = <F>() => ({
  expects: "a function",
  is: (value: unknown): value is F => Predicate.isFunction(value)
})

/** A function's parameters cannot be checked, nor what a Layer needs: the builder's types hold those. */
export const having = <A>(expects: string, ...fields: ReadonlyArray<keyof A>) => ({
  expects,
  is: (value: unknown): value is A =>
    fields.every((field) => Predicate.hasProperty(value, field) && Predicate.isObjectKeyword(value[field]))
})

export const aLayer = {
  expects: "a Layer",
  is: (value: unknown): value is Layer.Layer<never, unknown> => Layer.isLayer(value)
}

export const byName = (what: string) => ({ claims: ({ name }: Declared) => [`the ${what} "${name}"`] })
export const toolName = ({ name }: Declared) => [`the tool name "${wireName(name)}"`]
export const someOf = (...names: ReadonlyArray<string>) => Schema.optional(Schema.NonEmptyArray(Schema.Literals(names)))

/** Collisions are found from the declared name, so the value must bear it. */
export const bearingName = (nameOf: (value: unknown) => unknown) => (value: unknown, declared: Declared) => {
  const name = nameOf(value)
  if (!Predicate.isString(name) || name === declared.name) return value
  throw new Error(`its own name is "${name}". Declare it with name = "${name}".`)
}
export const field = (value: unknown, name: string) => (Predicate.hasProperty(value, name) ? value[name] : undefined)
export const namedAsItsTool = bearingName((value) => field(field(value, "tool"), "name"))
