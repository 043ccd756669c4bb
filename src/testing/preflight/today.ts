/** Today's agents and plugins, opened for a preflight. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import type * as Agent from "../../agent/Agent.ts"
import { Attempt } from "../../agent/Attempt.ts"
import { RunModel } from "../../agent/RunModel.ts"
import type { AnyPlugin } from "../../plugin/Contribution.ts"
import * as Plugin from "../../plugin/Plugin.ts"
import * as surfaces from "../../plugin/surfaces.ts"
import type { Options } from "../../runtime/open.ts"
import { Model } from "../../stage/Model.ts"
import { BuildPrompt } from "../../stage/prompt.ts"
import { LoadState, SaveState } from "../../stage/state.ts"
import { INNERMOST, OUTERMOST } from "../Recorded.ts"
import { openToReplay } from "../replay/runtime.ts"
import type { Today } from "./attempt.ts"
import type { Known } from "./requests.ts"

/** A model is built for its name and its size, and never called. One that cannot be built, for want of a key, is unknown. */
const modelOf = Effect.fnUntraced(function* ({ model, limits }: Agent.Any) {
  // The types of `preflight` ask for the services of each agent's model.
  const own = model as Layer.Layer<Model, unknown> | undefined
  const built = own && Effect.option(Effect.map(Layer.build(own), Context.get(Model)))
  const { id, facts } = Option.getOrUndefined(yield* built ?? Effect.serviceOption(Model)) ?? {}
  return { id, contextTokens: limits?.contextTokens ?? (facts && (yield* facts).contextTokens) } satisfies Known
})

export const openToday = Effect.fnUntraced(function* (
  options: Options<Agent.Any, AnyPlugin>,
  at: number,
  keys: Today["keys"]
) {
  const watching = Plugin.make("preflight")
    .around(LoadState, "watch", (input, next) => Effect.andThen(Attempt.use(today.onBegin), next(input)), OUTERMOST)
    // These two stand between today's middleware and the replay's, which puts the recorded prompt back.
    .around(
      BuildPrompt,
      "watch",
      (input, next) =>
        Effect.tap(
          Effect.tapError(next(input), (error) => Effect.sync(() => today.onPrompt(error))),
          () => Effect.sync(() => today.onPrompt())
        ),
      { priority: OUTERMOST.priority + 1 }
    )
    .around(RunModel, "watch", (input, next) => (today.onPrompt(), next(input)), { priority: INNERMOST.priority - 1 })
    // A plugin may keep state outside the tape, where an old turn's must not be written.
    .around(SaveState, "skip", () => Effect.void, OUTERMOST)
  const { play, everyone, labels, plugins } = yield* openToReplay(options, {
    at,
    restore: options.restore,
    plugins: [watching],
    // The recording says where the context was summarised.
    onMount: (agent) => ({ ...agent, limits: { ...agent.limits, contextTokens: Number.MAX_SAFE_INTEGER } })
  })
  const isChosen = plugins.on(surfaces.model).length > 0
  const models = new Map<string, Known>()
  for (const agent of everyone) models.set(agent.name, isChosen ? {} : yield* modelOf(agent))
  // A Layer of the host's has a label in words, and a preflight cannot tell whether it is gone.
  const isLoaded = (label: string) => labels.has(label) || !label.includes("/")
  const today: Today = { play, models, keys, isLoaded, onBegin: () => Effect.void, onPrompt: () => {} }
  return today
})
