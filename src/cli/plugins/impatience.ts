import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { ProviderError } from "../../core/Errors.ts"
import * as Plugin from "../../plugin/Plugin.ts"
import { ModelCall } from "../../stage/ModelCall.ts"

const PATIENCE_MILLIS = 10_000

/** A gateway or a worker provides `true`. */
export const IsService = Context.Reference("effect-capstan/cli/IsService", { defaultValue: () => false })

/** When someone is waiting at a prompt, a first connection that was slow to fail is not tried again. */
export const impatience = Plugin.make("cli").around(ModelCall, "impatience", (request, next) =>
  Stream.unwrap(
    Effect.map(Effect.all([Clock.currentTimeMillis, IsService]), ([started, isService]) =>
      Stream.tap(next(request), (event) => {
        if (isService || event.kind !== "error" || event.attempt !== 1 || event.error.reason !== "network")
          return Effect.void
        const error = new ProviderError({ reason: "network", message: event.error.message })
        return Effect.flatMap(Clock.currentTimeMillis, (now) => (now - started < PATIENCE_MILLIS ? Effect.void : error))
      })
    )
  )
)
