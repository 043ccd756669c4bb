import { describe, it } from "@effect/vitest"
import { Effect } from "effect"
import { MemoryTapeStore } from "effect-capstan/tape"
import { Conformance } from "effect-capstan/testing"
import { durable, lacks, scratch } from "./stores.ts"

describe("memory", () => {
  for (const { name, run } of Conformance.store(MemoryTapeStore.layer)) it.effect(name, () => run)
})

describe.each(Object.entries(durable))("%s", (store, layerIn) => {
  for (const { name, run } of Conformance.store(Effect.map(scratch, layerIn), { reopen: true }))
    it.effect.skipIf(lacks(store))(name, () => run)
})
