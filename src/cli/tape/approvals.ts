/** What `capstan approvals` and `capstan waiting` do. */
import * as Effect from "effect/Effect"
import * as Approvals from "../../agent/Approvals.ts"
import { listWaiting } from "../../channel/listWaiting.ts"
import { renderPending } from "../render/pending.ts"
import { table } from "../render/table.ts"
import { jsonLine } from "../render/text.ts"
import type { Flags, Settings } from "../config/settings.ts"
import { aside, print } from "../terminal.ts"
import { onTapes, orNone } from "./inStore.ts"

const printApprovals = Effect.fnUntraced(function* (settings: Settings) {
  const waiting = yield* Approvals.list({ namespace: settings.workspace, session: settings.session })
  if (settings.json) return yield* print(waiting.map(jsonLine).join(""))
  if (waiting.length === 0) return yield* aside("No call is waiting for approval.\n")
  yield* print(waiting.map((each) => renderPending(each, each.session, settings)).join("\n"))
})

export const listApprovals = (flags: Flags) => orNone(onTapes(flags, "read", printApprovals))

const printWaiting = Effect.fnUntraced(function* ({ json, session, workspace }: Settings) {
  const waiting = yield* listWaiting({ namespace: workspace, session })
  if (json) return yield* print(waiting.map(jsonLine).join(""))
  if (waiting.length === 0) return yield* aside("Nothing is waiting.\n")
  const rows = waiting.map(({ kind, session, id, until, description }) => [
    kind,
    session,
    id,
    until === undefined ? "" : new Date(until).toISOString(),
    description
  ])
  yield* print(table([["kind", "session", "id", "until", "description"], ...rows]))
})

export const listAllWaiting = (flags: Flags) => orNone(onTapes(flags, "read", printWaiting))
