/** A connection to a server outside this process, through a client that is made to bear with real servers. */
import * as Cause from "effect/Cause"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as McpClient from "effect/ai/McpClient"
import { isMcpClientError, type McpClientError } from "effect/ai/McpClientError"
import * as McpSchema from "effect/ai/McpSchema"
import { errorJson, version } from "../../core/index.ts"
import { type Connection, type Listing, Trouble } from "./Connection.ts"
import { overHttp, overStdio, protocol } from "./transports.ts"
import type { Address } from "./variables.ts"

/** The client accepts only the revision that it asked for. For tools, these are subsets of that one. */
const EARLIER = ["2025-06-18", "2025-03-26", "2024-11-05"]

const decodeTool = Schema.decodeUnknownResult(McpSchema.Tool)

const USED = ["name", "description", "inputSchema", "annotations", "execution"]

/** The client refuses a whole list for one bad field of one tool, so it gets only sound tools, and the fields in use. */
const sift = (entries: ReadonlyArray<unknown>, malformed: Array<Listing["malformed"][number]>) =>
  entries.flatMap((entry) => {
    const fields = Object.entries(Predicate.isObject(entry) ? entry : {})
    const tool = Object.fromEntries(fields.filter(([key, value]) => USED.includes(key) && value !== null))
    const decoded = decodeTool(tool)
    if (Result.isSuccess(decoded)) return [tool]
    malformed.push({ name: Predicate.isString(tool.name) ? tool.name : "", problem: decoded.failure.message })
    return []
  })

const rootOf = (error: unknown): unknown =>
  Predicate.hasProperty(error, "cause") && error.cause !== undefined ? rootOf(error.cause) : error

const explain = ({ message, reason }: McpClientError) => {
  if (reason._tag === "HttpError" && reason.status >= 300 && reason.status < 400)
    return `${message}, a redirect, which is not followed. Give the address that it leads to`
  const root = rootOf(reason)
  return root === reason ? message : `${message}: ${errorJson(root).message}`
}

/** A gateway's 5xx says nothing of what became of the request. */
const isRefusal = ({ reason }: McpClientError) =>
  reason._tag === "HttpError"
    ? reason.status < 500 && reason.status !== 408
    : reason._tag === "ProtocolError" && reason.code !== undefined

export const connectExternal = Effect.fnUntraced(
  function* (address: Address) {
    let agreed: string | undefined
    let malformed: Array<Listing["malformed"][number]> = []
    let pings = 0
    const { lastWords, transport } = yield* address.url === undefined
      ? overStdio(address)
      : overHttp(address, () => agreed)

    const mend = (method: string, result: unknown) => {
      if (!Predicate.isObject(result)) return result
      if (method === "tools/list" && Array.isArray(result.tools))
        return { ...result, tools: sift(result.tools, malformed) }
      if (method !== "initialize") return result
      agreed = EARLIER.find((revision) => revision === result.protocolVersion)
      return agreed === undefined ? result : { ...result, protocolVersion: protocol.protocolVersion }
    }
    const request: McpClient.Transport["request"] = (message, tool) =>
      Effect.map(transport.request(message, tool), (response) =>
        "error" in response ? response : { ...response, result: mend(message.method, response.result) }
      )

    const troubled = Effect.catch((error: McpClientError) =>
      Effect.flatMap(error.reason._tag === "TransportError" ? lastWords : Effect.succeed(""), (words) => {
        const message = words === "" ? explain(error) : `${explain(error)}. It wrote: ${words}`
        return Effect.fail(new Trouble({ message, isRefusal: isRefusal(error) }))
      })
    )
    const client = yield* McpClient.make({ name: "capstan", version, timeout: Duration.infinity }).pipe(
      Effect.provideService(McpClient.Transport, { ...transport, request }),
      troubled
    )
    const connection: Connection = {
      list: Effect.suspend(() => {
        malformed = []
        return Effect.map(troubled(client.listTools()), (tools) => ({ tools, malformed }))
      }),
      ping: Effect.suspend(() =>
        Effect.asVoid(troubled(transport.request({ jsonrpc: "2.0", id: `ping-${++pings}`, method: "ping" })))
      ),
      call: (tool, args) => troubled(client.callTool({ tool, arguments: args }))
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
