import * as Effect from "effect/Effect"
import { InvalidInput } from "../Errors.ts"
import { MAX_NAME } from "../sizes.ts"

/** Checks a namespace, a session id or a key. Sidecars are kept under namespaces with NUL, so no other has one. */
export const checkName = (what: "namespace" | "session id" | "key", name: unknown) => {
  const refuse = (why: string) => Effect.fail(new InvalidInput({ message: `The ${what} ${why}.` }))
  if (typeof name !== "string" || name === "") return refuse("must be text, and not empty")
  if (name.length > MAX_NAME) return refuse(`is ${name.length} characters long, and the limit is ${MAX_NAME}`)
  return what === "namespace" && name.includes("\0") ? refuse("must not hold a NUL character") : Effect.void
}
