/** Answers in place of the whole model stage. Where the hook gives no answer, the agent runs as usual. */
import { Plugin } from "effect-capstan"

export default Plugin.make("ping").runModel("pong", ({ prompt }) => (prompt === "ping" ? "pong" : undefined))
