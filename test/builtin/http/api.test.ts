import { Effect, Stream } from "effect"
import { FetchHttpClient, HttpClient, HttpClientRequest } from "effect/http"
import { HttpApiClient } from "effect/http-api"
import { Plugin } from "effect-capstan"
import { Admission, Router } from "effect-capstan/channel"
import { StoreError } from "effect-capstan/core"
import { Api } from "effect-capstan/http"
import { Tapes } from "effect-capstan/tape"
import { describe, expect, it } from "vitest"
import { desk, fates } from "../../channel/desk.ts"
import { kinds, site } from "./site.ts"

const s = { session: "s" }
const idle = Router.use((router) => router.idle(s))
const now = { wait: undefined }

describe("a message", () => {
  it("is stored before its 202, and answered in a 200 to one who waits", () => {
    const d = desk()
    return site(d, async ({ say }, run) => {
      expect(await say("hold", now)).toEqual({ code: 202, session: "s", key: expect.any(String), action: "process" })
      expect(await run(d.store.inbox({ namespace: "default", ...s }))).toHaveLength(1)
      expect(await say("late", { wait: 0.01 })).toMatchObject({ code: 202, action: "follow_up" })
      const waiting = say("last")
      await run(d.release)
      expect(await waiting).toMatchObject({ code: 200 })
      expect((await waiting).outcome).toEqual({
        status: "done",
        text: "re: last",
        pending: [],
        usage: { inputTokens: 10, outputTokens: 2 }
      })
    })
  })

  it.for(["s", undefined])("has one turn for its key, in the session %s", (session) => {
    const d = desk()
    return site(d, async ({ say }) => {
      const send = () => say("a", { session }, { "idempotency-key": "k" })
      const all = [...(await Promise.all([send(), send(), send()]))]
      await say("b", { session: all[0].session })
      all.push(await send())
      expect(all.map(({ outcome }) => outcome.text)).toEqual(Array(4).fill("re: a"))
      expect(all.filter(({ action }) => action === "duplicate")).toHaveLength(3)
      expect(d.requests).toHaveLength(2)
    })
  })

  it("can steer the running turn, or be answered beside it", () => {
    const d = desk()
    return site(d, async ({ say }, run) => {
      await say("hold", now)
      await run(d.held)
      const aside = await say("aside", { admission: "process" })
      expect(aside).toMatchObject({ fork: expect.stringMatching(/^s\.aside-/), outcome: { text: "re: aside" } })
      const steer = () => say("left", { admission: "steer", ...now }, { "idempotency-key": "k" })
      expect(await steer()).toMatchObject({ action: "steer" })
      await run(d.release)
      expect((await say("left", {}, { "idempotency-key": "k" })).outcome.text).toBe("re: left")
    })
  })

  it("is dropped by a hook, whatever admission it asks for", () => {
    const shut = Plugin.make("shut").admitMessage("all", () => Admission.drop("Closed"))
    return site(desk({ plugins: [shut] }), async ({ say }) =>
      expect(await say("a", { admission: "process" })).toMatchObject({
        action: "drop",
        outcome: { status: "dropped", reason: "Closed" }
      })
    )
  })

  it("that fails says so, and keeps a defect's details from the client", () => {
    const broken = Plugin.make("broken").buildPrompt("boom", () => Effect.die(new Error("hunter2")))
    return site(desk({ plugins: [broken] }), async ({ call, events, say }) => {
      const told = [await say("a"), await (await events()).until("handled"), await call("/tape?session=s")]
      expect(told[0].outcome).toMatchObject({ status: "failed", error: { kind: "unknown" } })
      expect(JSON.stringify(told)).not.toContain("hunter2")
      expect((await call("/sessions")).sessions).toMatchObject([{ status: "failed" }])
    })
  })

  it("that is stored gets its 202, though its outcome cannot be read", () => {
    const d = desk()
    const wrap = (store) => ({
      ...store,
      read: (id, range) =>
        range?.limit ? Effect.fail(new StoreError({ reason: "locked", message: "Busy" })) : store.read(id, range)
    })
    return site(d, async ({ say }) => expect(await say("a")).toMatchObject({ code: 202, action: "process" }), {
      router: { wrap }
    })
  })

  it("goes on when its sender and its reader leave, and stops at a cancel", () => {
    const d = desk()
    return site(d, async ({ call, events, request, say }, run) => {
      const [reader, leave] = [await events(), new AbortController()]
      const sent = request("/messages", { ...s, content: "hold", wait: 60 }, {}, { signal: leave.signal })
      await run(d.held)
      reader.close()
      leave.abort()
      await expect(sent).rejects.toThrow(/abort/)

      const other = say("hold", { session: "t" })
      await run(d.held)
      await say("queued", { session: "t", ...now })
      expect(await call("/cancel", { session: "t", queued: true })).toEqual({ code: 200, cancelled: true })
      expect((await other).outcome.status).toBe("cancelled")

      await run(Effect.andThen(d.release, idle))
      expect(fates(await run(d.read("s")))).toEqual(["message done"])
      expect(fates(await run(d.read("t")))).toContain("message dropped")
      expect(await call("/cancel", s)).toEqual({ code: 200, cancelled: false })
    })
  })
})

