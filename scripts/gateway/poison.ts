/** A plugin that ends the process, a moment into the turn of the message "poison". */
import { setTimeout } from "node:timers/promises"
import { Envelope } from "../../src/core/index.ts"
import { Plugin } from "../../src/index.ts"

export default Plugin.make("poison").buildPrompt("crash", ({ envelope }) =>
  Envelope.content(envelope) === "poison"
    ? setTimeout(200).then(() => void process.kill(process.pid, "SIGKILL"))
    : undefined
)
