/** Who uses the desk. Each shop is a namespace, and each person a caller in it. */
import { Context, Effect } from "effect"
import type { HttpServerRequest } from "effect/http"

export interface User {
  readonly namespace: string
  readonly caller: string
  readonly isStaff: boolean
}

const users: ReadonlyArray<User> = [
  { namespace: "acme", caller: "ada", isStaff: false },
  { namespace: "acme", caller: "alan", isStaff: false },
  { namespace: "acme", caller: "sam", isStaff: true },
  { namespace: "globex", caller: "grace", isStaff: false },
  { namespace: "globex", caller: "gil", isStaff: true }
]

/** A name stands in for a token here. Put your own sign-in in its place. */
export const authenticate = ({ headers }: HttpServerRequest.HttpServerRequest) =>
  Effect.succeed(users.find(({ caller }) => headers.authorization === `Bearer ${caller}`))

/** Whose turn it is. Tools take this from the turn, so the model cannot name another customer. */
export class Customer extends Context.Service<Customer, { readonly shop: string; readonly name: string }>()(
  "desk/Customer"
) {}
