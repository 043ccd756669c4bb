/** A call that waits, as the person who must answer reads it. */
import type { Pending } from "../../core/StreamEvent.ts"
import { commandLine } from "../commandLine.ts"
import type { Offer } from "../permissions/offer.ts"
import type { Settings } from "../config/settings.ts"
import { brief, exactJson, oneLine } from "./text.ts"

/** Nothing is cut short: what is shown is what would run. */
export const renderAsk = ({ name = "", arguments: given = {}, reason = "", agent, needsReply }: Partial<Pending>) => {
  const whose = agent === undefined ? "" : `  Agent:   ${oneLine(agent)}\n`
  const call = `${oneLine(name)} ${exactJson(given)}\n${whose}`
  return needsReply
    ? `Reply needed: ${call}  Asks:    ${oneLine(reason)}\n`
    : `Approval needed: ${call}  Reason:  ${oneLine(reason)}\n`
}

/** The start of a call that is longer than this may have left the screen. */
const IN_SIGHT = 600

/** A call, and directly under it, the question. */
export const renderQuestion = (request: Pending, offer: Offer | undefined) => {
  const call = renderAsk(request)
  const start = `${request.name} ${exactJson(request.arguments)}`
  return [
    call,
    call.length > IN_SIGHT ? `  Call:    ${brief(start)} (in full above)\n` : "",
    offer
      ? `  Always:  a (this session) or w (this workspace) allows ${offer.covers}:\n           ${offer.rule}\n`
      : "",
    request.needsReply ? "Your reply:" : "Allow it? [y/N]"
  ].join("")
}

export const renderPending = (pending: Pending, session: string, settings: Settings) => {
  const line = (command: string) => commandLine([command, pending.id], session, settings)
  const yes = pending.needsReply ? `Reply:   ${line("answer")} REPLY` : `Approve: ${line("approve")}`
  return `${renderAsk(pending)}  ${yes}\n  Deny:    ${line("deny")}\n`
}
