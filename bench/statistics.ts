type Values = ReadonlyArray<number>

export const median = (values: Values) => {
  const sorted = values.toSorted((a, b) => a - b)
  const middle = (sorted.length - 1) / 2
  return (sorted[Math.floor(middle)]! + sorted[Math.ceil(middle)]!) / 2
}

export const rounded = (value: number) => Number(value.toPrecision(3))

export const withRange = (values: Values) =>
  `${rounded(median(values))}${values.length > 1 ? ` (${rounded(Math.min(...values))} to ${rounded(Math.max(...values))})` : ""}`

/** Compares two subjects in each round that both were in, so that a busy spell hits both sides. */
export const paired = (these: Values = [], those: Values = [], compare = (a: number, b: number) => a / b) =>
  these.slice(0, those.length).map((value, round) => compare(value, those[round]!))
