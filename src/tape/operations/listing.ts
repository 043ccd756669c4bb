/** A page of a namespace's sessions, with who began each. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { isDeepStrictEqual } from "node:util"
import type { InvalidInput, StoreError } from "../../core/Errors.ts"
import { frozen } from "../../core/data/frozen.ts"
import type { Store } from "../siblings.ts"
import { decodeStored } from "../Tape.ts"
import { type TapeId, TapeStore, type TapeSummary } from "../TapeStore.ts"
import { isDamage, list as summaries, PAGE, refuse } from "./sessions.ts"

/** A caller, which must be equal as JSON, or a function that recognises one. */
export type Whose = Schema.Json | ((caller: Schema.Json) => boolean)

export const isCaller = (wanted: Whose) => {
  const matches = Predicate.isFunction(wanted)
    ? wanted
    : (caller: Schema.Json) => isDeepStrictEqual(frozen(caller), frozen(wanted))
  return (caller: Schema.Json | undefined) => caller !== undefined && matches(caller)
}

const parseJson = Schema.decodeUnknownOption(Schema.fromJsonString(Schema.Json))

/** A caller as a flag or a query gives it: that text, or the JSON that the text spells. */
export const callerNamed = (text: string) => {
  const parsed = Option.map(parseJson(text), isCaller)
  return (caller: Schema.Json) => caller === text || Option.exists(parsed, (matches) => matches(caller))
}

/** A session as `Tapes.list` returns it, with the `caller` and `parent` that its first turn records. */
export interface Listed extends TapeSummary {
  readonly caller?: Schema.Json
  /** For a child: the session whose call began it. */
  readonly parent?: string
}

/** The options of `Tapes.list`. `offset` and `limit` count the sessions that match. */
export interface ListOptions {
  readonly caller?: Whose | undefined
  /** Only this session's children, or with `null`, only sessions that are not children. */
  readonly parent?: string | null | undefined
  readonly offset?: number | undefined
  readonly limit?: number | undefined
}

/** The caller and the parent of a session's first turn. A damaged session has neither. */
export const originOf = Effect.fnUntraced(
  function* (store: Store, id: TapeId): Effect.fn.Return<Pick<Listed, "caller" | "parent">, StoreError> {
    // It is nearly always the first entry.
    for (let [from, limit] = [0, 1]; ; [from, limit] = [from + limit, PAGE]) {
      const page = yield* store.read(id, { from, limit })
      const [start] = yield* decodeStored(id, page.filter(({ kind }) => kind === "turn_started").slice(0, 1))
      if (start?.kind === "turn_started") {
        const { caller, parent } = start
        return { ...(caller !== undefined && { caller }), ...(parent && { parent: parent.session }) }
      }
      if (page.length < limit) return {}
    }
  },
  Effect.catchIf(isDamage, () => Effect.succeed<Pick<Listed, "caller" | "parent">>({}))
)

/**
 * Lists a namespace's sessions, the most recently written first. With options, even `{}`, each also has its `caller`
 * and `parent`, which takes one read of that session.
 */
export const list = Effect.fnUntraced(function* (
  namespace: string,
  options?: ListOptions
): Effect.fn.Return<ReadonlyArray<Listed>, StoreError | InvalidInput, TapeStore> {
  const all = yield* summaries(namespace)
  if (!Predicate.isObject(options)) return all
  const { caller, parent, offset = 0, limit = all.length }: ListOptions = options
  if (![offset, limit].every(Schema.is(Schema.Natural)))
    return yield* refuse("The offset and the limit must be whole numbers, from 0.")
  const store = yield* TapeStore
  const isTheirs = caller === undefined ? () => true : isCaller(caller)
  const skipped = caller === undefined && parent === undefined ? offset : 0
  const found: Array<Listed> = []
  for (const tape of all.slice(skipped)) {
    if (skipped + found.length >= offset + limit) break
    const origin = yield* originOf(store, { namespace, session: tape.session })
    if (isTheirs(origin.caller) && (parent === undefined || parent === (origin.parent ?? null)))
      found.push({ ...tape, ...origin })
  }
  return found.slice(offset - skipped)
})
