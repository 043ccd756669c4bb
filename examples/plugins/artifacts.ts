import { Plugin, Turn } from "effect-capstan"

/** Keeps each turn's answer beside its session, out of the model's sight. */
export default Plugin.make("artifacts")
  .sidecar("artifacts")
  .saveState("keep", ({ output }) => Turn.use(({ tape }) => tape.sidecar("artifacts").append({ output })))
