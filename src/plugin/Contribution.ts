/** A plugin as the loader and the runtime see it: data, and Effects that have not run. */
import type * as Effect from "effect/Effect"
import * as Order from "effect/Order"
import type * as Scope from "effect/Scope"
import type { Typed } from "../agent/Needs.ts"

/** One thing that a plugin puts on a surface. */
export interface Contribution {
  readonly plugin: string
  readonly surface: string
  readonly name: string
  /** Lower runs first, and is outermost. */
  readonly priority: number
  /** The stage that it wraps or replaces. */
  readonly stage?: string | undefined
  /** Gives the value, once, among the plugin's services. */
  readonly acquire: Effect.Effect<unknown, unknown, Scope.Scope>
}

/** Any plugin. */
export interface AnyPlugin extends Typed {
  readonly contributions: ReadonlyArray<Contribution>
  /** The keys of services that it takes from other plugins or the host. */
  readonly requiredKeys: ReadonlyArray<string>
  /** The keys of services that it takes from whoever starts a turn. */
  readonly perTurnKeys: ReadonlyArray<string>
}

/** The one order. Names compare by code unit, so it is the same in every locale. */
export const theOrder: Order.Order<Contribution> = Order.combineAll([
  Order.mapInput(Order.Number, (contribution: Contribution) => contribution.priority),
  Order.mapInput(Order.String, (contribution: Contribution) => contribution.plugin),
  Order.mapInput(Order.String, (contribution: Contribution) => contribution.name)
])
