/** Bundles the page, and serves it and the routes on this machine only. */
import { NodeHttpServer, NodeRuntime } from "@effect/platform-node"
import { Config, Effect, Layer } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { SqliteTapeStore } from "effect-capstan/tape"
import { createServer } from "node:http"
import { join } from "node:path"
import { build } from "rolldown"
import { Orders } from "./Orders.ts"
import { Desk, Routes } from "./routes.ts"

const page = (name: string) => join(import.meta.dirname, "page", name)

const { output } = await build({
  input: page("main.tsx"),
  platform: "browser",
  checks: { moduleLevelDirective: false },
  output: { minify: true },
  write: false
})

const Page = Layer.mergeAll(
  HttpRouter.add("GET", "/", HttpServerResponse.file(page("index.html"))),
  HttpRouter.add("GET", "/style.css", HttpServerResponse.file(page("style.css"))),
  HttpRouter.add("GET", "/main.js", HttpServerResponse.text(output[0].code, { contentType: "text/javascript" }))
)

const serve = Effect.gen(function* () {
  const port = yield* Config.Int("PORT").pipe(Config.withDefault(3000))
  const folder = yield* Config.String("DESK_DATA").pipe(Config.withDefault(".capstan-data/support-desk"))
  return yield* HttpRouter.serve(Layer.merge(Page, Routes), { disableLogger: true }).pipe(
    Layer.provide(Desk),
    Layer.provide(Orders.layer(join(folder, "orders.db"))),
    // The tape store is built before the orders, and creates the folder.
    Layer.provide(SqliteTapeStore.layer({ filename: join(folder, "tapes.db") })),
    Layer.provide(NodeHttpServer.layer(createServer, { host: "127.0.0.1", port })),
    Layer.launch
  )
})

NodeRuntime.runMain(serve)
