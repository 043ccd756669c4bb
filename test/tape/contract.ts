/** What every tape store must do, as Vitest tests. They run under TestClock. */
import { describe, expect, it } from "@effect/vitest"
import { type Lease, type StoredEntry, type TapeId, TapeStore } from "effect-capstan/tape"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import type * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import { randomUUID } from "node:crypto"

type Store = TapeStore["Service"]

const entry = (position: number, fields: object = {}): StoredEntry => ({
  position,
  at: 1000 + position,
  kind: "event",
  ...fields
})
const entries = (from: number, count: number) => Arr.makeBy(count, (index) => entry(from + index))

const refusal = <A>(effect: Effect.Effect<A, { readonly reason: string }>) =>
  Effect.map(Effect.flip(effect), (error) => error.reason)

/** Takes the lease, commits an entry with each of these fields, and gives the lease back. */
const write = Effect.fnUntraced(function* (store: Store, tape: TapeId, ...fields: Arr.NonEmptyArray<object>) {
  const lease = yield* store.acquire(tape)
  const written = Arr.map(fields, (field, index) => entry(lease.length + index, field))
  yield* store.append(lease, written)
  return written
}, Effect.scoped)

const hold = Effect.fnUntraced(function* (store: Store, tape: TapeId) {
  const scope = yield* Scope.fork(yield* Effect.scope)
  const lease: Lease = yield* Scope.provide(store.acquire(tape), scope)
  return { lease, release: Scope.close(scope, Exit.void) }
})

const start = Effect.forkChild({ startImmediately: true })

/** Texts that a file system, a database or an encoding would confuse with one another, or refuse. */
const awkward = [
  ["", " ", "a", "A", "a ", "a/b", "a\\b", "a_b", "a%", "a%2Fb", ".", "..", "../a", "/", "CON", "__proto__"],
  ["\0", "a\0b", "a\0c", "\ud800", "\udc00", "\ufffd", "\ufeffa", "\u00e9", "e\u0301", "\r\n", "\n", "\u2028"],
  ["1", "01", "1.0", "null", '"', "'; --", "磁带😀", `${"x".repeat(100_000)}1`, `${"x".repeat(100_000)}2`]
].flat()

