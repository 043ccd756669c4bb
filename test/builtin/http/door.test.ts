import { Context, Effect, Layer } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { HttpApiError } from "effect/http-api"
import { Router } from "effect-capstan/channel"
import { Api } from "effect-capstan/http"
import { expect, it, vi } from "vitest"
import { desk } from "../../channel/desk.ts"
import { site } from "./site.ts"

it("needs credentials for every route but health, and leaves / alone", () =>
  site(desk(), async ({ as }) => {
    const { call } = as("")
    const codes = {}
    for (const { method, path } of Object.values(Api.groups.capstan.endpoints))
      codes[path] = (await call(path, method === "POST" ? {} : undefined)).code
    expect(Object.entries(codes).filter(([, code]) => code !== 401)).toEqual([["/health", 200]])
    expect(Object.keys(codes)).toHaveLength(19)
    expect(await call("/")).toEqual({ code: 404 })
  }))

it("keeps each namespace from the others", () => {
  const d = desk()
  return site(d, async ({ as, say }) => {
    const { outcome } = await say("pay", {}, { "idempotency-key": "k" })
    const eve = as("other")
    const stream = await eve.events()
    expect(await eve.call("/sessions?q=pay")).toMatchObject({ total: 0 })
    expect(await eve.call("/search?q=pay")).toMatchObject({ hits: [] })
    expect(await eve.call("/approvals")).toMatchObject({ approvals: [] })
    expect(await eve.call("/tape?session=s")).toMatchObject({ code: 404 })
    expect(await eve.call("/cancel", { session: "s" })).toMatchObject({ cancelled: false })
    expect(await eve.call(`/approvals/${outcome.pending[0].id}`, { approved: true })).toMatchObject({ code: 404 })
    expect(await eve.say("a", { namespace: "default" })).toMatchObject({ code: 400 })
    expect((await eve.say("mine", {}, { "idempotency-key": "k" })).outcome.text).toBe("re: mine")
    expect((await stream.until("final")).at(-1).text).toBe("re: mine")
    expect(d.paid).toEqual([])
  })
})

it("is mounted beside a host's routes, behind its middleware", () => {
  class User extends Context.Service<User, string>()("User") {}
  const signIn = HttpRouter.middleware<{ provides: User }>()((handle) => Effect.provideService(handle, User, "bo"))
  const around = (routes) =>
    Layer.merge(Layer.provide(routes, signIn.layer), HttpRouter.add("GET", "/", HttpServerResponse.text("home")))
  const authenticate = ({ headers: { authorization } }) => {
    if (authorization === "banned") return Effect.fail(new HttpApiError.Forbidden())
    if (authorization === "broken") return Effect.fail(new Error("hunter2"))
    return User.useSync((caller) => ({ namespace: authorization === "nobody" ? "" : "default", caller }))
  }
  const d = desk()
  return site(
    d,
    async ({ as, call, say, url }, run) => {
      await say("a")
      expect((await run(d.read("s")))[0]).toMatchObject({ caller: "bo" })
      expect(await (await fetch(new URL("/", url))).text()).toBe("home")
      expect((await call("/openapi.json")).servers).toEqual([{ url: "/agent" }])
      const refused = await Promise.all(["banned", "broken", "nobody"].map((who) => as(who).say("b")))
      expect(refused.map(({ code }) => code)).toEqual([403, 500, 500])
      expect(JSON.stringify(refused)).not.toContain("hunter2")
    },
    { around, authenticate, prefix: "/agent" }
  )
})

it("names what is wrong with a request, and stores nothing of it", () => {
  const d = desk()
  const nested = `{"content":${"[".repeat(4_000)}${"]".repeat(4_000)}}`
  return site(
    d,
    async ({ call, say }, run) => {
      const chunked = { body: ReadableStream.from([Buffer.alloc(20_000, " ")]), duplex: "half" }
      for (const [response, code, message] of [
        [await call("/messages", "{"), 400, /valid JSON/],
        [await call("/messages", nested), 400, /content/],
        [await call("/messages", { text: "a" }), 400, /"text"/],
        [await say(" "), 400, /empty/],
        [await say("a", { session: "x".repeat(5_000) }), 400, /session/],
        [await say("a", {}, { "idempotency-key": "k".repeat(5_000) }), 400, /key/],
        [await say("a", {}, { "content-type": "text/plain" }), 415, /application\/json/],
        [await say("a".repeat(20_000)), 413, /10000 bytes/],
        [await call("/messages", "", {}, chunked), 413, /10000 bytes/],
        [await call("/events?session=s&after=x"), 400, /id of an event/],
        [await call("/tape?session=s&limit=0"), 400, /limit/],
        [await call("/tape"), 400, /session/]
      ])
        expect(response).toMatchObject({ code, kind: "invalid_input", message: expect.stringMatching(message) })
      expect(await run(d.store.list("default"))).toEqual([])
      const windows = '\uFEFF{\r\n"content": "a"\r\n}\r\n'
      expect(await call("/messages", windows, { "content-type": "Application/JSON" })).toMatchObject({ code: 202 })
    },
    { limits: { body: 10_000 } }
  )
})

it("limits each caller's rate, and not health", () =>
  site(
    desk(),
    async ({ as, call, request }) => {
      const codes = await Promise.all([1, 2, 3].map(async () => (await call("/sessions")).code))
      expect(codes.filter((code) => code === 200)).toHaveLength(2)
      const refused = await request("/sessions")
      expect([refused.status, Number(refused.headers.get("retry-after")) > 0]).toEqual([429, true])
      expect([(await as("other").call("/sessions")).code, (await call("/health")).code]).toEqual([200, 200])
    },
    { limits: { rate: 2 } }
  ))

it("limits open streams, and frees the place of one that leaves", () =>
  site(
    desk(),
    async ({ events, say }) => {
      const stream = await events()
      expect(await say("a")).toMatchObject({ code: 429, reason: "streams" })
      stream.close()
      await vi.waitFor(async () => expect(await say("a")).toMatchObject({ code: 200 }), 30_000)
    },
    { limits: { streams: 1 } }
  ))

it("stores no answer that it refuses to wait for", () =>
  site(
    desk(),
    async ({ call, events, say }) => {
      await say("pay", { wait: undefined })
      const stream = await events()
      const [{ id }] = (await stream.until("final")).at(-1).pending
      expect(await call(`/approvals/${id}`, { approved: true, wait: 60 })).toMatchObject({ code: 429 })
      expect((await call("/approvals")).approvals).toMatchObject([{ id }])
    },
    { limits: { streams: 1 } }
  ))

it("answers 429 for a full queue, and 503 while it drains", () => {
  const d = desk({ limits: { queue: 1 } })
  return site(d, async ({ call, say }, run) => {
    const send = (text) => say(text, { wait: 0 })
    expect([await send("hold"), await send("a"), await send("b")].map(({ code }) => code)).toEqual([202, 202, 429])
    await run(Router.use((router) => router.drain(0)))
    expect(await send("c")).toMatchObject({ code: 503, kind: "temporary", reason: "draining" })
    expect(await call("/health")).toEqual({ code: 503, status: "draining" })
  })
})

it("refuses a limit that is not a count", () =>
  expect(site(desk(), async () => {}, { limits: { rate: 0 } })).rejects.toThrow(/limits\.rate/))
