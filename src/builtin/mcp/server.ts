/** One server: the link to it, and what hides its secrets. */
import * as Effect from "effect/Effect"
import { flow } from "effect/Function"
import type * as Scope from "effect/Scope"
import { clip } from "../../core/index.ts"
import type { InProcessServer } from "../../plugin/index.ts"
import { concealer } from "../../provider/index.ts"
import { type Settings, timeoutsOf } from "./config.ts"
import { type Link, makeLink } from "./link.ts"
import { makeBearer } from "./oauth/bearer.ts"
import { fillVariables } from "./variables.ts"

/** A server as it is declared. */
export interface Declared {
  readonly alias: string
  readonly settings: Settings
  readonly inProcess: InProcessServer | undefined
}

export interface Server extends Declared {
  readonly link: Link
  readonly scope: Scope.Scope
  /** Takes secrets out of a tool's definition or result. */
  readonly conceal: (text: string) => string
  /** Makes one safe line of a problem. */
  readonly tell: (problem: string) => string
}

/** A shorter value, such as `true`, is no secret, and to cut it out would spoil results. */
const SHORTEST_SECRET = 8
const LONGEST_PROBLEM = 2000

export const reach = Effect.fnUntraced(function* (declared: Declared) {
  const { inProcess, settings } = declared
  const { filled, secrets } = yield* fillVariables(settings)
  const bearer = makeBearer(declared.alias, settings, filled)
  const connect =
    inProcess === undefined
      ? (yield* Effect.promise(() => import("./external.ts"))).connectExternal({
          ...filled,
          authorize: bearer.authorize
        })
      : (yield* Effect.promise(() => import("./inProcess.ts"))).connectInProcess(inProcess)
  const concealAll = flow(bearer.conceal, concealer(secrets))
  const server: Server = {
    ...declared,
    link: yield* makeLink(connect, timeoutsOf(settings)),
    scope: yield* Effect.scope,
    conceal: flow(bearer.conceal, concealer(secrets.filter(({ length }) => length >= SHORTEST_SECRET))),
    tell: (problem) => clip(concealAll(problem).replace(/[\s\p{Cc}\p{Bidi_Control}]+/gu, " "), LONGEST_PROBLEM)
  }
  return server
})
