import { expect, it } from "vitest"
import { shipping, script } from "../../channel/shipping.ts"
import { desk } from "../../channel/desk.ts"
import { site, soon } from "./site.ts"

it("a message for later is listed and removed in its own namespace, or answered at its time", () =>
  site(desk(), async ({ as, call, say }) => {
    const { code, key } = await say("far", { at: "2999-01-31T09:00:00+01:00", wait: 0 })
    expect([code, (await call("/waiting")).waiting]).toEqual([
      202,
      [{ kind: "message", session: "s", id: key, until: Date.UTC(2999, 0, 31, 8), description: "far" }]
    ])
    expect((await as("other").call("/waiting")).waiting).toEqual([])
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

it("an event is checked, delivered once, and reaches only its own namespace", () =>
  site(desk({ plugins: [shipping().plugin], script }), async ({ as, call, say }) => {
    expect((await say("ship")).outcome).toMatchObject({ status: "waiting", pending: [] })
    expect((await call("/waiting")).waiting).toMatchObject([{ kind: "event", session: "s", id: "shipped" }])
    expect((await call("/approvals")).approvals).toEqual([])
    await soon(async () => (await call("/sessions")).sessions[0].status).toBe("waiting")

    const event = { session: "s", event: "shipped", payload: { parcel: "P1" } }
    expect(await call("/deliver", { ...event, payload: { parcel: 1 } })).toMatchObject({
      code: 400,
      message: expect.stringContaining("parcel")
    })
    expect((await as("other").call("/deliver", event)).status).toBe("kept")
    expect(await call("/deliver", event)).toEqual({ code: 202, session: "s", status: "delivered" })
    expect((await call("/deliver", event)).status).toBe("duplicate")
    await soon(async () => JSON.stringify((await call("/tape?session=s")).entries)).toContain("re: parcel P1")
    await soon(async () => (await call("/sessions")).sessions[0].status).toBe("idle")
  }))
