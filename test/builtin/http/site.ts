import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import { Context, Effect, Layer } from "effect"
import { HttpRouter, HttpServer } from "effect/http"
import * as Http from "effect-capstan/http"
import { createServer } from "node:http"
import { expect } from "vitest"

/** The token is the namespace. */
const authenticate = ({ headers }) =>
  Effect.succeed(headers.authorization && { namespace: headers.authorization, caller: "ada" })

async function* framesOf(response) {
  let rest = ""
  for await (const piece of response.body.pipeThrough(new TextDecoderStream())) {
    const frames = (rest + piece).split("\n\n")
    rest = frames.pop()
    for (const frame of frames.filter((each) => /^data: /m.test(each)))
      yield { ...JSON.parse(/^data: (.*)$/m.exec(frame)[1]), cursor: /^id: ?(.*)$/m.exec(frame)?.[1] }
  }
}

export const client = (url, authorization = "default") => {
  const request = (path, body?, headers = {}, more = {}) =>
    fetch(url + path, {
      method: body === undefined ? "GET" : "POST",
      headers: { authorization, "content-type": "application/json", ...headers },
      body: typeof body === "object" ? JSON.stringify(body) : body,
      ...more
    })
  const call = async (...args: Parameters<typeof request>) => {
    const response = await request(...args)
    return { code: response.status, ...(await response.json().catch(() => {})) }
  }
  const events = async (query = "session=s", headers = {}) => {
    const stop = new AbortController()
    const frames = framesOf(await request(`/events?${query}`, undefined, headers, { signal: stop.signal }))
    /** The events up to the next of that kind, or to the stream's end. */
    const until = async (kind) => {
      const seen = []
      for (let next; seen.at(-1)?.kind !== kind && !(next = await frames.next()).done;) seen.push(next.value)
      return seen
    }
    await until("open")
    return { until, close: () => stop.abort() }
  }
  const say = (content, more = {}, headers = {}) =>
    call("/messages", { session: "s", content, wait: 60, ...more }, headers)
  return { url, request, call, events, say, as: (other) => client(url, other) }
}

/** Serves a desk's router on loopback, for the length of `use`. */
export const site = (d, use, { around = (same) => same, router = {}, ...options } = {}) =>
  HttpRouter.serve(around(Http.layer({ authenticate, ...options })), { disableLogger: true }).pipe(
    Layer.provideMerge(NodeHttpServer.layer(createServer, { host: "127.0.0.1", port: 0, gracefulShutdownTimeout: 0 })),
    Layer.build,
    Effect.flatMap((services) => {
      const url = HttpServer.formatAddress(Context.get(services, HttpServer.HttpServer).address)
      return Effect.contextWith((context) =>
        Effect.promise(() => use(client(url + (options.prefix ?? "")), Effect.runPromiseWith(context)))
      )
    }),
    Effect.scoped,
    d.open(router),
    Effect.runPromise
  )

/** Vitest would give up after one second. */
export const soon = (read) => expect.poll(read, { timeout: 30_000 })

export const kinds = (events) => events.map(({ kind, role }) => role ?? kind)
