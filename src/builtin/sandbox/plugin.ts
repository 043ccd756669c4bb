import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import type { ConfigurationError } from "../../core/index.ts"
import { Plugin } from "../../plugin/index.ts"
import { Environment, type EnvironmentOptions } from "../../stage/index.ts"
import type { BuiltIn } from "../BuiltIn.ts"
import type { BubblewrapOptions } from "./options.ts"

/**
 * Provides an `Environment` that is a bubblewrap sandbox, on Linux. The workspace is writable, the system is read-only,
 * and the home directory and the network are hidden. The Layer fails if bubblewrap is missing or cannot work.
 */
export const layerBubblewrap = (options: BubblewrapOptions): Layer.Layer<Environment, ConfigurationError> =>
  Layer.effect(
    Environment,
    Effect.flatMap(
      Effect.promise(() => import("./bubblewrap.ts")),
      ({ open }) => open(options)
    )
  ).pipe(Layer.provide(Environment.layerLocal(options)))

const Paths = Schema.optionalKey(Schema.Array(Schema.NonEmptyString))

const Config = Plugin.config(
  Schema.Struct({ program: Schema.optionalKey(Schema.NonEmptyString), readable: Paths, writable: Paths })
)

/**
 * A plugin that offers the sandbox provider `bubblewrap`, for the host to pick. Loading or activating the plugin
 * confines nothing.
 */
export const sandbox: BuiltIn = Plugin.make("sandbox")
  .config(Config, {})
  .sandboxProvider(
    "bubblewrap",
    Config.useSync((config) => (options: EnvironmentOptions) => layerBubblewrap({ ...config, ...options }))
  )
