/** Counts what one attempt at a turn spends, and holds it to its own budget and to that of every turn above it. */
import type * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import { ConfigurationError, LimitError } from "../../core/Errors.ts"
import type { ModelReply, ModelRequest } from "../../core/ModelRequest.ts"
import { addSpent, type Bounds, type Budget, type Charge, nothingSpent, type Spent, spentOn } from "../../core/Spent.ts"
import type { Usage } from "../../core/Usage.ts"
import type { ModelService } from "../../stage/Model.ts"
import { fallbacksOf } from "../../stage/retry.ts"
import type { Entry } from "../../tape/Entry.ts"
import { chargesOf, isReply } from "../../tape/turns.ts"
import type { Metrics } from "../observe/metrics.ts"
import { boundsOf, chargeFor, defaultBudget, noBudget, type Prices } from "./Budget.ts"

interface Metered {
  readonly name: string
  readonly budget: Partial<Budget>
  readonly prices: Prices
  readonly model: ModelService
  readonly metrics: Metrics
}

export const checkPrices = Effect.fnUntraced(function* (model: ModelService, prices: Prices, payer: string) {
  for (const { id, facts } of [model, ...fallbacksOf(model)]) {
    if (prices.has(id) || (facts !== undefined && (yield* facts).hasPrice)) continue
    const message = `${payer}, and the model "${id}" has no price. Add it to the runtime's prices.`
    return yield* new ConfigurationError({ message })
  }
})

export class Meter {
  readonly #agent: Metered
  #budget: Budget
  /** This meter, then each one above it. */
  readonly #chain: ReadonlyArray<Meter>
  /** By turn: a running child's meter, or what the tape says of one that has stopped. */
  readonly #below = new Map<string, { readonly total: Spent }>()
  /** By call: what a child in the background has been given. */
  readonly #lent = new Map<string, Bounds>()
  #own = nothingSpent
  /** Calls that are charged, and whose `usage` event has not passed yet. */
  #unreported = 0
  #clock: Clock.Clock | undefined
  /** The time at work up to `#since`, and how many people are being asked now. */
  #worked = 0
  #since = 0
  #asking = 0

  constructor(agent: Metered, above?: Meter) {
    this.#agent = agent
    const budget = { ...(above === undefined ? defaultBudget : noBudget), ...agent.budget }
    // The time is checked several times in each step, so text such as "30 minutes" is parsed here, once.
    this.#budget = { ...budget, time: Duration.fromInputUnsafe(budget.time) }
    this.#chain = above === undefined ? [this] : [this, ...above.#chain]
  }

  get #millis() {
    return Duration.toMillis(this.#budget.time)
  }

  /** Lays the turn's own bounds over the agent's. */
  override(bounds: Bounds = {}) {
    for (const [name, bound] of Object.entries(bounds))
      this.#budget = { ...this.#budget, [name]: bound === Number.MAX_VALUE ? Infinity : bound }
  }

