/** The default transport: `node:http` with keep-alive. It reads a response without a fiber step for each read. */
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { setMaxListeners } from "node:events"
import type { Agent, IncomingMessage } from "node:http"
import type { Readable } from "node:stream"
import { urlToHttpOptions } from "node:url"
import { proxyFor } from "./proxy.ts"
import { type Network, type Receiver, rootCause, STALE } from "./Transport.ts"

/** How long a socket may take to open, or lie unused. A server's own keep-alive hint may shorten the second. */
const SOCKET_SECONDS = 30

const POOL = { keepAlive: true, timeout: SOCKET_SECONDS * 1000, maxFreeSockets: 1024 }

const DECOMPRESSORS = new Map([
  ["gzip", "createUnzip"],
  ["deflate", "createUnzip"],
  ["br", "createBrotliDecompress"],
  ["zstd", "createZstdDecompress"]
] as const)

const bodyOf = (response: IncomingMessage): Readable => {
  const encoding = response.headers["content-encoding"]?.trim().toLowerCase()
  const [, create] = [...DECOMPRESSORS].find(([name]) => name === encoding) ?? []
  const decompressor = create && process.getBuiltinModule("node:zlib")[create]?.()
  return decompressor ? response.pipe(decompressor) : response
}

type Resume = (result: Effect.Effect<void, string>) => void

const receive = (response: IncomingMessage, receiver: Receiver, resume: Resume) => {
  receiver.head(response.statusCode ?? 0, response.headers)
  const body = bodyOf(response)
  // One `read` gives all that has arrived, where `data` would fire for each HTTP chunk in it.
  body.on("readable", () => {
    const pieces: Array<Uint8Array> = []
    for (let bytes = body.read(); bytes !== null; bytes = body.read()) pieces.push(bytes)
    try {
      if (pieces.length === 0 || receiver.read(pieces)) return
      resume(Effect.void)
    } catch (defect) {
      // Thrown from a listener, it would end the process.
      resume(Effect.die(defect))
    }
    response.destroy()
    body.destroy()
  })
  // The socket rejoins the pool on the tick after this, and the next request should find it there.
  body.on("end", () => process.nextTick(resume, Effect.void))
  for (const stream of new Set([response, body])) {
    stream.on("error", (error) => (response.destroy(), resume(Effect.fail(rootCause(error)))))
  }
}

/** The signal closes a tunnel that the proxy has not answered yet, which the agent itself does not know of. */
const agentVia = (proxy: URL, isSecure: boolean) =>
  Effect.flatMap(Effect.abortSignal, (signal) =>
    Effect.promise(async (): Promise<Agent> => {
      if (!isSecure) return new (await import("http-proxy-agent")).HttpProxyAgent(proxy, POOL)
      setMaxListeners(0, signal)
      return new (await import("https-proxy-agent")).HttpsProxyAgent(proxy, { ...POOL, signal })
    })
  )

/** A preset's own address on this machine, such as Ollama's, is never sent to a proxy. */
export const overNodeHttp = Effect.fnUntraced(function* (server: URL, isPresetAddress: boolean) {
  const isSecure = server.protocol === "https:"
  const proxy = isPresetAddress && server.hostname === "127.0.0.1" ? undefined : yield* proxyFor(server)
  const via = proxy ? `, through the proxy in ${proxy.variable}` : ""
  // An `import` of node:http reads its `WebSocket`, which loads all of `fetch`.
  const http = isSecure ? process.getBuiltinModule("node:https") : process.getBuiltinModule("node:http")
  const agent = yield* Effect.acquireRelease(
    proxy ? agentVia(proxy.url, isSecure) : Effect.sync(() => new http.Agent(POOL)),
    (agent) => Effect.sync(() => agent.destroy())
  )

  const network: Network = (target) => {
    const { headers, url } = Redacted.value(target)
    const { hostname, path, port } = urlToHttpOptions(new URL(url))
    const named = { host: server.host, "content-type": "application/json", ...headers }
    // Headers that are given as a list are written as they are, which costs Node less than an object does.
    const listed = Object.entries(named).flat()

    return (body, receiver, deadline) =>
      Effect.callback<void, string>((resume) => {
        const length = String(body?.length ?? 0)
        const all = proxy ? { ...named, "content-length": length } : [...listed, "content-length", length]
        const options = { hostname, path, port, method: body ? "POST" : "GET", headers: all, agent }
        const request = http.request(options, (response) => {
          // llama.cpp offers to keep the connection, and then closes it after each stream.
          if (response.headers.server === "llama.cpp") request.shouldKeepAlive = false
          receive(response, receiver, resume)
        })
        request.on("proxyConnect", ({ statusCode }: { statusCode: number }) => {
          if (!isSecure || statusCode === 200) return
          resume(Effect.fail(`the proxy in ${proxy?.variable} refused with HTTP ${statusCode}`))
          request.destroy()
        })
        request.on("timeout", () => {
          if (request.socket?.connecting) request.destroy(new Error(`no connection within ${SOCKET_SECONDS} s`))
        })
        request.on("error", (error) => resume(Effect.fail(request.reusedSocket ? STALE : rootCause(error) + via)))
        request.end(body)
        deadline.whenPassed(() => (resume(Effect.void), request.destroy()))
        return Effect.sync(() => request.destroy())
      })
  }
  return network
})
