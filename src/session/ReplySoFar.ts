/** What a running turn has streamed and not yet recorded, for a watcher who comes late. */
import type { Clock } from "effect/Clock"
import type { DeltaEvent, ErrorEvent, ExtraEvent, StreamEvent } from "../core/StreamEvent.ts"

export class ReplySoFar {
  readonly #clock: Clock
  #deltas: Array<DeltaEvent> = []
  #retry: { readonly event: ErrorEvent; readonly at: number } | undefined
  /** How many entries the tape had at the last event. */
  length = 0

  constructor(clock: Clock) {
    this.#clock = clock
  }

  add(event: StreamEvent | ExtraEvent, length: number) {
    if (event.kind === "progress" || event.kind === "child") return
    this.length = length
    const isRetry = event.kind === "error" && event.retrying
    this.#retry = isRetry ? { event, at: this.#clock.currentTimeMillisUnsafe() } : undefined
    const last = this.#deltas.at(-1)
    if (!("delta" in event)) this.#deltas = []
    else if (last?.kind !== event.kind) this.#deltas.push(event)
    else this.#deltas[this.#deltas.length - 1] = { ...event, delta: last.delta + event.delta }
  }

  /** The deltas, joined, or else the retry that is being waited for, with what is left of its wait. */
  get events(): ReadonlyArray<StreamEvent> {
    if (this.#retry === undefined) return this.#deltas
    const { at, event } = this.#retry
    const waited = this.#clock.currentTimeMillisUnsafe() - at
    return [event.waitMs === undefined ? event : { ...event, waitMs: Math.max(0, event.waitMs - waited) }]
  }
}
