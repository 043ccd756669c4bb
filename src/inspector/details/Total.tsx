import { total } from "../../cli/render/text.ts"
import { costs, count, dotted, exactly } from "../data/figures.ts"
import type { Expense } from "../data/spending.ts"

const tokensIn = (expenses: ReadonlyArray<Expense>, show: (sum: number) => string) => {
  const sum = (field: "inputTokens" | "outputTokens") =>
    total(
      expenses.map((each) => each[field]),
      show
    )
  const [input, output] = [sum("inputTokens"), sum("outputTokens")]
  return input === undefined && output === undefined ? "" : `${input ?? "?"} in · ${output ?? "?"} out`
}

/** The tokens and the cost of a turn or a session. */
export const Total = ({ expenses, isExact = false }: { expenses: ReadonlyArray<Expense>; isExact?: boolean }) =>
  expenses.length === 0 ? null : (
    <span class="total" title={tokensIn(expenses, exactly)}>
      {dotted(tokensIn(expenses, isExact ? exactly : count), costs(expenses.map(({ cost }) => cost)))}
      {expenses.some(({ isChild }) => isChild) && ", with children"}
    </span>
  )
