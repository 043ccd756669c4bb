/** The providers that can be named in a `PROVIDER:ID` string. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import { ConfigurationError } from "../core/Errors.ts"
import { Model } from "../stage/Model.ts"
import * as Anthropic from "./Anthropic.ts"
import * as Demo from "./Demo.ts"
import * as presets from "./presets/index.ts"
import { OpenAi } from "./presets/OpenAi.ts"
import type { ApiKey, Provider, ProviderOptions } from "./Provider.ts"
import * as Responses from "./Responses.ts"
import { findKey, quotable } from "./wire/secrets.ts"

const { Azure, ...others } = presets

/** Every provider that has a server, in the order that `detect` tries them. Azure needs more than a key. */
export const all: ReadonlyArray<Provider<ProviderOptions<ApiKey>>> = [
  OpenAi,
  Anthropic.provider,
  ...Object.values(others),
  Azure,
  { ...OpenAi, name: "responses", layer: Responses.layer }
]

/** Every name that may stand before the colon. */
export const names: ReadonlyArray<string> = [...all.map((provider) => provider.name), "demo"]

/**
 * Provides the `Model` that a string of the form `PROVIDER:ID` names. Only the first colon divides them, so an id may
 * hold more.
 *
 * @example
 * const model = Providers.layer("anthropic:claude-sonnet-5-5")
 */
export const layer = (
  spec: string,
  options?: Omit<ProviderOptions<ApiKey>, "model">
): Layer.Layer<Model, ConfigurationError> => {
  const [given = "", ...rest] = spec.split(":")
  const name = given.trim().toLowerCase()
  const model = rest.join(":").trim()
  if (name === "demo") return Demo.layer({ model: model || undefined })
  const provider = all.find((provider) => provider.name === name)
  if (provider !== undefined) return provider.layer({ ...options, model })
  const message = `Unknown provider "${quotable(given)}". Write a model as PROVIDER:ID, with one of: ${names.join(", ")}.`
  return Layer.effect(Model, Effect.fail(new ConfigurationError({ message })))
}

/** A provider whose key is set, as `Providers.detect` finds it. */
export interface Detected {
  /** The provider's default model, as `PROVIDER:ID`. */
  readonly model: string
  /** The variable that holds the key. */
  readonly variable: string
}

/**
 * Finds the first provider whose usual environment variable holds a key. `CAPSTAN_API_KEY` does not count: it names no
 * provider.
 */
export const detect: Effect.Effect<Option.Option<Detected>, ConfigurationError> = Effect.gen(function* () {
  for (const { defaultModel, keyVariables, name } of all) {
    const found = yield* findKey(keyVariables)
    if (found !== undefined) return Option.some({ model: `${name}:${defaultModel}`, variable: found.variable })
  }
  return Option.none()
})