/** Declares the tests. Each builds the Layer and uses a namespace of its own, so the store need not be empty. */
export const tapeStoreContract = <E>(name: string, layer: Layer.Layer<TapeStore, E>) => {
  const holds = (
    behaviour: string,
    test: (store: Store, tape: TapeId) => Generator<Effect.Effect<unknown, unknown, Scope.Scope>, void, never>
  ) =>
    it.effect(behaviour, () =>
      TapeStore.use((store) => Effect.gen(() => test(store, { namespace: randomUUID(), session: "s" }))).pipe(
        Effect.scoped,
        Effect.provide(layer)
      )
    )

  describe(`${name}: entries`, () => {
    holds("a tape that was never written is empty", function* (store, tape) {
      expect(yield* store.read(tape)).toEqual([])
      expect(yield* store.read(tape, { from: "anchor" })).toEqual([])
      expect(yield* store.inbox(tape)).toEqual([])
      expect(yield* store.list(tape.namespace)).toEqual([])
    })

    holds("entries read back equal, whatever their kind and fields", function* (store, tape) {
      const data = JSON.parse('{"__proto__": {"a": [1.5, 1e300, null, false, {}]}, "more": true}')
      const written = yield* write(store, tape, { kind: "new-kind", at: 0.25, data }, { more: true, entry: 1 })
      expect(JSON.stringify(yield* store.read(tape))).toBe(JSON.stringify(written))
    })

    holds("any string reads back equal", function* (store, tape) {
      const everyUnit = Arr.makeBy(0x10000, (code) => String.fromCharCode(code)).join("")
      const texts = [...awkward, everyUnit, "😀é".repeat(500_000)]
      const written = yield* write(store, tape, {}, ...texts.map((text) => ({ data: { [text]: text } })))
      expect(yield* store.read(tape)).toEqual(written)
      yield* store.enqueue(tape, { key: "k", data: texts })
      expect(yield* store.inbox(tape)).toEqual([{ key: "k", data: texts }])
    })

    holds("an append that does not continue the tape writes nothing", function* (store, tape) {
      const lease = yield* store.acquire(tape)
      yield* store.append(lease, entries(0, 2))
      for (const wrong of [entries(1, 1), entries(3, 1), Arr.make(entry(2), entry(4)), Arr.make(entry(2), entry(2))]) {
        expect(yield* refusal(store.append(lease, wrong))).toBe("conflict")
      }
      yield* store.append(lease, entries(2, 1))
      expect(yield* store.read(tape)).toEqual(entries(0, 3))
    })

    holds("of appends that race for a position, one wins", function* (store, tape) {
      const lease = yield* store.acquire(tape)
      const race = (racer: number) => Effect.isSuccess(store.append(lease, [entry(0, { racer })]))
      const won = yield* Effect.forEach(Arr.range(0, 7), race, { concurrency: "unbounded" })
      expect(won.filter(Boolean)).toHaveLength(1)
      expect(yield* store.read(tape)).toEqual([entry(0, { racer: won.indexOf(true) })])
    })

    holds("a read takes a position and a limit", function* (store, tape) {
      const sizes = Arr.makeBy(300, (index) => ({ data: "é".repeat(index % 50 === 7 ? 20_000 : index) }))
      const written = yield* write(store, tape, ...sizes)
      for (const from of [0, 1, 7, 8, 150, 299, 300, 1000]) {
        expect(yield* store.read(tape, { from })).toEqual(written.slice(from))
        for (const limit of [0, 1, 50, 1000]) {
          expect(yield* store.read(tape, { from, limit })).toEqual(written.slice(from, from + limit))
        }
      }
    })

    holds("a read from the anchor starts at the last one, or where that keeps from", function* (store, tape) {
      const positions = (limit?: number) =>
        Effect.map(store.read(tape, { from: "anchor", limit }), (found) => found.map((it) => it.position))
      yield* write(store, tape, {}, { keepFrom: 1 })
      expect(yield* positions()).toEqual([0, 1])
      yield* write(store, tape, { kind: "anchor" }, { kind: "anchor" }, {})
      expect(yield* positions()).toEqual([3, 4])
      yield* write(store, tape, { kind: "anchor", keepFrom: 1 })
      yield* write(store, tape, {})
      expect(yield* positions()).toEqual([1, 2, 3, 4, 5, 6])
      expect(yield* positions(2)).toEqual([1, 2])
      yield* write(store, tape, { kind: "anchor", keepFrom: 0 })
      expect(yield* positions(1)).toEqual([0])
    })
  })

  describe(`${name}: names`, () => {
    holds("any text is a session of its own", function* (store, { namespace }) {
      for (const [index, session] of awkward.entries()) yield* write(store, { namespace, session }, { index })
      for (const [index, session] of awkward.entries()) {
        expect(yield* store.read({ namespace, session })).toEqual([entry(0, { index })])
      }
      expect((yield* store.list(namespace)).map((it) => it.session).sort()).toEqual(awkward.toSorted())
    })

    holds("any text is a namespace of its own", function* (store, { namespace: session }) {
      for (const [index, namespace] of awkward.entries()) yield* write(store, { namespace, session }, { at: index })
      for (const [index, namespace] of awkward.entries()) {
        const listed = (yield* store.list(namespace)).filter((it) => it.session === session)
        expect(listed).toEqual([{ session, length: 1, updatedAt: index }])
      }
    })

    holds("tapes whose names join to the same text share no lease, entry or inbox", function* (store, { namespace }) {
      const [one, other] = [
        { namespace: `${namespace}:`, session: "s" },
        { namespace, session: ":s" }
      ] as const
      yield* store.append(yield* store.acquire(one), entries(0, 1))
      yield* store.enqueue(one, { key: "k", data: 1 })
      expect((yield* store.acquire(other)).length).toBe(0)
      expect(yield* store.enqueue(other, { key: "k", data: 2 })).toEqual({ status: "accepted" })
    })

    holds("a listing has the tapes with entries, the newest first", function* (store, { namespace }) {
      yield* write(store, { namespace, session: "a" }, { at: 1 })
      yield* write(store, { namespace, session: "b" }, { at: 2 })
      yield* write(store, { namespace, session: "c" }, { at: 3 })
      yield* write(store, { namespace, session: "b" }, { at: 4 })
      yield* store.acquire({ namespace, session: "only leased" })
      yield* store.enqueue({ namespace, session: "only queued" }, { key: "k", data: null })
      expect(yield* store.list(namespace)).toEqual([
        { session: "b", length: 2, updatedAt: 4 },
        { session: "c", length: 1, updatedAt: 3 },
        { session: "a", length: 1, updatedAt: 1 }
      ])
    })
  })

  describe(`${name}: leases`, () => {
    holds("each lease has the next fence and the tape's length", function* (store, tape) {
      const first = yield* Effect.scoped(store.acquire(tape))
      yield* write(store, tape, {}, {})
      expect(first.length).toBe(0)
      expect(yield* store.acquire(tape)).toEqual({ tape, fence: first.fence + 2, length: 2 })
    })

    holds("a released lease cannot write, before or after the next one is granted", function* (store, tape) {
      const stale = yield* Effect.scoped(store.acquire(tape))
      expect(yield* refusal(store.append(stale, entries(0, 1)))).toBe("lease-lost")
      yield* store.acquire(tape)
      expect(yield* refusal(store.append(stale, entries(0, 1)))).toBe("lease-lost")
      expect(yield* store.read(tape)).toEqual([])
    })

    holds("writers are served one at a time, in arrival order", function* (store, tape) {
      const { release } = yield* hold(store, tape)
      const waiting = yield* Effect.forEach(Arr.range(0, 49), (arrival) => start(write(store, tape, { arrival })))
      yield* write(store, { ...tape, session: "another, which does not wait" }, {})
      expect(yield* store.read(tape)).toEqual([])
      yield* release
      yield* Fiber.joinAll(waiting)
      expect(yield* store.read(tape)).toEqual(Arr.makeBy(50, (arrival) => entry(arrival, { arrival })))
    })

    holds("a waiter that is interrupted leaves the line, though its scope stays open", function* (store, tape) {
      const { lease, release } = yield* hold(store, tape)
      const quitter = yield* start(store.acquire(tape))
      const patient = yield* start(store.acquire(tape))
      yield* Fiber.interrupt(quitter)
      yield* store.append(lease, entries(0, 1))
      yield* release
      expect(yield* Fiber.join(patient)).toEqual({ tape, fence: lease.fence + 1, length: 1 })
    })

    holds("a writer interrupted at any moment frees the tape, and leaves whole commits", function* (store, tape) {
      for (let pauses = 0; pauses < 20; pauses++) {
        const writer = yield* start(Effect.forever(write(store, tape, {}, {})))
        for (let pause = 0; pause < pauses; pause++) yield* Effect.yieldNow
        yield* Fiber.interrupt(writer)
        const { length } = yield* Effect.scoped(store.acquire(tape))
        expect(length % 2).toBe(0)
        expect(yield* store.read(tape, { from: length })).toEqual([])
      }
    })
  })

  describe(`${name}: inbox`, () => {
    holds("items queue in arrival order while another holds the lease", function* (store, tape) {
      yield* store.acquire(tape)
      const items = awkward.map((key, data) => ({ key, data }))
      for (const item of items) expect(yield* store.enqueue(tape, item)).toEqual({ status: "accepted" })
      expect(yield* store.inbox(tape)).toEqual(items)
    })

    holds("a key is accepted once, and its first item stands", function* (store, tape) {
      const send = (data: number) => store.enqueue(tape, { key: "k", data })
      const statuses = (yield* Effect.forEach([0, 1, 2], send, { concurrency: "unbounded" })).map((it) => it.status)
      expect(statuses.filter((status) => status !== "queued")).toEqual(["accepted"])
      expect(yield* store.inbox(tape)).toEqual([{ key: "k", data: statuses.indexOf("accepted") }])
    })

    holds("an append consumes its keys in any order, and each remembers where", function* (store, tape) {
      const lease = yield* store.acquire(tape)
      const send = (key: string) => store.enqueue(tape, { key, data: null })
      const queued = Effect.map(store.inbox(tape), (items) => items.map((item) => item.key))
      yield* Effect.forEach(["a", "b", "c", "d"], send)
      yield* store.append(lease, entries(0, 2), ["b"])
      expect(yield* queued).toEqual(["a", "c", "d"])
      yield* store.append(lease, entries(2, 2), ["d", "a"])
      yield* send("e")
      expect(yield* queued).toEqual(["c", "e"])
      yield* store.append(lease, entries(4, 1), ["c", "e"])
      expect(yield* Effect.forEach(["a", "b", "c"], send)).toEqual(
        [2, 0, 4].map((position) => ({ status: "consumed", position }))
      )
      expect(yield* queued).toEqual([])
    })

    holds("a refused append consumes nothing, and a key that is not queued refuses it", function* (store, tape) {
      const lease = yield* store.acquire(tape)
      yield* Effect.forEach(["used", "k"], (key) => store.enqueue(tape, { key, data: 1 }))
      yield* store.append(lease, entries(0, 1), ["used"])
      expect(yield* refusal(store.append(lease, entries(5, 1), ["k"]))).toBe("conflict")
      expect(yield* refusal(store.append(lease, entries(1, 1), ["k", "unknown"]))).toBe("conflict")
      expect(yield* refusal(store.append(lease, entries(1, 1), ["k", "used"]))).toBe("conflict")
      expect(yield* store.inbox(tape)).toEqual([{ key: "k", data: 1 }])
      expect(yield* store.read(tape)).toEqual(entries(0, 1))
    })
  })

  describe(`${name}: removal`, () => {
    holds("it takes entries, anchors and keys, and leaves the lease and other tapes", function* (store, tape) {
      const other = { ...tape, session: "other" }
      const kept = yield* write(store, other, {})
      const { lease, release } = yield* hold(store, tape)
      yield* Effect.forEach(["used", "queued"], (key) => store.enqueue(tape, { key, data: 1 }))
      yield* store.append(lease, [entry(0), entry(1, { kind: "anchor" })], ["used"])
      yield* Effect.replicateEffect(store.remove(lease), 2)
      expect([yield* store.read(tape), yield* store.inbox(tape), yield* store.read(other)]).toEqual([[], [], kept])
      expect(yield* store.list(tape.namespace)).toMatchObject([{ session: "other" }])
      expect(yield* store.enqueue(tape, { key: "used", data: 2 })).toEqual({ status: "accepted" })
      yield* store.append(lease, entries(0, 3))
      yield* release
      expect(yield* refusal(store.remove(lease))).toBe("lease-lost")
      expect(yield* store.read(tape, { from: "anchor" })).toEqual(entries(0, 3))
      expect(yield* store.acquire(tape)).toMatchObject({ fence: lease.fence + 1, length: 3 })
    })
  })
}
