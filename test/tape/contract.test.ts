import { Effect, Layer } from "effect"
import { MemoryTapeStore } from "effect-capstan/tape"
import { tapeStoreContract } from "./contract.ts"
import { backends, scratch } from "./stores.ts"

tapeStoreContract("memory", MemoryTapeStore.layer)
for (const [name, layerIn] of Object.entries(backends)) {
  tapeStoreContract(name, Layer.unwrap(Effect.map(scratch, layerIn)))
}
