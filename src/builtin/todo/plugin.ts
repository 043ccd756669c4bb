import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Tool from "effect/ai/Tool"
import { Decision, type View } from "../../agent/index.ts"
import { TurnState, wireName } from "../../core/index.ts"
import { Plugin } from "../../plugin/index.ts"
import { Turn } from "../../stage/index.ts"
import type { Entry } from "../../tape/index.ts"
import type { BuiltIn } from "../BuiltIn.ts"
import { strictTool } from "../strictTool.ts"

const NAME = "todo"

const Items = Schema.Array(
  Schema.Struct({
    text: Schema.NonEmptyString.check(Schema.isMaxLength(500)),
    status: Schema.Literals(["pending", "in_progress", "done"])
  })
).check(Schema.isMaxLength(100))

const List = TurnState.durable(NAME, Items, [])

const Write = strictTool("todo.write", {
  description:
    "Replace your to-do list, to plan and track work of several steps. Send the whole list each time, and mark an " +
    "item done as soon as it is. You are shown the list while any item is open. It holds 100 items of 500 characters.",
  parameters: Schema.Struct({ items: Items })
})

const savedIn = (entries: ReadonlyArray<Entry>) => entries.findLast((entry) => entry.kind === "state")?.values

/** Durable state is carried over every anchor. It is written now, since `SaveState` comes too late for a reminder. */
const write = Effect.fnUntraced(function* ({ items }: Tool.Parameters<typeof Write>) {
  const { state, tape } = yield* Turn
  yield* tape.append({ kind: "state", values: { ...savedIn(tape.entries), [NAME]: items } })
  state.set(List, items)
  return Decision.callModel()
})

const isItems = Schema.is(Items)

const remind = ({ history }: View) => {
  const items = savedIn(history)?.[NAME]
  if (!isItems(items) || items.every(({ status }) => status === "done")) return undefined
  const lines = items.map(({ status, text }) => `- [${status}] ${text.replace(/\s+/g, " ")}`)
  return [`A reminder, not from the user. Your to-do list, which ${wireName(Write.name)} changes:`, ...lines].join("\n")
}

/**
 * A plugin with the control tool `todo.write`, and a reminder of the list while it has open items. The list is the
 * state `todo`.
 */
export const todo: BuiltIn = Plugin.make(NAME)
  .controlTool(Write, () => write)
  .reminder(NAME, remind)
