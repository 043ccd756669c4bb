/** Numbers, as short as they can be read. */
import type { Usage } from "../../core/Usage.ts"

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 })

export const count = (value: number) => compact.format(value).replace("K", "k")

/** Only the whole is 100%. */
export const percent = (share: number) => `${share < 1 ? Math.min(99, Math.round(100 * share)) : 100}%`

export const duration = (ms: number) => {
  if (ms < 1000) return `${Math.round(ms)} ms`
  if (ms < 90_000) return `${(ms / 1000).toFixed(1)} s`
  if (ms < 90 * 60_000) return `${Math.round(ms / 60_000)} min`
  return ms < 48 * 3_600_000 ? `${Math.round(ms / 3_600_000)} h` : `${Math.round(ms / 86_400_000)} d`
}

export const ago = (at: number) => {
  const ms = Date.now() - at
  return ms < 90_000 ? "now" : `${duration(ms)} ago`
}

export const moment = (at: number) =>
  new Date(at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" })

/** Empty when the provider reported nothing. */
export const tokens = ({ inputTokens, outputTokens }: Usage) =>
  inputTokens === null ? "" : `${count(inputTokens)} in · ${outputTokens === null ? "?" : count(outputTokens)} out`

export const cachedShare = ({ cacheReadTokens = 0, inputTokens }: Usage) =>
  inputTokens ? Math.min(1, cacheReadTokens / inputTokens) : 0

export const dotted = (...pieces: ReadonlyArray<string | false | undefined>) => pieces.filter(Boolean).join(" · ")
