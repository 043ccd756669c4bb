import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Model, type ModelService } from "../stage/Model.ts"

type ModelLayer = Layer.Layer<Model, unknown, unknown>

const inOrder = ({ fallbacks = [], id, facts, stream }: ModelService): ReadonlyArray<ModelService> => [
  { id, facts, stream },
  ...fallbacks.flatMap(inOrder)
]

/**
 * Provides the first `Model`, with the others as fallbacks that are tried in order when it fails. All the Layers are
 * built at once.
 *
 * @example
 * const model = Fallback.layer(Anthropic.layer({ model: "claude-sonnet-5-5" }), Responses.layer({ model: "gpt-6-luna" }))
 */
export const layer = <const Layers extends readonly [ModelLayer, ...ReadonlyArray<ModelLayer>]>(
  ...layers: Layers
): Layer.Layer<Model, Layer.Error<Layers[number]>, Layer.Services<Layers[number]>> => {
  const build = (layer: ModelLayer) => Effect.map(Layer.build(layer), (built) => Context.get(built, Model))
  const chain = Effect.gen(function* () {
    const primary = yield* build(layers[0])
    const others = yield* Effect.forEach(layers.slice(1), build)
    return { ...primary, fallbacks: [...(primary.fallbacks ?? []), ...others].flatMap(inOrder) }
  })
  // Sound: the chain fails and requires only as the given Layers do, which `ModelLayer` had widened.
  return Layer.effect(Model, chain) as Layer.Layer<Model, Layer.Error<Layers[number]>, Layer.Services<Layers[number]>>
}
