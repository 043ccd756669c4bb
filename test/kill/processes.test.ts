import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { DatabaseSync } from "node:sqlite"
import { canRun } from "../tape/processes.ts"
import { databaseIn, lacks, POSTGRES } from "../tape/stores.ts"
import { messagesBy, ofKind } from "./checks.ts"
import { makeSite } from "./site.ts"

const calling =
  (name, size = 0) =>
  (prompt, step) =>
    step === 0 ? { calls: [{ name, token: prompt, size }] } : { text: `Done with ${prompt}` }

/** Two processes on one store. The first is in a turn, whose reply is held back, and the second waits for it. */
const oneWaiting = Effect.fnUntraced(function* (options = {}) {
  const [asked, reply] = [Promise.withResolvers(), Promise.withResolvers()]
  const script = async (prompt, step) => {
    if (prompt === "first") await (asked.resolve(prompt), reply.promise)
    return calling("pay")(prompt, step)
  }
  const site = yield* makeSite({ backend: "sqlite", script, ...options })
  const [holder, waiter] = yield* Effect.all([site.open(), site.open()], { concurrency: 2 })
  yield* holder.tell("send", "first")
  yield* Effect.promise(() => asked.promise)
  const [queued, leased] = [waiter.next("queued"), waiter.next("leased")]
  yield* Effect.andThen(waiter.tell("send", "second"), queued)
  return { site, holder, waiter, leased, reply }
})

const endings = (entries) => ofKind(entries, "turn_ended").map(({ status }) => status)

const onSharedStores = (declare) => {
  for (const backend of ["sqlite", POSTGRES]) {
    const isSkipped = process.platform === "win32" || lacks(backend)
    describe.skipIf(isSkipped).concurrent(`processes that share a session on ${backend}`, () => declare(backend))
  }
}

onSharedStores((backend) => {
  it.live("take whole turns, one after another", () =>
    Effect.gen(function* () {
      const site = yield* makeSite({ backend, script: calling("pay") })
      const children = yield* Effect.all([site.open(), site.open(), site.open()], { concurrency: 3 })
      const speak = (child, name) =>
        Effect.forEach([1, 2, 3, 4], (count) => Effect.map(child.ask("send", `${name}.${count}`), (it) => it.output))
      const outputs = yield* Effect.forEach(children, speak, { concurrency: 3 })
      expect(outputs).toEqual([0, 1, 2].map((name) => [1, 2, 3, 4].map((count) => `Done with ${name}.${count}`)))

      const { entries, problems, effects } = yield* site.audit(children[0])
      expect(problems).toEqual([])
      const shape = entries.flatMap(({ kind, message }) => message?.role ?? (kind.startsWith("turn_") ? kind : []))
      const turn = ["turn_started", "user", "assistant", "tool", "assistant", "turn_ended"]
      expect(shape).toEqual(outputs.flat().flatMap(() => turn))
      expect(effects).toEqual(messagesBy(entries, "user").map(({ content }) => content))
    })
  )

  it.live(
    backend === "sqlite" ? "do not wait for a dead holder's lease to expire" : "take over from a dead holder",
    ({ annotate }) =>
      Effect.gen(function* () {
        const storeOptions = backend === "sqlite" ? { leaseTimeout: "1 day" } : {}
        const { site, holder, waiter, leased } = yield* oneWaiting({ backend, storeOptions })
        const killedAt = performance.now()
        holder.signal("SIGKILL")
        yield* leased
        const delay = Math.round(performance.now() - killedAt)
        yield* Effect.promise(() => annotate(`The next turn had the lease ${delay} ms after the kill.`))
        expect((yield* waiter.answer).output).toBe("Done with second")
        const { entries, problems } = yield* site.audit(waiter)
        expect([problems, endings(entries)]).toEqual([[], ["interrupted", "done"]])
      })
  )

  it.live("fail the turn of a stopped holder that lost its lease, which writes and does nothing more", () =>
    Effect.gen(function* () {
      const { site, holder, waiter, reply } = yield* oneWaiting({
        backend,
        storeOptions: { leaseTimeout: "2 seconds" }
      })
      // Holding SQLite's lock makes sure that the holder does not stop with it.
      const lock = backend === "sqlite" ? new DatabaseSync(databaseIn(site.folder), { timeout: 5000 }) : undefined
      lock?.exec("BEGIN IMMEDIATE")
      holder.signal("SIGSTOP")
      lock?.close()
      expect((yield* waiter.answer).output).toBe("Done with second")
      const before = yield* site.audit(waiter)

      reply.resolve(true)
      holder.signal("SIGCONT")
      expect(yield* Effect.flip(holder.answer)).toMatchObject({ tag: "StoreError", reason: "lease-lost" })
      expect(yield* site.audit(waiter)).toMatchObject({ entries: before.entries, effects: ["second"], problems: [] })
      expect((yield* holder.ask("send", "third")).output).toBe("Done with third")
      expect((yield* site.audit(holder)).problems).toEqual([])
    })
  )

  it.live("run a tool once when both approve it at once", () =>
    Effect.gen(function* () {
      const site = yield* makeSite({ backend, script: calling("refund") })
      const both = yield* Effect.all([site.open(), site.open()], { concurrency: 2 })
      const prompts = ["a", "b", "c", "d", "e"]
      for (const prompt of prompts) {
        const { pending } = yield* both[0].ask("send", prompt)
        // Each has seen the call waiting, and is about to store its answer, before either goes on.
        for (const child of both) {
          const paused = child.next("paused")
          yield* Effect.all([child.ask("arm", "before a write"), child.tell("answer", pending[0].id, true), paused])
        }
        for (const child of both) child.release()
        for (const child of both) expect((yield* child.answer).output).toBe(`Done with ${prompt}`)
      }
      expect(yield* site.audit(both[1])).toMatchObject({ effects: prompts, problems: [] })
    })
  )
})

const onSmallDisk = (folder) => ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=8m x "$0" && exec "$@"', folder]

describe
  .skipIf(!canRun(...onSmallDisk(import.meta.dirname), "true"))
  .concurrent("a disk that fills (needs unshare)", () => {
    it.live.each(["sqlite", "jsonl"])("in mid-turn on %s is a typed error, and loses nothing", (backend) =>
      Effect.gen(function* () {
        const site = yield* makeSite({ backend, script: calling("pay", 20_000) })
        const child = yield* site.open(onSmallDisk(site.folder))
        yield* child.ask("send", "before")
        const ways = { resumed: ["resume"], repeated: ["send", "repeated"], left: ["send", "after"] }
        for (const [prompt, command] of Object.entries(ways)) {
          yield* child.ask("arm", "after a side effect", 0, "fillDisk")
          const error = yield* Effect.flip(child.ask("send", prompt))
          expect(error).toMatchObject({ tag: "StoreError", reason: "full", kind: "temporary" })
          expect((yield* site.audit(child)).problems).toEqual([])
          yield* child.ask("freeDisk")
          expect((yield* child.ask(...command)).output).toBe(`Done with ${command[1] ?? prompt}`)
        }
        const { entries, effects, problems } = yield* site.audit(child)
        expect([problems, effects]).toEqual([[], ["before", "resumed", "repeated", "left", "after"]])
        const statuses = messagesBy(entries, "tool").map(({ status }) => status)
        expect(statuses).toEqual(["ok", "unknown", "unknown", "unknown", "ok"])
      })
    )
  })
