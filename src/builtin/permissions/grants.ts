/** Rules that are not in the config. A turn's are on its tape, so they hold when it is resumed. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { ToolAction } from "../../agent/index.ts"
import { Turn } from "../../stage/index.ts"
import type { TapeStore } from "../../tape/index.ts"

const EVENT = "permissions.granted"

/** Lets a tool run unasked: every call, or with a `pattern`, those that the tool says it covers. */
export const Rule = Schema.Struct({ tool: Schema.String, pattern: Schema.optionalKey(Schema.String) })
export type Rule = typeof Rule.Type

const isRules = Schema.is(Schema.Array(Rule))

/** Spares these calls the permission mode's question, for the rest of this turn. It lifts no other guard. */
export const grant = (rules: ReadonlyArray<Rule>) =>
  Turn.use(({ tape }) => tape.append({ kind: "event", name: EVENT, data: rules }))

/** What this turn has been granted. */
export const granted: Effect.Effect<ReadonlyArray<Rule>, never, Turn> = Turn.useSync(({ tape: { entries } }) =>
  entries
    .slice(entries.findLastIndex(({ kind }) => kind === "turn_started") + 1)
    .flatMap((entry) => (entry.kind === "event" && entry.name === EVENT && isRules(entry.data) ? entry.data : []))
)

/** What a person has told the host since the config was read. */
export const Remembered = Context.Reference<{
  /** Whether they have said that this call is always allowed. That too lifts only the mode's question. */
  readonly spares: (action: ToolAction) => Effect.Effect<boolean, unknown, Turn | TapeStore>
  /** Whether they have removed this entry from that list of the config. */
  readonly isWithdrawn: (list: string, entry: string) => boolean
}>("effect-capstan/Remembered", {
  defaultValue: () => ({ spares: () => Effect.succeed(false), isWithdrawn: () => false })
})
