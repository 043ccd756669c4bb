/** Carries exports to a collector, and warns when it cannot, in words that hold no header, path or query. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as FetchHttpClient from "effect/http/FetchHttpClient"
import * as HttpClient from "effect/http/HttpClient"
import type { HttpClientRequest } from "effect/http/HttpClientRequest"
import * as HttpClientResponse from "effect/http/HttpClientResponse"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import * as Predicate from "effect/Predicate"

export type Courier = Effect.Success<typeof makeCourier>

const TIMEOUT = "10 seconds"

const codeOf = (error: unknown): string | undefined => {
  if (Predicate.hasProperty(error, "code") && Predicate.isString(error.code)) return error.code
  return Predicate.hasProperty(error, "cause") ? codeOf(error.cause) : undefined
}

const troubleOf = (exit: Exit.Exit<HttpClientResponse.HttpClientResponse, unknown>) => {
  if (Exit.isSuccess(exit)) return exit.value.status < 300 ? undefined : `it answered ${exit.value.status}`
  const error = Cause.squash(exit.cause)
  if (Cause.hasInterruptsOnly(exit.cause) || Cause.isTimeoutError(error)) return "it did not answer in time"
  return codeOf(error) ?? "the request failed. Check the headers that are set for it"
}

export const makeCourier = Effect.gen(function* () {
  const loggers = yield* Logger.CurrentLoggers
  const fetching = yield* Effect.provide(HttpClient.HttpClient, yield* Layer.build(Layer.fresh(FetchHttpClient.layer)))
  /** The warning in force for each address. None is given again until an export has got through. */
  const warnings = new Map<string, string>()
  let isHurried = false

  const report = ({ url }: HttpClientRequest, trouble: string | undefined) => {
    if (trouble === undefined) return Effect.sync(() => warnings.delete(url))
    const warning = `Telemetry could not be sent to ${new URL(url).origin}: ${trouble}.`
    const isKnown = [...warnings.values()].includes(warning)
    warnings.set(url, warning)
    return isKnown ? Effect.void : Effect.provideService(Effect.logWarning(warning), Logger.CurrentLoggers, loggers)
  }

  return {
    /** From now on, an export that fails is not tried again: the exporter retries no defect. */
    hurry: Effect.sync(() => void (isHurried = true)),
    /** It sends nothing unless `hasNews`. */
    client: (hasNews: Effect.Effect<boolean>) =>
      HttpClient.transform(fetching, (sending, request) => {
        const sent = sending.pipe(
          // Another server would get the headers.
          Effect.provideService(FetchHttpClient.RequestInit, { redirect: "manual" }),
          Effect.timeout(TIMEOUT),
          Effect.onExit((exit) => report(request, troubleOf(exit))),
          Effect.catch((error) => (isHurried || Cause.isTimeoutError(error) ? Effect.die(error) : Effect.fail(error))),
          Effect.tap(({ status }) => (isHurried && status >= 300 ? Effect.die(status) : Effect.void))
        )
        return Effect.flatMap(hasNews, (has) =>
          has ? sent : Effect.succeed(HttpClientResponse.fromWeb(request, new Response()))
        )
      })
  }
})
