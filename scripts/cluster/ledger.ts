/** The plugin that the runners load. Its one tool has a side effect that must not happen twice. */
import { Schema } from "effect"
import { Tool } from "effect/ai"
import { Plugin } from "effect-capstan"
import { appendFileSync } from "node:fs"

const Charge = Tool.make("charge", { parameters: Schema.Struct({ order: Schema.String }), success: Schema.String })

export default Plugin.make("ledger").tool(Charge, ({ order }) => (appendFileSync("ledger", `${order}\n`), "charged"))
