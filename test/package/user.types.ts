/** A user's file. The type check sees it against src/, and install.test.ts against the installed package. */
import { Agent, Capstan, Plugin } from "effect-capstan"
import { Cluster } from "effect-capstan/cluster"
import type { StreamEvent } from "effect-capstan/core"
import { Demo } from "effect-capstan/provider"
import { MemoryTapeStore, SqliteTapeStore } from "effect-capstan/tape"
import { Test } from "effect-capstan/testing"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"

export const tone = Plugin.make("tone").promptFragment("tone", "Be brief.")
export const support = Agent.make({ name: "support", system: "You run the order desk.", plugins: [tone] })
export const Live = Capstan.layer({ agents: [support] }).pipe(Layer.provide([MemoryTapeStore.layer, Demo.layer()]))
export const Scripted = Test.layer({ agents: [support], script: ["Hi."] })
export const Clustered = Cluster.layer({ agents: [support] })

export const answer = Effect.runPromise(support.run("hello").pipe(Effect.provide(Live)))

// @ts-expect-error A file name is required.
export const nameless = SqliteTapeStore.layer({})

const grader = Agent.make({ name: "grader", output: Schema.Struct({ score: Schema.Finite }) })
export const graded = grader.stream("hi", { include: ["partial", "progress"] })
export const scores = Stream.map(graded, (event): number | undefined =>
  event.kind === "partial" || event.kind === "final" ? event.value?.score : undefined
)
// @ts-expect-error A stream has only the further kinds that it asks for.
export const unasked = Stream.filter(grader.stream("hi"), (event) => event.kind === "child")

class Tenant extends Context.Service<Tenant, string>()("Tenant") {}
const perTenant = Plugin.make("per-tenant")
  .perTurn(Tenant)
  .model("own", () => Tenant.useSync(() => Demo.layer()))
const restore = () => Layer.succeed(Tenant, "acme")
const [choosing, plainAgent] = [Agent.make({ name: "a", plugins: [perTenant] }), Agent.make({ name: "b" })]
const sometimes = Plugin.make("sometimes").model("own", ({ caller }) => (caller ? Demo.layer() : undefined))
export const needingNoModel: Array<Layer.Layer<never, unknown>> = [
  Capstan.layer({ agents: [plainAgent], everyAgent: [perTenant], restore }),
  Capstan.layer({ agents: [choosing], restore }),
  Capstan.layer({ plugins: [perTenant], restore })
]
export const oneLacks = Capstan.layer({ agents: [choosing, plainAgent], restore })
export const someTurnsLack = Capstan.layer({ agents: [plainAgent], everyAgent: [sometimes] })
type NeedsModel<L extends Layer.Any> = [Layer.Services<L>] extends [never] ? false : true
export const needingModel: [NeedsModel<typeof oneLacks>, NeedsModel<typeof someTurnsLack>] = [true, true]
// @ts-expect-error `restore` must give the per-turn services of `everyAgent` too.
export const Unrestored = Capstan.layer({ agents: [support], everyAgent: [perTenant], restore: () => Layer.empty })

// The type that is wanted of a stream must not make it include anything.
export const plain: Stream.Stream<StreamEvent, unknown, unknown> = Stream.concat(
  grader.stream("hi"),
  Capstan.stream("hi")
)
