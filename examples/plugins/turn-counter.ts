/** Carries a value from one turn to the next. It is kept in memory here: a real one would use your database. */
import { Context, Layer } from "effect"
import { Plugin } from "effect-capstan"
import { TurnState } from "effect-capstan/core"

class Counts extends Context.Service<Counts, Map<string, number>>()("turn-counter/Counts") {}

const EarlierTurns = TurnState.key("earlierTurns", 0)

export default Plugin.make("turn-counter")
  .use(Layer.sync(Counts, () => new Map()))
  .loadState("load", ({ sessionId }) => Counts.useSync((counts) => EarlierTurns.of(counts.get(sessionId) ?? 0)))
  .systemPrompt("tell", ({ state }) => `This is turn ${state.get(EarlierTurns) + 1} of the session.`)
  // It runs however the model stage ends, so a turn that fails there counts too.
  .saveState("save", ({ sessionId, state }) =>
    Counts.useSync((counts) => counts.set(sessionId, state.get(EarlierTurns) + 1))
  )
