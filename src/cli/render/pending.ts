/** A call that waits, as the person who must answer reads it. */
import type { Pending } from "../../core/StreamEvent.ts"
import { commandLine } from "../commandLine.ts"
import type { Settings } from "../settings.ts"
import { exactJson, oneLine } from "./text.ts"

/** Nothing is cut short: what is shown is what would run. */
export const renderAsk = ({ name = "", arguments: given = {}, reason = "", agent, needsReply }: Partial<Pending>) => {
  const whose = agent === undefined ? "" : `  Agent:   ${oneLine(agent)}\n`
  const call = `${oneLine(name)} ${exactJson(given)}\n${whose}`
  return needsReply
    ? `Reply needed: ${call}  Asks:    ${oneLine(reason)}\n`
    : `Approval needed: ${call}  Reason:  ${oneLine(reason)}\n`
}

export const renderPending = (pending: Pending, session: string, settings: Settings) => {
  const line = (command: string) => commandLine([command, pending.id], session, settings)
  const yes = pending.needsReply ? `Reply:   ${line("answer")} REPLY` : `Approve: ${line("approve")}`
  return `${renderAsk(pending)}  ${yes}\n  Deny:    ${line("deny")}\n`
}
