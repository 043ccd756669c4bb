/** The values of the contributions that are in force. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import type { PluginError } from "../core/Errors.ts"
import type { Contribution } from "../plugin/Contribution.ts"
import type { PluginSet } from "../plugin/PluginSet.ts"
import { followsActivation, type Surface } from "../plugin/Surface.ts"
import { entering, type Owned } from "../stage/Owner.ts"
import { type Built, valueOf } from "./services.ts"

/** A contribution's value, with where it came from. */
export interface Acquired<A = unknown> extends Owned<A> {
  readonly contribution: Contribution
}

/** Whether a contribution is in force, given which plugins are activated. */
export const inForce = (set: PluginSet, activated: ReadonlySet<string>) => (contribution: Contribution) =>
  activated.has(contribution.plugin) || !followsActivation(set.surfaceOf(contribution), contribution)

/** Those on one surface. */
export const on = <A>(surface: Surface<A>, all: ReadonlyArray<Acquired>): Array<Acquired<A>> =>
  all.filter((each): each is Acquired<A> => each.contribution.surface === surface.name)

/** Acquires each contribution in order, among its plugin's services. */
export const acquireAll = Effect.fnUntraced(function* (
  set: PluginSet,
  contributions: ReadonlyArray<Contribution>,
  built: ReadonlyMap<string, Built>,
  shared: Context.Context<never>
) {
  const base = Context.add(shared, Scope.Scope, yield* Effect.scope)
  const doors = new Map([...built].map(([name, { own }]) => [name, entering(own)]))
  return yield* Effect.forEach(contributions, (contribution): Effect.Effect<Acquired, PluginError, Scope.Scope> => {
    const owner = { plugin: contribution.plugin, name: contribution.name, enter: doors.get(contribution.plugin)! }
    return valueOf(set.surfaceOf(contribution), contribution).pipe(
      Effect.provideContext(owner.enter(base)),
      Effect.map((value) => ({ contribution, owner, value }))
    )
  })
})
