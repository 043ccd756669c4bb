import { describe, expect, it } from "@effect/vitest"
import { Effect, Random } from "effect"
import * as Fs from "node:fs"
import { join } from "node:path"
import { canRun, openChild, spawnChild } from "./processes.ts"
import { backends, durable, entries, lacks, open, pathsUnder, scratch, tape, using, write } from "./stores.ts"

/** Runs a command with a small disk of its own at the folder, which no other process sees. */
const smallDisk = (folder) => [
  "unshare",
  "-rm",
  "sh",
  "-c",
  'mount -t tmpfs -o size=2m tmpfs "$0" && exec "$@"',
  folder
]
const hasSmallDisks = canRun(...smallDisk(import.meta.dirname), "true")
const bytesRead = () => Number(/rchar: (\d+)/.exec(Fs.readFileSync("/proc/thread-self/io", "utf8"))[1])

describe.each(Object.entries(durable))("%s", (name, layerIn) => {
  it.effect.skipIf(lacks(name))("entries, anchors, fences and the inbox outlast the store", () =>
    Effect.gen(function* () {
      const layer = layerIn(yield* scratch)
      yield* using(layer, (store) =>
        Effect.all([
          store.enqueue(tape, { key: "used", data: 1 }),
          store.enqueue(tape, { key: "waiting", data: 2 }),
          write(store, 2),
          write(store, 1, { kind: "anchor" }, ["used"])
        ])
      )
      const store = yield* open(layer)
      expect(yield* store.acquire(tape)).toEqual({ tape, fence: 3, length: 3 })
      expect(yield* store.read(tape, { from: "anchor" })).toEqual(entries(2, 1, { kind: "anchor" }))
      expect(yield* store.inbox(tape)).toEqual([{ key: "waiting", data: 2 }])
      expect(yield* store.enqueue(tape, { key: "used", data: 3 })).toEqual({ status: "consumed", position: 2 })
    })
  )

  it.effect.skipIf(lacks(name))("a value that would not read back is refused, and the tape stays usable", () =>
    Effect.gen(function* () {
      const store = yield* open(layerIn(yield* scratch))
      const attempts = [
        write(store, 1, { data: 1n }),
        write(store, 1, { at: Number.NaN }),
        store.enqueue(tape, { key: "k", data: undefined })
      ]
      for (const attempt of attempts) expect((yield* Effect.flip(attempt)).message).toContain("nothing was written")
      yield* write(store, 1)
      expect(yield* store.read(tape)).toEqual(entries(0, 1))
      expect(yield* store.inbox(tape)).toEqual([])
    })
  )

  it.effect.skipIf(lacks(name))("a write after the Layer is released is refused", () =>
    Effect.gen(function* () {
      const store = yield* using(layerIn(yield* scratch), Effect.succeed)
      expect((yield* Effect.flip(write(store, 1))).message).toContain("after its Layer was released")
    })
  )

  it.live.skipIf(lacks(name))("kill -9 loses nothing acknowledged, and splits no commit from its inbox item", () =>
    Effect.gen(function* () {
      const folder = yield* scratch
      for (let round = 0; round < 5; round++) {
        const child = yield* openChild(name, folder, { options: { leaseTimeout: 100 } })
        let acknowledged = yield* child.ask("churn")
        yield* Effect.sleep(yield* Random.nextIntBetween(0, 30))
        yield* child.kill
        yield* Effect.ignore(Effect.forever(Effect.map(child.answer, (length) => (acknowledged = length))))

        yield* using(
          layerIn(folder),
          Effect.fnUntraced(function* (store) {
            const { length } = yield* store.acquire(tape)
            expect([acknowledged, acknowledged + 3]).toContain(length)
            expect(yield* store.read(tape)).toEqual(entries(0, length, { data: "x".repeat(3000) }))
            expect([[], [{ key: `k${length}`, data: null }]]).toContainEqual(yield* store.inbox(tape))
            const receipt = yield* store.enqueue(tape, { key: `k${length - 3}`, data: null })
            expect(receipt).toEqual({ status: "consumed", position: length - 3 })
          })
        )
      }
    }).pipe(Random.withSeed(name))
  )
})

