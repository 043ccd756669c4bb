/** Numbers, as short as they can be read. */
import { money, total } from "../../cli/render/text.ts"
import type { Usage } from "../../core/Usage.ts"

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 })

export const count = (value: number) => compact.format(value).replace("K", "k")

export const exactly = (value: number) => value.toLocaleString("en")

/** Only the whole is 100%. */
export const percent = (share: number) => `${share < 1 ? Math.min(99, Math.round(100 * share)) : 100}%`

/** A time in whole units of two sizes, such as "2 min 25 s". */
const inTwo = (whole: number, per: number, large: string, small: string) =>
  `${Math.floor(whole / per)} ${large}${whole % per === 0 ? "" : ` ${whole % per} ${small}`}`

export const duration = (ms: number) => {
  if (ms < 999.5) return `${Math.round(ms)} ms`
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)} s`
  if (ms < 3_599_500) return inTwo(Math.round(ms / 1000), 60, "min", "s")
  const minutes = Math.round(ms / 60_000)
  return minutes < 48 * 60 ? inTwo(minutes, 60, "h", "min") : inTwo(Math.round(minutes / 60), 24, "d", "h")
}

/** A time at work. One that has not ended has no `to`. */
export interface Stretch {
  readonly from: number
  readonly to?: number | undefined
}

/** The length of them all, once they have all ended. */
export const lengthOf = (stretches: ReadonlyArray<Stretch>) =>
  stretches.some(({ to }) => to === undefined)
    ? undefined
    : stretches.reduce((sum, { from, to }) => sum + to! - from, 0)

/** Only the larger unit is given, since this goes out of date. */
export const ago = (at: number) => {
  const ms = Date.now() - at
  return ms < 90_000 ? "now" : `${duration(ms).split(" ", 2).join(" ")} ago`
}

export const moment = (at: number) =>
  new Date(at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" })

/** Empty when the provider has reported nothing. */
export const tokens = ({ inputTokens, outputTokens }: Usage) =>
  inputTokens === null || (inputTokens === 0 && !outputTokens)
    ? ""
    : `${count(inputTokens)} in · ${outputTokens === null ? "?" : count(outputTokens)} out`

export const exactTokens = ({ cacheReadTokens, cacheWriteTokens, inputTokens, outputTokens }: Usage) =>
  dotted(
    inputTokens !== null && `${exactly(inputTokens)} tokens in`,
    !!cacheReadTokens && `${exactly(cacheReadTokens)} cached`,
    !!cacheWriteTokens && `${exactly(cacheWriteTokens)} written to the cache`,
    outputTokens !== null && `${exactly(outputTokens)} out`
  )

/** Empty when nothing was charged. */
export const costs = (parts: ReadonlyArray<number | null>) => {
  const sum = total(parts, money)
  if (sum === undefined) return "cost unknown"
  return parts.length === 0 ? "" : parts.includes(null) ? `${sum} (part unknown)` : sum
}

export const cachedShare = ({ cacheReadTokens = 0, inputTokens }: Usage) =>
  inputTokens ? Math.min(1, cacheReadTokens / inputTokens) : 0

export const dotted = (...pieces: ReadonlyArray<string | false | undefined>) => pieces.filter(Boolean).join(" · ")
