/** The HTTP API over the runtime of sessions.ts and a SQLite store. A measuring process opens no socket to it. */
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import * as Effect from "effect/Effect"
import { HttpEffect, HttpRouter } from "effect/http"
import * as Layer from "effect/Layer"
import * as Http from "../src/builtin/http/index.ts"
import { Router } from "../src/channel/index.ts"
import { id, runtime, storeIn } from "./sessions.ts"

export const gatewayIn = (folder: string) =>
  Http.layer({ authenticate: () => Effect.succeed({ namespace: id.namespace }) }).pipe(
    Layer.provideMerge(HttpRouter.layer),
    Layer.provide([Router.layer(), NodeHttpServer.layerHttpServices]),
    Layer.provideMerge(runtime),
    Layer.provide(storeIn("sqlite", folder))
  )

/** The first and the median milliseconds of 21 requests, each after `before`. Each answer must contain `expected`. */
export const timeOf = Effect.fnUntraced(function* <E = never, R = never>(
  path: string,
  expected: string,
  before: Effect.Effect<unknown, E, R> = Effect.void
) {
  const handle = HttpEffect.toWebHandler((yield* HttpRouter.HttpRouter).asHttpEffect())
  const times: Array<number> = []
  while (times.length < 21) {
    yield* before
    const start = performance.now()
    const text = yield* Effect.promise(async () => (await handle(new Request(`http://localhost${path}`))).text())
    times.push(performance.now() - start)
    if (!text.includes(expected)) throw new Error(`GET ${path} gave ${text}`)
  }
  return { first: times[0]!, median: times.sort((a, b) => a - b)[10]! }
})
