/** What a model call's entry says of its time, its cost and its reply. The page and the terminal both use this. */
import type { Mark } from "../../core/Edit.ts"
import { type Spent, spentOn } from "../../core/Spent.ts"
import type { EntryOf } from "../Entry.ts"
import { chargesOf } from "../turns.ts"

type ModelCall = EntryOf<"model_call">

/** The time between attempts, in which no model was at work. */
export const waitedMs = ({ retries = [] }: ModelCall) => retries.reduce((sum, { waitMs = 0 }) => sum + waitMs, 0)

export const workedMs = (call: ModelCall) => Math.max(0, call.durationMs - waitedMs(call))

/** The cost of each reply that was paid for, discarded ones included. `null` is unknown. */
export const costsOf = (call: ModelCall) => chargesOf(call).map((charge) => spentOn(charge).cost)

/** A call that is kept for a later turn has its child's end recorded again there, with nothing spent. */
export const hasSpent = ({ steps, tokens }: Spent) => steps > 0 || tokens > 0

export const SECTION_NAMES = { settings: "settings", tools: "tools", system: "system prompt", messages: "messages" }

export const editInWords = ({ by, section }: Pick<Mark, "by" | "section">) =>
  `${by} changed the ${SECTION_NAMES[section]}`

/** Whatever must be said of a call whose request or reply was not the model's. */
export const caveatsOf = ({ answeredBy, error, replacedBy, unsent, usage }: ModelCall): Array<string> => {
  const caveats = replacedBy ? [`${replacedBy.join(", ")} replaced the reply. The original is not recorded.`] : []
  if (answeredBy) return [`${answeredBy} answered in the model's place, so this request was not sent.`, ...caveats]
  if (unsent) return ["This request was not sent.", ...caveats]
  // A tape of an earlier release does not say that a hook answered.
  const isFree = error === undefined && usage.inputTokens === 0 && usage.outputTokens === 0
  return isFree ? ["It used no tokens. The tape does not say whether a hook answered it.", ...caveats] : caveats
}
