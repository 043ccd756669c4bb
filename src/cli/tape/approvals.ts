/** What `capstan approvals` does. */
import * as Effect from "effect/Effect"
import * as Approvals from "../../agent/Approvals.ts"
import { renderPending } from "../render/pending.ts"
import { jsonLine } from "../render/text.ts"
import type { Flags, Settings } from "../settings.ts"
import { aside, print } from "../terminal.ts"
import { onTapes, orNone } from "./inStore.ts"

const printWaiting = Effect.fnUntraced(function* (settings: Settings) {
  const waiting = yield* Approvals.list({ namespace: settings.workspace, session: settings.session })
  if (settings.json) return yield* print(waiting.map(jsonLine).join(""))
  if (waiting.length === 0) return yield* aside("No call is waiting for approval.\n")
  yield* print(waiting.map((each) => renderPending(each, each.session, settings)).join("\n"))
})

export const listApprovals = (flags: Flags) => orNone(onTapes(flags, "read", printWaiting))
