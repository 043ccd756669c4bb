/**
 * Where data comes from and goes to. Tools declare what they read and whether they send, the tape remembers what a
 * session has read, and any guard can put the two together.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { InvalidInput, StoreError } from "../core/Errors.ts"
import { Turn } from "../stage/Turn.ts"
import { labelsFor, readThrough } from "../tape/context/labels.ts"
import { Attempt } from "./Attempt.ts"
import type { Flow } from "./Guard.ts"

export type { Flow }

/**
 * A tool annotation that declares what the tool reads and sends: a `Flow`, or a function from a call's arguments to
 * one. A guard finds it as `action.flow`.
 *
 * @example
 * const Send = Tool.make("mail.send").annotate(DataFlow.Declared, { sends: true })
 */
export const Declared = Context.Reference<Flow | ((args: Readonly<Record<string, unknown>>) => Flow)>(
  "effect-capstan/DataFlow",
  { defaultValue: () => ({}) }
)

/**
 * Records that the session has read private or untrusted data. Use it in a handler that learns this only as it runs,
 * before the handler returns the data.
 */
export const record = (read: {
  readonly readsPrivate?: string
  readonly readsUntrusted?: string
}): Effect.Effect<void, StoreError | InvalidInput, Turn> =>
  Turn.use(({ tape }) => {
    const labels = labelsFor(tape.entries, read, "")
    return labels.length > 0 ? tape.append(...labels) : Effect.void
  })

/** The first few sources of private data, and of untrusted data, that a session has read. */
export interface Sources {
  readonly private: ReadonlyArray<string>
  readonly untrusted: ReadonlyArray<string>
}

/**
 * The private and untrusted sources that the current session has read. They include what its children read, and what
 * its parent read before it began. Compaction and rewinds forget none of them.
 */
export const sources: Effect.Effect<Sources, StoreError, Turn> = Effect.gen(function* () {
  const { tape } = yield* Attempt
  const labels = yield* readThrough(tape.store, tape.id, tape.entries)
  const of = (kind: keyof Sources) => labels.flatMap(({ label, source }) => (label === kind ? [source] : []))
  return { private: of("private"), untrusted: of("untrusted") }
})
