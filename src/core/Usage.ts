import * as Schema from "effect/Schema"

const Count = Schema.NullOr(Schema.Finite)

/** Tokens that a provider reported. `null` is unknown, which is not zero. `inputTokens` includes cached ones. */
export const Usage = Schema.Struct({
  inputTokens: Count,
  outputTokens: Count,
  cacheReadTokens: Schema.optional(Schema.Finite),
  cacheWriteTokens: Schema.optional(Schema.Finite)
})
/** Tokens that a provider reported. `null` is unknown, which is not zero. `inputTokens` includes cached ones. */
export type Usage = typeof Usage.Type

/** The usage of a call whose provider reported none. */
export const unknownUsage: Usage = { inputTokens: null, outputTokens: null }

/** The usage of no calls at all. */
export const noUsage: Usage = { inputTokens: 0, outputTokens: 0 }

const sum = (a: number | null, b: number | null) => (a === null || b === null ? null : a + b)

/** Adds two `Usage` values. A count that is unknown (`null`) in either is unknown in the total. */
export const addUsage = (a: Usage, b: Usage): Usage => {
  const cacheReadTokens = (a.cacheReadTokens ?? 0) + (b.cacheReadTokens ?? 0)
  const cacheWriteTokens = (a.cacheWriteTokens ?? 0) + (b.cacheWriteTokens ?? 0)
  return {
    inputTokens: sum(a.inputTokens, b.inputTokens),
    outputTokens: sum(a.outputTokens, b.outputTokens),
    ...(cacheReadTokens > 0 && { cacheReadTokens }),
    ...(cacheWriteTokens > 0 && { cacheWriteTokens })
  }
}
