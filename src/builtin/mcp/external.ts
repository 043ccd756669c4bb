/**
 * A connection to a server outside this process. It uses the transports of Effect's `McpClient`, but not its client,
 * which hears nothing that a server sends unasked, and refuses a whole answer for one bad field.
 */
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import type * as McpClient from "effect/ai/McpClient"
import { isMcpClientError, type McpClientError } from "effect/ai/McpClientError"
import * as McpProtocol from "effect/ai/McpProtocol"
import type * as McpSchema from "effect/ai/McpSchema"
import { errorJson, version } from "../../core/index.ts"
import { type Connection, type Fields, fieldsOf, type Listener, type Request, Trouble } from "./Connection.ts"
import { makeCalls } from "./incoming.ts"
import { type Ear, overHttp, overStdio } from "./transports.ts"
import type { Address } from "./variables.ts"

/** The revisions that begin with `initialize`. For a client's needs, each is a subset of the first. */
const STATEFUL = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"]
const STATELESS = "2026-07-28"

const clientInfo = { name: "capstan", version }
const capabilities = { elicitation: { form: {}, url: {} } }

/** A stateless server is told this with every request. */
const INTRODUCTION = {
  "io.modelcontextprotocol/protocolVersion": STATELESS,
  "io.modelcontextprotocol/clientInfo": clientInfo,
  "io.modelcontextprotocol/clientCapabilities": capabilities
}

/** How often a stateless server may ask for more in one call. */
const MOST_ROUNDS = 50
/** For how many milliseconds the lists stand, if the server does not say that they change, and cannot tell of it. */
const LISTS_LAST = 60_000

const rootOf = (error: unknown): unknown =>
  Predicate.hasProperty(error, "cause") && error.cause !== undefined ? rootOf(error.cause) : error

const explain = ({ message, reason }: McpClientError) => {
  if (reason._tag === "HttpError" && reason.status >= 300 && reason.status < 400)
    return `${message}, a redirect, which is not followed. Give the address that it leads to`
  const root = rootOf(reason)
  return root === reason ? message : `${message}: ${errorJson(root).message}`
}

/** A gateway's 5xx says nothing of what became of the request. A request with unfit headers is never sent. */
const isRefusal = ({ reason }: McpClientError) =>
  reason._tag === "HttpError"
    ? reason.status < 500 && reason.status !== 408
    : ["UnsupportedError", "ValidationError"].includes(reason._tag)

const resultOf = (response: McpSchema.JsonRpcResponse) =>
  "error" in response
    ? Effect.fail(new Trouble({ message: response.error.message, isRefusal: true }))
    : Effect.succeed(fieldsOf(response.result))

/** A stateless server asks by ending the request. It is then sent again, with the answers and the server's state. */
const inRounds = Effect.fnUntraced(function* (
  send: (more: Fields) => Effect.Effect<Fields, Trouble>,
  ask?: Listener["ask"]
) {
  let result = yield* send({})
  for (let round = 1; result.resultType === "input_required"; round++) {
    const asked = Object.entries(fieldsOf(result.inputRequests)).map(([key, each]) => [key, fieldsOf(each)] as const)
    const answers: Array<[string, Fields]> = []
    for (const [key, { method, params }] of asked) {
      if (method !== "elicitation/create" || ask === undefined)
        return yield* new Trouble({ message: `It needs ${String(method)}, which is not offered here`, isRefusal: true })
      answers.push([key, yield* ask(fieldsOf(params))])
    }
    if (round > MOST_ROUNDS) return yield* new Trouble({ message: `It asked for more over ${MOST_ROUNDS} times` })
    result = yield* send({ inputResponses: Object.fromEntries(answers), requestState: result.requestState })
  }
  return result
})

