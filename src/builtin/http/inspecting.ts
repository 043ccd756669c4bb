/** Serves the inspector: its routes, and its page, which holds no data and so needs no credentials. */
import * as Effect from "effect/Effect"
import * as HttpApiBuilder from "effect/http-api/HttpApiBuilder"
import * as HttpRouter from "effect/http/HttpRouter"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Response from "effect/http/HttpServerResponse"
import * as Layer from "effect/Layer"
import { NotFound } from "../../core/index.ts"
import { Wiring } from "../../plugin/index.ts"
import { listEvals, readEvalResults, reportOn } from "../../tape/index.ts"
import { Api } from "./Api.ts"
import { Visitor } from "./authentication.ts"
import { Refused } from "./errors.ts"

export const inspecting = (hasPage: boolean, readOnly: string | undefined) =>
  HttpApiBuilder.group(
    Api,
    "inspection",
    Effect.fnUntraced(function* (routes) {
      const wiring = yield* Wiring
      return routes.handleAll({
        request: Effect.fnUntraced(function* ({ query: { position, session } }) {
          return (yield* (yield* Visitor).doing(session, { kind: "inspect" }, (id) => reportOn(id, position))).report
        }),

        host: Effect.fnUntraced(function* () {
          if (hasPage) return { namespace: yield* (yield* Visitor).describing("host"), readOnly, ...wiring() }
          return yield* new Refused({ status: 404, reason: "inspector", message: "The inspector is not served here." })
        }),

        evals: Effect.fnUntraced(function* () {
          return { evals: yield* listEvals(yield* (yield* Visitor).describing("host")) }
        }),

        evalRuns: Effect.fnUntraced(function* ({ query: { name } }) {
          const visitor = yield* Visitor
          const runs = yield* readEvalResults(yield* visitor.describing("host"), name)
          if (runs === undefined)
            return yield* new NotFound({ message: `There is no eval "${name}" in this namespace.` })
          return { runs: yield* visitor.listing(() => Effect.succeed(runs)) }
        })
      })
    })
  )

/** With no trusted type allowed, no string can become markup, whatever the page's script does. */
const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "connect-src 'self'",
  "img-src data:",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'"
].join("; ")

const headers = {
  "content-security-policy": POLICY,
  "referrer-policy": "no-referrer",
  "x-content-type-options": "nosniff",
  "x-dns-prefetch-control": "off",
  "cross-origin-opener-policy": "same-origin",
  "cache-control": "no-cache"
}

const file = (name: "html" | "javascript" | "css") =>
  Effect.map(
    Effect.promise(() => import("#page")),
    ({ files }) => Response.text(files[name], { contentType: `text/${name}; charset=utf-8`, headers })
  )

/** The page names its files and the API by relative paths, so under a prefix its own must end in a slash. */
const index = HttpServerRequest.use(({ originalUrl }) => {
  const last = originalUrl.replace(/\?.*/s, "").split("/").at(-1)
  return last ? Effect.succeed(Response.redirect(`./${last}/`)) : file("html")
})

export const page = Layer.mergeAll(
  HttpRouter.add("GET", "/", index),
  HttpRouter.add("GET", "/inspector.js", file("javascript")),
  HttpRouter.add("GET", "/inspector.css", file("css"))
)
