/** What a simulated process holds: its fibers, and what a test's fakes say that they have opened. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Supervisor from "effect/Supervisor"
import { constVoid } from "effect/Function"

const Held = Context.Reference<Map<unknown, string> | undefined>("effect-capstan/testing/Held", {
  defaultValue: () => undefined
})

/**
 * Acquires a stand-in for something that must be released, such as a fake's connection. If its scope never closes,
 * `Laws.resourcesAreReleased` is broken.
 */
export const resource = (name: string): Effect.Effect<void, never, Scope.Scope> =>
  Held.use((held) => {
    const token = {}
    return Effect.acquireRelease(
      Effect.sync(() => void held?.set(token, name)),
      () => Effect.sync(() => held?.delete(token))
    )
  })

export const makeHoldings = () => {
  const held = new Map<unknown, string>()
  const supervisor: Supervisor.Supervisor = {
    onStart: (fiber) => held.set(fiber, "a fiber that is still running"),
    onEnd: (fiber) => held.delete(fiber),
    onBlock: constVoid,
    onUnblock: constVoid
  }
  return { held, services: Context.add(Context.make(Held, held), Supervisor.Supervisor, supervisor) }
}
