/** Brings a fork's completed turns back to its parent. */
import * as Arr from "effect/Array"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { isDeepStrictEqual } from "node:util"
import { frozen } from "../../core/data/frozen.ts"
import type { Entry } from "../Entry.ts"
import { sidecarsOf, type Store } from "../siblings.ts"
import { SIDECAR_PAGE } from "../Sidecar.ts"
import { tapeName } from "../store/storeRules.ts"
import { decodeStored } from "../Tape.ts"
import type { Lease, StoredEntry, TapeId, TapeStore } from "../TapeStore.ts"
import { lastTurn, openCallsOf } from "../turns.ts"
import { Forked } from "./fork.ts"
import { appendCopies, appendToSidecar, sidecarEntries, checkNotRemoved } from "./records.ts"
import { hold, refuse, storeWith, type TapesError } from "./sessions.ts"
import { transplanter } from "./transplant.ts"

/** It ends each commit of a merge: the entries just before it were the fork's, from `from` up to `to`. */
const isMergeMark = Schema.is(
  Schema.Struct({
    position: Schema.Natural,
    kind: Schema.Literal("event"),
    name: Schema.Literal("tape.merged"),
    data: Schema.Struct({ fork: Schema.String, from: Schema.Natural, to: Schema.Natural })
  })
)

/** The result of `Tapes.merge`. */
export interface Merged {
  readonly parent: string
  /** How many turns the parent gained. */
  readonly turns: number
  /** How many of the fork's turns come after its last completed one. A later merge may take them. */
  readonly left: number
}

/** The fork's entries `[from, to)`, which start at position `at` of the parent. */
interface Span {
  readonly from: number
  readonly to: number
  readonly at: number
}

/** The spans that are not merged yet. Each is one whole turn and one commit, up to the last completed turn. */
const newSpans = (fork: ReadonlyArray<Entry>, length: number, from: number, at: number) => {
  const done = fork.findLast((entry) => entry.kind === "turn_ended" && entry.status === "done")?.position ?? -1
  const starts = fork.flatMap(({ kind, position }) => (kind === "turn_started" ? [position] : []))
  const spans: Array<Span> = []
  for (const to of [...starts, length]) {
    if (to > from) {
      spans.push({ from, to, at })
      at += to - from + 1
      from = to
    }
    if (to > done) break
  }
  return spans
}

const whyBusy = (parent: ReadonlyArray<Entry>) => {
  // A merge that was killed may have stopped after a turn that the fork had moved on from.
  if (isMergeMark(parent.at(-1))) return undefined
  const turn = lastTurn(parent)
  if (turn?.end?.status === "waiting") return "is waiting"
  return turn && (turn.end === undefined || openCallsOf(turn.entries).size > 0) ? "was cut short" : undefined
}

/** They go first, so that no merged turn lacks them. Their ids keep a second attempt from adding them again. */
const mergeSidecars = Effect.fnUntraced(function* (
  store: Store,
  fork: TapeId,
  parent: Lease,
  placeIfNew: (position: number) => number | undefined
) {
  for (const { name, length } of yield* sidecarsOf(store, fork)) {
    const ids = new Set(yield* Stream.runCollect(Stream.map(sidecarEntries(store, parent.tape, name), ({ id }) => id)))
    yield* sidecarEntries(store, fork, name, length).pipe(
      Stream.filter(({ id, before }) => !ids.has(id) && placeIfNew(before) !== undefined),
      Stream.map((entry) => ({ ...entry, before: placeIfNew(entry.before) })),
      Stream.grouped(SIDECAR_PAGE),
      Stream.runForEach((entries) => appendToSidecar(store, parent, name, entries))
    )
  }
})

/** Appends a fork's completed turns to its parent, between the parent's own. The fork stays, and can be merged again. */
export const merge = (id: TapeId): Effect.Effect<Merged, TapesError, TapeStore> =>
  Effect.gen(function* () {
    const stored = yield* (yield* storeWith(id)).read(id)
    const fork = yield* decodeStored(id, stored)
    const origin = Arr.fromIterable<unknown>(fork).findLast(Schema.is(Forked))
    if (origin === undefined) return yield* refuse(`The ${tapeName(id)} is not a fork.`)
    const cut = origin.position

    const parentId = { namespace: id.namespace, session: origin.data.parent }
    const { store, lease } = yield* hold(parentId)
    const parentStored = yield* store.read(parentId)
    if (id.session === parentId.session || !isDeepStrictEqual(parentStored.slice(0, cut), stored.slice(0, cut))) {
      return yield* refuse(`The ${tapeName(parentId)} no longer starts with the turns that were forked.`)
    }
    const parent = yield* decodeStored(parentId, parentStored)
    const busy = whyBusy(parent)
    if (busy) return yield* refuse(`The last turn of ${tapeName(parentId)} ${busy}. Finish it, and merge again.`)

    const merged = Arr.fromIterable<unknown>(parent)
      .filter(isMergeMark)
      .filter(({ data }) => data.fork === origin.data.fork)
      .map(({ position, data: { from, to } }): Span => ({ from, to, at: position - (to - from) }))
    const start = merged.at(-1)?.to ?? cut + 1
    const spans = newSpans(fork, stored.length, start, lease.length)
    const end = spans.at(-1)?.to ?? start
    const place = (position: number) => {
      const span = spans.findLast(({ from }) => from <= position) ?? merged.findLast(({ from }) => from <= position)
      return span === undefined ? position : span.at + position - span.from
    }
    const transplant = transplanter({
      parent,
      isParentsOwn: ({ position }) =>
        position >= cut && !merged.some(({ from, to, at }) => at <= position && position < at + to - from),
      earlier: fork.filter(({ position }) => position < start),
      place
    })

    yield* mergeSidecars(store, id, lease, (before) => (start <= before && before < end ? place(before) : undefined))
    yield* checkNotRemoved(store, id, stored.at(-1))
    const known = new Map(fork.map((entry) => [entry.position, entry]))
    for (const { from, to, at } of spans) {
      const entries = stored.slice(from, to).map((raw): StoredEntry => {
        const entry = known.get(raw.position)
        return entry ? frozen(transplant(entry)) : { ...raw, position: place(raw.position) }
      })
      const data = { fork: origin.data.fork, session: id.session, from, to }
      const mark = {
        position: at + to - from,
        at: yield* Clock.currentTimeMillis,
        kind: "event",
        name: "tape.merged",
        data
      }
      yield* appendCopies(store, lease, Arr.append(entries, mark))
    }
    const starts = fork.filter(({ kind, position }) => kind === "turn_started" && position >= start)
    const turns = starts.filter(({ position }) => position < end).length
    return { parent: parentId.session, turns, left: starts.length - turns }
  }).pipe(Effect.scoped)
