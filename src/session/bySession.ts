/** What a process keeps for each session. A session with nothing costs no memory. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Scope from "effect/Scope"
import { captured } from "../stage/pluginScope.ts"
import { tapeKey } from "../tape/store/storeRules.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import { waitingLines } from "../tape/store/waitingLines.ts"
import { Tally } from "./slots.ts"

/** A set for each session, whose members stay until their scopes close. */
export const makeMembers = <A>() => {
  const sets = new Map<string, Set<A>>()
  const none: ReadonlySet<A> = new Set()
  return {
    of: (id: TapeId): ReadonlySet<A> => sets.get(tapeKey(id)) ?? none,
    all: () => [...sets.values()].flatMap((set) => [...set]),
    /** No other fiber runs between `onJoin` and the joining. */
    join(id: TapeId, member: A, onJoin?: () => void) {
      const key = tapeKey(id)
      const join = Effect.sync(() => {
        onJoin?.()
        return sets.get(key)?.add(member) ?? sets.set(key, new Set([member])).get(key)!
      })
      return Effect.acquireRelease(join, (set) =>
        Effect.sync(() => set.delete(member) && set.size === 0 && sets.delete(key))
      )
    }
  }
}

/**
 * A fiber for each session that has been woken. It runs `serve`, and again if the session was woken meanwhile. It has
 * the services that are here now, and none of whoever woke it.
 */
export const makeSessionFibers = Effect.fnUntraced(function* <State>(
  initial: () => State,
  serve: (id: TapeId, woken: Latch.Latch, state: State) => Effect.Effect<void>,
  load = new Tally()
) {
  const scope = yield* Scope.fork(yield* Effect.scope, "parallel")
  const fork = Effect.runForkWith(yield* captured)
  const awake = new Map<
    string,
    { readonly state: State; readonly woken: Latch.Latch; readonly fiber: Fiber.Fiber<void> }
  >()

  const start = (id: TapeId) => {
    const [key, state, woken] = [tapeKey(id), initial(), Latch.makeUnsafe(true)]
    const forget = () => awake.get(key) === session && awake.delete(key) && load.add(id.namespace, -1)
    const serving = Effect.gen(function* () {
      yield* Effect.yieldNow
      while (woken.closeUnsafe()) yield* serve(id, woken, state)
      forget()
    })
    const session = { state, woken, fiber: Fiber.runIn(fork(serving), scope) }
    awake.set(key, session)
    load.add(id.namespace, 1)
    session.fiber.addObserver(forget)
    return session
  }

  const get = (id: TapeId) => awake.get(tapeKey(id))
  const ended = (session?: { readonly fiber: Fiber.Fiber<void> }) =>
    session ? Effect.asVoid(Fiber.await(session.fiber)) : Effect.void
  return {
    get,
    wake(id: TapeId) {
      const session = get(id) ?? start(id)
      session.woken.openUnsafe()
      return session
    },
    load,
    isAwake: (id: TapeId) => get(id) !== undefined,
    idle: (id: TapeId) => Effect.suspend(() => ended(get(id))),
    allIdle: Effect.whileLoop({
      while: () => awake.size > 0,
      body: () => ended(awake.values().next().value),
      step: () => {}
    })
  }
})

/** A lock for each session, which is given in the order of asking. */
export const makeLocks = () => {
  const lines = waitingLines()
  return <A, E, R>(id: TapeId, work: Effect.Effect<A, E, R>) =>
    Effect.acquireUseRelease(
      Effect.sync(() => lines.joinUnsafe(tapeKey(id))),
      (place) => Effect.andThen(place.reached, work),
      (place) => place.leave
    )
}
