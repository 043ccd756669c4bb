/** What a namespace may spend in a period. The running total is in the store, so every process sees it. */
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { type Answer, answer } from "../../core/Answer.ts"
import { ConfigurationError, describe, LimitError, type TurnError } from "../../core/Errors.ts"
import { type Charge, spentOn } from "../../core/Spent.ts"
import type { Store } from "../../tape/siblings.ts"

const Amount = Schema.optional(Schema.Number.check(Schema.isGreaterThanOrEqualTo(0)))

const SpendingLimit = Schema.Struct({
  /** The period, by the calendar in UTC. A week starts on Monday. */
  per: Schema.Literals(["hour", "day", "week", "month"]),
  /** In the currency of the runtime's `prices`. */
  money: Amount,
  tokens: Amount
})
/** The most that a namespace may spend on model calls in each period. */
export type SpendingLimit = typeof SpendingLimit.Type

/** One limit for each namespace, or a function that gives a namespace its own, or none. */
export type SpendingLimits = SpendingLimit | ((namespace: string) => Answer<SpendingLimit | undefined>)

const checked = (given: unknown) =>
  Effect.mapError(
    Schema.decodeUnknownEffect(Schema.UndefinedOr(SpendingLimit))(given, { onExcessProperty: "error" }),
    ({ message }) => new ConfigurationError({ message: `The spendingLimit cannot be used: ${message}` })
  )

/** Each entry has the period's total so far. Each is an anchor, so a read from the last anchor gives only the last. */
const isTotal = Schema.is(Schema.Struct({ since: Schema.Finite, money: Schema.Finite, tokens: Schema.Finite }))
const ledgerOf = (namespace: string) => ({ namespace: `${namespace}\0spent`, session: "total" })

/** A namespace's limit, as one model call meets it. */
export interface Allowance {
  readonly hasMoney: boolean
  readonly add: (charge: Charge) => Effect.Effect<void>
}

/** Fails if the namespace has spent its limit. It gives nothing for a namespace that has none. */
export type CheckSpending = (namespace: string) => Effect.Effect<Allowance | undefined, TurnError>

export const limitingSpend = Effect.fnUntraced(function* (store: Store, limits: SpendingLimits) {
  if (typeof limits !== "function") yield* checked(limits)

  const totalOf = Effect.fnUntraced(function* (namespace: string, { per }: SpendingLimit) {
    const start = DateTime.startOf(yield* DateTime.now, per, { weekStartsOn: 1 })
    const since = DateTime.toEpochMillis(start)
    const last = (yield* store.read(ledgerOf(namespace), { from: "anchor" })).at(-1)
    // A process whose clock is behind must not start the period again.
    const total = isTotal(last) && last.since >= since ? last : { since, money: 0, tokens: 0 }
    return { total, isNew: total !== last, end: DateTime.add(start, { [`${per}s`]: 1 }) }
  })

  const add = Effect.fnUntraced(
    function* (namespace: string, limit: SpendingLimit, charge: Charge) {
      const lease = yield* store.acquire(ledgerOf(namespace))
      const [{ total, isNew }, { cost, tokens }] = [yield* totalOf(namespace, limit), spentOn(charge)]
      if (isNew && lease.length > 0) yield* store.remove(lease)
      const sums = { since: total.since, money: total.money + (cost ?? 0), tokens: total.tokens + tokens }
      const at = DateTime.toEpochMillis(yield* DateTime.now)
      yield* store.append(lease, [{ position: isNew ? 0 : lease.length, at, kind: "anchor", ...sums }])
    },
    Effect.scoped,
    Effect.uninterruptible
  )

  const check: CheckSpending = Effect.fnUntraced(function* (namespace) {
    const limit = yield* answer(() => (typeof limits === "function" ? limits(namespace) : limits)).pipe(
      Effect.mapError(
        (cause) => new ConfigurationError({ message: `The spendingLimit failed: ${describe(cause)}`, cause })
      ),
      Effect.flatMap(checked)
    )
    if (limit === undefined) return undefined
    const { total, end } = yield* totalOf(namespace, limit)
    const reason = (["money", "tokens"] as const).find((name) => total[name] >= (limit[name] ?? Infinity))
    if (reason !== undefined) {
      const amount = reason === "money" ? `a cost of ${limit.money}` : `${limit.tokens} tokens`
      const message = `The spending limit of ${amount} for this ${limit.per} is used up. It starts again at ${DateTime.formatIso(end)}.`
      return yield* new LimitError({ reason, message })
    }
    return {
      hasMoney: (limit.money ?? Infinity) < Infinity,
      // The reply has been paid for, so it is kept even if it cannot be counted.
      add: (charge) =>
        Effect.catch(add(namespace, limit, charge), ({ message }) =>
          Effect.logError(`A model call could not be counted against the spending limit: ${message}`)
        )
    }
  })
  return check
})
