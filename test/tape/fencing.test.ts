import { expect, it } from "@effect/vitest"
import { Effect, Exit, Scope } from "effect"
import { makeHoldTape } from "../../src/tape/holdTape.ts"
import { appendToSidecar } from "../../src/tape/operations/records.ts"
import { mark, sidecarId, unmark } from "../../src/tape/siblings.ts"
import { MountedSidecars } from "../../src/tape/Sidecar.ts"
import { connect } from "../../src/tape/sqlite/connect.ts"
import { openStore } from "./sessions.ts"
import { databaseIn, durable, entries, lacks, open, POSTGRES, schemaUrl, scratch, sqlAt, tape } from "./stores.ts"

const notes = (store) => Effect.map(store.read(sidecarId(tape, "notes")), (all) => all.map(({ data }) => data))
const mounted = Effect.provideService(MountedSidecars, ["notes"])

/** Strikes out every claim, as when their holder has stalled. */
const strikeOut = {
  sqlite: (folder) => Effect.flatMap(connect(databaseIn(folder)), (query) => query("DELETE FROM claims")),
  [POSTGRES]: (folder) =>
    Effect.flatMap(schemaUrl(folder.slice(-60)), (url) => sqlAt(url, "DELETE FROM capstan_claims"))
}

for (const name of Object.keys(strikeOut))
  it.live.skipIf(lacks(name))(`on ${name}, a session that is taken just before a sidecar's commit refuses it`, () =>
    Effect.gen(function* () {
      const folder = yield* scratch
      const [store, other] = yield* Effect.replicateEffect(open(durable[name](folder)), 2)
      let meanwhile = Effect.void
      const stalling = { ...store, append: (...args) => Effect.andThen(meanwhile, store.append(...args)) }
      const sidecar = (yield* makeHoldTape(stalling)(tape)).sidecar("notes")
      yield* sidecar.append("held")
      meanwhile = Effect.scoped(Effect.andThen(strikeOut[name](folder), other.acquire(tape)))
      expect(yield* Effect.flip(sidecar.append("lost"))).toMatchObject({ reason: "lease-lost" })
      expect(yield* notes(other)).toEqual(["held"])
    }).pipe(mounted)
  )

for (const name of ["memory", ...Object.keys(durable)])
  for (const checksWithin of [true, false])
    it.effect.skipIf(lacks(name))(`on ${name} with checksWithin ${checksWithin}, a lost lease changes no sibling`, () =>
      Effect.gen(function* () {
        const store = { ...(yield* openStore(name)), checksWithin }
        const scope = yield* Scope.make()
        const lease = yield* Scope.provide(store.acquire(tape), scope)
        const writes = [
          appendToSidecar(store, lease, "notes", entries(0, 1, { data: 1 })),
          mark(store, lease),
          unmark(store, lease)
        ]
        yield* Effect.all(writes)
        yield* Scope.close(scope, Exit.void)
        for (const write of writes) expect(yield* Effect.flip(write)).toMatchObject({ reason: "lease-lost" })
        expect([yield* notes(store), yield* store.read(tape)]).toEqual([[1], []])
      })
    )
