/** "Always", as an answer to a question about a call. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { isModeQuestion, MODE_GUARD } from "../../builtin/permissions/plugin.ts"
import { describe } from "../../core/Errors.ts"
import type { Pending } from "../../core/StreamEvent.ts"
import { rootTurn, Turn } from "../../stage/Turn.ts"
import { TapeStore } from "../../tape/TapeStore.ts"
import { oneLine } from "../render/text.ts"
import { ruleFor } from "./rule.ts"
import { Rules } from "./Rules.ts"

export type Reach = "session" | "workspace"

export interface Offer {
  readonly rule: string
  /** What the rule covers, in words. */
  readonly covers: string
  /** The rule has been added while this question waited for its turn. */
  readonly isAdded: boolean
  /** Adds the rule, and says how that went. */
  readonly accept: (reach: Reach) => Effect.Effect<string>
}

/** How far an answer wants the rule to reach, if it wants one. */
export const reachIn = (line = ""): Reach | undefined =>
  /^\s*(a|always|session)\s*$/i.test(line) ? "session" : /^\s*(w|workspace)\s*$/i.test(line) ? "workspace" : undefined

/** The offer for a call, unless a rule would not spare it the question. Outside a turn, name the `session`. */
export const offerFor = Effect.fnUntraced(function* (
  request: Pending,
  named?: string
): Effect.fn.Return<Offer | undefined> {
  const turn = Option.getOrUndefined(yield* Effect.serviceOption(Turn))
  // A child has the rules of the session that started it.
  const session = turn === undefined ? named : rootTurn(turn).session
  const found = Option.all([yield* Effect.serviceOption(Rules), yield* Effect.serviceOption(TapeStore)])
  if (Option.isNone(found) || session === undefined || request.needsReply || !isModeQuestion(request.reason)) return
  const asked = turn?.tape.entries
    .filter((entry) => entry.kind === "approval_requested")
    .findLast(({ id }) => id === request.id)
  const exact = yield* ruleFor(request)
  if (exact === undefined || (asked !== undefined && asked.guards.join() !== MODE_GUARD)) return

  const [rules, store] = found.value
  const inStore = Effect.provideService(TapeStore, store)
  const isAdded =
    asked !== undefined && !!(yield* Effect.orElseSucceed(inStore(rules.find(exact.rule, session)), () => undefined))
  const accept = (reach: Reach) =>
    Effect.match(inStore(rules.add(exact.rule, reach === "session" ? session : undefined)), {
      onSuccess: () => `Always allowed in this ${reach}: ${exact.rule}`,
      onFailure: (error) => `Allowed only this once, because the rule could not be saved: ${oneLine(describe(error))}`
    })
  return { ...exact, isAdded, accept }
})
