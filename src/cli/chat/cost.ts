/** `/cost`: what a session has spent, from its whole tape. */
import * as Effect from "effect/Effect"
import { addSpent, nothingSpent, type Spent, spentOn } from "../../core/Spent.ts"
import type { Entry, EntryOf } from "../../tape/Entry.ts"
import { readTape } from "../../tape/Tape.ts"
import type { TapeId } from "../../tape/TapeStore.ts"
import { chargesOf } from "../../tape/turns.ts"

const count = (tokens: number | null | undefined) => tokens?.toLocaleString("en") ?? "unknown"

const money = (cost: number) => `$${cost.toFixed(cost < 1 ? 4 : 2)}`

/** Only a call's reply names its model. */
const modelOf = (call: EntryOf<"model_call">, next: Entry | undefined) =>
  call.purpose === "summary"
    ? "summaries"
    : (next?.kind === "message" && next.message.role === "assistant" && next.message.model) || "other calls"

export const costOf = Effect.fnUntraced(function* (id: TapeId) {
  const charges: Array<readonly [string, Spent]> = []
  // A child's turn may end more than once, each time with its total so far.
  const children = new Map<string, readonly [string, Spent]>()
  const entries = yield* readTape(id)
  for (const [at, entry] of entries.entries()) {
    if (entry.kind === "child_ended") children.set(entry.turn, ["children", entry.spent])
    else if (entry.kind === "charged") charges.push([entry.model, spentOn(entry)])
    else if (entry.kind === "model_call")
      for (const charge of chargesOf(entry)) charges.push([modelOf(entry, entries[at + 1]), spentOn(charge)])
  }
  // A call that failed before the model read it has nothing to count.
  const all = [...charges, ...children.values()].filter(([, { cost, tokens }]) => tokens > 0 || cost)
  if (all.length === 0) return { text: "This session has spent nothing yet." }

  const rows = [...Map.groupBy(all, ([name]) => name)].map(([name, own]) => {
    const { cost, usage } = own.map(([, spent]) => spent).reduce(addSpent, nothingSpent)
    const tokens = [usage.inputTokens, usage.cacheReadTokens ?? 0, usage.outputTokens]
    return [name, ...tokens.map(count), cost === null ? "unknown" : money(cost)]
  })
  const known = all.flatMap(([, { cost }]) => cost ?? [])
  const total = money(known.reduce((sum, cost) => sum + cost, 0))
  const unknown = "A call has no cost if its model has no price, or its tokens were not reported."
  return {
    rows: [["model", "tokens in", "cached", "out", "cost"], ...rows],
    text:
      known.length === all.length
        ? `${total} in all.`
        : known.some(Boolean)
          ? `At least ${total} in all. ${unknown}`
          : unknown
  }
})
