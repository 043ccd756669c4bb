import { describe, expect, it } from "@effect/vitest"
import { Effect, Logger, Stream } from "effect"
import { Capstan } from "effect-capstan"
import { Approvals } from "effect-capstan/agent"
import { StoreError } from "effect-capstan/core"
import { Tapes, TapeStore } from "effect-capstan/tape"
import { randomUUID } from "node:crypto"
import { cpSync, readFileSync } from "node:fs"
import { join } from "node:path"
import * as Postgres from "../../src/tape/postgres/askIndex.ts"
import { connect as connectPostgres } from "../../src/tape/postgres/connect.ts"
import { makeStatements } from "../../src/tape/postgres/statements.ts"
import { askIndex } from "../../src/tape/sqlite/askIndex.ts"
import { connect } from "../../src/tape/sqlite/connect.ts"
import { groupCommit } from "../../src/tape/sqlite/groupCommit.ts"
import { id, inMemory, onStores, openStore, runtimeOn } from "./sessions.ts"
import { backends, databaseIn, durable, lacks, open, POSTGRES, schemaUrl, scratch, sqlAt, write } from "./stores.ts"

const INDEXED = ["memory", "sqlite", POSTGRES]
const asking = (store, ask?) => Effect.map(store.asking("default", ask), (all) => all.map(({ session }) => session))
const ask = { kind: "approval_requested", id: "q", callId: "c", name: "n", arguments: {}, reason: "", guards: [] }

onStores(
  "only the sessions that wait, or that have the id, are read",
  function* ({ provide, say, store }) {
    const [{ id: answered }] = (yield* say("pay", "answered")).pending
    yield* provide(Capstan.approve(answered))
    const [{ id: earlier }] = (yield* say("pay", "moved on")).pending
    yield* provide(Capstan.approve(earlier))
    yield* say("hi", "moved on")
    yield* say("pay", "deleted")
    yield* Tapes.delete(id("deleted"))
    yield* say("hi", "deleted")
    yield* say("pay", "elsewhere", { namespace: "acme" })
    const [{ id: waiting }] = (yield* say("pay", "waiting")).pending

    const read = new Set()
    const counting = {
      ...store,
      list: Effect.die,
      read: (tape, range) => (read.add(tape.session), store.read(tape, range))
    }
    const reads = (effect) =>
      Effect.suspend(() => (read.clear(), Effect.provideService(effect, TapeStore, counting))).pipe(
        Effect.map((result) => [result, ...read])
      )
    expect(yield* reads(Approvals.list())).toMatchObject([[{ id: waiting }], "waiting"])
    expect(yield* reads(Approvals.answer(answered, { approved: true }))).toEqual([id("answered"), "answered"])
    expect(yield* reads(Effect.flip(Approvals.answer(earlier, { approved: true })))).toMatchObject([
      { _tag: "NotFound" }
    ])
  },
  INDEXED
)

inMemory(
  "calls are found without the index, and behind middleware that sets `search: undefined`",
  function* ({ say, store }) {
    const { pending } = yield* say("pay")
    for (const change of [{ asking: undefined }, { search: undefined, asking: () => Effect.succeed([]) }])
      expect(yield* Effect.provideService(Approvals.list(), TapeStore, { ...store, ...change })).toMatchObject(pending)
  }
)

for (const name of INDEXED)
  describe.skipIf(lacks(name))(name, () => {
    const result = (callId) => ({
      kind: "message",
      message: { role: "tool", callId, name: "n", status: "ok", content: "" }
    })
    const said = { kind: "message", message: { role: "user", content: "hi" } }
    const deep = JSON.parse(`${"[".repeat(1100)}${"]".repeat(1100)}`)
    it.effect.each([
      ["its call's result ends the wait", [ask, result("c")], []],
      ["another call's result does not", [ask, result("d"), said], ["s"]],
      ["any message ends the wait of a turn's answer", [{ ...ask, callId: "" }, said], []],
      ["a message that mentions an ask is none", [{ ...said, about: ask }], []],
      ["an ask with deeply nested arguments waits", [{ ...ask, arguments: { deep } }], ["s"]],
      [
        "a malformed entry is still stored",
        [ask, { kind: "child_ended", pending: [1, "a"] }, { kind: "child_ended", pending: 1 }],
        ["s"]
      ]
    ])("%s", ([, drafts, expected]) =>
      Effect.gen(function* () {
        const store = yield* openStore(name)
        for (const draft of drafts) yield* write(store, 1, draft, [], id())
        expect(yield* asking(store)).toEqual(expected)
      })
    )
  })

