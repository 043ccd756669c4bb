/** What the model stage came to, gathered from its events. */
import type { Meter } from "../agent/Meter.ts"
import type { ErrorJson } from "../core/Errors.ts"
import type { FinalEvent, StreamEvent } from "../core/StreamEvent.ts"

export class Outcome {
  readonly #meter: Meter
  /** The terminal error that a replacement reported as an event. */
  error: ErrorJson | undefined
  final: FinalEvent | undefined
  #settled = ""
  /** The deltas of the model call in progress, which a retry discards. */
  #attempt = ""

  constructor(meter: Meter) {
    this.#meter = meter
  }

  get output(): string {
    return this.final?.text ?? this.#settled + this.#attempt
  }

  /** Takes in an event, and says whether to pass it on. The turn itself has the last word. */
  readonly take = (event: StreamEvent): boolean => {
    switch (event.kind) {
      case "text":
        this.#attempt += event.delta
        return true
      case "usage":
        if (event.agent !== undefined) return true
        this.#meter.reported(event)
        this.#settled += this.#attempt
        this.#attempt = ""
        return true
      case "error":
        if (event.retrying) this.#attempt = ""
        else this.error = event.error
        return event.retrying
      case "final":
        this.final = event
        this.error ??=
          event.status === "failed" ? (event.error ?? { kind: "unknown", message: "RunModel failed." }) : undefined
        return false
      default:
        return true
    }
  }
}
