import * as Effect from "effect/Effect"
import type { RouterService } from "../../channel/index.ts"
import { Plugin } from "../../plugin/index.ts"
import type { BuiltIn } from "../BuiltIn.ts"
import { Config, defaults, tokenOf, VARIABLE } from "./config.ts"
import { onboard } from "./onboard.ts"

const open = Effect.fnUntraced(function* (router: RouterService) {
  const settings = yield* Config
  const token = yield* tokenOf(settings)
  if (token === undefined) {
    if (settings.users.length > 0)
      yield* Effect.logWarning(`Telegram is off, since it has no token. Set ${VARIABLE}, or "token" in its config.`)
    return undefined
  }
  const { openChannel } = yield* Effect.promise(() => import("./channel.ts"))
  return yield* openChannel(router, settings, token)
})

/**
 * A plugin with a Telegram bot as a channel, for the `users` and `groups` in its config. With no token, it is off. It
 * needs `grammy` installed.
 */
export const telegram: BuiltIn = Plugin.make("telegram")
  .config(Config, defaults)
  .channel("telegram", open)
  .onboardConfig("bot", onboard)
