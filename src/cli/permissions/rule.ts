/** The rule that "always" adds. It is no pattern: it covers a call only if that call has the very same rule. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import { resolve } from "node:path"
import { follow, nameIn } from "../../builtin/paths.ts"
import { Environment } from "../../stage/Environment.ts"
import { exactJson } from "../render/text.ts"

/** Nobody would read a longer one before agreeing to it. */
const LONGEST_RULE = 300

interface Shape {
  /** The argument that a rule names. */
  readonly subject: string
  /** The arguments that it leaves open. */
  readonly open: ReadonlyArray<string>
  readonly covers: string
}

const SHAPES = new Map<string, Shape>([
  ["shell.run", { subject: "command", open: ["timeout"], covers: "this exact command" }],
  ["fs.write", { subject: "path", open: ["content"], covers: "any write of this one file" }],
  ["fs.edit", { subject: "path", open: ["oldText", "newText", "all", "edits"], covers: "any edit of this one file" }]
])

/** Any other text is quoted, so that it cannot be read as a pattern. */
const PLAIN = /^[\w./:=@,+-]+( [\w./:=@,+-]+)*$/

/** Where a path leads, so that a link which is pointed elsewhere later takes no rule with it. */
const fileAt = Effect.fnUntraced(function* (path: string) {
  const environment = yield* Effect.serviceOption(Environment)
  if (Option.isNone(environment)) return undefined
  const { files, workspace } = environment.value
  const real = yield* Effect.orElseSucceed(follow(yield* files, resolve(workspace, path)), () => undefined)
  return real === undefined ? undefined : nameIn(workspace, real)
})

/** A call's rule, with what it covers in words, or nothing if it has none. */
export const ruleFor = Effect.fnUntraced(function* (call: { readonly name: string; readonly arguments: unknown }) {
  if (!Predicate.isObject(call.arguments)) return undefined
  const shape = SHAPES.get(call.name)
  const fixed = Object.entries(call.arguments)
    .filter(([key, value]) => value !== undefined && !shape?.open.includes(key))
    .sort(([a], [b]) => (a < b ? -1 : 1))
  const named = (inside: string, covers: string) => {
    const rule = `${call.name}(${inside})`
    return rule.length > LONGEST_RULE ? undefined : { rule, covers }
  }
  if (shape === undefined) return named(exactJson(Object.fromEntries(fixed)), "these exact arguments")
  const given = call.arguments[shape.subject]
  if (!Predicate.isString(given)) return undefined
  const subject = shape.subject === "path" ? yield* fileAt(given) : given
  if (subject === undefined) return undefined
  if (fixed.length === 1) return named(PLAIN.test(subject) ? subject : exactJson(subject), shape.covers)
  return named(exactJson({ ...Object.fromEntries(fixed), [shape.subject]: subject }), shape.covers)
})
