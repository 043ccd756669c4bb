/** Any `effect/ai` `LanguageModel`, as a `Model`. */
import type { LanguageModel } from "effect/ai/LanguageModel"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { ConfigurationError } from "../core/Errors.ts"
import { Model } from "../stage/Model.ts"
import type { Options } from "./bridge/bridgedModel.ts"

export type { Options }

/**
 * Provides a `Model` from any `effect/ai` `LanguageModel` Layer. That Layer owns the model's name, output limit and
 * temperature: `effect/ai` has no way to set them for one request.
 */
export const layer = <E, R>(
  languageModel: Layer.Layer<LanguageModel, E, R>,
  options: Options = {}
): Layer.Layer<Model, E | ConfigurationError, R> =>
  Layer.effect(
    Model,
    Effect.gen(function* () {
      // Only a program that uses the bridge pays for loading `effect/ai`.
      const { bridgedModel } = yield* Effect.promise(() => import("./bridge/bridgedModel.ts"))
      return yield* bridgedModel(yield* Layer.build(languageModel), options)
    })
  )
