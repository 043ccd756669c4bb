/** Keeps anyone from guessing credentials at speed. */
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import { isRespondable } from "effect/http/HttpServerRespondable"
import * as Option from "effect/Option"
import { hash } from "node:crypto"
import { Refused } from "./errors.ts"

const WINDOW = 60_000

/** How many good credentials are remembered. */
const REMEMBERED = 10_000

/**
 * Refuses an address that has failed `limit` times in a minute, for the rest of that minute. Behind a proxy everyone
 * has one address, so credentials that were good at their last use are still checked.
 */
export const limitingFailures = <A, E, R>(
  authenticate: (request: HttpServerRequest) => Effect.Effect<A | undefined, E, R>,
  limit: number,
  isRefusal: (error: unknown) => boolean = isRespondable
) => {
  const failures = new Map<string, number>()
  const good = new Set<string>()
  let windowEnd = 0

  return Effect.fnUntraced(function* (request: HttpServerRequest) {
    const now = yield* Clock.currentTimeMillis
    if (now >= windowEnd) {
      failures.clear()
      windowEnd = now + WINDOW
    }
    const { authorization, cookie, "x-api-key": key } = request.headers
    const shown = authorization ?? key ?? cookie
    const credentials = shown === undefined ? undefined : hash("sha256", shown)
    // Requests that show none of these are counted apart, so they lock out nobody who does.
    const address = `${Option.getOrElse(request.remoteAddress, () => "")} ${shown === undefined}`
    if ((failures.get(address) ?? 0) >= limit && !(credentials && good.has(credentials))) {
      const retrySeconds = Math.ceil((windowEnd - now) / 1000)
      const message = `The credentials from this address were wrong ${limit} times in a minute. Try again in ${retrySeconds} s.`
      return yield* new Refused({ status: 429, reason: "failures", message, retrySeconds })
    }
    const exit = yield* Effect.exit(authenticate(request))
    if (credentials) good.delete(credentials)
    if (Exit.isSuccess(exit) && exit.value) {
      if (credentials && good.add(credentials).size > REMEMBERED) good.delete(good.values().next().value!)
    } else if (Exit.isSuccess(exit) || isRefusal(Cause.squash(exit.cause))) {
      failures.set(address, (failures.get(address) ?? 0) + 1)
    }
    return yield* exit
  })
}
