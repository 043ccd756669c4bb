/** The suite for a tape store. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { randomUUID } from "node:crypto"
import { type TapeId, TapeStore } from "../../tape/TapeStore.ts"
import { type Case, makeCase, same, type Steps } from "./Case.ts"
import { entries, entry, rules, type Store, write } from "./storeCases.ts"

type StoreLayer = Layer.Layer<TapeStore, unknown>

/** The options of `Conformance.store`. */
export interface StoreOptions {
  /** Whether each build of the Layer opens the same data. It adds the cases that close the store and open it again. */
  readonly reopen?: boolean | undefined
}

/** What is done before the store is closed, and what must hold once it is open again. */
const acrossReopening: Record<string, Record<"before" | "after", (store: Store, tape: TapeId) => Steps>> = {
  "entries, the anchor and the listing outlast a reopening": {
    *before(store, tape) {
      yield* write(store, tape, {}, {}, { kind: "anchor", keepFrom: 1 })
    },
    *after(store, tape) {
      const written = [...entries(0, 2), entry(2, { kind: "anchor", keepFrom: 1 })]
      same(yield* store.read(tape), written)
      same(yield* store.read(tape, { from: "anchor" }), written.slice(1))
      same(yield* store.list(tape.namespace), [{ session: tape.session, length: 3, updatedAt: entry(2).at }])
    }
  },
  "queued items and used keys outlast a reopening": {
    *before(store, tape) {
      yield* Effect.forEach(["a", "used", "b"], (key) => store.enqueue(tape, { key, data: key }))
      yield* store.append(yield* store.acquire(tape), entries(0, 1), ["used"])
    },
    *after(store, tape) {
      same(
        yield* store.inbox(tape),
        ["a", "b"].map((key) => ({ key, data: key }))
      )
      same(yield* store.enqueue(tape, { key: "used", data: null }), { status: "consumed", position: 0 })
    }
  },
  "a removal and the fence outlast a reopening": {
    *before(store, tape) {
      yield* write(store, tape, {})
      const lease = yield* store.acquire(tape)
      yield* store.remove(lease)
      yield* store.append(lease, [entry(0, { data: lease.fence })])
    },
    *after(store, tape) {
      const { fence } = yield* store.acquire(tape)
      same(yield* store.read(tape), [entry(0, { data: fence - 1 })])
    }
  }
}

/**
 * Returns the conformance tests for a `TapeStore`. Give it the store's Layer, or an Effect that prepares a place for
 * each test and returns the Layer. Each test uses a namespace of its own, so the store need not be empty.
 *
 * @example
 * for (const { name, run } of Conformance.store(MemoryTapeStore.layer)) it.live(name, () => run)
 */
export const store = (
  given: StoreLayer | Effect.Effect<StoreLayer, unknown, Scope.Scope>,
  { reopen = false }: StoreOptions = {}
): Array<Case> => {
  const opening = (name: string, ...sittings: ReadonlyArray<(store: Store, tape: TapeId) => Steps>) =>
    makeCase(
      name,
      Effect.gen(function* () {
        const layer = Effect.isEffect(given) ? yield* given : given
        const tape = { namespace: randomUUID(), session: "s" }
        for (const steps of sittings) {
          const use = (built: Context.Context<TapeStore>) =>
            Effect.gen(() => steps(Context.get(built, TapeStore), tape))
          yield* Effect.scoped(Effect.flatMap(Layer.build(Layer.fresh(layer)), use))
        }
      })
    )
  return [
    ...rules.map(({ name, steps }) => opening(name, steps)),
    ...Object.entries(reopen ? acrossReopening : {}).map(([name, { before, after }]) => opening(name, before, after))
  ]
}
