/** How a plugin's types reach an agent, and an agent's reach `Capstan.layer`. None of this exists at run time. */
import type { Model } from "../stage/Model.ts"

/** What a plugin or an agent brings, and asks for. */
export interface Needs<out Provides, out Requires, out PerTurn, out E, out Host> {
  /** Services that it exports. */
  readonly provides: Provides
  /** Services that a plugin or the host must provide. */
  readonly requires: Requires
  /** Services that the code which starts a turn must provide. */
  readonly perTurn: PerTurn
  /** Its own errors that can fail a turn. */
  readonly errors: E
  /** Services that only the host can provide: a Layer needs them, and no `requires` orders it after a plugin. */
  readonly host: Host
}

type AnyNeeds = Needs<unknown, unknown, unknown, unknown, unknown>

/** A plugin or an agent. */
export interface Typed {
  readonly name: string
  readonly "~needs"?: AnyNeeds
}

/** One part of the needs of each member of a union. A plugin that is only a name has none. */
export type NeedsOf<T, Part extends keyof AnyNeeds> = T extends Typed ? NonNullable<T["~needs"]>[Part] : never

/** It is among what a plugin provides when the plugin's `model` function always answers with a Layer. */
export type ChoosesModel = "a model for each turn"

/** `Model`, if one of these plugins chooses the model of every turn. */
export type ModelChosenBy<Plugins> = [Extract<NeedsOf<Plugins, "provides">, ChoosesModel>] extends [never]
  ? never
  : Model
