/** What a subject needs and does not bring reaches the type of its check. */
import { Context, Effect, Layer, Schema, type Scope } from "effect"
import { Tool } from "effect/ai"
import { Agent, Plugin } from "effect-capstan"
import { Laws, Test } from "effect-capstan/testing"
import { expectTypeOf } from "vitest"

class Bank extends Context.Service<Bank, { readonly paid: Array<number> }>()("Bank") {}
class User extends Context.Service<User, string>()("User") {}

const Pay = Tool.make("pay", { parameters: Schema.Struct({ amount: Schema.Finite }), dependencies: [User] })
const paying = Plugin.make("p").tool(Pay, ({ amount }) => Bank.useSync(({ paid }) => paid.push(amount)))
const agents = [Agent.make({ name: "a", plugins: [paying] })]
const [world, services] = [Layer.succeed(Bank, { paid: [] }), Layer.succeed(User, "Ada")]
const little = Test.law("little", () => Bank.useSync(({ paid }) => paid.length < 9))

declare const needs: <A, E, R>(effect: Effect.Effect<A, E, R>) => R
expectTypeOf(needs(Test.check({ agents }))).toEqualTypeOf<Bank | User>()
expectTypeOf(needs(Test.check({ agents, world, services, laws: [...Laws.all, little] }))).toBeNever()
expectTypeOf<Layer.Services<ReturnType<typeof Test.layer<(typeof agents)[number]>>>>().toEqualTypeOf<Bank>()

expectTypeOf(needs(Test.check({ laws: [little] }))).toEqualTypeOf<Bank>()

// @ts-expect-error The amount is a number.
Test.call(Pay, { amount: "1" })
Test.law("typed", (run) => run.callsTo(Pay).every((call) => call.arguments.amount.toFixed() !== ""))

// In the place where a test returns it, with the world written in line.
export const inLine: Effect.Effect<unknown, unknown, Scope.Scope> = Test.check({
  plugins: [paying],
  world: Layer.sync(Bank, () => ({ paid: [] })),
  services: Layer.succeed(User, "Ada"),
  laws: [...Laws.all, little]
})
