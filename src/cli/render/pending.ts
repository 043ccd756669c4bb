/** A call that waits, as the person who must answer reads it. */
import type { Pending } from "../../core/StreamEvent.ts"
import { commandLine } from "../commandLine.ts"
import type { Settings } from "../settings.ts"
import { exactJson, oneLine } from "./text.ts"

/** Nothing is cut short: what is shown is what would run. */
export const renderAsk = ({ name = "", arguments: given = {}, reason = "" }: Partial<Pending>) =>
  `Approval needed: ${oneLine(name)} ${exactJson(given)}\n  Reason:  ${oneLine(reason)}\n`

export const renderPending = (pending: Pending, session: string, settings: Settings) =>
  `${renderAsk(pending)}  Approve: ${commandLine(["approve", pending.id], session, settings)}\n` +
  `  Deny:    ${commandLine(["deny", pending.id], session, settings)}\n`
