import * as Effect from "effect/Effect"
import type { FileSystem } from "effect/FileSystem"
import * as HttpApiBuilder from "effect/http-api/HttpApiBuilder"
import * as OpenApi from "effect/http-api/OpenApi"
import type * as Etag from "effect/http/Etag"
import type { HttpPlatform } from "effect/http/HttpPlatform"
import { HttpRouter, type Provided, provideRequest, type Request } from "effect/http/HttpRouter"
import * as Layer from "effect/Layer"
import type { Path } from "effect/Path"
import * as Record from "effect/Record"
import { Router } from "../../channel/index.ts"
import { ConfigurationError } from "../../core/index.ts"
import { TapeStore } from "../../tape/index.ts"
import { Api } from "./Api.ts"
import {
  type Authenticate,
  Authentication,
  type Authorize,
  defaultLimits,
  type HttpLimits,
  makeAuthentication
} from "./authentication.ts"
import type { Principal } from "./authorization.ts"
import type { ErrorResponses } from "./errors.ts"
import { handlers } from "./handlers.ts"
import { inspecting, page } from "./inspecting.ts"
import { describedSparse } from "./sparse.ts"

/** The options of `Http.layer`. Only `authenticate` is required. */
export interface HttpOptions<E = never, R = never, P extends Principal = Principal, R2 = never> {
  /**
   * Identifies the sender of a request. With `undefined`, the response is 401. It is called for every route but
   * `/health`.
   */
  readonly authenticate: Authenticate<E, R, P>
  /**
   * Decides whether a principal may do something. Anything but `true` refuses. By default a principal may do anything
   * in their namespace.
   */
  readonly authorize?: Authorize<R2, NoInfer<P>> | undefined
  /**
   * Responses for your own errors, by tag: a status, or a function. The messages of these errors are shown to clients.
   */
  readonly errors?: ErrorResponses | undefined
  /** The path under which the routes are mounted, such as `/agent`. */
  readonly prefix?: `/${string}` | undefined
  /** Limits on the size and rate of requests. */
  readonly limits?: Partial<HttpLimits> | undefined
  /** With `true`, the inspector's page is served too, with the list of plugins that it shows. */
  readonly inspector?: boolean | undefined
  /** If this is set, every request that would change something is refused, with this text as the reason. */
  readonly readOnly?: string | undefined
}

/** A host's credentials may be of any kind. The document names the usual one. */
const describe = (prefix = "/") => {
  const document = OpenApi.fromApi(Api)
  const security = [{ bearer: [] }]
  const operation = (given: OpenApi.OpenAPISpecOperation | undefined) =>
    given && { ...given, security, responses: describedSparse(given.responses) }
  const item = ({ get, post }: OpenApi.OpenAPISpecPathItem, path: string) =>
    path === "/health" ? { get } : { get: operation(get), post: operation(post) }
  return {
    ...document,
    servers: [{ url: prefix }],
    paths: Record.map(document.paths, item),
    components: {
      ...describedSparse(document.components),
      securitySchemes: { bearer: { type: "http", scheme: "bearer" } }
    }
  }
}

/**
 * Serves a `Router` over HTTP, by adding the routes of `Api` to Effect's `HttpRouter`.
 *
 * @example
 * const Routes = Http.layer({
 *   prefix: "/agent",
 *   authenticate: (request) =>
 *     Effect.map(findUser(request.headers.authorization), (user) => user && { namespace: user.team, caller: user.id }),
 *   authorize: Http.ownSessions
 * })
 */
export const layer = <E = never, R = never, P extends Principal = Principal, R2 = never>({
  authenticate,
  authorize,
  errors,
  inspector = false,
  limits: given,
  prefix,
  readOnly
}: HttpOptions<E, R, P, R2>): Layer.Layer<
  never,
  ConfigurationError,
  | Request.From<"Requires", Exclude<R | R2, Provided>>
  | Router
  | TapeStore
  | HttpRouter
  | HttpPlatform
  | Etag.Generator
  | FileSystem
  | Path
> => {
  const limits = { ...defaultLimits, ...given }
  const authentication = Effect.gen(function* () {
    const [wrong] = Object.entries(limits).find(([, count]) => !(Number.isSafeInteger(count) && count > 0)) ?? []
    if (wrong !== undefined)
      return yield* new ConfigurationError({ message: `The HTTP limits.${wrong} must be a whole number above 0.` })
    const isStatus = (status: number) => Number.isInteger(status) && status >= 400 && status < 600
    const [tag] = Object.entries(errors ?? {}).find(([, to]) => typeof to !== "function" && !isStatus(to)) ?? []
    if (tag !== undefined)
      return yield* new ConfigurationError({
        message: `The HTTP errors.${tag} must be a status from 400 to 599, or a function.`
      })
    // They run in each request's context, which has `R` and `R2`: this Layer's type asks for that.
    const rules = { authenticate: authenticate as Authenticate, authorize: authorize as Authorize | undefined }
    return yield* makeAuthentication({ ...rules, errors, readOnly }, limits)
  })
  let document: object | undefined
  return HttpApiBuilder.layer(Api).pipe(
    Layer.provide([handlers(() => (document ??= describe(prefix))), inspecting(inspector, readOnly)]),
    Layer.merge(inspector ? page : Layer.empty),
    provideRequest(Layer.merge(Layer.effect(Router, Router), Layer.effect(TapeStore, TapeStore))),
    Layer.provide([
      Layer.effect(Authentication, authentication),
      Layer.effect(
        HttpRouter,
        HttpRouter.useSync((router) => (prefix ? router.prefixed(prefix) : router))
      )
    ])
  )
}
