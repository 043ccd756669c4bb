import { PgClient } from "@effect/sql-pg"
import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Layer, Redacted } from "effect"
import { Capstan, Plugin } from "effect-capstan"
import { PostgresTapeStore, TapeStore } from "effect-capstan/tape"
import { SqlClient } from "effect/sql"
import { randomUUID } from "node:crypto"
import { once } from "node:events"
import { createServer } from "node:net"
import { inspect } from "node:util"
import { call, Echo, world } from "../harness.ts"
import { spawnChild } from "./processes.ts"
import { relayTo } from "./relay.ts"
import { DATABASE_URL, entries, open, POSTGRES, schemaUrl, sqlAt, tape, write } from "./stores.ts"

const emptySchema = Effect.suspend(() => schemaUrl(randomUUID()))
const openAt = (url, options = {}) => open(PostgresTapeStore.layer({ url, ...options }))
const tablesAt = (url) => sqlAt(url, "SELECT tablename FROM pg_tables WHERE schemaname = current_schema() ORDER BY 1")
const until = Effect.fnUntraced(function* (url, condition) {
  while ((yield* sqlAt(url, `SELECT WHERE ${condition}`)).length === 0) yield* Effect.sleep(5)
})
const untilInLine = (url, count) => until(url, `(SELECT count(*) FROM capstan_claims) = ${count}`)

/** A store behind a relay, which renews no lease while the test runs, and one that goes straight to the same tables. */
const relayed = Effect.fnUntraced(function* (options = {}) {
  const url = yield* emptySchema
  const relay = yield* relayTo(url)
  const store = yield* openAt(relay.url, { leaseTimeout: "1 day", ...options })
  const expire = sqlAt(url, "UPDATE capstan_claims SET renewed = now() - interval '2 days'")
  return { url, relay, store, other: yield* openAt(url), expire }
})

/** The address of a server that hangs up on whoever connects. */
const rudeServer = Effect.acquireRelease(
  Effect.promise(async () => {
    const server = createServer((socket) => socket.destroy())
    return once(server.listen(0, "127.0.0.1"), "listening").then(() => server)
  }),
  (server) => Effect.sync(() => server.close())
).pipe(Effect.map((server) => `127.0.0.1:${server.address().port}`))

describe("without a database", () => {
  it.effect.each([
    ["mysql://me:hush@HOST/x", "postgres://USER"],
    ["postgres://me:hush@HOSTx/x", "postgres://USER"],
    ["postgres://HOST/hush@HOST/x", "%2F"],
    ["postgres://HOST?hush@HOST/x", "%3F"],
    ["postgres://HOST#hush@HOST/x", "%23"],
    ["postgres://me:hush%zz@HOST/x", "percent-encoding"],
    ["postgres://me:hush@HOST/x?sslmode=yes", "sslmode"],
    ["postgres://me:hush@HOST/x?password=hush", "Cannot reach postgres://127.0.0.1:"]
  ])("%s is an error that does not show the password", ([form, message]) =>
    Effect.gen(function* () {
      const url = Redacted.make(form.replaceAll("HOST", yield* rudeServer))
      const error = yield* Effect.flip(openAt(url, { retryFor: 100 }))
      expect(error.message).toContain(message)
      expect(inspect(error, { depth: null })).not.toContain("hush")
    })
  )

  it.effect.each(["leaseTimeout", "retryFor", "maxConnections"])("a %s of 0 is refused", (option) =>
    Effect.gen(function* () {
      const error = yield* Effect.flip(openAt(`postgres://me@${yield* rudeServer}/x`, { [option]: 0 }))
      expect(error).toMatchObject({ kind: "config", message: expect.stringContaining(option) })
    })
  )

  it.live("or its driver, the store can be imported, and building it says what to install", () =>
    Effect.gen(function* () {
      const hide = `import { registerHooks } from "node:module"
        registerHooks({ resolve: (name, context, next) => next(name.replace("@effect/sql-pg", "absent"), context) })`
      const flags = ["--import", `data:text/javascript,${encodeURIComponent(hide)}`]
      const child = yield* spawnChild(POSTGRES, "", { flags, options: { url: `postgres://me@${yield* rudeServer}/x` } })
      expect((yield* Effect.flip(child.ask("open"))).message).toContain("npm install @effect/sql-pg")
    })
  )
})

