/** A plugin as the loader and the runtime see it: data, and Effects that have not run. */
import type * as Effect from "effect/Effect"
import * as Order from "effect/Order"
import type * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type { Typed } from "../agent/Needs.ts"

/** One thing that a plugin adds, such as a tool or a guard, described as data. */
export interface Contribution {
  readonly plugin: string
  readonly surface: string
  readonly name: string
  /** Lower runs first, and is outermost. */
  readonly priority: number
  /** The further options of the contribution's surface, such as the `stage` that middleware is around. */
  readonly options: Schema.JsonObject
  /** @internal Gives the value, once, among the plugin's services. */
  readonly acquire: Effect.Effect<unknown, unknown, Scope.Scope>
}

/** Any plugin, whatever services it provides and needs. */
export interface AnyPlugin extends Typed {
  /** The versions of Capstan that the plugin works with, as a range. */
  readonly requiresCapstan?: string | undefined
  readonly contributions: ReadonlyArray<Contribution>
  /** @internal The keys of services that it takes from other plugins or the host. */
  readonly requiredKeys: ReadonlyArray<string>
  /** @internal The keys of services that it takes from whoever starts a turn. */
  readonly perTurnKeys: ReadonlyArray<string>
}

/** `plugin/surface/name`: how an operator names a contribution, to disable it. */
export const idOf = ({ plugin, surface, name }: Pick<Contribution, "plugin" | "surface" | "name">): string =>
  `${plugin}/${surface}/${name}`

const by = (field: "plugin" | "name" | "surface") => Order.mapInput(Order.String, (each: Contribution) => each[field])

/** The one order. Names compare by code unit, so it is the same in every locale. */
export const theOrder: Order.Order<Contribution> = Order.combineAll([
  Order.mapInput(Order.Number, (contribution: Contribution) => contribution.priority),
  by("plugin"),
  by("name"),
  by("surface")
])
