/** A new session that starts with another's completed turns. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { hash, randomUUID } from "node:crypto"
import { clip } from "../../core/text/clip.ts"
import { NotFound } from "../../core/Errors.ts"
import { MAX_NAME } from "../../core/sizes.ts"
import { sidecarsOf, type Store } from "../siblings.ts"
import { tapeName } from "../store/storeRules.ts"
import { decodeStored } from "../Tape.ts"
import type { StoredEntry, TapeId, TapeStore } from "../TapeStore.ts"
import { copyId, type Naming } from "./archiving.ts"
import { create, type Made, sidecarEntries, checkNotRemoved } from "./records.ts"
import { entriesOf, refuse, storeWith, type TapesError } from "./sessions.ts"

/** A fork's first entry of its own. Everything before it is the parent's. */
export const Forked = Schema.Struct({
  position: Schema.Natural,
  kind: Schema.Literal("event"),
  name: Schema.Literal("tape.forked"),
  data: Schema.Struct({ parent: Schema.String, fork: Schema.String })
})

/** The fork on which a busy session's message has its turn. It is named for the key, so it is found after a crash. */
export const forkFor = ({ namespace, session }: TapeId, key: string): TapeId => {
  const suffix = `.aside-${hash("sha256", key).slice(0, 12)}`
  return { namespace, session: clip(session, MAX_NAME - suffix.length) + suffix }
}

/** The options of `Tapes.fork`: where to fork, and what to call the fork. */
export interface ForkOptions extends Naming {
  /** The last turn to keep: its id, or the position of any entry in it. The default is the last completed turn. */
  readonly at?: string | number | undefined
}

/** Each turn, up to the start of the next: a handoff after a turn goes with it. */
const turnsOf = Effect.fnUntraced(function* (store: Store, id: TapeId) {
  const turns: Array<{ readonly turn: string; readonly start: number; last: StoredEntry; isDone: boolean }> = []
  const take = Effect.fnUntraced(function* (stored: StoredEntry) {
    const [entry] = stored.kind.startsWith("turn_") ? yield* decodeStored(id, [stored]) : []
    if (entry?.kind === "turn_started")
      turns.push({ turn: entry.turn, start: entry.position, last: stored, isDone: false })
    const current = turns.at(-1)
    if (current === undefined) return
    current.last = stored
    if (entry !== undefined) current.isDone = entry.kind === "turn_ended" && entry.status === "done"
  })
  yield* Stream.runForEach(entriesOf(store, id), take)
  return turns
})

/**
 * Copies a session, up to the end of a completed turn, into a new session. It only reads the original, so it waits for
 * no turn.
 *
 * @example
 * const fork = yield* Tapes.fork({ namespace: "default", session: "ada" }, { as: "what-if" })
 * const answer = yield* support.run("What if I cancel the order?", { session: fork.session })
 */
export const fork = Effect.fnUntraced(function* (
  id: TapeId,
  options: ForkOptions = {}
): Effect.fn.Return<Made & { readonly turn: string }, TapesError, TapeStore> {
  const { at } = options
  const store = yield* storeWith(id)
  const found = (yield* turnsOf(store, id)).findLast(({ turn, start, last, isDone }) =>
    typeof at === "number" ? start <= at && at <= last.position : at === undefined ? isDone : turn === at
  )
  if (found === undefined) {
    if (at === undefined) return yield* refuse(`The ${tapeName(id)} has no completed turn to fork at.`)
    return yield* new NotFound({ message: `The ${tapeName(id)} has no turn at ${JSON.stringify(at)}.` })
  }
  if (!found.isDone) return yield* refuse(`Turn "${found.turn}" is not complete. Fork at one that is.`)

  const cut = found.last.position + 1
  const data = { parent: id.session, fork: randomUUID() }
  const forked = { position: cut, at: yield* Clock.currentTimeMillis, kind: "event", name: "tape.forked", data }
  const sidecars = Stream.flatMap(Stream.fromIterable(yield* sidecarsOf(store, id)), ({ name, length }) =>
    sidecarEntries(store, id, name, length).pipe(
      Stream.filter(({ before }) => before < cut),
      Stream.map((entry) => ({ sidecar: name, entry }))
    )
  )
  const records = entriesOf(store, id, cut).pipe(
    Stream.concat(Stream.succeed(forked)),
    Stream.map((entry) => ({ entry })),
    (entries) => Stream.concat(sidecars, entries),
    Stream.onEnd(checkNotRemoved(store, id, found.last))
  )
  return { ...(yield* create(store, yield* copyId(store, id, "fork", options), records)), turn: found.turn }
})