describe.skipIf(!DATABASE_URL)(POSTGRES, () => {
  it.live.each(["read\\ committed", "serializable"])("stores that start together all write (%s)", (level) =>
    Effect.gen(function* () {
      const url = `${yield* emptySchema}${encodeURIComponent(` -c default_transaction_isolation=${level}`)}`
      yield* sqlAt(url, "CREATE TABLE tapes (mine text)")
      const work = (writer) => Effect.flatMap(openAt(url), (store) => write(store, 1, { writer }))
      yield* Effect.forEach([0, 1, 2, 3], work, { concurrency: "unbounded" })
      const written = yield* (yield* openAt(url)).read(tape)
      expect(written.map(({ writer }) => writer).sort((a, b) => a - b)).toEqual([0, 1, 2, 3])
      const others = (yield* tablesAt(url)).filter(({ tablename }) => !tablename.startsWith("capstan_"))
      expect(others).toEqual([{ tablename: "tapes" }])
    })
  )

  it.live.each([
    ["CREATE TABLE capstan_format AS SELECT 2 AS version", /format 2.*Upgrade/],
    ["CREATE TABLE capstan_format (mine text)", /in other use/],
    ["CREATE TABLE capstan_inbox (mine text)", /in other use.*capstan_inbox/]
  ])("after %s, the database is refused, untouched", ([statement, message]) =>
    Effect.gen(function* () {
      const url = yield* emptySchema
      yield* sqlAt(url, statement)
      expect(yield* Effect.flip(openAt(url))).toMatchObject({
        reason: "format",
        message: expect.stringMatching(message)
      })
      expect(yield* tablesAt(url)).toHaveLength(1)
    })
  )

  it.live("a database that cannot hold all text is refused", () =>
    Effect.gen(function* () {
      const name = `latin_${randomUUID().slice(0, 8)}`
      yield* sqlAt(DATABASE_URL, `CREATE DATABASE ${name} ENCODING LATIN1 LOCALE 'C' TEMPLATE template0`)
      const url = Object.assign(new URL(DATABASE_URL), { pathname: name }).href
      expect((yield* Effect.flip(openAt(url))).message).toMatch(/is LATIN1.*Use a UTF8/)
    })
  )

  it.live("a wrong password is refused, and not shown", () =>
    Effect.gen(function* () {
      const error = yield* Effect.flip(openAt(Object.assign(new URL(DATABASE_URL), { password: "hush" }).href))
      expect(error).toMatchObject({ reason: "io", message: expect.stringContaining("password authentication failed") })
      expect(inspect(error, { depth: null })).not.toContain("hush")
    })
  )

  it.live.each(["UPDATE capstan_entries SET body = '{'", "DELETE FROM capstan_entries"])(
    "a damaged entry is an error that names it (%s)",
    (damage) =>
      Effect.gen(function* () {
        const url = yield* emptySchema
        const store = yield* openAt(url)
        yield* write(store, 3)
        yield* sqlAt(url, `${damage} WHERE position = 2`)
        const error = yield* Effect.flip(store.read(tape))
        expect(error).toMatchObject({ reason: "corrupt", message: expect.stringContaining('entry 2 of session "s"') })
      })
  )

  it.effect("on the program's client, it keeps out of its transactions and transforms, and within its limit", () =>
    Effect.gen(function* () {
      const url = Redacted.make(yield* emptySchema)
      const client = PgClient.layer({
        url,
        maxMessageSize: 100_000,
        transformResultNames: (name) => name.toUpperCase()
      })
      yield* Effect.gen(function* () {
        const [sql, store] = [yield* SqlClient.SqlClient, yield* TapeStore]
        const undone = sql.withTransaction(
          Effect.andThen(write(store, 1, { data: "é".repeat(49_000) }), Effect.fail("no"))
        )
        expect(yield* Effect.flip(undone)).toBe("no")
        const data = "é".repeat(50_000)
        for (const attempt of [write(store, 1, { data }), store.enqueue(tape, { key: "k", data })]) {
          expect((yield* Effect.flip(attempt)).message).toContain("maxMessageSize is 100000")
        }
        expect([(yield* store.read(tape)).length, yield* store.inbox(tape)]).toEqual([1, []])
      }).pipe(Effect.provide(Layer.provideMerge(PostgresTapeStore.layerClient(), client)))
    })
  )

  it.live("an operation is one round trip, a lease two, and a turn a few", () =>
    Effect.gen(function* () {
      const { relay, store } = yield* relayed({ maxConnections: 1 })
      const cost = Effect.fnUntraced(function* (effect) {
        const before = relay.counts.requests
        yield* effect
        return relay.counts.requests - before
      })
      const operations = [store.enqueue(tape, { key: "k", data: 1 }), write(store, 50, {}, ["k"]), store.read(tape)]
      expect(yield* Effect.forEach(operations, cost)).toEqual([1, 3, 1])

      const script = ({ messages }) => (messages.at(-1).content === "echo" ? call("echo", { text: "a" }) : "ok")
      const plugins = [Plugin.make("p").tool(Echo, ({ text }) => text)]
      const runtime = yield* Layer.build(world({ script, plugins, host: [Layer.succeed(TapeStore, store)] }).layer)
      const turn = (content, options?) =>
        cost(Effect.provideContext(Capstan.processInbound({ content, session: "s" }, options), runtime))
      const turns = { first: turn("hi"), next: turn("hi"), keyed: turn("hi", { key: "k" }), tool: turn("echo") }
      expect(yield* Effect.all(turns)).toEqual({ first: 6, next: 5, keyed: 6, tool: 7 })
    })
  )

  it.live("a write whose answer is lost is made once, and answered as the first time", () =>
    Effect.gen(function* () {
      const { relay, store, other, expire } = yield* relayed()
      const unanswered = (effect, meanwhile?) => Effect.suspend(() => (relay.loseAnswer(meanwhile), effect))
      expect(yield* unanswered(store.enqueue(tape, { key: "k", data: 1 }))).toEqual({ status: "accepted" })
      const lease = yield* unanswered(store.acquire(tape))
      expect(lease).toEqual({ tape, fence: 1, length: 0 })
      yield* unanswered(store.append(lease, entries(0, 2), ["k"]))
      expect(yield* other.read(tape)).toEqual(entries(0, 2))
      expect((yield* Effect.flip(unanswered(store.append(lease, entries(0, 2))))).reason).toBe("conflict")

      yield* unanswered(store.remove(lease), other.enqueue(tape, { key: "later", data: 2 }))
      expect(yield* other.inbox(tape)).toEqual([{ key: "later", data: 2 }])

      yield* unanswered(store.append(lease, entries(0, 1)), Effect.andThen(expire, write(other, 1)))
      expect((yield* Effect.flip(store.append(lease, entries(2, 1)))).reason).toBe("lease-lost")
      expect((yield* Effect.flip(store.remove(lease))).reason).toBe("lease-lost")
      expect([yield* other.read(tape), relay.counts.spoiled]).toEqual([entries(0, 2), 6])
    })
  )

  it.live("a writer that is frozen in the middle of a commit blocks nobody", () =>
    Effect.gen(function* () {
      const { url, relay, store, other, expire } = yield* relayed()
      const lease = yield* store.acquire(tape)
      relay.stall()
      const frozen = yield* Effect.forkChild(store.append(lease, entries(0, 1)))
      yield* until(url, "EXISTS (SELECT FROM capstan_entries)")
      yield* Effect.all([other.enqueue(tape, { key: "k", data: 1 }), expire, write(other, 1, {}, ["k"])])
      expect(frozen.pollUnsafe()).toBeUndefined()
      yield* Effect.andThen(relay.cutAll, Fiber.join(frozen))
      expect(yield* store.read(tape)).toEqual(entries(0, 2))
    })
  )

  it.live("waiters are served in arrival order, and one that was struck out joins the line again", () =>
    Effect.gen(function* () {
      const url = yield* emptySchema
      const [holder, one, two] = yield* Effect.replicateEffect(openAt(url, { leaseTimeout: "1 day" }), 3)
      const order = Effect.fnUntraced(
        function* (meanwhile) {
          const { length } = yield* holder.acquire(tape)
          const arrive = (store, arrival) =>
            Effect.tap(Effect.forkDetach(write(store, 1, { arrival })), untilInLine(url, arrival + 2))
          const waiters = yield* Effect.forEach([one, one, two, one], arrive)
          yield* meanwhile
          return Effect.andThen(Fiber.joinAll(waiters), holder.read(tape, { from: length })).pipe(
            Effect.map((written) => written.map(({ arrival }) => arrival))
          )
        },
        Effect.scoped,
        Effect.flatten
      )
      expect(yield* order(Effect.void)).toEqual([0, 1, 2, 3])
      const second = "(SELECT ticket FROM capstan_claims ORDER BY ticket OFFSET 1 LIMIT 1)"
      expect(yield* order(sqlAt(url, `DELETE FROM capstan_claims WHERE ticket = ${second}`))).toEqual([2, 0, 1, 3])
    })
  )

  it.live("a holder that renews its lease is waited for", () =>
    Effect.gen(function* () {
      const url = yield* emptySchema
      const [holder, other] = yield* Effect.replicateEffect(openAt(url, { leaseTimeout: "1 second" }), 2)
      const lease = yield* holder.acquire(tape)
      yield* Effect.forkScoped(write(other, 1))
      // Leases keep real time, so only real time can show one outlasting its timeout.
      yield* Effect.andThen(untilInLine(url, 2), Effect.sleep("1300 millis"))
      yield* holder.append(lease, entries(0, 1, { mine: true }))
      expect(yield* other.read(tape)).toEqual(entries(0, 1, { mine: true }))
    })
  )
})