  /** Holds the turn to these bounds too. */
  tighten(bounds: Bounds) {
    const own = boundsOf(this.#budget)
    this.override(
      Record.map(bounds as Record<keyof Budget, number>, (bound, name) => Math.min(bound, own[name] ?? Infinity))
    )
  }

  hasLent(callId: string) {
    return this.#lent.has(callId)
  }

  /** Gives one of so many equal shares of what is left to a child in the background, unless that is less than a step. */
  lend(callId: string, shares: number): Bounds | undefined {
    const [{ steps, tokens, money, depth }, used] = [this.#budget, this.#used]
    const share = {
      steps: Math.floor((steps - used.steps) / shares),
      tokens: Math.floor((tokens - used.tokens) / shares),
      money: (money - (used.cost ?? 0)) / shares,
      time: this.timeLeft,
      depth: depth - 1
    }
    if (share.steps < 1 || share.tokens < 1 || share.money <= 0) return undefined
    const lent = Record.filter(share, Number.isFinite)
    this.#lent.set(callId, lent)
    return lent
  }

  /** What counts against the budget: all that is spent, and all that is lent. */
  get #used(): Spent {
    let used = this.total
    for (const { steps = 0, tokens = 0, money = 0 } of this.#lent.values())
      used = addSpent(used, { ...nothingSpent, steps, tokens, cost: money })
    return used
  }

  /** What this turn and those below it have spent. */
  get total(): Spent {
    let total = this.#own
    for (const child of this.#below.values()) total = addSpent(total, child.total)
    return total
  }

  /** The time at work, over all attempts. */
  get elapsed(): number {
    return this.#worked + (this.#asking > 0 ? 0 : this.#now - this.#since)
  }

  get #now() {
    return this.#clock?.currentTimeMillisUnsafe() ?? 0
  }

  /** Starts the clock, and takes over what the turn's earlier attempts spent. */
  begin(turn: string, earlier: ReadonlyArray<Entry>, clock: Clock.Clock) {
    for (const entry of earlier) this.recall(entry)
    this.#clock = clock
    this.#since = this.#now
    const above = this.#chain[1]
    if (above !== undefined) above.#below.set(turn, this)
  }

  recall(entry: Entry) {
    if (entry.kind === "child_ended") this.#below.set(entry.turn, { total: entry.spent })
    else if (entry.kind === "child_started" && entry.backgroundBudget)
      this.#lent.set(entry.callId, entry.backgroundBudget)
    // An attempt that met an outage spent its time waiting.
    else if (entry.kind === "turn_ended" && entry.error?.kind !== "temporary")
      this.#worked = entry.elapsedMs ?? this.#worked
    else if (entry.kind === "model_call") this.#own = chargesOf(entry).map(spentOn).reduce(addSpent, this.#own)
    else if (entry.kind === "charged") this.#own = addSpent(this.#own, spentOn(entry))
    else if (isReply(entry)) this.#setSteps(this.#own.steps + 1)
  }

  #setSteps(steps: number) {
    this.#own = { ...this.#own, steps }
  }

  /** Counts a reply, and gives what its entry says of that. A discarded reply has no `usage` event. */
  charge(model: ModelService, request: ModelRequest, reply: ModelReply, isDiscarded = false): Charge {
    const { metrics, prices } = this.#agent
    const id = reply.message.model ?? model.id
    const charge = chargeFor(request, reply, prices.get(id))
    metrics.used(id, reply.usage)
    this.#own = addSpent(this.#own, spentOn(charge))
    if (!isDiscarded) this.#unreported++
    return charge
  }

  /** A replaced `RunModel` may report usage that went through no `ModelCall`. */
  reported(usage: Usage) {
    if (this.#unreported > 0) this.#unreported--
    else {
      this.#own = addSpent(this.#own, spentOn({ usage }))
      this.#agent.metrics.used(this.#agent.model.id, usage)
    }
  }

  /** Stops the clock of the whole chain while a person is asked. */
  paused<A, E, R>(asking: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    const count = (change: number) =>
      Effect.sync(() => {
        for (const meter of this.#chain) {
          ;[meter.#worked, meter.#since] = [meter.elapsed, meter.#now]
          meter.#asking += change
        }
      })
    return Effect.acquireUseRelease(
      count(1),
      () => asking,
      () => count(-1)
    )
  }

  /** Fails unless the next step fits, which then counts at once, so that siblings cannot both take the last. */
  step(taken: number): Effect.Effect<void, LimitError> {
    this.#setSteps(taken)
    const over = this.#chain.find((meter) => meter.#used.steps >= meter.#budget.steps)
    if (over !== undefined) return over.#spent("steps", `${over.#budget.steps} steps`)
    this.#setSteps(taken + 1)
    return Effect.void
  }

  get #late() {
    return this.#chain.find((meter) => meter.elapsed >= meter.#millis)
  }

  /** In milliseconds, for whichever turn in the chain has the least. */
  get timeLeft(): number {
    return Math.min(...this.#chain.map((meter) => meter.#millis - meter.elapsed))
  }

  /** Waits for the time to run out. That takes longer while a person is asked. Before the clock starts, all of it is left. */
  get runsOut(): Effect.Effect<void> {
    const waiting = Effect.suspend(() => Effect.sleep(this.timeLeft))
    return Effect.asVoid(Effect.repeat(waiting, { while: () => this.#clock !== undefined && this.timeLeft > 0 }))
  }

  get isOutOfTime(): boolean {
    return this.#late !== undefined
  }

  /** Before a tool call. */
  checkTime(): Effect.Effect<void, LimitError> {
    const over = this.#late
    return over === undefined ? Effect.void : over.#spent("time", Duration.format(Duration.millis(over.#millis)))
  }

  /** Before a model call. */
  checkCall(model: ModelService): Effect.Effect<void, LimitError | ConfigurationError> {
    for (const meter of this.#chain) {
      const { tokens, money } = meter.#budget
      const total = meter.#used
      if (total.tokens >= tokens) return meter.#spent("tokens", `${tokens} tokens`)
      if (money === Infinity) continue
      const whose = `Agent "${meter.#agent.name}" has a budget of money`
      if (total.cost === null) {
        const message = `${whose}, and the cost so far is unknown: a model had no price, or reported no usage.`
        return Effect.fail(new LimitError({ reason: "money", message }))
      }
      if (total.cost >= money) return meter.#spent("money", `a cost of ${money}`)
    }
    const payer = this.#chain.find((meter) => meter.#budget.money < Infinity)
    return payer === undefined
      ? this.checkTime()
      : Effect.andThen(
          checkPrices(model, this.#agent.prices, `Agent "${payer.#agent.name}" has a budget of money`),
          this.checkTime()
        )
  }

  /** Before a turn starts below this one. */
  checkDepth(): Effect.Effect<void, LimitError> {
    const over = this.#chain.find((meter, levels) => levels >= meter.#budget.depth)
    if (over === undefined) return Effect.void
    const message = `Agent "${over.#agent.name}" may have only ${over.#budget.depth} levels of children. Raise budget.depth.`
    return Effect.fail(new LimitError({ reason: "depth", message }))
  }

  #spent(reason: keyof Budget, amount: string) {
    const message = `Agent "${this.#agent.name}" did not finish within ${amount}. Raise budget.${reason}, or send another message to go on.`
    return Effect.fail(new LimitError({ reason, message }))
  }
}
