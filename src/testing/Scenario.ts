/** A conversation and what goes wrong in it, as plain data, so that it can be generated, shrunk and kept. */
import type * as Schema from "effect/Schema"
import type { Envelope } from "../core/Envelope.ts"
import type { ProviderReason, StoreReason } from "../core/Errors.ts"
import type { Reply } from "./Reply.ts"

/** An outside event in a scenario, for a call that waits with `Wait.forEvent`. List it twice to repeat it. */
export interface ScenarioEvent {
  /**
   * The point of its turn at which the event comes. With `0` it comes before the message, and past the last point,
   * after the turn.
   */
  readonly at: number
  /** The event's name. With none, the event goes to every call that is then waiting for one, in any session. */
  readonly name?: string | undefined
  readonly payload?: Schema.Json | undefined
  /** Holds the event back until the moment at which the first call that waits for it times out. */
  readonly late?: boolean | undefined
}

/** One turn of a `Scenario`: the inbound message, and what the model and the people around it do. */
export interface ScenarioTurn {
  readonly envelope: Envelope
  /** The model's reply at each step. When they run out, it answers "Done.", or a value that fits its `output`. */
  readonly replies?: ReadonlyArray<Reply> | undefined
  /** The replies for each turn of a child agent, by the child's name. */
  readonly children?: Readonly<Record<string, ReadonlyArray<Reply>>> | undefined
  /** The answer to each ask, in order. When they run out, the turn is left waiting. */
  readonly approvals?: ReadonlyArray<boolean> | undefined
  /** Faults whose `at` counts from the start of this turn. */
  readonly faults?: ReadonlyArray<Fault> | undefined
  /** The milliseconds between the turn before and this one. The default is 61 seconds. */
  readonly pauseMs?: number | undefined
  /**
   * Makes the message arrive while the last turn that has no `during` is running: with `0` at the same time, and
   * otherwise at that turn's point of this number. A turn has a point before each model call and each handler, and
   * after each tool call.
   */
  readonly during?: number | undefined
  /** Sends the message through a router, with this admission if its session is busy. */
  readonly router?: "follow_up" | "steer" | "process" | undefined
  /** Through a router, each ask is answered at the turn's next point, and not when the turn has stopped to wait. */
  readonly answersEarly?: boolean | undefined
  /** Cancels the session `delayMs` milliseconds after the point `at`. With `quit`, queued messages are dropped too. */
  readonly cancel?:
    | { readonly at: number; readonly delayMs?: number | undefined; readonly quit?: boolean | undefined }
    | undefined
  /** Sets the message as a timer, for this many milliseconds later. */
  readonly laterMs?: number | undefined
  /** Sets the message as a schedule, with this cron expression. Each firing has the same replies. */
  readonly cron?: string | undefined
  readonly events?: ReadonlyArray<ScenarioEvent> | undefined
}

/**
 * Something that goes wrong once in a scenario. `at` counts model requests, writes, handlers, unreliable calls, or runs
 * of the stage, from 0.
 */
export type Fault = { readonly at: number } & (
  | { readonly kind: "model"; readonly reason: ProviderReason }
  | { readonly kind: "store"; readonly reason: StoreReason }
  /** The process dies just before or after a write, and another takes over. With `gentle`, its running handlers finish first. */
  | { readonly kind: "crash"; readonly when: "before" | "after"; readonly gentle?: boolean | undefined }
  | { readonly kind: "interrupt" | "delay"; readonly stage: string; readonly when: "before" | "after" }
  /**
   * One call fails, and the turn goes on. A `tool` gives an error result, and its handler does not run. A `service` is
   * a `Test.unreliable` call, which fails before it has taken effect or after.
   */
  | {
      readonly kind: "interrupt"
      readonly stage: "ToolHandler"
      readonly when: "before" | "after"
      readonly fails: "tool" | "service"
    }
)

/** What a report counts a fault as. */
export const kindOf = (fault: Fault) => ("fails" in fault ? fault.fails : fault.kind)

export type FaultKind = ReturnType<typeof kindOf>

/** How fibers take turns. With none, each runs until it waits, and the one that has waited longest is next. */
export interface Interleaving {
  readonly seed: number
  /** The chance, at each operation inside a tool call, that another fiber runs first. Elsewhere it is a twentieth. */
  readonly preempt?: number | undefined
  /** After this many choices, from the start of a turn that has no `during`, there are no more. */
  readonly choices?: number | undefined
}

/** The plan of one simulated run, as plain data: its turns, the model's replies, and the faults that strike. */
export interface Scenario {
  /**
   * With `2`, writes are counted as the runtime makes them. With none, a reply, an intent and a result are each a write
   * of their own, and the record that a reply was sent is not counted, so that a saved fault strikes where it always has.
   */
  readonly version?: 2 | undefined
  readonly turns: ReadonlyArray<ScenarioTurn>
  readonly faults?: ReadonlyArray<Fault> | undefined
  readonly interleaving?: Interleaving | undefined
  /** The milliseconds that pass after the last turn, with a router open and faults still striking. */
  readonly restMs?: number | undefined
}

/** Whether a scenario has timers, events or a rest. */
export const isTimed = ({ turns, restMs }: Scenario) =>
  restMs !== undefined || turns.some(({ laterMs, cron, events }) => (laterMs ?? cron ?? events) !== undefined)

/** Whether anything in a scenario happens in the middle of a turn. */
export const isConcurrent = ({ turns, interleaving }: Scenario) =>
  interleaving !== undefined || turns.some((turn) => (turn.during ?? turn.router ?? turn.cancel) !== undefined)