describe("a store that the release wrote", () => {
  const fixture = join(import.meta.dirname, "../fixtures/format-1")
  /** The call that the fixture's last turn waits for, and one that an earlier turn had. */
  const [LAST, EARLIER] = ["jH46Kbe1Q", "bCtgNqugS"]

  const isWholeAndIndexed = Effect.fnUntraced(function* (layer) {
    const store = yield* open(layer)
    const { provide } = yield* runtimeOn(store)
    expect(yield* provide(Stream.mkString(Tapes.export(id())))).toBe(
      readFileSync(join(fixture, "export.jsonl"), "utf8")
    )
    expect([yield* asking(store), yield* asking(store, LAST), yield* asking(store, EARLIER)]).toEqual([
      ["s"],
      ["s"],
      []
    ])
    expect(yield* provide(Capstan.approve(LAST))).toMatchObject({ status: "done" })
    expect(yield* asking(store)).toEqual([])
  }, Effect.scoped)

  const copyOf = (source) =>
    Effect.tap(scratch, (folder) => Effect.sync(() => cpSync(source, folder, { recursive: true })))

  it.effect("is indexed on SQLite, from the files that a kill after any statement leaves", () =>
    Effect.gen(function* () {
      const folder = yield* copyOf(join(fixture, "sqlite"))
      const query = yield* connect(databaseIn(folder))
      yield* query("PRAGMA cache_size = 1")
      const [left, keep] = [[], Effect.provideContext(copyOf(folder), yield* Effect.context())]
      const watched = (...args) =>
        Effect.tap(
          query(...args),
          Effect.map(keep, (copy) => left.push(copy))
        )
      yield* askIndex(yield* groupCommit(watched, folder))
      expect(left.length).toBeGreaterThan(10)
      for (const copy of left) yield* isWholeAndIndexed(backends.sqlite(copy))
    })
  )

  it.effect("is indexed on SQLite as an older process writes on, and can be indexed again", () =>
    Effect.gen(function* () {
      const folder = yield* copyOf(join(fixture, "sqlite"))
      const older = yield* connect(databaseIn(folder))
      const store = yield* open(backends.sqlite(folder))
      yield* older("INSERT INTO tapes (id, namespace, session, length) VALUES (99, ?, ?, 1)", '"acme"', '"old"')
      yield* older("INSERT INTO entries VALUES (99 << 32, ?)", JSON.stringify({ position: 0, at: 0, ...ask }))
      expect(yield* store.asking("acme", "q")).toMatchObject([{ session: "old" }])
      yield* Effect.forEach(["DELETE FROM asks", "DELETE FROM indexes"], (sql) => older(sql))
      yield* isWholeAndIndexed(backends.sqlite(folder))
    })
  )

  it.effect("goes without the index, with a warning, if it cannot be changed", () =>
    Effect.gen(function* () {
      const query = yield* connect(databaseIn(yield* copyOf(join(fixture, "sqlite"))))
      yield* query("PRAGMA query_only = ON")
      const logged = []
      const logger = Logger.layer([Logger.make(({ message }) => void logged.push(String(message)))])
      expect(yield* Effect.provide(askIndex(yield* groupCommit(query, "tapes.db")), logger)).toBeUndefined()
      expect(logged).toEqual([expect.stringMatching(/could not be built.*readonly/)])
    })
  )

  for (let count of [0, 2, 4, 6])
    it.live.skipIf(lacks(POSTGRES))(`is indexed on Postgres, after a process that stopped at statement ${count}`, () =>
      Effect.gen(function* () {
        const url = yield* schemaUrl(randomUUID())
        yield* sqlAt(url, readFileSync(join(import.meta.dirname, "released.sql"), "utf8"))
        const body = JSON.stringify({ position: 0, at: 0, ...ask })
        yield* sqlAt(
          url,
          `INSERT INTO capstan_entries SELECT (capstan_locked_tape('"acme"', '"' || n || '"')).id, 0, '${body}' FROM generate_series(1, 250) n`
        )
        const query = (yield* makeStatements(yield* connectPostgres({ url })))(1000)
        const dying = (...args) =>
          count-- > 0 ? query(...args) : Effect.fail(new StoreError({ reason: "io", message: "Dead" }))
        expect(yield* Effect.provide(Postgres.askIndex(dying, "it"), Logger.layer([]))).toBeUndefined()

        const layer = durable[POSTGRES]("", { url })
        yield* isWholeAndIndexed(layer)
        expect(yield* (yield* open(layer)).asking("acme")).toHaveLength(250)
        yield* Effect.forEach(["DELETE FROM capstan_asks", "DELETE FROM capstan_indexes"], (sql) => sqlAt(url, sql))
        expect(yield* (yield* open(layer)).asking("acme")).toHaveLength(250)
      })
    )
})
