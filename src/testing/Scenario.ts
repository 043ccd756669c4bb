/** A conversation and what goes wrong in it, as plain data, so that it can be generated, shrunk and kept. */
import type { Envelope } from "../core/Envelope.ts"
import type { ProviderReason, StoreReason } from "../core/Errors.ts"
import type { Reply } from "./Reply.ts"

/** One inbound, and what the model and the people around do in its turn. */
export interface ScenarioTurn {
  readonly envelope: Envelope
  /** The model's reply at each step. When they run out, it answers "Done.", or a value that fits its `output`. */
  readonly replies?: ReadonlyArray<Reply> | undefined
  /** The same for each turn of a child, by the child's name. */
  readonly children?: Readonly<Record<string, ReadonlyArray<Reply>>> | undefined
  /** The answer to each ask, in order. When they run out, the turn is left waiting. */
  readonly approvals?: ReadonlyArray<boolean> | undefined
}

/** Something that goes wrong once. `at` counts model requests, writes, or runs of the stage, from 0. */
export type Fault = { readonly at: number } & (
  | { readonly kind: "model"; readonly reason: ProviderReason }
  | { readonly kind: "store"; readonly reason: StoreReason }
  /** The process dies just before or after a write, and another takes over. */
  | { readonly kind: "crash"; readonly when: "before" | "after" }
  | { readonly kind: "interrupt" | "delay"; readonly stage: string; readonly when: "before" | "after" }
)

export interface Scenario {
  /**
   * With `2`, writes are counted as the runtime makes them. With none, a reply, an intent and a result are each a write
   * of their own, and the record that a reply was sent is not counted, so that a saved fault strikes where it always has.
   */
  readonly version?: 2 | undefined
  readonly turns: ReadonlyArray<ScenarioTurn>
  readonly faults?: ReadonlyArray<Fault> | undefined
}
