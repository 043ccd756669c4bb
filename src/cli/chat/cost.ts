/** `/cost`: what a session has spent, from its whole tape. */
import * as Effect from "effect/Effect"
import type { StoreError } from "../../core/Errors.ts"
import { type Spent, spentOn } from "../../core/Spent.ts"
import type { Entry, EntryOf } from "../../tape/Entry.ts"
import { readDecoded } from "../../tape/Tape.ts"
import { type TapeId, TapeStore } from "../../tape/TapeStore.ts"
import { hasSpent } from "../../tape/report/steps.ts"
import { chargesOf } from "../../tape/turns.ts"
import { total } from "../render/text.ts"

const count = (tokens: number) => tokens.toLocaleString("en")

const money = (cost: number) => `$${cost.toFixed(cost < 1 ? 4 : 2)}`

/** Only a call's reply names its model. */
const modelOf = (call: EntryOf<"model_call">, next: Entry | undefined) =>
  call.purpose === "summary"
    ? "summaries"
    : (next?.kind === "message" && next.message.role === "assistant" && next.message.model) || "other calls"

type Charged = readonly [by: string, spent: Spent]

/** A tape from a position on, without the data of its attachments. */
export const entriesOf = (id: TapeId, from = 0) => TapeStore.use((store) => readDecoded(store, id, { from }))

/** `held` is the session's whole tape, if the caller has that already. */
export const chargedIn = Effect.fnUntraced(function* (
  id: TapeId,
  held?: ReadonlyArray<Entry>
): Effect.fn.Return<Array<Charged>, StoreError, TapeStore> {
  const charges: Array<Charged> = []
  // A child's turn may end more than once, each time with its total so far.
  const children = new Map<string, EntryOf<"child_ended">>()
  const inBackground = new Set<string>()
  const entries = held ?? (yield* entriesOf(id))
  for (const [at, entry] of entries.entries()) {
    if (entry.kind === "child_ended" && hasSpent(entry.spent)) children.set(entry.turn, entry)
    else if (entry.kind === "child_started" && entry.backgroundBudget) inBackground.add(entry.session)
    else if (entry.kind === "charged") charges.push([entry.model, spentOn(entry)])
    else if (entry.kind === "model_call")
      for (const charge of chargesOf(entry)) charges.push([modelOf(entry, entries[at + 1]), spentOn(charge)])
  }
  for (const { session, spent } of children.values()) if (!inBackground.has(session)) charges.push(["children", spent])
  // What a child in the background spends is only on its own tape.
  for (const session of inBackground)
    for (const [, spent] of yield* chargedIn({ ...id, session })) charges.push(["children", spent])
  return charges
})

export const costOf = Effect.fnUntraced(function* (id: TapeId) {
  // A call that failed before the model read it has nothing to count.
  const all = (yield* chargedIn(id)).filter(([, { cost, tokens }]) => tokens > 0 || cost)
  if (all.length === 0) return { text: "This session has spent nothing yet." }

  const rows = [...Map.groupBy(all, ([name]) => name)].map(([name, own]) => {
    const column = (of: (spent: Spent) => number | null, show = count) =>
      total(
        own.map(([, spent]) => of(spent)),
        show
      ) ?? "unknown"
    return [
      name,
      column(({ usage }) => usage.inputTokens),
      column(({ usage }) => usage.cacheReadTokens ?? 0),
      column(({ usage }) => usage.outputTokens),
      column(({ cost }) => cost, money)
    ]
  })
  const costs = all.map(([, { cost }]) => cost)
  const why = costs.includes(null) ? " A call has no cost if its model has no price, or reported no tokens." : ""
  return {
    rows: [["model", "tokens in", "cached", "out", "cost"], ...rows],
    text: `In all: ${total(costs, money) ?? "unknown"}.${why}`
  }
})
