/** The values of the contributions that are in force. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Scope from "effect/Scope"
import { inTime } from "../agent/budget/inTime.ts"
import type { PluginError } from "../core/Errors.ts"
import { valueOf } from "../plugin/acquire.ts"
import type { Contribution } from "../plugin/Contribution.ts"
import type { PluginSet } from "../plugin/PluginSet.ts"
import type { Surface } from "../plugin/Surface.ts"
import * as surfaces from "../plugin/surfaces.ts"
import { boundedScope, StopTimeout } from "../stage/abandon.ts"
import { inWords, type Owned, type Owner } from "../stage/Owner.ts"
import { enter, type Services } from "../stage/pluginScope.ts"
import type { Built } from "./services.ts"

/** A contribution's value, with where it came from. */
export interface Acquired<A = unknown> extends Owned<A> {
  readonly contribution: Contribution
  /** The value as its plugin gave it. */
  readonly given: A
  /** Its plugin's. */
  readonly config: unknown
}

/** Those on one surface. */
export const on = <A>(surface: Pick<Surface<A>, "name" | "is">, all: ReadonlyArray<Acquired>): Array<Acquired<A>> =>
  all.filter((each): each is Acquired<A> => each.contribution.surface === surface.name)

/** The surfaces whose handlers a turn waits for. A tool has a timeout of its own. */
const awaited = new Set(
  [
    ...surfaces.hookSurfaces,
    ...[surfaces.guard, surfaces.policy, surfaces.onError, surfaces.toolResultTransform],
    ...[surfaces.reminder, surfaces.reminderProvider, surfaces.contentKind]
  ].map(({ name }) => name)
)

/** Gives the context in which a contribution starts. Its finalizers cannot keep the runtime from closing. */
export const startingIn = (owner: Owner, services: Services) =>
  Effect.map(boundedScope(`A finalizer of ${inWords(owner)}`), (scope) =>
    owner.enter(Context.add(services, Scope.Scope, scope))
  )

/** Acquires each contribution in order, with its plugin's services, unless its value is `known`. */
export const acquireAll = Effect.fnUntraced(function* (
  set: PluginSet,
  contributions: ReadonlyArray<Contribution>,
  built: ReadonlyMap<string, Built>,
  shared: Context.Context<never>,
  known: ReadonlyMap<Contribution, unknown> = new Map()
) {
  const stopTimeout = yield* StopTimeout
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
        : Effect.flatMap(startingIn(owner, shared), (services) =>
            Effect.provideContext(valueOf(set.surfaceOf(contribution), contribution), services)
          )
    return Effect.map(acquire, (given) => {
      const isAwaited = stopTimeout < Infinity && awaited.has(contribution.surface) && Predicate.isFunction(given)
      const value = isAwaited ? inTime(given, owner, contribution.surface, stopTimeout) : given
      return { contribution, owner, given, value, config }
    })
  })
})