export const connectExternal = Effect.fnUntraced(
  function* (address: Address) {
    const [calls, scope] = [makeCalls(), yield* Effect.scope]
    let agreed: string | undefined
    let ids = 0

    const replyTo = Effect.fnUntraced(function* (method: string, params: Fields) {
      if (method === "ping") return { result: {} }
      if (method !== "elicitation/create") return { error: { code: -32601, message: `Method not found: ${method}` } }
      const result = yield* calls.ask(params)
      // An answer could make the server go on with a call that has been cancelled.
      if (result === "ended") return undefined
      return result
        ? { result }
        : { error: { code: -32600, message: "It is not known which call, and so which user, is asked" } }
    })
    const ear: Ear = {
      hear: ({ id, method, params }) =>
        id === undefined
          ? calls.notice(method, fieldsOf(params))
          : replyTo(method, fieldsOf(params)).pipe(
              // The transports send any message that way, though their type names only notifications.
              Effect.flatMap((reply) =>
                reply ? transport.notify({ jsonrpc: "2.0", id, ...reply } as never) : Effect.void
              ),
              Effect.ignore,
              Effect.forkIn(scope, { startImmediately: true }),
              Effect.asVoid
            ),
      lost: calls.changed
    }
    const carrier = yield* address.url === undefined ? overStdio(address, ear) : overHttp(address, ear, () => agreed)
    yield* Effect.addFinalizer(() => calls.changed)
    let transport: McpClient.Transport = yield* carrier.transport(McpProtocol.v2025_11_25)

    const troubled = Effect.catch((error: McpClientError) =>
      Effect.flatMap(error.reason._tag === "TransportError" ? carrier.lastWords : Effect.succeed(""), (words) => {
        const message = words === "" ? explain(error) : `${explain(error)}. It wrote: ${words}`
        return Effect.fail(new Trouble({ message, isRefusal: isRefusal(error) }))
      })
    )
    const exchange = ({ method, params, tool }: Request, meta: Fields = {}) =>
      Effect.suspend(() => {
        const _meta = agreed === STATELESS ? { ...meta, ...INTRODUCTION } : meta
        const all = Object.keys(_meta).length > 0 ? { ...params, _meta } : params
        return transport.request({ jsonrpc: "2.0", id: ++ids, method, ...(all && { params: all }) }, tool)
      })
    const send = (request: Request, meta?: Fields) => Effect.flatMap(troubled(exchange(request, meta)), resultOf)

    const discover = Effect.gen(function* () {
      agreed = STATELESS
      transport = yield* carrier.transport(McpProtocol.v2026_07_28)
      return yield* send({ method: "server/discover" })
    })
    // `initialize` comes first, since many older servers hang or exit at any other first request.
    const greet = Effect.gen(function* () {
      const params = { protocolVersion: STATEFUL[0], capabilities, clientInfo }
      const response = yield* exchange({ method: "initialize", params }).pipe(
        Effect.catchIf(
          ({ reason }) => reason._tag === "HttpError" && [400, 404, 405].includes(reason.status),
          (error) => Effect.succeed({ jsonrpc: "2.0" as const, id: 0, error: { code: 0, message: explain(error) } })
        ),
        troubled
      )
      const greeted = yield* Effect.result(resultOf(response))
      if (Result.isFailure(greeted)) return yield* Effect.mapError(discover, () => greeted.failure)
      const hello = greeted.success
      if (hello.protocolVersion === STATELESS) return yield* discover
      agreed = STATEFUL.find((revision) => revision === hello.protocolVersion)
      if (agreed === undefined)
        return yield* new Trouble({ message: `Its protocol version, ${String(hello.protocolVersion)}, is not known` })
      yield* troubled(transport.notify({ jsonrpc: "2.0", method: "notifications/initialized" }))
      return hello
    })
    const hello = yield* greet
    const offers = fieldsOf(hello.capabilities)
    const doListsChange = [offers.tools, offers.prompts].some((each) => fieldsOf(each).listChanged === true)
    const listen = agreed === STATELESS ? Effect.succeed(false) : carrier.listen(doListsChange)

    const connection: Connection = {
      capabilities: offers,
      instructions: Predicate.isString(hello.instructions) ? hello.instructions : undefined,
      ping: Effect.andThen(
        troubled(exchange({ method: agreed === STATELESS ? "server/discover" : "ping" })),
        listen
      ).pipe(Effect.asVoid),
      request: (request, listener) =>
        calls.during(listener, (meta) =>
          inRounds((more) => send({ ...request, params: { ...request.params, ...more } }, meta), listener?.ask)
        ),
      // Lists are only read between turns, so to read them again does as well as a subscription.
      watch: Effect.gen(function* () {
        const hasChanged = yield* calls.watch
        if (yield* listen) return hasChanged
        const until = (yield* Clock.currentTimeMillis) + (doListsChange ? 0 : LISTS_LAST)
        return Effect.zipWith(hasChanged, Clock.currentTimeMillis, (has, now) => has || now >= until)
      })
    }
    return connection
  },
  // Node throws for a header or an argument that it cannot send.
  Effect.catchCause((cause) => {
    const error = Cause.squash(cause)
    const message = isMcpClientError(error) ? explain(error) : errorJson(error).message
    return Effect.fail(new Trouble({ message }))
  })
)
