/** Middleware that notes which plugins have changed a request or a call, so that the tape can name them. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Stream from "effect/Stream"
import { isDeepStrictEqual } from "node:util"
import { type Edit, editsBetween } from "../core/Edit.ts"
import type { ModelReply, ModelRequest } from "../core/ModelRequest.ts"
import type { Link } from "./middleware.ts"
import type { SystemPromptInput } from "./prompt.ts"
import type { ModelEvent } from "./retry.ts"

/** Who made a change when no hook or middleware of a plugin did. */
export const A_LAYER = "(a stage's Layer)"

interface Change {
  readonly by: string
  readonly before: unknown
  readonly after: unknown
}

/** The values belong to plugins, which copy them freely, so their authors are kept beside them. */
const changes = new WeakMap<object, ReadonlyArray<Change>>()

const changesOf = (value: unknown) => (Predicate.isObjectKeyword(value) && changes.get(value)) || []

/** The contributions that made this value out of the original, in the order that they did. */
export const rewrittenBy = (value: unknown): ReadonlyArray<string> => changesOf(value).map(({ by }) => by)

/** What each of them did to a request, or to a context. */
export const editsOf = (value: Partial<ModelRequest>): Array<Edit> =>
  // A link is given, and passes on, values of its stage's one type.
  changesOf(value).flatMap(({ by, before = {}, after }) =>
    editsBetween(by, before as typeof value, after as typeof value)
  )

const credit = <A>(by: string, before: unknown, after: A): A => {
  if (after !== before && Predicate.isObjectKeyword(after))
    changes.set(after, [...changesOf(before), { by, before, after }])
  return after
}

/** Credits a link with the input that it changes. */
export const creditingInput = <I, Work>(link: Link<I, Work>, by: string): Link<I, Work> => ({
  ...link,
  run: (input, next, ...rest) => link.run(input, (changed) => next(credit(by, input, changed)), ...rest)
})

/** Credits a link with the output that it changes. */
export const creditingOutput = <I, O, E>(link: Link<I, Effect.Effect<O, E>>, by: string): typeof link => ({
  ...link,
  run(input, next, ...rest) {
    let given: O | undefined
    const noting = (changed: I) => Effect.map(next(changed), (output) => (given = output))
    return Effect.map(link.run(input, noting, ...rest), (output) => credit(by, given, output))
  }
})

/** Credits a link of `ModelCall` with a reply that says something other than those that it was given. */
export const creditingReply = <I, E>(link: Link<I, Stream.Stream<ModelEvent, E>>, by: string): typeof link => ({
  ...link,
  run(input, next, ...rest) {
    const given: Array<ModelReply> = []
    const noting = (changed: I) => eachReply(next(changed), (reply) => given.push(reply))
    return eachReply(link.run(input, noting, ...rest), (reply) => {
      const same = given.findLast(({ message }) => isDeepStrictEqual(message.content, reply.message.content))
      if (same === undefined) credit(by, given.at(-1), reply)
      else if (same !== reply) changes.set(reply, changesOf(same))
    })
  }
})

/** What is no Stream is passed on, for the composer to refuse by name. */
const eachReply = <E>(work: Stream.Stream<ModelEvent, E>, see: (reply: ModelReply) => void) =>
  Stream.isStream(work)
    ? Stream.mapArray(work, (events) => {
        for (const event of events) if (event.kind === "reply") see(event)
        return events
      })
    : work

/** Where the edits to the system prompt that is being built are collected. Text has no identity to keep them by. */
export const SystemEdits = Context.Reference<Array<Edit> | undefined>("effect-capstan/SystemEdits", {
  defaultValue: () => undefined
})

/** Credits a link of `SystemPrompt` with the fragments that it adds, and with what it does to the text. */
export const creditingSystem = <E>(
  link: Link<SystemPromptInput, Effect.Effect<string, E>>,
  by: string
): typeof link => ({
  ...link,
  run(input, next, stop, services) {
    const note = (before: unknown, after: unknown) => {
      if (Predicate.isString(before) && Predicate.isString(after))
        Context.get(services, SystemEdits)?.push(...editsBetween(by, { system: before }, { system: after }))
    }
    let given = ""
    const noting = (changed: SystemPromptInput) => {
      note(input.fragments.join("\n\n"), changed.fragments.join("\n\n"))
      return Effect.map(next(changed), (text) => (given = text))
    }
    return Effect.map(link.run(input, noting, stop, services), (text) => (note(given, text), text))
  }
})
