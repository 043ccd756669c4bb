/** What a session has spent, with each of its children counted once. */
import { useMemo } from "preact/hooks"
import { nothingSpent, type Spent, spentOn } from "../../core/Spent.ts"
import type { Entry } from "../../tape/Entry.ts"
import { hasSpent } from "../../tape/report/steps.ts"
import { chargesOf } from "../../tape/turns.ts"
import { get } from "./api.ts"
import { useLoad } from "./useLoad.ts"

/** `null` is unknown. `position` is the entry that it is counted at. */
export interface Expense {
  readonly position: number
  readonly cost: number | null
  readonly inputTokens: number | null
  readonly outputTokens: number | null
  readonly isChild?: boolean
}

const UNKNOWN = { cost: null, inputTokens: null, outputTokens: null }

/** A call that was cancelled reports no usage. The budget is charged an estimate, which is not what the provider bills. */
const unreported = ({ tokens, usage: { inputTokens, outputTokens } }: Spent) =>
  inputTokens === null || outputTokens === null ? 0 : tokens - inputTokens - outputTokens

const less = (now: number | null, before: number | null) => (now === null ? null : now - (before ?? 0))

const expensesIn = (entries: ReadonlyArray<Entry>) => {
  // Each end of a child's turn has its total so far, so only the growth counts.
  const counted = new Map<string, Spent>()
  return entries.flatMap((entry): Array<Expense> => {
    const { position } = entry
    if (entry.kind === "model_call" || entry.kind === "charged") {
      const charges = entry.kind === "charged" ? [entry] : chargesOf(entry)
      return charges
        .map(spentOn)
        .map((spent) => ({ position, ...(unreported(spent) > 0 ? UNKNOWN : { cost: spent.cost, ...spent.usage }) }))
    }
    if (entry.kind !== "child_ended" || !hasSpent(entry.spent)) return []
    const [now, before] = [entry.spent, counted.get(entry.turn) ?? nothingSpent]
    counted.set(entry.turn, now)
    const inputTokens = less(now.usage.inputTokens, before.usage.inputTokens)
    const outputTokens = less(now.usage.outputTokens, before.usage.outputTokens)
    const known = { position, cost: less(now.cost, before.cost), inputTokens, outputTokens, isChild: true }
    return unreported(now) > unreported(before) ? [known, { ...known, ...UNKNOWN }] : [known]
  })
}

const readExpenses = async (session: string, signal: AbortSignal) => {
  const entries: Array<Entry> = []
  for (let from: number | undefined = 0; from !== undefined;) {
    const page: { entries: Array<Entry>; next?: number } = await get("tape", { session, from, limit: 1000 }, signal)
    entries.push(...page.entries)
    from = page.next
  }
  return expensesIn(entries)
}

/** What a child in the background spends is only on its own tape, which is read again as the parent's turns go on. */
export const useSpending = (entries: ReadonlyArray<Entry> | undefined): ReadonlyArray<Expense> => {
  const { background, own, steps } = useMemo(() => {
    const all = entries ?? []
    const starts = all.flatMap((entry) => (entry.kind === "child_started" && entry.backgroundBudget ? [entry] : []))
    return { own: expensesIn(all), background: starts, steps: all.filter(({ kind }) => kind === "model_call").length }
  }, [entries])
  const { value } = useLoad(
    async (signal) => {
      const read = async ({ session }: { session: string }) =>
        [session, await readExpenses(session, signal).catch(() => undefined)] as const
      return new Map(await Promise.all(background.map(read)))
    },
    [background.length, background.length > 0 && steps],
    { after: 120 }
  )
  return useMemo(
    () => [
      ...own,
      ...background.flatMap(({ position, session }) =>
        (value?.get(session) ?? [UNKNOWN]).map((each) => ({ ...each, position, isChild: true }))
      )
    ],
    [own, value]
  )
}
