/** Means with their 95% confidence intervals. Each value stands for one case, since only cases are independent. */

/** A mean, and the ends of its 95% confidence interval. */
export interface Estimate {
  readonly mean: number
  readonly low: number
  readonly high: number
}

const Z = 1.959963984540054

/** Scores that are closer than this differ only by rounding. */
export const ROUNDING = 1e-9

export const meanOf = (values: ReadonlyArray<number>) => values.reduce((sum, each) => sum + each, 0) / values.length

/** The chance that Student's t lies within ±√df · tan(angle). For a whole `df`, that is a finite series. */
const chanceWithin = (angle: number, df: number) => {
  const [isOdd, cos] = [df % 2 === 1, Math.cos(angle)]
  let sum = 0
  for (let power = df % 2, term = isOdd ? cos : 1; power <= df - 2; power += 2) {
    sum += term
    term *= (cos * cos * (power + 1)) / (power + 2)
  }
  return isOdd ? (2 / Math.PI) * (angle + Math.sin(angle) * sum) : Math.sin(angle) * sum
}

export const criticalT = (df: number) => {
  let [low, high] = [0, Math.PI / 2]
  while (high - low > 1e-13) {
    const middle = (low + high) / 2
    if (chanceWithin(middle, df) < 0.95) low = middle
    else high = middle
  }
  return Math.sqrt(df) * Math.tan(low)
}

type Interval = (values: ReadonlyArray<number>) => readonly [centre: number, margin: number]

const student: Interval = (values) => {
  const [mean, df] = [meanOf(values), values.length - 1]
  return [mean, criticalT(df) * Math.sqrt(meanOf(values.map((each) => (each - mean) ** 2)) / df)]
}

/** No scores between 0 and 1 spread more than passes and failures do, so for other scores this errs on the wide side. */
const wilson: Interval = (values) => {
  const [share, weight] = [meanOf(values), Z ** 2 / values.length]
  return [(share + weight / 2) / (1 + weight), Math.sqrt(weight * (share * (1 - share) + weight / 4)) / (1 + weight)]
}

/** Bonett and Price's interval for paired proportions, which imagines one more win and one more loss. */
const bonettPrice: Interval = (values) => {
  const padded = [...values, 1, -1]
  const mean = meanOf(padded)
  return [mean, Z * Math.sqrt(meanOf(padded.map((each) => (each - mean) ** 2)) / padded.length)]
}

/** Student's interval has no width for equal values, and is too narrow for passes and failures. */
const estimating =
  (least: number, otherwise: Interval) =>
  (values: ReadonlyArray<number>): Estimate | null => {
    if (values.length === 0) return null
    const isCoarse = values.every(Number.isInteger) || values.every((each) => Math.abs(each - values[0]!) < ROUNDING)
    const [centre, margin] = (isCoarse ? otherwise : student)(values)
    const mean = meanOf(values)
    // Rounding could otherwise leave a perfect score just outside its own interval.
    const [low, high] = [Math.min(mean, centre - margin), Math.max(mean, centre + margin)]
    return { mean, low: Math.max(least, low), high: Math.min(1, high) }
  }

/** Of scores from 0 to 1. */
export const estimateScore = estimating(0, wilson)

/** The exact interval takes time and memory that double with each case. */
const MOST_EXACT = 16

/**
 * The shifts that an exact sign-flip test would not reject. Hartigan (1969) showed that the means of all the subsets of
 * the values cut the line into equally likely parts, so these are the middle 95% of those means.
 */
export const signFlipInterval = (values: ReadonlyArray<number>) => {
  const subsets = [{ sum: 0, size: 0 }]
  for (const value of values)
    for (const { sum, size } of subsets.slice()) subsets.push({ sum: sum + value, size: size + 1 })
  const means = Float64Array.from(subsets.slice(1), ({ sum, size }) =>
    Math.abs(sum) < ROUNDING ? 0 : sum / size
  ).sort()
  const outside = Math.floor(0.025 * subsets.length)
  return outside === 0 ? { low: -1, high: 1 } : { low: means[outside - 1]!, high: means.at(-outside)! }
}

/** Of the differences between two such scores, case by case. With few cases, the usual intervals are too narrow. */
export const estimateDifference = (values: ReadonlyArray<number>): Estimate | null => {
  const usual = estimating(-1, bonettPrice)(values)
  if (usual === null || values.length > MOST_EXACT) return usual
  // The exact interval alone would have no width for equal values.
  const { low, high } = signFlipInterval(values)
  return { mean: usual.mean, low: Math.min(low, usual.low), high: Math.max(high, usual.high) }
}
