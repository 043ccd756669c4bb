/** Code that is told to stop has a while to do so. Then it is named in the log, and left behind. */
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"

/** That while, in milliseconds. */
export const StopTimeout = Context.Reference<number>("effect-capstan/StopTimeout", { defaultValue: () => 10_000 })

/** The plugins' code that a turn has called, and that has not returned, in the order of the calls. */
const Unreturned = Context.Reference<Set<{ readonly name: string }> | undefined>("effect-capstan/Unreturned", {
  defaultValue: () => undefined
})

/** Marks some work as a plugin's, in case it never stops. */
export const named = <A, E, R>(name: string, work: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.withFiber((fiber) => {
    const [unreturned, call] = [fiber.getRef(Unreturned), { name }]
    if (unreturned === undefined) return work
    unreturned.add(call)
    return Effect.ensuring(
      work,
      Effect.sync(() => unreturned.delete(call))
    )
  })

const warn = (what: string, millis: number) =>
  `${what} did not stop within ${Duration.format(Duration.millis(millis))}, and was left behind.`

/** When `work` is interrupted and does not stop in time, runs `takeOver`, and waits for it no longer. */
export const abandonable = <A, E>(
  work: Effect.Effect<A, E>,
  millis: number,
  what: () => string,
  takeOver: Effect.Effect<void>
) =>
  millis === Infinity
    ? work
    : Effect.suspend(() => {
        const unreturned = new Set<{ readonly name: string }>()
        const abandon = () => {
          const culprit = [...unreturned].at(-1)?.name
          const where = culprit === undefined ? "" : ` It is in ${culprit}.`
          return Effect.andThen(Effect.logError(warn(what(), millis) + where), takeOver)
        }
        return Effect.acquireUseRelease(
          Effect.forkDetach(Effect.provideService(work, Unreturned, unreturned), { startImmediately: true }),
          Fiber.join,
          (fiber) =>
            fiber.pollUnsafe()
              ? Effect.void
              : Effect.timeoutOrElse(Fiber.interrupt(fiber), { duration: millis, orElse: abandon })
        )
      })

/** A scope for a plugin's resources. It closes with the one around it, which waits only so long for its finalizers. */
export const boundedScope = Effect.fnUntraced(function* (what: string) {
  const millis = yield* StopTimeout
  const close = Effect.fnUntraced(function* (scope: Scope.Closeable, exit: Exit.Exit<unknown, unknown>) {
    const closing = yield* Effect.forkDetach(Scope.close(scope, exit), {
      startImmediately: true,
      uninterruptible: true
    })
    const orElse = () => Effect.logError(warn(what, millis))
    yield* closing.pollUnsafe() ?? Effect.timeoutOrElse(Fiber.join(closing), { duration: millis, orElse })
  })
  return yield* Effect.acquireRelease(Scope.make(), close)
})
