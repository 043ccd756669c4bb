import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import { expect, it } from "@effect/vitest"
import { Effect, Layer, Logger } from "effect"
import { HttpRouter, HttpServer } from "effect/http"
import { createServer } from "node:http"
import { routes } from "../../examples/tenants.ts"

const served = HttpRouter.serve(routes).pipe(
  Layer.provideMerge(NodeHttpServer.layer(createServer, { host: "127.0.0.1", port: 0 })),
  Layer.provide(Logger.layer([]))
)

const as = (port, name) => async (method, path, body) => {
  const headers = { authorization: `Bearer ${name}-token`, "content-type": "application/json" }
  const response = await fetch(`http://127.0.0.1:${port}${path}`, { method, headers, body: JSON.stringify(body) })
  return response.ok ? response.json() : response.status
}

const withUsers = (test) => () =>
  HttpServer.HttpServer.use(({ address: { port } }) =>
    Effect.promise(() =>
      test(Object.fromEntries(["ada", "alan", "grace", "eve"].map((name) => [name, as(port, name)])))
    )
  ).pipe(Effect.provide(served))

it.live(
  "concurrent requests each have their own user",
  withUsers(async ({ ada, grace, eve }) => {
    const say = (user, amount) => user("POST", "/sessions/same", { text: `Refund ${amount}` })
    expect(await Promise.all([say(ada, 1), say(grace, 2), say(eve, 3)])).toEqual([
      { output: "Refunded 1 for Ada of acme.", pending: [] },
      { output: "Refunded 2 for Grace of globex.", pending: [] },
      401
    ])
    expect((await grace("GET", "/sessions/same")).join()).not.toContain("Ada")
  })
)

it.live(
  "no tenant can read, search or approve another's sessions",
  withUsers(async ({ ada, alan, grace }) => {
    const { pending } = await ada("POST", "/sessions/orders", { text: "Refund 500 for the zeppelin" })
    const tryAll = async (user) => [
      await user("GET", "/sessions/orders"),
      await user("GET", "/search?words=zeppelin"),
      await user("GET", "/approvals"),
      await user("POST", `/approvals/${pending[0]}`)
    ]
    expect(await tryAll(grace)).toEqual([404, [], [], 404])
    expect(await tryAll(alan)).toEqual([
      ["Refund 500 for the zeppelin", ""],
      [expect.stringContaining("zeppelin")],
      pending,
      { output: "Refunded 500 for Ada of acme.", pending: [] }
    ])
  })
)
