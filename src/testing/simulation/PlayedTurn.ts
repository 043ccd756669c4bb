import * as Effect from "effect/Effect"
import type { Pending } from "../../core/StreamEvent.ts"
import type { Entry } from "../../tape/Entry.ts"
import { lastOf } from "../../tape/lastOf.ts"
import type { Run } from "../Run.ts"
import type { ScenarioTurn } from "../Scenario.ts"

/** How far one of the scenario's turns has got. It outlasts a crash. */
export class PlayedTurn {
  readonly key: string
  readonly script: ScenarioTurn
  /** The ids of its asks, in the order that they were first seen. */
  readonly asks: Array<string> = []
  session: string | undefined
  points = 0
  /** Its latest point, in words. */
  place = ""
  /** The `place` at which its cancel struck. */
  cancelledAt: string | undefined
  /** How many faults had struck when it began. */
  struckBefore: number | undefined
  /** How its last attempt ended. */
  attempt: Run["turns"][number]["exit"] | undefined
  outcome: Run["turns"][number] | undefined
  /** When its timer is due, once that is set. */
  due: number | undefined
  /** The indexes of its events that have been delivered. */
  readonly delivered = new Set<number>()
  #waiting: Array<() => void> = []

  constructor(script: ScenarioTurn, index: number) {
    this.script = script
    this.key = `turn-${index + 1}`
  }

  /** The script's answer to an ask, if it has one. */
  answerTo({ id, needsReply }: Pending) {
    if (!this.asks.includes(id)) this.asks.push(id)
    const approved = this.script.approvals?.[this.asks.indexOf(id)]
    return approved === undefined ? undefined : { approved, ...(needsReply && { reply: "Yes." }) }
  }

  /** Waits until it has reached a point, or has ended. */
  until(point: number): Effect.Effect<void> {
    return Effect.suspend(() =>
      this.points >= point || this.outcome !== undefined
        ? Effect.void
        : Effect.andThen(
            Effect.callback<void>((resume) => void this.#waiting.push(() => resume(Effect.void))),
            this.until(point)
          )
    )
  }

  notify() {
    for (const wake of this.#waiting.splice(0)) wake()
  }
}

/** The turn that a message's key belongs to. Each firing of a recurring timer adds `@` and its time to the key. */
export const playedWithKey = (all: ReadonlyArray<PlayedTurn>, key: string | undefined) =>
  all.find((played) => played.key === key?.split("@")[0])

/** The scenario's turn that is the last on a tape. */
export const playedIn = (all: ReadonlyArray<PlayedTurn>, entries: ReadonlyArray<Entry> = []) =>
  playedWithKey(all, lastOf(entries, "turn_started")?.key)
