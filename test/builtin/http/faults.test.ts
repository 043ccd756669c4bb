import { Effect, Stream } from "effect"
import { ProviderError } from "effect-capstan/core"
import { expect, it } from "vitest"
import { desk } from "../../channel/desk.ts"
import { site, soon } from "./site.ts"

it("a caller sees a wait for a retry, and can cancel it", () => {
  const script = () => Stream.fail(new ProviderError({ reason: "server", message: "Down" }))
  const d = desk({ script, agent: { retry: { attempts: 1 } }, retryFor: "1 hour" })
  return site(d, async ({ call, events, say }) => {
    const stream = await events()
    const waiting = say("hi")
    expect((await stream.until("error")).at(-1)).toMatchObject({ retrying: true, error: { kind: "temporary" } })
    const listed = { status: "unfinished", problem: { message: "Down" }, retryAt: expect.any(Number) }
    await soon(async () => (await call("/sessions")).sessions).toMatchObject([listed])
    expect(await call("/health")).toEqual({ code: 200, status: "degraded", problems: ["provider", "stalled"] })
    expect(await call("/cancel", { session: "s" })).toMatchObject({ cancelled: true })
    expect((await waiting).outcome.status).toBe("cancelled")
    stream.close()
  })
})

it("what is set aside is listed and retried in its own namespace alone", async () => {
  const d = desk()
  const id = { namespace: "default", session: "s" }
  const message = { kind: "message", id: "k", session: "s", at: 1, content: "hi", envelope: {} }
  const started = (by) => ({ kind: "note", id: by, session: "s", of: "message:k", event: "started", by, at: 1 })
  for (const data of [message, ...["a", "b", "c", "d"].map(started)])
    await Effect.runPromise(d.store.enqueue(id, { key: `${data.kind}:${data.id}`, data }))
  await site(d, async ({ as, call, events }) => {
    const stream = await events()
    expect((await stream.until("handled")).at(-1)).toMatchObject({ status: "failed", error: { reason: "set-aside" } })
    expect((await call("/set-aside")).messages).toEqual([
      { session: "s", key: "k", content: "hi", at: expect.any(Number) }
    ])
    expect((await as("other").call("/set-aside")).messages).toEqual([])
    expect((await as("other").call("/set-aside/retry", { session: "s", key: "k" })).code).toBe(404)
    const { code, key } = await call("/set-aside/retry", { session: "s", key: "k" })
    expect([code, (await stream.until("final")).at(-1)]).toMatchObject([202, { key, text: "re: hi" }])
    stream.close()
  })
})

it("failed authentication is limited, and credentials that were good still pass", () => {
  let asked = 0
  const authenticate = ({ headers }) =>
    Effect.sync(() => (asked++, headers.authorization === "default" ? { namespace: "default" } : undefined))
  return site(
    desk(),
    async ({ as, call, url }) => {
      for (const _ of "abcde") await fetch(`${url}/sessions`)
      asked = 0
      const codes = [(await call("/sessions")).code]
      for (const guess of "abcde") codes.push((await as(guess).call("/sessions")).code)
      expect([codes, asked]).toEqual([[200, 401, 401, 401, 429, 429], 4])
      expect((await call("/sessions")).code).toBe(200)
    },
    { authenticate, limits: { authFailures: 3 } }
  )
})
