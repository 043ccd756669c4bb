import { expect, it } from "@effect/vitest"
import { Effect, Stream } from "effect"
import { TestClock } from "effect/testing"
import { ProviderError } from "effect-capstan/core"
import { impatience, IsService } from "../../src/cli/plugins/impatience.ts"
import { world } from "../harness.ts"

it.effect.each([
  ["network", "30 seconds", "Lost"],
  ["network", "1 second", "ok"],
  ["server", "30 seconds", "ok"],
  ["network", "30 seconds", "ok", true]
])("only a slow failure to connect, at a prompt, is not retried: %j", ([reason, time, outcome, isService = false]) => {
  const error = new ProviderError({ reason, message: "Lost" })
  const failure = Stream.fromEffect(Effect.andThen(TestClock.adjust(time), Effect.fail(error)))
  const { provide, run } = world({ plugins: [impatience], script: [failure, "ok"], retry: { backoff: 0 } })
  return run().pipe(
    Effect.catchTag("ProviderError", ({ message }) => Effect.succeed(message)),
    Effect.map((answer) => expect(answer).toBe(outcome)),
    provide,
    Effect.provideService(IsService, isService)
  )
})
