/** The transport of a program that provides an `HttpClient` of its own. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as FetchHttpClient from "effect/http/FetchHttpClient"
import * as HttpBody from "effect/http/HttpBody"
import * as HttpClient from "effect/http/HttpClient"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import * as Option from "effect/Option"
import * as Redacted from "effect/Redacted"
import * as References from "effect/References"
import * as Stream from "effect/Stream"
import * as Tracer from "effect/Tracer"
import { type Network, rootCause, type Target } from "./Transport.ts"

const abandon = Effect.fail("abandoned" as const)

class Redirected extends Error {
  readonly location: string
  constructor(location: string) {
    super("A redirect to another origin")
    this.location = location
  }
}

/**
 * Turns off the client's span, which would record the URL and both sets of headers. A client asks this before each
 * request that it sends, which also makes it the one place to stop `followRedirects`: that keeps `x-api-key`.
 */
const untracedToOneOrigin = () => {
  let first: string | undefined
  return ({ url }: HttpClientRequest.HttpClientRequest) => {
    first ??= url
    if (url !== first && new URL(url).origin !== new URL(first).origin) throw new Redirected(url)
    return true
  }
}

export const overHttpClient = Effect.fnUntraced(function* (client: HttpClient.HttpClient): Effect.fn.Return<Network> {
  const init = Option.getOrUndefined(yield* Effect.serviceOption(FetchHttpClient.RequestInit))
  const discreet = Context.make(FetchHttpClient.RequestInit, { ...init, redirect: "manual" }).pipe(
    // Either of these, set the other way, would keep the client from asking.
    Context.add(References.TracerEnabled, true),
    Context.add(Tracer.DisablePropagation, false)
  )
  const requestTo = ({ headers, url }: Redacted.Redacted.Value<Target>, body: Uint8Array | undefined) =>
    body === undefined
      ? HttpClientRequest.get(url, { headers })
      : HttpClientRequest.post(url, { headers, body: HttpBody.uint8Array(body, "application/json") })

  return (target) => (body, receiver, deadline) =>
    client.execute(requestTo(Redacted.value(target), body)).pipe(
      // A client that fails on a bad status still has the response, whose body says why.
      Effect.catch((error) => (error.response === undefined ? Effect.fail(error) : Effect.succeed(error.response))),
      Effect.provideContext(Context.add(discreet, HttpClient.TracerDisabledWhen, untracedToOneOrigin())),
      Effect.flatMap((response) => {
        receiver.head(response.status, response.headers)
        return Stream.runForEachArray(response.stream, (bytes) => (receiver.read(bytes) ? Effect.void : abandon))
      }),
      Effect.catch((error) => (error === "abandoned" ? Effect.void : Effect.fail(rootCause(error)))),
      Effect.catchDefect((defect) =>
        defect instanceof Redirected
          ? Effect.sync(() => receiver.head(302, { location: defect.location }))
          : Effect.die(defect)
      ),
      Effect.raceFirst(Effect.ignore(deadline.passed))
    )
})