describe("a stream", () => {
  it("has live deltas in their place, and goes on from any cursor with nothing lost or repeated", () => {
    const d = desk()
    return site(d, async ({ events, say }, run) => {
      const stream = await events()
      await say("hold", now)
      const before = await stream.until("tool_call")
      await run(d.release)
      const live = [...before, ...(await stream.until("handled"))]
      const stored = live.filter(({ cursor }) => cursor !== undefined)
      expect(kinds(stored).join(" ")).toBe("started user usage tool_call tool_result usage assistant final handled")
      expect(kinds(live).slice(4, 7)).toEqual(["tool_result", "text", "usage"])
      for (const [index, { cursor }] of stored.slice(0, -1).entries()) {
        const again = await (index % 2
          ? events(`session=s&after=${cursor}`)
          : events("session=s&after=0", { "last-event-id": cursor }))
        expect(await again.until("handled")).toEqual(stored.slice(index + 1))
      }
    })
  })

  it("starts again after a reset, and from a cursor that the tape does not reach", () =>
    site(desk(), async ({ events, say }, run) => {
      await say("a")
      const stream = await events("session=s&after=99")
      expect(kinds(await stream.until("handled")).slice(0, 3)).toEqual(["reset", "started", "user"])
      await run(Tapes.reset({ namespace: "default", ...s }))
      await say("b")
      const after = await stream.until("final")
      expect([after[0].kind, after.at(-1).text]).toEqual(["reset", "re: b"])
    }))

  it("follows a turn that another router takes", () => {
    const d = desk()
    return site(d, async ({ events }) => {
      const stream = await events()
      const elsewhere = Router.use((router) => Effect.andThen(router.submit("a", s), idle))
      await Effect.runPromise(d.open()(elsewhere))
      expect((await stream.until("final")).at(-1)).toMatchObject({ text: "re: a" })
    })
  })
})

it("lists, searches and pages sessions and their tapes", () => {
  const d = desk()
  return site(d, async ({ call, say }, run) => {
    const odd = "a/b ?&#é"
    await say("green  tea", { session: odd })
    await say("coffee", { session: odd })
    await say("pay", { session: "bill" })
    await say("hold", now)
    await run(d.held)
    await say("next", now)
    const { sessions, total } = await call("/sessions")
    expect(total).toBe(3)
    expect(Object.fromEntries(sessions.map((each) => [each.session, each]))).toMatchObject({
      s: { status: "running", queued: 1 },
      bill: { status: "waiting", queued: 0 },
      [odd]: { status: "idle", title: "green tea", usage: { inputTokens: 20, outputTokens: 4 } }
    })
    expect(await call("/sessions?offset=1&limit=1")).toMatchObject({ total: 3, sessions: [sessions[1]] })
    expect(await call("/sessions?q=COFFEE")).toMatchObject({ total: 1, sessions: [{ session: odd }] })
    expect(await call("/sessions?q=Bil")).toMatchObject({ total: 1, sessions: [{ session: "bill" }] })
    const { hits } = await call("/search?q=tea")
    expect(hits.map(({ snippet }) => snippet)).toEqual(["re: green tea", "green tea"])

    const entries = []
    for (let from = 0; from !== undefined;) {
      const page = await call(`/tape?session=${encodeURIComponent(odd)}&from=${from}&limit=4`)
      entries.push(...page.entries)
      from = page.next
    }
    expect(entries).toEqual(await run(d.read(odd)))

    await run(Tapes.hide({ namespace: "default", session: odd }, hits[1].position))
    expect((await call("/sessions?q=coffee")).sessions).toMatchObject([{ title: "" }])
  })
})

