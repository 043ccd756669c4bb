/** The values of the contributions that are in force. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import type { PluginError } from "../core/Errors.ts"
import { valueOf } from "../plugin/acquire.ts"
import type { Contribution } from "../plugin/Contribution.ts"
import type { PluginSet } from "../plugin/PluginSet.ts"
import type { Surface } from "../plugin/Surface.ts"
import type { Owned } from "../stage/Owner.ts"
import { enter } from "../stage/pluginScope.ts"
import type { Built } from "./services.ts"

/** A contribution's value, with where it came from. */
export interface Acquired<A = unknown> extends Owned<A> {
  readonly contribution: Contribution
  /** Its plugin's. */
  readonly config: unknown
}

/** Those on one surface. */
export const on = <A>(surface: Pick<Surface<A>, "name" | "is">, all: ReadonlyArray<Acquired>): Array<Acquired<A>> =>
  all.filter((each): each is Acquired<A> => each.contribution.surface === surface.name)

/** Acquires each contribution in order, with its plugin's services, unless its value is `known`. */
export const acquireAll = Effect.fnUntraced(function* (
  set: PluginSet,
  contributions: ReadonlyArray<Contribution>,
  built: ReadonlyMap<string, Built>,
  shared: Context.Context<never>,
  known: ReadonlyMap<Contribution, unknown> = new Map()
) {
  const base = Context.add(shared, Scope.Scope, yield* Effect.scope)
  const scopes = new Map(
    [...built].map(([name, { own }]) => [name, enter(own, set["~from"].found.get(name)!.plugin.perTurnKeys)])
  )
  return yield* Effect.forEach(contributions, (contribution): Effect.Effect<Acquired, PluginError, Scope.Scope> => {
    const { plugin, name } = contribution
    const { config, layers } = built.get(plugin)!
    const owner = { plugin, name, enter: scopes.get(plugin)! }
    const had = layers.get(contribution) ?? known.get(contribution)
    const acquire =
      had !== undefined
        ? Effect.succeed(had)
        : Effect.provideContext(valueOf(set.surfaceOf(contribution), contribution), owner.enter(base))
    return Effect.map(acquire, (value) => ({ contribution, owner, value, config }))
  })
})
