import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { TestClock } from "effect/testing"
import { once } from "node:events"
import { brotliCompressSync, deflateSync, gzipSync, zstdCompressSync } from "node:zlib"
import { always, ask, build, chat, connect, serve } from "./loopback.ts"

const HI = chat.start + chat.end

it.live.each(Object.entries({ gzip: gzipSync, deflate: deflateSync, br: brotliCompressSync, zstd: zstdCompressSync }))(
  "a compressed reply is read: %j",
  ([encoding, compress]) =>
    Effect.gen(function* () {
      const { model } = yield* connect(chat, always(compress(HI), 200, { "content-encoding": encoding }))
      expect(yield* ask(model)).toMatchObject({ text: "Hi", error: undefined })
    })
)

it.live.each([
  ["Please retry in 34s.", 34_000],
  ["Please try again in 1m26.4s.", 86_400],
  ["Please try again in 120ms.", 120],
  ["Slow down.", undefined]
])("a wait that is only in the body is read: %j", ([message, wait]) =>
  Effect.gen(function* () {
    const { model } = yield* connect(chat, always({ error: { message } }, 429))
    const { error } = yield* ask(model)
    expect([error.reason, error.retryAfterMs]).toEqual(["rate-limit", wait])
  })
)

it.live.each([
  ["HTTP_PROXY", "", true],
  ["http_proxy", "example.com, .internal", true],
  ["HTTPS_PROXY", "", false],
  ["HTTP_PROXY", "localhost,127.0.0.1", false],
  ["HTTP_PROXY", "127.0.0.0/8", false],
  ["HTTP_PROXY", "10.0.0.0/8, 127.0.0.0/99", true],
  ["HTTP_PROXY", "*", false]
])("a proxy is used as curl would use it: %j", ([variable, NO_PROXY, isUsed]) =>
  Effect.gen(function* () {
    const [server, proxy] = [yield* serve(always(HI)), yield* serve(always(HI))]
    const variables = { [variable]: `http://me:secret@${new URL(proxy.baseUrl).host}`, NO_PROXY }
    const model = yield* build(chat.layer({ model: "m", baseUrl: server.baseUrl }), variables)
    expect((yield* ask(model)).text).toBe("Hi")
    expect(proxy.requests.map(({ url, headers }) => [url, headers["proxy-authorization"]])).toEqual(
      isUsed ? [[`${server.baseUrl}/chat/completions`, `Basic ${btoa("me:secret")}`]] : []
    )
    expect(server.requests).toHaveLength(isUsed ? 0 : 1)
  })
)

it.live("an https server is reached by a tunnel, which shows the proxy no key", () =>
  Effect.gen(function* () {
    const [server, proxy] = [yield* serve(always(HI)), yield* serve(always(HI))]
    const tunnels = []
    proxy.server.on("connect", ({ url, headers }, socket) => {
      tunnels.push([url, headers.authorization])
      socket.end("HTTP/1.1 407 Proxy Authentication Required\r\ncontent-length: 0\r\n\r\n")
    })
    const baseUrl = server.baseUrl.replace("http", "https")
    const variables = { HTTPS_PROXY: new URL(proxy.baseUrl).host, CAPSTAN_API_KEY: "sk-secret" }
    const { error } = yield* ask(yield* build(chat.layer({ model: "m", baseUrl }), variables))
    expect(tunnels).toEqual([[new URL(baseUrl).host, undefined]])
    expect(error.message).toContain("the proxy in HTTPS_PROXY refused with HTTP 407")
  })
)

it.live("a proxy that is not an http(s) URL is refused by its variable's name", () =>
  Effect.gen(function* () {
    const { baseUrl } = yield* serve(always(HI))
    const { message } = yield* Effect.flip(
      build(chat.layer({ model: "m", baseUrl }), { HTTP_PROXY: "socks5://me:secret@x" })
    )
    expect(message).toMatch(/^HTTP_PROXY is not/)
    expect(message).not.toContain("secret")
  })
)

it.effect("a tunnel that the proxy never answers is closed with the Layer", () =>
  Effect.gen(function* () {
    const [server, proxy] = [yield* serve(always(HI)), yield* serve(always(HI))]
    const closed = new Promise((resolve) =>
      proxy.server.on("connect", (_request, socket) =>
        socket.resume().on("end", () => resolve(socket.destroy().destroyed))
      )
    )
    const layer = chat.layer({ model: "m", baseUrl: server.baseUrl.replace("http", "https"), connectTimeout: 200 })
    const asking = Effect.flatMap(build(layer, { HTTPS_PROXY: new URL(proxy.baseUrl).host }), (model) => ask(model))
    const timeUp = Effect.andThen(
      Effect.promise(() => once(proxy.server, "connect")),
      TestClock.adjust(200)
    )
    const [, { error }] = yield* Effect.all([timeUp, Effect.scoped(asking)], { concurrency: 2 })
    expect(error.reason).toBe("timeout")
    expect(yield* Effect.promise(() => closed).pipe(Effect.timeout("10 seconds"), TestClock.withLive)).toBe(true)
  })
)
