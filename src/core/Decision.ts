import * as Schema from "effect/Schema"
import { Content } from "./Message.ts"

const kind = <const Kind extends string, const Fields extends Schema.Struct.Fields>(name: Kind, fields: Fields) =>
  Schema.Struct({ kind: Schema.Literal(name), ...fields })

const OwnCall = Schema.Struct({ name: Schema.String, arguments: Schema.optional(Schema.JsonObject) })

export const DecisionSchema = Schema.Union([
  kind("call_model", { say: Schema.optional(Content) }),
  kind("call_tools", { calls: Schema.optional(Schema.Array(OwnCall)) }),
  kind("finish", { text: Schema.optional(Schema.String), handTo: Schema.optional(Schema.String) }),
  kind("wait", { reason: Schema.String })
])

/** What the agent loop does next. */
export type Decision = typeof DecisionSchema.Type

/** The decisions that a policy or a control tool can make. */
export const Decision = {
  /** Calls the model. If `say` is given, it is first added as a user message. */
  callModel: (say?: Content): Decision => ({ kind: "call_model", say }),
  /** Runs the tool calls that the model asked for or, if `calls` is given, those calls instead. */
  callTools: (calls?: ReadonlyArray<typeof OwnCall.Type>): Decision => ({ kind: "call_tools", calls }),
  /** Ends the turn with `text` as its answer, or by default with the model's last reply. */
  finish: (text?: string): Decision => ({ kind: "finish", text }),
  /** Ends the turn as `waiting` for a person. */
  wait: (reason: string): Decision => ({ kind: "wait", reason }),
  /** Passes the conversation to one of the agent's `handoffs`, which continues this turn. It is a `finish` with `handTo`. */
  handoff: (agent: string): Decision => ({ kind: "finish", handTo: agent })
}
