/** The seam between the adapters and the network: post a body, and be handed the response as it arrives. */
import * as NodeHttpClient from "@effect/platform-node/NodeHttpClient"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as FetchHttpClient from "effect/http/FetchHttpClient"
import * as HttpBody from "effect/http/HttpBody"
import * as HttpClient from "effect/http/HttpClient"
import * as HttpClientRequest from "effect/http/HttpClientRequest"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { describe } from "../../core/Errors.ts"

/** Where requests go. Both parts may hold credentials. */
export type Target = Redacted.Redacted<{ readonly url: string; readonly headers: Readonly<Record<string, string>> }>

/** Takes one response. */
export interface Receiver {
  readonly head: (status: number, headers: Readonly<Record<string, string | undefined>>) => void
  /** Takes what one network read brought. `false` abandons the response, and its connection. */
  readonly read: (bytes: ReadonlyArray<Uint8Array>) => boolean
}

/** Posts JSON and follows no redirect. It ends with the response, or fails with the network's own words. */
export type Transport = (body: string, receiver: Receiver) => Effect.Effect<void, string>

/** The innermost cause says what happened; the outer ones hold the request, and so its credentials. */
const rootCause = (error: unknown): string => {
  if (error instanceof AggregateError && error.errors.length > 0) return rootCause(error.errors[0])
  return Predicate.hasProperty(error, "cause") && error.cause instanceof Error
    ? rootCause(error.cause)
    : describe(error)
}

const keepAliveClient = Effect.flatMap(
  // `timeout` closes only idle sockets. Without one, Node ignores a server's own keep-alive hint.
  NodeHttpClient.makeAgent({ keepAlive: true, timeout: 60_000, maxFreeSockets: 1024 }),
  (agent) => Effect.provideService(NodeHttpClient.makeNodeHttp, NodeHttpClient.HttpAgent, agent)
)

/** A transport on the `HttpClient` in context, or else on `node:http` with keep-alive. */
export const overHttpClient = Effect.fnUntraced(function* (
  target: Target
): Effect.fn.Return<Transport, never, Scope.Scope> {
  const provided = yield* Effect.serviceOption(HttpClient.HttpClient)
  const client = Option.isSome(provided) ? provided.value : yield* keepAliveClient
  const init = Option.getOrUndefined(yield* Effect.serviceOption(FetchHttpClient.RequestInit))
  // A client's span records the URL and both sets of headers, and `fetch` would carry `x-api-key` through a redirect.
  const discreet = Context.make(HttpClient.TracerDisabledWhen, () => true).pipe(
    Context.add(FetchHttpClient.RequestInit, { ...init, redirect: "manual" })
  )
  const { headers, url } = Redacted.value(target)
  const post = HttpClientRequest.post(url, { headers })

  return (body, receiver) =>
    client.execute(HttpClientRequest.setBody(post, HttpBody.text(body, "application/json"))).pipe(
      Effect.provideContext(discreet),
      Effect.flatMap((response) => {
        receiver.head(response.status, response.headers)
        return Stream.runForEachArray(response.stream, (bytes) => (receiver.read(bytes) ? Effect.void : abandon))
      }),
      Effect.catch((error) => (error === "abandoned" ? Effect.void : Effect.fail(rootCause(error))))
    )
})

const abandon = Effect.fail("abandoned" as const)
