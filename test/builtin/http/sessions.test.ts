import { Effect } from "effect"
import { Tapes } from "effect-capstan/tape"
import { expect, it } from "vitest"
import { desk } from "../../channel/desk.ts"
import { write } from "../../tape/stores.ts"
import { site } from "./site.ts"

const id = { namespace: "default", session: "s" }

it("a listing after a turn reads as much of a long tape as of a short one", async () => {
  const readWith = (padding) => {
    const d = desk()
    let count = 0
    const wrap = (store) => ({
      ...store,
      read: (...args) => Effect.tap(store.read(...args), (found) => Effect.sync(() => (count += found.length)))
    })
    const use = async ({ call, say }, run) => {
      await say("first")
      await run(write(d.store, padding, { name: "padding" }, [], id))
      await call("/sessions")
      await say("pay")
      count = 0
      const usage = { inputTokens: 20, outputTokens: 4 }
      expect((await call("/sessions")).sessions).toMatchObject([{ title: "first", status: "waiting", usage }])
      return count
    }
    return site(d, use, { router: { wrap } })
  }
  expect(await readWith(2000)).toBe(await readWith(1))
})

it("a listing follows an answer, and starts again after a reset", () =>
  site(desk(), async ({ call, say }, run) => {
    const listed = async () => (await call("/sessions")).sessions
    const { outcome } = await say("pay")
    expect(await listed()).toMatchObject([{ status: "waiting" }])
    await call(`/approvals/${outcome.pending[0].id}`, { approved: true, wait: 60 })
    expect(await listed()).toMatchObject([{ title: "pay", status: "idle", usage: { inputTokens: 20 } }])
    await run(Tapes.delete(id))
    for (const text of ["a", "b", "c", "d"]) await say(text)
    expect(await listed()).toMatchObject([{ title: "a", status: "idle", usage: { inputTokens: 40 } }])
  }))
