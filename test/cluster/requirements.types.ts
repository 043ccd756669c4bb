/** `Cluster.layer` keeps the compile errors of `Capstan.layer`, and has its own. The type check holds this file. */
// @effect-diagnostics missingLayerContext:off
import { Context, Layer } from "effect"
import type { MessageStorage, Sharding } from "effect/cluster"
import { Agent, Capstan, Plugin } from "effect-capstan"
import { Cluster } from "effect-capstan/cluster"
import type { Model } from "effect-capstan/stage"
import type { TapeStore } from "effect-capstan/tape"
import { expectTypeOf } from "vitest"

class Db extends Context.Service<Db, { readonly url: string }>()("Db") {}
class User extends Context.Service<User, { readonly name: string }>()("User") {}

type Base = Model | TapeStore | Sharding.Sharding | MessageStorage.MessageStorage
declare const needs: <L extends Layer.Any>(layer: L) => Layer.Services<L>
declare const gives: <L extends Layer.Any>(layer: L) => Layer.Success<L>
declare const userOnDb: Layer.Layer<User, never, Db>

const using = Plugin.make("using").systemPrompt("s", () => Db.useSync(({ url }) => url))
const providing = Plugin.make("providing").provide(Db, Layer.succeed(Db, { url: "" }))

expectTypeOf(needs(Cluster.layer())).toEqualTypeOf<Base>()
expectTypeOf(needs(Cluster.layer({ agents: [Agent.make({ name: "a", plugins: [using] })] }))).toEqualTypeOf<Base | Db>()
expectTypeOf(needs(Cluster.layer({ plugins: [using, providing] }))).toEqualTypeOf<Base>()
const local = gives(Capstan.layer({ plugins: [providing] }))
expectTypeOf(gives(Cluster.layer({ plugins: [providing] }))).toEqualTypeOf<typeof local>()

const who = Plugin.make("who").perTurn(User)
const personal = Agent.make({ name: "a", plugins: [who] })
expectTypeOf(needs(Cluster.layer({ agents: [personal], restore: () => userOnDb }))).toEqualTypeOf<Base | Db>()
Cluster.layer({ agents: [personal], restore: (caller) => Layer.succeed(User, { name: JSON.stringify(caller) }) })
Cluster.layer({ plugins: [who, Plugin.make("everyone").provide(User, userOnDb)] })
// @ts-expect-error No turn could have a User, since the caller's stays on the caller's node.
Cluster.layer({ agents: [personal] })
// @ts-expect-error Nor here.
Cluster.layer({ plugins: [who] })
// @ts-expect-error It does not restore the User.
Cluster.layer({ agents: [personal], restore: () => Layer.empty })
