/** What every tape store must do while it is open. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import { nothingSpent } from "../../core/Spent.ts"
import { optionalMembers } from "../../tape/store/storeRules.ts"
import type { Lease, StoredEntry, TapeId, TapeStore } from "../../tape/TapeStore.ts"
import { same, type Steps } from "./Case.ts"

export type Store = TapeStore["Service"]

export const entry = (position: number, fields: object = {}): StoredEntry => ({
  position,
  at: 1000 + position,
  kind: "event",
  ...fields
})
export const entries = (from: number, count: number) => Arr.makeBy(count, (index) => entry(from + index))

const refusal = <A>(effect: Effect.Effect<A, { readonly reason: string }>) =>
  Effect.match(effect, { onFailure: (error) => error.reason, onSuccess: () => "the store did not refuse" })

/** Takes the lease, commits an entry with each of these fields, and gives the lease back. */
export const write = Effect.fnUntraced(function* (store: Store, tape: TapeId, ...fields: Arr.NonEmptyArray<object>) {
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

const holds = (name: string, steps: (store: Store, tape: TapeId) => Steps) => ({ name, steps })

export const rules = [
  // Entries.

  holds("a tape that was never written is empty", function* (store, tape) {
    same(yield* store.read(tape), [])
    same(yield* store.read(tape, { from: "anchor" }), [])
    same(yield* store.inbox(tape), [])
    same(yield* store.list(tape.namespace), [])
  }),

  holds("entries read back equal, whatever their kind and fields", function* (store, tape) {
    const data = JSON.parse('{"__proto__": {"a": [1.5, 1e300, null, false, {}]}, "more": true}')
    const written = yield* write(store, tape, { kind: "new-kind", at: 0.25, data }, { more: true, entry: 1 })
    same(JSON.stringify(yield* store.read(tape)), JSON.stringify(written))
  }),

  holds("any string reads back equal", function* (store, tape) {
    const everyUnit = Arr.makeBy(0x10000, (code) => String.fromCharCode(code)).join("")
    const texts = [...awkward, everyUnit, "😀é".repeat(500_000)]
    const written = yield* write(store, tape, {}, ...texts.map((text) => ({ data: { [text]: text } })))
    same(yield* store.read(tape), written)
    yield* store.enqueue(tape, { key: "k", data: texts })
    same(yield* store.inbox(tape), [{ key: "k", data: texts }])
  }),

  holds("an append that does not continue the tape writes nothing", function* (store, tape) {
    const lease = yield* store.acquire(tape)
    yield* store.append(lease, entries(0, 2))
    for (const wrong of [entries(1, 1), entries(3, 1), Arr.make(entry(2), entry(4)), Arr.make(entry(2), entry(2))]) {
      same(yield* refusal(store.append(lease, wrong)), "conflict")
    }
    yield* store.append(lease, entries(2, 1))
    same(yield* store.read(tape), entries(0, 3))
  }),

  holds("of appends that race for a position, one wins", function* (store, tape) {
    const lease = yield* store.acquire(tape)
    const race = (racer: number) => Effect.isSuccess(store.append(lease, [entry(0, { racer })]))
    const won = yield* Effect.forEach(Arr.range(0, 7), race, { concurrency: "unbounded" })
    same(won.filter(Boolean).length, 1)
    same(yield* store.read(tape), [entry(0, { racer: won.indexOf(true) })])
  }),

  holds("a read takes a position and a limit", function* (store, tape) {
    const sizes = Arr.makeBy(300, (index) => ({ data: "é".repeat(index % 50 === 7 ? 20_000 : index) }))
    const written = yield* write(store, tape, ...sizes)
    for (const from of [0, 1, 7, 8, 150, 299, 300, 1000]) {
      same(yield* store.read(tape, { from }), written.slice(from))
      for (const limit of [0, 1, 50, 1000]) {
        same(yield* store.read(tape, { from, limit }), written.slice(from, from + limit))
      }
    }
  }),

  holds("a read from the anchor starts at the last one, or where that keeps from", function* (store, tape) {
    const positions = (limit?: number) =>
      Effect.map(store.read(tape, { from: "anchor", limit }), (found) => found.map((it) => it.position))
    yield* write(store, tape, {}, { keepFrom: 1 })
    same(yield* positions(), [0, 1])
    yield* write(store, tape, { kind: "anchor" }, { kind: "anchor" }, {})
    same(yield* positions(), [3, 4])
    yield* write(store, tape, { kind: "anchor", keepFrom: 1 })
    yield* write(store, tape, {})
    same(yield* positions(), [1, 2, 3, 4, 5, 6])
    same(yield* positions(2), [1, 2])
    yield* write(store, tape, { kind: "anchor", keepFrom: 0 })
    same(yield* positions(1), [0])
  }),

  // Names.

  holds("any text is a session of its own", function* (store, { namespace }) {
    for (const [index, session] of awkward.entries()) yield* write(store, { namespace, session }, { index })
    for (const [index, session] of awkward.entries()) {
      same(yield* store.read({ namespace, session }), [entry(0, { index })])
    }
    same((yield* store.list(namespace)).map((it) => it.session).sort(), awkward.toSorted())
  }),

  holds("any text is a namespace of its own", function* (store, { namespace: session }) {
    for (const [index, namespace] of awkward.entries()) yield* write(store, { namespace, session }, { at: index })
    for (const [index, namespace] of awkward.entries()) {
      const listed = (yield* store.list(namespace)).filter((it) => it.session === session)
      same(listed, [{ session, length: 1, updatedAt: index }])
    }
  }),

  holds("tapes whose names join to the same text share no lease, entry or inbox", function* (store, { namespace }) {
    const [one, other] = [
      { namespace: `${namespace}:`, session: "s" },
      { namespace, session: ":s" }
    ] as const
    yield* store.append(yield* store.acquire(one), entries(0, 1))
    yield* store.enqueue(one, { key: "k", data: 1 })
    same((yield* store.acquire(other)).length, 0)
    same(yield* store.enqueue(other, { key: "k", data: 2 }), { status: "accepted" })
  }),

  holds("a listing has the tapes with entries, the newest first", function* (store, { namespace }) {
    yield* write(store, { namespace, session: "a" }, { at: 1 })
    yield* write(store, { namespace, session: "b" }, { at: 2 })
    yield* write(store, { namespace, session: "c" }, { at: 3 })
    yield* write(store, { namespace, session: "b" }, { at: 4 })
    yield* store.acquire({ namespace, session: "only leased" })
    yield* store.enqueue({ namespace, session: "only queued" }, { key: "k", data: null })
    same(yield* store.list(namespace), [
      { session: "b", length: 2, updatedAt: 4 },
      { session: "c", length: 1, updatedAt: 3 },
      { session: "a", length: 1, updatedAt: 1 }
    ])
  }),

  // Leases.

  holds("each lease has the next fence and the tape's length", function* (store, tape) {
    const first = yield* Effect.scoped(store.acquire(tape))
    yield* write(store, tape, {}, {})
    same(first.length, 0)
    same(yield* store.acquire(tape), { tape, fence: first.fence + 2, length: 2 })
  }),

  holds("a released lease cannot write, before or after the next one is granted", function* (store, tape) {
    const stale = yield* Effect.scoped(store.acquire(tape))
    same(yield* refusal(store.append(stale, entries(0, 1))), "lease-lost")
    yield* store.acquire(tape)
    same(yield* refusal(store.append(stale, entries(0, 1))), "lease-lost")
    same(yield* store.read(tape), [])
  }),

  holds("writers are served one at a time, in arrival order", function* (store, tape) {
    const { release } = yield* hold(store, tape)
    const waiting = yield* Effect.forEach(Arr.range(0, 49), (arrival) => start(write(store, tape, { arrival })))
    yield* write(store, { ...tape, session: "another, which does not wait" }, {})
    same(yield* store.read(tape), [])
    yield* release
    yield* Fiber.joinAll(waiting)
    same(
      yield* store.read(tape),
      Arr.makeBy(50, (arrival) => entry(arrival, { arrival }))
    )
  }),

  holds("a waiter that is interrupted leaves the line, though its scope stays open", function* (store, tape) {
    const { lease, release } = yield* hold(store, tape)
    const quitter = yield* start(store.acquire(tape))
    const patient = yield* start(store.acquire(tape))
    yield* Fiber.interrupt(quitter)
    yield* store.append(lease, entries(0, 1))
    yield* release
    same(yield* Fiber.join(patient), { tape, fence: lease.fence + 1, length: 1 })
  }),

  holds("a writer interrupted at any moment frees the tape, and leaves whole commits", function* (store, tape) {
    for (let pauses = 0; pauses < 20; pauses++) {
      const writer = yield* start(Effect.forever(write(store, tape, {}, {})))
      for (let pause = 0; pause < pauses; pause++) yield* Effect.yieldNow
      yield* Fiber.interrupt(writer)
      const { length } = yield* Effect.scoped(store.acquire(tape))
      same(length % 2, 0)
      same(yield* store.read(tape, { from: length }), [])
    }
  }),

  // Inbox.

  holds("items queue in arrival order while another holds the lease", function* (store, tape) {
    yield* store.acquire(tape)
    const items = awkward.map((key, data) => ({ key, data }))
    for (const item of items) same(yield* store.enqueue(tape, item), { status: "accepted" })
    same(yield* store.inbox(tape), items)
  }),

  holds("a key is accepted once, and its first item stands", function* (store, tape) {
    const send = (data: number) => store.enqueue(tape, { key: "k", data })
    const statuses = (yield* Effect.forEach([0, 1, 2], send, { concurrency: "unbounded" })).map((it) => it.status)
    same(
      statuses.filter((status) => status !== "queued"),
      ["accepted"]
    )
    same(yield* store.inbox(tape), [{ key: "k", data: statuses.indexOf("accepted") }])
  }),

  holds("the tapes with queued items are found, with entries or without", function* (store, tape) {
    const [other, elsewhere] = [
      { ...tape, session: "other" },
      { namespace: `${tape.namespace}+`, session: "third" }
    ]
    for (const each of [tape, other, elsewhere]) yield* store.enqueue(each, { key: "k", data: null })
    yield* store.append(yield* store.acquire(other), entries(0, 1), ["k"])
    same(yield* store.inboxes(tape.namespace), [tape])
    const all = (yield* store.inboxes()).filter(({ namespace }) =>
      [tape.namespace, elsewhere.namespace].includes(namespace)
    )
    same(
      all.toSorted((a, b) => a.namespace.length - b.namespace.length),
      [tape, elsewhere]
    )
  }),

  holds("an append consumes its keys in any order, and each remembers where", function* (store, tape) {
    const lease = yield* store.acquire(tape)
    const send = (key: string) => store.enqueue(tape, { key, data: null })
    const queued = Effect.map(store.inbox(tape), (items) => items.map((item) => item.key))
    yield* Effect.forEach(["a", "b", "c", "d"], send)
    yield* store.append(lease, entries(0, 2), ["b"])
    same(yield* queued, ["a", "c", "d"])
    yield* store.append(lease, entries(2, 2), ["d", "a"])
    yield* send("e")
    same(yield* queued, ["c", "e"])
    yield* store.append(lease, entries(4, 1), ["c", "e"])
    same(
      yield* Effect.forEach(["a", "b", "c"], send),
      [2, 0, 4].map((position) => ({ status: "consumed", position }))
    )
    same(yield* queued, [])
  }),

  holds("a refused append consumes nothing, and a key that is not queued refuses it", function* (store, tape) {
    const lease = yield* store.acquire(tape)
    yield* Effect.forEach(["used", "k"], (key) => store.enqueue(tape, { key, data: 1 }))
    yield* store.append(lease, entries(0, 1), ["used"])
    same(yield* refusal(store.append(lease, entries(5, 1), ["k"])), "conflict")
    same(yield* refusal(store.append(lease, entries(1, 1), ["k", "unknown"])), "conflict")
    same(yield* refusal(store.append(lease, entries(1, 1), ["k", "used"])), "conflict")
    same(yield* store.inbox(tape), [{ key: "k", data: 1 }])
    same(yield* store.read(tape), entries(0, 1))
  }),

  // Optional members.

  holds("`asking`, if there is one, has each tape whose last turn waits or has asked", function* (store, tape) {
    const { asking } = optionalMembers(store)
    if (asking === undefined) return
    const finds = (id?: string) =>
      Effect.map(asking(tape.namespace, id), (found) => found.some(({ session }) => session === tape.session))
    const ask = { name: "n", arguments: { text: awkward.slice(0, -2) }, reason: "" }
    const child = { kind: "child_ended", callId: "d", session: "c", turn: "u", status: "waiting", spent: nothingSpent }
    for (const id of ["a", '\0\ud800\\u"']) {
      yield* write(store, tape, { kind: "turn_started", turn: "t", agent: "a" })
      yield* write(store, tape, { kind: "approval_requested", id, callId: "c", guards: [], ...ask })
      same([yield* finds(), yield* finds(id)], [true, true])
      yield* write(store, tape, { ...child, pending: [{ ...ask, id: "b" }] }, { kind: "anchor", name: "n" })
      yield* write(store, tape, { kind: "approval_answered", id, approved: true })
      same([yield* finds(), yield* finds(id), yield* finds("b")], [true, true, true])
    }
  }),

  holds("with `checksWithin`, a lease writes only while the one that it is within is current", function* (store, tape) {
    if (!optionalMembers(store).checksWithin) return
    const { lease: within, release } = yield* hold(store, { ...tape, session: "outer" })
    const lease = { ...(yield* store.acquire(tape)), within }
    yield* store.remove(lease)
    yield* store.append(lease, entries(0, 1))
    yield* release
    same(yield* refusal(store.append(lease, entries(1, 1))), "lease-lost")
    same(yield* refusal(store.remove(lease)), "lease-lost")
    same(yield* store.read(tape), entries(0, 1))
  }),

  holds("with `isHeld`, a tape is held from its lease's grant to its release", function* (store, tape) {
    const { isHeld } = optionalMembers(store)
    if (isHeld === undefined) return
    same(yield* isHeld(tape), false)
    const { release } = yield* hold(store, tape)
    same([yield* isHeld(tape), yield* isHeld({ ...tape, session: "other" })], [true, false])
    yield* release
    same(yield* isHeld(tape), false)
  }),

  // Removal.

  holds("it takes entries, anchors and keys, and leaves the lease and other tapes", function* (store, tape) {
    const other = { ...tape, session: "other" }
    const kept = yield* write(store, other, {})
    const { lease, release } = yield* hold(store, tape)
    yield* Effect.forEach(["used", "queued"], (key) => store.enqueue(tape, { key, data: 1 }))
    yield* store.append(lease, [entry(0), entry(1, { kind: "anchor" })], ["used"])
    yield* Effect.replicateEffect(store.remove(lease), 2)
    same([yield* store.read(tape), yield* store.inbox(tape), yield* store.read(other)], [[], [], kept])
    same(
      (yield* store.list(tape.namespace)).map((it) => it.session),
      ["other"]
    )
    same(yield* store.enqueue(tape, { key: "used", data: 2 }), { status: "accepted" })
    yield* store.append(lease, entries(0, 3))
    yield* release
    same(yield* refusal(store.remove(lease)), "lease-lost")
    same(yield* store.read(tape, { from: "anchor" }), entries(0, 3))
    same(yield* store.acquire(tape), { tape, fence: lease.fence + 1, length: 3 })
  })
]
