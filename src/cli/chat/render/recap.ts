/** A session's last exchanges, for someone who comes back to it. */
import * as Result from "effect/Result"
import { STEER } from "../../../agent/steering.ts"
import { argumentsOf } from "../../../agent/tools/arguments.ts"
import { firedIn } from "../../../builtin/schedule/plugin.ts"
import { contentAsText } from "../../../builtin/wording.ts"
import { callsOf, textOf } from "../../../core/Message.ts"
import type { Entry } from "../../../tape/Entry.ts"
import { INTERRUPTED, USER_COMMAND } from "../../../tape/turns.ts"
import { withoutAttachedText } from "../../turn/attached.ts"
import { brief } from "../../render/text.ts"
import { WAS_INTERRUPTED } from "../../render/turn.ts"
import { commandOf } from "../userCommand.ts"
import { markdown } from "./markdown.ts"
import { type Call, endedCall, note, problem, said } from "./parts.ts"
import type { Page } from "./TurnView.ts"

const [TURNS, ENTRIES] = [3, 150]

export const recap = (page: Page, entries: ReadonlyArray<Entry>) => {
  const { look } = page
  const starts = entries.flatMap(({ kind }, at) => (kind === "turn_started" ? [at] : []))
  const recent = entries.slice(starts.at(-TURNS) ?? 0).slice(-ENTRIES)
  const hidden = new Set(recent.flatMap((entry) => (entry.kind === "hidden" ? [entry.target] : [])))
  const calls = new Map<string, Call>()
  if (recent[0]?.position) page.print(note(look, "… capstan tape show has what came before."))
  for (const entry of recent.filter(({ position }) => !hidden.has(position))) {
    if (entry.kind === "anchor")
      page.print(note(look, `The context starts here, at a ${entry.name}. ${brief(entry.summary ?? "")}`))
    if (entry.kind === "turn_ended" && entry.error) page.print(problem(look, entry.error.message))
    if (entry.kind !== "message") continue
    const { message, source = STEER } = entry
    if (message.role === "user" && source === STEER) {
      const text = contentAsText(withoutAttachedText(message.content))
      const timer = firedIn(text)
      page.print(timer === undefined ? said(look, text) : note(look, `The timer "${timer}" fired.`))
    }
    if (source === USER_COMMAND) page.print(said(look, commandOf(textOf(message.content))))
    if (message.role === "tool")
      page.print([endedCall(look, calls.get(message.callId) ?? message, message.status)], "calls")
    if (message.role !== "assistant") continue
    page.print(markdown(look, textOf(message.content)))
    if (source === INTERRUPTED) page.print(note(look, WAS_INTERRUPTED))
    for (const call of callsOf(message))
      calls.set(call.id, { name: call.name, arguments: Result.getOrUndefined(argumentsOf(call)) })
  }
}
