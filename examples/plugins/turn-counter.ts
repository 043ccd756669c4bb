/** Carries a value from one turn to the next. A durable key is kept on the session's tape, so it survives a restart. */
import { Schema } from "effect"
import { Plugin } from "effect-capstan"
import { TurnState } from "effect-capstan/core"

const EarlierTurns = TurnState.durable("earlierTurns", Schema.Int, 0)

export default Plugin.make("turn-counter")
  .systemPrompt("tell", ({ state }) => `This is turn ${state.get(EarlierTurns) + 1} of the session.`)
  // It runs however the model stage ends, so a turn that fails there counts too. One that waits will be back.
  .saveState("count", ({ state, status }) => {
    if (status !== "waiting") state.set(EarlierTurns, state.get(EarlierTurns) + 1)
  })
