import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import * as Fs from "node:fs"
import { join } from "node:path"
import { DatabaseSync } from "node:sqlite"
import { canRun, openChild, spawnChild } from "./processes.ts"
import { backends, databaseIn, entries, open, scratch, snapshot, tape, using, write } from "./stores.ts"

const { sqlite } = backends

const sql = (folder, statement) => {
  const database = new DatabaseSync(databaseIn(folder), { timeout: 5000 })
  try {
    return database.prepare(statement).all()
  } finally {
    database.close()
  }
}

const untilInLine = Effect.fnUntraced(function* (folder, count) {
  while (sql(folder, "SELECT 1 FROM claims").length < count) yield* Effect.sleep(5)
})

/** Counts the commits in the write-ahead log: the frames whose header gives a database size. */
const commitsIn = (folder) => {
  const log = Fs.readFileSync(`${databaseIn(folder)}-wal`)
  let commits = 0
  for (let frame = 32; frame < log.length; frame += 24 + log.readUInt32BE(8)) {
    if (log.readUInt32BE(frame + 4) !== 0) commits++
  }
  return commits
}

describe("opening", () => {
  const strangers = {
    "a newer format": [
      (folder) =>
        Effect.map(
          using(sqlite(folder), (store) => write(store, 1)),
          () => sql(folder, "PRAGMA user_version = 2")
        ),
      /format 2.*Upgrade/
    ],
    "another program's database": [
      (folder) => Effect.sync(() => sql(folder, "CREATE TABLE mine (x)")),
      /not a Capstan/
    ],
    "a text file": [(folder) => Effect.sync(() => Fs.writeFileSync(databaseIn(folder), "notes\n")), /not a Capstan/],
    "a file of one byte": [(folder) => Effect.sync(() => Fs.writeFileSync(databaseIn(folder), "x")), /not a Capstan/],
    "a folder": [(folder) => Effect.sync(() => Fs.mkdirSync(databaseIn(folder))), /not a Capstan/]
  }
  it.effect.each(Object.keys(strangers))("%s is refused, untouched", (name) =>
    Effect.gen(function* () {
      const [create, message] = strangers[name]
      const folder = yield* scratch
      yield* create(folder)
      const before = snapshot(folder)
      const error = yield* Effect.flip(using(sqlite(folder), Effect.succeed))
      expect(error).toMatchObject({ reason: "format", message: expect.stringMatching(message) })
      expect(snapshot(folder)).toEqual(before)
    })
  )

  it.effect.each([0, Infinity])("a lease timeout of %s is refused", (leaseTimeout) =>
    Effect.gen(function* () {
      const error = yield* Effect.flip(open(sqlite(yield* scratch, { leaseTimeout })))
      expect(error).toMatchObject({ kind: "config", message: expect.stringContaining("leaseTimeout") })
    })
  )

  it.live("a Node without node:sqlite imports the store, and building it says what to do", () =>
    Effect.gen(function* () {
      const folder = yield* scratch
      const child = yield* spawnChild("sqlite", folder, { flags: ["--no-experimental-sqlite"] })
      const error = yield* Effect.flip(child.ask("open"))
      expect(error).toMatchObject({
        kind: "config",
        message: expect.stringContaining("Node 22.19 or newer, or the JSONL")
      })
      expect(snapshot(folder)).toEqual({})
    })
  )

  it.effect.each(["UPDATE entries SET body = '{' WHERE", "DELETE FROM entries WHERE"])(
    "a damaged entry is an error that names it (%s)",
    (damage) =>
      Effect.gen(function* () {
        const folder = yield* scratch
        const store = yield* open(sqlite(folder))
        yield* write(store, 3)
        sql(folder, `${damage} body ->> 'position' = 1`)
        const error = yield* Effect.flip(store.read(tape))
        expect(error).toMatchObject({ reason: "corrupt", message: expect.stringContaining('entry 1 of session "s"') })
      })
  )
})

