/** Keeps a server within reach: connects on demand, and again after a loss, with backoff. It never resends a request. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as RcRef from "effect/RcRef"
import * as Scope from "effect/Scope"
import { type Connection, Trouble } from "./Connection.ts"

/** The wait after a failure to connect, in milliseconds. It doubles with each one in a row. */
const [FIRST_WAIT, LONGEST_WAIT] = [1000, 60_000]

/** Fails after that many seconds, naming the setting that would give it longer. */
export const within = (seconds: number, setting: string) =>
  Effect.timeoutOrElse({
    duration: Duration.seconds(seconds),
    orElse: () => Effect.fail(new Trouble({ message: `It gave no answer in ${seconds} s, which is its "${setting}"` }))
  })

/** A connection that has just been heard from. It stays open for the scope, even if it is replaced meanwhile. */
export type Link = Effect.Effect<Connection, Trouble, Scope.Scope>

export const makeLink = Effect.fnUntraced(function* <R>(
  connect: Effect.Effect<Connection, Trouble, R | Scope.Scope>,
  timeouts: { readonly start: number; readonly call: number }
): Effect.fn.Return<Link, never, R | Scope.Scope> {
  const services = yield* Effect.context<R>()
  const closing = yield* Scope.fork(yield* Effect.scope)
  let current: Connection | undefined
  let down: { readonly trouble: Trouble; readonly wait: number; readonly until: number } | undefined

  const acquire = Effect.gen(function* () {
    const left = down === undefined ? 0 : down.until - (yield* Clock.currentTimeMillis)
    if (down !== undefined && left > 0) {
      const message = `It can be tried again in ${Math.ceil(left / 1000)} s. At the last try: ${down.trouble.message}`
      return yield* new Trouble({ message })
    }
    // A stuck server takes seconds to stop. Only the runtime's own end waits for that.
    const scope = yield* Effect.acquireRelease(Scope.make(), (scope) =>
      Effect.forkIn(Scope.close(scope, Exit.void), closing, { uninterruptible: true })
    )
    // Every session shares the connection, so it gets none of the services of the turn that asked for it.
    const connecting = Effect.setContext(connect, Context.add(services, Scope.Scope, scope))
    current = yield* Effect.tapError(within(timeouts.start, "start-timeout")(connecting), (trouble) =>
      Effect.map(Clock.currentTimeMillis, (now) => {
        const wait = down === undefined ? FIRST_WAIT : Math.min(down.wait * 2, LONGEST_WAIT)
        down = { trouble, wait, until: now + wait }
      })
    )
    down = undefined
    return current
  })
  const shared = yield* RcRef.make({ acquire, idleTimeToLive: Duration.infinity })

  const replace = (lost: Connection) => {
    if (current !== lost) return RcRef.get(shared)
    current = undefined
    return Effect.andThen(RcRef.invalidate(shared), RcRef.get(shared))
  }

  // A ping finds a loss before the call is sent, while it is still certain that the call has not run.
  return Effect.suspend(() => {
    const known = current
    return Effect.flatMap(RcRef.get(shared), (connection) =>
      connection === known
        ? Effect.matchEffect(within(timeouts.call, "timeout")(connection.ping), {
            onSuccess: () => Effect.succeed(connection),
            onFailure: () => replace(connection)
          })
        : Effect.succeed(connection)
    )
  })
})
