/** A user's file. The type check sees it against src/, and install.test.ts against the installed package. */
import { Agent, Capstan, Plugin } from "effect-capstan"
import { Demo } from "effect-capstan/provider"
import { MemoryTapeStore, SqliteTapeStore } from "effect-capstan/tape"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"

const tone = Plugin.make("tone").promptFragment("tone", "Be brief.")
const support = Agent.make({ name: "support", system: "You run the order desk.", plugins: [tone] })
const Live = Capstan.layer({ agents: [support] }).pipe(Layer.provide([MemoryTapeStore.layer, Demo.layer()]))

export const answer = Effect.runPromise(support.run("hello").pipe(Effect.provide(Live)))

// @ts-expect-error A file name is required.
export const nameless = SqliteTapeStore.layer({})