describe("commits", () => {
  it.effect("concurrent sessions share one, and a refused append spoils no other", () =>
    Effect.gen(function* () {
      const folder = yield* scratch
      const store = yield* open(sqlite(folder))
      const leases = yield* Effect.forEach(Array(20).keys(), (n) => store.acquire({ ...tape, session: `${n}` }))
      const before = commitsIn(folder)
      const append = (lease, index) => Effect.isSuccess(store.append(lease, entries(index === 7 ? 1 : 0, 1)))
      const outcomes = yield* Effect.forEach(leases, append, { concurrency: "unbounded" })
      expect(outcomes).toEqual(leases.map((_, index) => index !== 7))
      expect(commitsIn(folder) - before).toBe(1)
    })
  )

  it.effect("a session that appends without pause lets the event loop run", () =>
    Effect.gen(function* () {
      const store = yield* open(sqlite(yield* scratch))
      const lease = yield* store.acquire(tape)
      for (let position = 0; position < 5; position++) {
        let ran = false
        setImmediate(() => (ran = true))
        yield* store.append(lease, entries(position, 1))
        expect(ran).toBe(true)
      }
    })
  )

  it.live.skipIf(!canRun("strace", "-o", "/dev/null", "true"))(
    "each append syncs once, and a lease never (needs strace)",
    () =>
      Effect.gen(function* () {
        const folder = yield* scratch
        const log = join(folder, "syncs")
        const child = yield* openChild("sqlite", folder, {
          under: ["strace", "-o", log, "-e", "trace=fsync,fdatasync"]
        })
        const syncs = () => Fs.readFileSync(log, "utf8").match(/sync\(/g).length
        yield* child.ask("write", 1)
        const before = syncs()
        for (let turn = 0; turn < 10; turn++) yield* child.ask("write", 3)
        expect(syncs() - before).toBe(10)
        yield* child.finish
      })
  )

  it.effect("under TestClock, a write waits for another program's transaction, and reads go on", () =>
    Effect.gen(function* () {
      const folder = yield* scratch
      const store = yield* open(sqlite(folder))
      const other = new DatabaseSync(databaseIn(folder))
      other.exec("BEGIN IMMEDIATE")
      const writer = yield* Effect.forkChild(write(store, 1), { startImmediately: true })
      for (let tick = 0; tick < 10; tick++) yield* Effect.yieldNow
      expect(yield* store.read(tape)).toEqual([])
      other.close()
      yield* Fiber.join(writer)
      expect(yield* store.read(tape)).toEqual(entries(0, 1))
    })
  )
})

describe("leases across processes", () => {
  it.live("processes that create the file together all write, and lose nothing", () =>
    Effect.gen(function* () {
      const folder = yield* scratch
      const work = Effect.fnUntraced(function* (writer) {
        const child = yield* openChild("sqlite", folder)
        for (let turn = 0; turn < 15; turn++) yield* child.ask("write", 1, { writer })
      })
      yield* Effect.forEach([0, 1, 2], work, { concurrency: "unbounded" })
      const written = yield* using(sqlite(folder), (store) => store.read(tape))
      expect([0, 1, 2].map((writer) => written.filter((entry) => entry.writer === writer).length)).toEqual([15, 15, 15])
    })
  )

  it.live("are served in arrival order, past a waiter that died", () =>
    Effect.gen(function* () {
      const folder = yield* scratch
      const store = yield* open(sqlite(folder))
      const child = openChild("sqlite", folder)
      const [holder, doomed, other] = yield* Effect.all([child, child, child], { concurrency: "unbounded" })
      const local = (arrival) => Effect.forkChild(write(store, 1, { arrival }))
      yield* holder.ask("acquire")
      yield* Effect.andThen(local(0), untilInLine(folder, 2))
      yield* Effect.andThen(doomed.send("acquire"), untilInLine(folder, 3))
      yield* Effect.andThen(other.send("write", 1, { arrival: 1 }), untilInLine(folder, 4))
      const last = yield* Effect.tap(local(2), untilInLine(folder, 5))
      yield* doomed.kill
      yield* holder.ask("release")
      yield* Fiber.join(last)
      expect((yield* store.read(tape)).map((entry) => entry.arrival)).toEqual([0, 1, 2])
    })
  )

  it.effect("under TestClock, a killed holder's lease passes on without waiting to expire", () =>
    Effect.gen(function* () {
      const folder = yield* scratch
      const holder = yield* openChild("sqlite", folder, { options: { leaseTimeout: "1 day" } })
      yield* holder.ask("acquire")
      const store = yield* open(sqlite(folder))
      const waiter = yield* Effect.forkChild(store.acquire(tape), { startImmediately: true })
      yield* holder.ask("append", 0)
      yield* holder.kill
      expect(yield* Fiber.join(waiter)).toEqual({ tape, fence: 2, length: 1 })
    })
  )

  it.live.skipIf(process.platform === "win32")(
    "a live holder is waited for; a stalled one loses its lease and cannot write",
    () =>
      Effect.gen(function* () {
        const folder = yield* scratch
        const store = yield* open(sqlite(folder))
        const holder = yield* openChild("sqlite", folder, { options: { leaseTimeout: "1 second" } })
        yield* holder.ask("acquire")
        const waiter = yield* Effect.forkChild(store.acquire(tape))
        // Leases keep real time, so only real time can show one outlasting its timeout.
        yield* Effect.sleep("1300 millis")
        yield* holder.ask("append", 0)

        // Holding the database's lock makes sure that the holder does not stop with it.
        const lock = new DatabaseSync(databaseIn(folder), { timeout: 5000 })
        lock.exec("BEGIN IMMEDIATE")
        yield* holder.signal("SIGSTOP")
        lock.close()
        const lease = yield* Fiber.join(waiter)
        yield* holder.signal("SIGCONT")
        expect((yield* Effect.flip(holder.ask("append", 1))).reason).toBe("lease-lost")
        yield* holder.ask("release")
        yield* store.append(lease, entries(1, 1, { mine: true }))
        expect(yield* store.read(tape)).toEqual([...entries(0, 1), ...entries(1, 1, { mine: true })])
      })
  )

  it.live("a waiter whose place was struck out joins the line again", () =>
    Effect.gen(function* () {
      const folder = yield* scratch
      const store = yield* open(sqlite(folder))
      const holder = yield* openChild("sqlite", folder)
      yield* holder.ask("acquire")
      const waiters = yield* Effect.forEach([0, 1], (arrival) => Effect.forkChild(write(store, 1, { arrival })))
      yield* untilInLine(folder, 3)
      sql(folder, "DELETE FROM claims WHERE ticket = 2")
      yield* holder.ask("append", 0, { arrival: "holder" })
      yield* holder.ask("release")
      yield* Fiber.joinAll(waiters)
      expect((yield* store.read(tape)).map((entry) => entry.arrival)).toEqual(["holder", 0, 1])
    })
  )
})
