/** The CLI's agent and its runtime, made from the settings. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Agent from "../agent/Agent.ts"
import { defaultPlugins } from "../builtin/index.ts"
import { ConfigurationError } from "../core/Errors.ts"
import * as Providers from "../provider/Providers.ts"
import * as Capstan from "../runtime/Capstan.ts"
import { impatience } from "./impatience.ts"
import { importPlugin } from "./importPlugin.ts"
import type { Settings } from "./settings.ts"
import { chooseStore } from "./store.ts"

const SYSTEM =
  "You are an assistant in a terminal. Your tools work on the user's workspace, a directory: " +
  "look there before you answer a question about it. Be brief."

const chooseModel = Effect.fnUntraced(function* ({ baseUrl, model }: Settings) {
  if (model !== undefined) return model
  // A key that happens to be set is not sent to a server that it was not meant for.
  if (baseUrl !== undefined) {
    return yield* new ConfigurationError({ message: "A base URL needs a model. Add one, as in --model openai:ID." })
  }
  const detected = yield* Providers.detect
  if (Option.isSome(detected)) return detected.value.model
  return yield* new ConfigurationError({
    message:
      "No model is named and no API key is set. Set a provider's key, such as OPENAI_API_KEY or ANTHROPIC_API_KEY, " +
      "or pass --model PROVIDER:ID (demo:echo works offline)."
  })
})

/** Opens the runtime for the scope. The store comes last, so that a wrong model or plugin path creates no file. */
export const openRuntime = Effect.fnUntraced(function* (settings: Settings) {
  const model = yield* Layer.build(Providers.layer(yield* chooseModel(settings), { baseUrl: settings.baseUrl }))
  const given = yield* Effect.forEach(settings.plugins, importPlugin)
  const store = yield* chooseStore(settings, "write")
  const plugins = [...defaultPlugins, impatience, ...given]
  const agent = Agent.make({ name: "capstan", system: SYSTEM, plugins })
  const services = yield* Layer.build(
    Capstan.layer({ agents: [agent], config: { fs: { root: settings.workspace } } }).pipe(
      Layer.provide([Layer.succeedContext(model), store.layer])
    )
  )
  return { services, isDurable: store.path !== undefined }
})
