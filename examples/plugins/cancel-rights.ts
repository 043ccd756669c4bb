/**
 * Refuses one tool unless the turn's state allows it. A hook that fails is skipped, so for a rule that must hold even
 * then, write a guard, as `block-shell.ts` does.
 */
import { Plugin, Turn } from "effect-capstan"
import { TurnState } from "effect-capstan/core"
import { ToolCall } from "effect-capstan/stage"

const MayCancel = TurnState.key("mayCancel", false)

export default Plugin.make("cancel-rights")
  // The host says who the caller is. Nothing that a user types can change it.
  .loadState("rights", () => Turn.useSync(({ caller }) => MayCancel.of(caller === "manager")))
  .beforeToolCall("check", ({ name }) =>
    Turn.useSync(({ state }) =>
      name === "orders.cancel" && !state.get(MayCancel)
        ? ToolCall.deny("Only a manager may cancel an order.")
        : ToolCall.proceed()
    )
  )
