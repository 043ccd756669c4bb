/** Every store finds timers, with an index or without, and an SQL store that lacks the index gains it. */
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Timers } from "effect-capstan/channel"
import { JsonlTapeStore, MemoryTapeStore, PostgresTapeStore, SqliteTapeStore, TapeStore } from "effect-capstan/tape"
import { randomUUID } from "node:crypto"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { DatabaseSync } from "node:sqlite"
import { afterAll } from "vitest"
import { findDue } from "../../src/session/timers.ts"
import { IS_WORK, timersWhere } from "../../src/tape/sql/timerIndex.ts"
import { DATABASE_URL, sqlAt } from "./stores.ts"

const folder = mkdtempSync(join(tmpdir(), "capstan-timers-"))
afterAll(() => rmSync(folder, { recursive: true }))

const finding = Effect.gen(function* () {
  const [store, namespace] = [yield* TapeStore, randomUUID()]
  const set = (session, at, named = namespace) => Timers.add({ namespace: named, session, at, message: "hi" })
  yield* Effect.all([
    set("c", 3_000),
    set("a", 999),
    set("b", 1_000),
    set("d", 20_000),
    set("x", 1_500, `${namespace}2`)
  ])
  const { sessions, next } = yield* findDue(store, 1_000, namespace)
  expect([new Set(sessions.map(({ session }) => session)), next]).toEqual([new Set("ab"), 3_000])
  expect((yield* findDue(store, 1_000, undefined)).next).toBe(1_500)
  expect((yield* Timers.list({ namespace })).map(({ session }) => session)).toEqual([..."abcd"])
})

it.live("in memory", () => Effect.provide(finding, MemoryTapeStore.layer))
it.live("in JSONL", () => Effect.provide(finding, JsonlTapeStore.layer({ directory: join(folder, "jsonl") })))

it.live("in SQLite, by an index that is added to a file which lacks it", () =>
  Effect.gen(function* () {
    const filename = join(folder, "tapes.db")
    const opened = Effect.provide(SqliteTapeStore.layer({ filename }))
    yield* opened(finding)
    const file = yield* Effect.acquireRelease(
      Effect.sync(() => new DatabaseSync(filename)),
      (open) => Effect.sync(() => open.close())
    )
    file.exec("DROP INDEX timers; DROP INDEX work")
    yield* opened(finding)
    file.exec("SELECT 1 FROM inbox")
    const planOf = (sql, ...given) => JSON.stringify(file.prepare(`EXPLAIN QUERY PLAN ${sql}`).all(...given))
    expect(planOf(timersWhere("", ">"), "0", "", "")).toMatch(/SEARCH inbox USING INDEX timers/)
    expect(planOf(`SELECT tape FROM inbox WHERE ${IS_WORK}`)).toMatch(/INDEX work/)
  })
)

it.live.skipIf(!DATABASE_URL)("in Postgres, likewise (needs CAPSTAN_TEST_DATABASE_URL)", () =>
  Effect.gen(function* () {
    const { href: url, pathname } = new URL(`/timers_${randomUUID().slice(0, 8)}`, DATABASE_URL)
    yield* sqlAt(DATABASE_URL, `CREATE DATABASE ${pathname.slice(1)}`)
    const opened = Effect.provide(PostgresTapeStore.layer({ url }))
    for (const _ of [1, 2]) yield* Effect.all([opened(finding), sqlAt(url, "DROP INDEX capstan_timers, capstan_work")])
  })
)
