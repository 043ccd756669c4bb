/** What the built-ins `permissions` and `fs` are told of a person's earlier answers. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { join } from "node:path"
import { Call } from "../../agent/tools/Call.ts"
import { Outside, OUTSIDE_GUARD } from "../../builtin/fs/outside.ts"
import { Remembered } from "../../builtin/permissions/grants.ts"
import { frozen } from "../../core/data/frozen.ts"
import { rootTurn, Turn } from "../../stage/Turn.ts"
import type { Entry } from "../../tape/Entry.ts"
import { IN_HOME } from "../plugins/hostConfig.ts"
import type { Settings } from "../config/settings.ts"
import { placeOf } from "../config/store.ts"
import { ruleFor } from "./rule.ts"
import { makeRules, Rules, Saved } from "./Rules.ts"

/** The tape says which rule let a call run unasked. */
const SPARED = "permissions.spared"

const isSpared = Schema.is(Schema.Struct({ callId: Schema.String, ...Saved.fields }))

const unread = (error: unknown) => Effect.as(Effect.logWarning("The saved rules cannot be read.", error), undefined)

const remembered = (rules: Rules["Service"]): (typeof Remembered)["Service"] => ({
  isWithdrawn: (key, entry) => rules.withdrawn.has(`${key}:${entry}`),
  spares: Effect.fnUntraced(function* (action) {
    const [turn, exact] = [yield* Turn, yield* ruleFor(action)]
    const saved = exact && (yield* Effect.catch(rules.find(exact.rule, rootTurn(turn).session), unread))
    if (saved === undefined) return false
    yield* turn.tape.append({
      kind: "event",
      name: SPARED,
      data: frozen({ callId: action.id, ...saved }) as Schema.Json
    }) // `frozen` leaves out what is undefined.
    return true
  })
})

const askedAbout = (entries: ReadonlyArray<Entry>, id: string | undefined) =>
  entries
    .filter((entry) => entry.kind === "approval_requested")
    .filter(({ callId, guards }) => callId === id && guards.includes(OUTSIDE_GUARD))

const outside = ({ home, store }: Settings, mayAsk: Effect.Effect<boolean>): (typeof Outside)["Service"] => ({
  // `/proc` has the variables and the memory of this process, and so its keys.
  closed: [...[...IN_HOME, "logins"].map((name) => join(home, name)), ...placeOf(store), "/proc"],
  mayAsk,
  approved: Call.useSync((call) => {
    const entries = call?.attempt.tape.entries ?? []
    const isApproved = (id: string) =>
      entries.some((entry) => entry.kind === "approval_answered" && entry.id === id && entry.approved)
    return askedAbout(entries, call?.id).flatMap(({ id, reason }) => (isApproved(id) ? [reason] : []))
  })
})

/** The services for a command that a person runs. `canAsk` says that it puts questions to them itself. */
export const personalServices = Effect.fnUntraced(function* (settings: Settings, isDurable: boolean, canAsk: boolean) {
  const rules = yield* makeRules(settings, isDurable)
  return Context.make(Rules, rules).pipe(
    Context.add(Remembered, remembered(rules)),
    Context.add(Outside, outside(settings, Effect.succeed(canAsk)))
  )
})

/**
 * For a replay: the rules that a session had, and whether anyone was there to ask, are as its tape says. With `today`, a
 * rule that has been removed since spares nothing.
 */
export const recordedServices = (settings: Settings, entries: () => ReadonlyArray<Entry>, today?: Rules["Service"]) => {
  const spares = Effect.fnUntraced(function* ({ id }: { readonly id: string }) {
    const saved = entries()
      .map((entry): unknown => entry.kind === "event" && entry.name === SPARED && entry.data)
      .filter(isSpared)
      .find(({ callId }) => callId === id)
    if (saved === undefined || today === undefined) return saved !== undefined
    return (yield* today.isKept(saved)) || (yield* today.isKept({ rule: saved.rule }))
  })
  const wasAsked = Call.useSync((call) => askedAbout(entries(), call?.id).length > 0)
  return Context.add(Context.make(Outside, outside(settings, wasAsked)), Remembered, {
    isWithdrawn: () => false,
    spares
  })
}
