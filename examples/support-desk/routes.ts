/** Capstan's routes under /agent, and two of the desk's own. */
import { Effect, Layer, Stream } from "effect"
import { HttpRouter, HttpServerRequest, HttpServerResponse } from "effect/http"
import { ownerOf, Router } from "effect-capstan/channel"
import { textOf } from "effect-capstan/core"
import * as Http from "effect-capstan/http"
import { AgentRuntime } from "effect-capstan/stage"
import { messagesOf, Tapes } from "effect-capstan/tape"
import { summariser } from "./agents.ts"
import { Runtime } from "./policy.ts"
import { authenticate, Customer, type User } from "./users.ts"

/** Everyone has their own conversations. The staff also read others', and approve any refund but their own. */
const authorize = (user: User, action: Http.Action) =>
  (Http.ownSessions(user, action) || (user.isStaff && ["read", "answer"].includes(action.kind))) &&
  Http.notTheAsker(user, action)

const signedIn = HttpServerRequest.HttpServerRequest.use(authenticate)

/** Erases all of the user's conversations. Orders and refunds stay in the shop's books. */
const forgetMe = Effect.gen(function* () {
  const user = yield* signedIn
  if (!user) return HttpServerResponse.empty({ status: 401 })
  return yield* HttpServerResponse.json(yield* Tapes.erase({ namespace: user.namespace, caller: user.caller }))
})

/** Streams a typed summary as it is written, one JSON value to a line. */
const summarise = Effect.gen(function* () {
  const user = yield* signedIn
  if (!user?.isStaff) return HttpServerResponse.empty({ status: user ? 403 : 401 })
  const { namespace } = user
  const { session = "" } = yield* HttpRouter.params
  const caller = (yield* ownerOf({ namespace, session }))?.caller
  if (typeof caller !== "string") return HttpServerResponse.empty({ status: 404 })

  const messages = messagesOf(yield* Tapes.read({ namespace, session }))
  const lines = messages.map(({ role, content }) => `${role}: ${textOf(content)}`)
  // The summary is made in the customer's name, so it is erased with their conversations.
  const values = summariser
    .stream(lines.join("\n"), { namespace, caller, budget: { tokens: 100_000 }, include: ["partial"] })
    .pipe(
      Stream.filter((event) => event.kind === "partial" || event.kind === "final"),
      Stream.map(({ value }) => `${JSON.stringify(value ?? null)}\n`),
      Stream.provideService(Customer, { shop: namespace, name: caller }),
      Stream.provideService(AgentRuntime, yield* AgentRuntime)
    )
  return HttpServerResponse.stream(Stream.encodeText(values), { contentType: "application/x-ndjson" })
})

export const Routes = Layer.mergeAll(
  Http.layer({ prefix: "/agent", authenticate, authorize }),
  HttpRouter.add("DELETE", "/me", forgetMe),
  HttpRouter.add("POST", "/summaries/:session", summarise)
)

/** What the routes run on. When the router opens, it carries on the turns that the last process left unfinished. */
export const Desk = Router.layer().pipe(Layer.provideMerge(Runtime))
