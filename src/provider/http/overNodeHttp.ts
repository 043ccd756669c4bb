/** The default transport: `node:http` with keep-alive. It reads a response without a fiber step for each read. */
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import type { ClientRequest, IncomingMessage } from "node:http"
import { urlToHttpOptions } from "node:url"
import { type Receiver, rootCause, type Target, type Transport } from "./Transport.ts"

/** How long a socket may take to open, or lie unused. A server's own keep-alive hint may shorten the second. */
const SOCKET_SECONDS = 30

type Resume = (result: Effect.Effect<void, string>) => void

const receive = (response: IncomingMessage, receiver: Receiver, resume: Resume) => {
  receiver.head(response.statusCode ?? 0, response.headers)
  // One `read` gives all that has arrived, where `data` would fire for each HTTP chunk in it.
  response.on("readable", () => {
    const pieces: Array<Uint8Array> = []
    for (let bytes = response.read(); bytes !== null; bytes = response.read()) pieces.push(bytes)
    try {
      if (pieces.length === 0 || receiver.read(pieces)) return
      resume(Effect.void)
    } catch (defect) {
      // Thrown from a listener, it would end the process.
      resume(Effect.die(defect))
    }
    response.destroy()
  })
  // The socket rejoins the pool on the tick after this, and the next request should find it there.
  response.on("end", () => process.nextTick(resume, Effect.void))
  response.on("error", (error) => resume(Effect.fail(rootCause(error))))
}

export const overNodeHttp = Effect.fnUntraced(function* (
  target: Target
): Effect.fn.Return<Transport, never, Scope.Scope> {
  const { headers, url } = Redacted.value(target)
  // An `import` of node:http reads its `WebSocket`, which loads all of `fetch`.
  const http = url.startsWith("https:") ? process.getBuiltinModule("node:https") : process.getBuiltinModule("node:http")
  const agent = yield* Effect.acquireRelease(
    Effect.sync(() => new http.Agent({ keepAlive: true, timeout: SOCKET_SECONDS * 1000, maxFreeSockets: 1024 })),
    (agent) => Effect.sync(() => agent.destroy())
  )
  const address = new URL(url)
  const { hostname, path, port } = urlToHttpOptions(address)
  // Headers that are given as a list are written as they are, which costs Node less than an object does.
  const named = Object.entries({ host: address.host, "content-type": "application/json", ...headers })
  const fixed = [...new Map(named.map(([name, value]) => [name.toLowerCase(), value]))].flat()

  return (bytes, receiver, deadline) =>
    Effect.callback<void, string>((resume) => {
      const all = [...fixed, "content-length", String(bytes.length)]
      let current: ClientRequest | undefined
      const post = (pooled: boolean) => {
        let answered = false
        const request = http.request(
          { hostname, path, port, method: "POST", headers: all, agent: pooled && agent },
          (response) => {
            answered = true
            receive(response, receiver, resume)
          }
        )
        request.on("timeout", () => {
          if (request.socket?.connecting) request.destroy(new Error(`no connection within ${SOCKET_SECONDS} s`))
        })
        request.on("error", (error) => {
          // A server may close a kept connection just as it is taken up again. That is no failure of the model's.
          if (request === current && request.reusedSocket && !answered) post(false)
          else if (request === current) resume(Effect.fail(rootCause(error)))
        })
        current = request.end(bytes)
      }
      const abandon = () => {
        const request = current
        current = undefined
        request?.destroy()
      }
      post(true)
      deadline.whenPassed(() => (abandon(), resume(Effect.void)))
      return Effect.sync(abandon)
    })
})
