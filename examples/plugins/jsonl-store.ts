/** Chooses where tapes are kept. The store opens with the runtime, and closes with it. */
import { Layer, Schema } from "effect"
import { Plugin } from "effect-capstan"
import { JsonlTapeStore, TapeStore } from "effect-capstan/tape"

const Config = Plugin.config(Schema.Struct({ directory: Schema.String }))

export default Plugin.make("jsonl-store")
  .config(Config, { directory: ".capstan-data/tapes" })
  .provide(TapeStore, Layer.unwrap(Config.useSync(JsonlTapeStore.layer)))
