import { expect, it } from "vitest"
import { desk } from "../../channel/desk.ts"
import { site } from "./site.ts"

it("a message for later is listed and removed in its own namespace, or answered at its time", () =>
  site(desk(), async ({ as, call, say }) => {
    const { code, key } = await say("far", { at: "2999-01-31T09:00:00+01:00", wait: 0 })
    expect([code, (await call("/timers")).timers]).toEqual([
      202,
      [{ session: "s", name: key, at: Date.UTC(2999, 0, 31, 8), content: "far", channel: "http" }]
    ])
    expect((await as("other").call("/timers")).timers).toEqual([])
    expect((await as("other").call("/cancel", { session: "s", timer: key })).cancelled).toBe(false)
    expect((await call("/cancel", { session: "s", timer: key })).cancelled).toBe(true)
    expect(await say("bad", { at: "soon" })).toMatchObject({
      code: 400,
      message: expect.stringContaining("is not a time")
    })

    const at = Date.now() + 200
    expect((await say("near", { at: new Date(at).toISOString() })).outcome.text).toBe("re: near")
    expect((await call("/tape?session=s")).entries[0].at).toBeGreaterThanOrEqual(at)
  }))
