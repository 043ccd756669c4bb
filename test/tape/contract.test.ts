import { describe, it } from "@effect/vitest"
import { Effect } from "effect"
import { MemoryTapeStore } from "effect-capstan/tape"
import { Conformance } from "effect-capstan/testing"
import { backends, scratch } from "./stores.ts"

describe("memory", () => {
  for (const { name, run } of Conformance.store(MemoryTapeStore.layer)) it.effect(name, () => run)
})

describe.each(Object.entries(backends))("%s", (_name, layerIn) => {
  for (const { name, run } of Conformance.store(Effect.map(scratch, layerIn), { reopen: true }))
    it.effect(name, () => run)
})
