/** A user's file. The type check sees it against src/, and install.test.ts against the installed package. */
import { Agent, Capstan, Plugin } from "effect-capstan"
import { Cluster } from "effect-capstan/cluster"
import { Demo } from "effect-capstan/provider"
import { MemoryTapeStore, SqliteTapeStore } from "effect-capstan/tape"
import { Test } from "effect-capstan/testing"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"

export const tone = Plugin.make("tone").promptFragment("tone", "Be brief.")
export const support = Agent.make({ name: "support", system: "You run the order desk.", plugins: [tone] })
export const Live = Capstan.layer({ agents: [support] }).pipe(Layer.provide([MemoryTapeStore.layer, Demo.layer()]))
export const Scripted = Test.layer({ agents: [support], script: ["Hi."] })
export const Clustered = Cluster.layer({ agents: [support] })

export const answer = Effect.runPromise(support.run("hello").pipe(Effect.provide(Live)))

// @ts-expect-error A file name is required.
export const nameless = SqliteTapeStore.layer({})
