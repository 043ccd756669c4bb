/** The routes that say how a turn came about, and how an eval went. */
import * as Endpoint from "effect/http-api/HttpApiEndpoint"
import * as HttpApiGroup from "effect/http-api/HttpApiGroup"
import * as OpenApi from "effect/http-api/OpenApi"
import * as Schema from "effect/Schema"
import { EvalResult, RequestReport } from "../../tape/index.ts"
import { Authentication } from "./authentication.ts"
import { sparse } from "./sparse.ts"

const { Array: Many, optional, String: Text, Struct } = Schema

/** A contribution, or something that Capstan itself does. */
const Step = Schema.Union([
  Struct({ plugin: Text, surface: Text, name: Text, priority: Schema.Finite }),
  Struct({ own: Text })
])

const Contribution = Struct({ surface: Text, name: Text, scope: Text, agents: Many(Text) })

export const Host = Struct({
  namespace: Text,
  /** Why nothing can be sent, if that is so. */
  readOnly: optional(Text),
  agents: Many(Struct({ name: Text, activates: Many(Text), stages: Many(Struct({ stage: Text, steps: Many(Step) })) })),
  plugins: Many(Struct({ name: Text, builtIn: Schema.Boolean, contributions: Many(Contribution) }))
})
export type Host = typeof Host.Type

const request = Endpoint.get("request", "/request", {
  query: { session: Schema.NonEmptyString, position: optional(Schema.Natural) },
  success: sparse(RequestReport)
}).annotate(OpenApi.Summary, "Rebuild a model call's request, and compare it with the one before")

const host = Endpoint.get("host", "/host", { success: sparse(Host) }).annotate(
  OpenApi.Summary,
  "List the plugins, and each agent's stages. It is served only with the inspector"
)

const evals = Endpoint.get("evals", "/evals", { success: Struct({ evals: Many(Text) }) }).annotate(
  OpenApi.Summary,
  "List the names of the evals in the namespace"
)

const evalRuns = Endpoint.get("evalRuns", "/evals/runs", {
  query: { name: Schema.NonEmptyString },
  success: sparse(Struct({ runs: Many(EvalResult) }))
}).annotate(OpenApi.Summary, "List the runs of an eval's latest start, with their scores")

export const Inspection = HttpApiGroup.make("inspection").add(request, host, evals, evalRuns).middleware(Authentication)