describe.each(Object.entries(backends))("%s, on disk", (name, layerIn) => {
  it.effect.skipIf(process.platform === "win32")("makes missing folders, and only the owner can enter or read", () =>
    Effect.gen(function* () {
      const folder = yield* scratch
      const store = yield* open(layerIn(join(folder, "a b", "ü?#")))
      yield* write(store, 1)
      yield* store.enqueue(tape, { key: "k", data: 1 })
      const paths = pathsUnder(folder)
      expect(paths.length).toBeGreaterThan(4)
      expect(paths.filter((path) => Fs.statSync(path).mode & 0o077)).toEqual([])
    })
  )

  it.effect("a file in place of a parent folder is an error that names the path", () =>
    Effect.gen(function* () {
      const file = join(yield* scratch, "file")
      Fs.writeFileSync(file, "mine")
      const error = yield* Effect.flip(using(layerIn(join(file, "store")), (store) => write(store, 1)))
      expect(error).toMatchObject({ reason: "io", message: expect.stringContaining(file) })
    })
  )

  it.effect.skipIf(!Fs.existsSync("/proc/thread-self/io"))(
    "opening at an anchor reads little of what is behind it",
    () =>
      Effect.gen(function* () {
        const cost = Effect.fnUntraced(function* (behind) {
          const layer = layerIn(yield* scratch)
          yield* using(layer, (store) => Effect.all([write(store, behind), write(store, 1, { kind: "anchor" })]))
          const before = bytesRead()
          const found = yield* using(layer, (store) =>
            Effect.andThen(store.acquire(tape), store.read(tape, { from: "anchor" }))
          )
          expect(found).toEqual(entries(behind, 1, { kind: "anchor" }))
          return bytesRead() - before
        })
        expect(yield* cost(50_000)).toBeLessThan(2 * (yield* cost(1000)))
      })
  )

  it.live("a store that is left open does not keep its process running", () =>
    Effect.gen(function* () {
      const child = yield* openChild(name, yield* scratch)
      yield* child.ask("write", 1)
      expect(yield* child.finish).toEqual([0, null])
    })
  )

  it.live.skipIf(!hasSmallDisks)("a full disk is a typed error, loses nothing, and passes (needs unshare)", () =>
    Effect.gen(function* () {
      const folder = yield* scratch
      const child = yield* spawnChild(name, folder, { under: smallDisk(folder) })
      const failure = (...words) => Effect.flip(child.ask(...words))
      const large = "x".repeat(200_000)

      yield* child.ask("fillDisk", 0)
      const atStart = yield* Effect.flip(Effect.andThen(child.ask("open"), child.ask("write", 1)))
      expect(atStart.reason).toBe("full")
      yield* child.ask("freeDisk")

      yield* child.ask("open")
      yield* child.ask("write", 2)
      yield* child.ask("enqueue", "k", 1)
      for (const spare of [0, 65_536]) {
        yield* child.ask("fillDisk", spare)
        expect(yield* failure("write", 2, { data: large }, ["k"])).toMatchObject({ reason: "full", kind: "temporary" })
        expect((yield* failure("enqueue", "large", large)).reason).toBe("full")
        expect(yield* child.ask("read")).toEqual(entries(0, 2))
        expect(yield* child.ask("inbox")).toEqual([{ key: "k", data: 1 }])
        yield* child.ask("freeDisk")
      }
      yield* child.ask("write", 1, {}, ["k"])
      yield* child.ask("fillDisk", 0)
      yield* child.ask("close")
      yield* child.ask("freeDisk")
      yield* child.ask("open")
      expect(yield* child.ask("read")).toEqual(entries(0, 3))
    })
  )
})
