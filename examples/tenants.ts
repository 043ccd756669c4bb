/**
 * An agent inside an HTTP application that already has users and tenants. Each request's tenant is the namespace of all
 * that it does, so no tenant can read, search or approve another's sessions. Serve `routes` as you serve your others.
 */
import { Context, Effect, Layer, Redacted, Schema } from "effect"
import { Tool } from "effect/ai"
import {
  HttpApi,
  HttpApiBuilder,
  HttpApiEndpoint,
  HttpApiError,
  HttpApiGroup,
  HttpApiMiddleware,
  HttpApiSecurity
} from "effect/http-api"
import { Agent, Capstan, Plugin, Verdict } from "effect-capstan"
import { Approvals } from "effect-capstan/agent"
import { textOf, type TurnError, type TurnResult } from "effect-capstan/core"
import { Demo } from "effect-capstan/provider"
import { Tapes } from "effect-capstan/tape"

// What the application has already.

const User = Schema.Struct({ name: Schema.String, tenant: Schema.String })

class CurrentUser extends Context.Service<CurrentUser, typeof User.Type>()("shop/CurrentUser") {}

class Auth extends HttpApiMiddleware.Service<Auth, { provides: CurrentUser }>()("shop/Auth", {
  security: { bearer: HttpApiSecurity.bearer },
  error: HttpApiError.Unauthorized
}) {}

const users = new Map([
  ["ada-token", { name: "Ada", tenant: "acme" }],
  ["alan-token", { name: "Alan", tenant: "acme" }],
  ["grace-token", { name: "Grace", tenant: "globex" }]
])

const AuthLive = Layer.succeed(Auth, {
  bearer: (handler, { credential }) => {
    const user = users.get(Redacted.value(credential))
    return user ? Effect.provideService(handler, CurrentUser, user) : Effect.fail(new HttpApiError.Unauthorized())
  }
})

// The agent.

const Refund = Tool.make("refund", { parameters: Schema.Struct({ amount: Schema.Finite }) })

const refunds = Plugin.make("refunds")
  .perTurn(CurrentUser)
  .tool(Refund, ({ amount }) =>
    CurrentUser.useSync(({ name, tenant }) => `Refunded ${amount} for ${name} of ${tenant}.`)
  )
  .guard("large", (action) =>
    action.isCallTo(Refund) && action.arguments.amount > 100 ? Verdict.ask("Over 100") : Verdict.allow
  )

const desk = Agent.make({ name: "desk", plugins: [refunds] })

const model = Demo.layer({
  script: ({ messages }) => {
    const { role, content } = messages.at(-1)!
    const amount = role === "user" && /refund (\d+)/i.exec(textOf(content))?.[1]
    return amount ? { calls: [{ name: Refund.name, arguments: { amount: Number(amount) } }] } : textOf(content)
  }
})

const CapstanLive = Capstan.layer({
  agents: [desk],
  // A turn that is resumed is still its first caller's, and not the approver's.
  restore: (caller) => Layer.effect(CurrentUser, Schema.decodeUnknownEffect(User)(caller))
}).pipe(Layer.provide(model))

// Its routes.

const Lines = Schema.Array(Schema.String)
const Reply = Schema.Struct({ output: Schema.String, pending: Lines })
const error = [HttpApiError.NotFound, HttpApiError.BadRequest]
const params = { id: Schema.String }

const Api = HttpApi.make("shop").add(
  HttpApiGroup.make("desk")
    .add(
      HttpApiEndpoint.post("say", "/sessions/:id", {
        params,
        payload: Schema.Struct({ text: Schema.String }),
        success: Reply,
        error
      }),
      HttpApiEndpoint.get("read", "/sessions/:id", { params, success: Lines, error }),
      HttpApiEndpoint.get("search", "/search", { query: { words: Schema.String }, success: Lines, error }),
      HttpApiEndpoint.get("waiting", "/approvals", { success: Lines, error }),
      HttpApiEndpoint.post("approve", "/approvals/:id", { params, success: Reply, error })
    )
    .middleware(Auth)
)

/** The namespace comes from who has signed in, and never from the request. */
const asTenant = <A, R>(work: (namespace: string, user: typeof User.Type) => Effect.Effect<A, TurnError, R>) =>
  CurrentUser.use((user) => work(user.tenant, user)).pipe(
    Effect.catchTags(
      {
        NotFound: () => Effect.fail(new HttpApiError.NotFound()),
        InvalidInput: () => Effect.fail(new HttpApiError.BadRequest())
      },
      Effect.die
    )
  )

const replyOf = ({ output, pending }: TurnResult) => ({ output, pending: pending.map(({ id }) => id) })

const DeskLive = HttpApiBuilder.group(Api, "desk", (handlers) =>
  handlers.handleAll({
    say: ({ params, payload }) =>
      asTenant((namespace, caller) =>
        desk.processInbound({ session: params.id, content: payload.text }, { namespace, caller })
      ).pipe(Effect.map(replyOf)),
    read: ({ params }) =>
      asTenant((namespace) => Tapes.read({ namespace, session: params.id })).pipe(
        Effect.map((entries) =>
          entries.flatMap((each) => (each.kind === "message" ? textOf(each.message.content) : []))
        )
      ),
    search: ({ query }) =>
      asTenant((namespace) => Tapes.search(query.words, { namespace })).pipe(
        Effect.map((hits) => hits.map(({ snippet }) => snippet))
      ),
    waiting: () =>
      asTenant((namespace) => Approvals.list({ namespace })).pipe(Effect.map((all) => all.map(({ id }) => id))),
    approve: ({ params }) =>
      asTenant((namespace, { name }) => Capstan.approve(params.id, { namespace, by: name })).pipe(Effect.map(replyOf))
  })
)

export const routes = HttpApiBuilder.layer(Api).pipe(
  Layer.provide(DeskLive),
  Layer.provide(AuthLive),
  Layer.provideMerge(CapstanLive)
)