it.for([true, false])("an approval of %s is recorded with its caller, and carries the turn on", (approved) => {
  const d = desk()
  return site(d, async ({ call, say }, run) => {
    const { outcome } = await say("pay")
    expect(outcome).toMatchObject({ status: "waiting", pending: [{ name: "pay", arguments: { amount: 1 } }] })
    expect((await call("/approvals")).approvals).toEqual([{ ...outcome.pending[0], ...s }])
    const answer = (approved) => call(`/approvals/${outcome.pending[0].id}`, { approved, wait: 60 })
    const first = await answer(approved)
    expect(first).toMatchObject({ code: 200, ...s, outcome: { status: "done" } })
    expect(await answer(approved)).toEqual(first)
    expect(await answer(!approved)).toMatchObject({ code: 400 })
    expect(d.paid).toEqual(approved ? [1] : [])
    expect((await run(d.read("s"))).filter((entry) => entry.by === "ada")).toHaveLength(1)
  })
})

it("leaves out each field that has no value, and its document says so", () =>
  site(
    desk(),
    async ({ call, events, say }) => {
      const sent = await say("pay", { admission: null })
      const told = [sent, await (await events()).until("handled"), await call("/approvals")]
      told.push(await call(`/approvals/${sent.outcome.pending[0].id}`, { approved: true, reason: null, wait: 60 }))
      for (const path of ["/sessions", "/tape?session=s", "/request?session=s", "/host", "/search?q=pay"])
        told.push(await call(path))
      expect(told.flatMap(({ code }) => code ?? [])).toEqual(Array(8).fill(200))
      expect(JSON.stringify(told).match(/"\w+":null/g)).toBeNull()

      const { components, paths } = await call("/openapi.json")
      const responses = Object.values(paths).map(({ get, post }) => (get ?? post).responses)
      const nullable = new Set()
      JSON.stringify([responses, components], (name, value) => {
        if (value?.anyOf?.some(({ type }) => type === "null")) nullable.add(name)
        return name === "x-effect-stream" ? undefined : value
      })
      expect(nullable).toEqual(new Set(["inputTokens", "outputTokens", "cost"]))
    },
    { inspector: true }
  ))

it("is described in OpenAPI, and gives a typed client", () =>
  site(desk(), async ({ call, url }, run) => {
    const { paths, openapi } = await call("/openapi.json")
    expect(openapi).toMatch(/^3\./)
    const open = Object.keys(paths).filter((path) => !(paths[path].get ?? paths[path].post).security.length)
    expect([Object.keys(paths).length, open]).toEqual([23, ["/health"]])

    const transformClient = HttpClient.mapRequest(HttpClientRequest.setHeader("authorization", "default"))
    const using = Effect.gen(function* () {
      const api = yield* HttpApiClient.make(Api, { baseUrl: url, transformClient })
      const sent = yield* api.send({ headers: {}, payload: { ...s, content: "a", wait: 60 } })
      const events = yield* api.events({ headers: {}, query: s })
      const last = yield* Stream.runLast(Stream.takeUntil(events, ({ data }) => data.kind === "final"))
      return [sent.outcome.text, last.value.data.text, yield* Effect.flip(api.tape({ query: { session: "no" } }))]
    })
    expect(await run(Effect.provide(using, FetchHttpClient.layer))).toMatchObject([
      "re: a",
      "re: a",
      { kind: "not_found" }
    ])
  }))
