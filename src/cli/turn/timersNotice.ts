/** Only a gateway goes on running, so the other commands say what will become of a timer. */
import * as Effect from "effect/Effect"
import { counted } from "../../builtin/wording.ts"
import * as Timers from "../../channel/Timers.ts"
import { quoted } from "../commandLine.ts"
import type { Settings } from "../config/settings.ts"
import { oneLine } from "../render/text.ts"

export const NO_GATEWAY = "nothing will be running then, unless they start capstan gateway."

/** By channel, what the model is to tell the user when it sets a timer. */
export const CAVEATS = {
  chat: "it fires only while this chat is open. If the chat is closed then, it fires when this session is opened again.",
  cli: "nothing will be running then, unless they open this session in capstan chat.",
  mcp: `${NO_GATEWAY} The answer is then only on the tape.`
}

/** What to say of a session's timers as a command ends, which the model may have left unsaid. */
export const timersNotice = Effect.fnUntraced(function* ({ workspace }: Settings, session: string, isDurable: boolean) {
  const all = yield* Timers.list({ namespace: workspace, session })
  const names = all.flatMap(({ channel, name }) => (channel === "chat" || channel === "cli" ? `"${name}"` : []))
  if (names.length === 0) return undefined
  const timers = `${counted(names.length, "timer")} (${oneLine(names.join(", "))})`
  return isDurable
    ? `This session has ${timers}. A timer reaches you only while this is running: capstan chat --session ${quoted(session)}`
    : `The store is memory, so this session's ${timers} will never fire.`
})
