// The compiler checks this file, and nothing runs it.
import { Context, Effect, Layer, Schema } from "effect"
import { Tool } from "effect/ai"
import { Agent, Plugin } from "effect-capstan"
import { Demo } from "effect-capstan/provider"
import type { Model } from "effect-capstan/stage"
import type { TapeStore } from "effect-capstan/tape"
import { Eval } from "effect-capstan/testing"
import { expectTypeOf } from "vitest"

class Db extends Context.Service<Db, string>()("Db") {}
class Rubric extends Context.Service<Rubric, number>()("Rubric") {}

const needing = Plugin.make("db")
  .requires(Db)
  .tool(Tool.make("ask"), () => Db.useSync(String))
const agent = Agent.make({ name: "a", output: Schema.Struct({ total: Schema.Finite }) })
const cases = [{ id: "a", input: "Hi", expected: { total: 1 } }]
const needsOf = <E, R>(suite: Eval.Eval<unknown, unknown, E, R>) => {
  const running = Eval.run(suite)
  return expectTypeOf<Effect.Services<typeof running>>()
}

const own = Eval.make({ name: "e", agent, cases, variants: { a: { model: Demo.layer(), plugins: [needing] } } })
const scored = own.scorer("s", ({ value, expected }) => Rubric.useSync((most) => value.total - expected.total < most))

needsOf(Eval.make({ name: "e", agent, cases })).toEqualTypeOf<Model | TapeStore>()
needsOf(scored).toEqualTypeOf<Db | Rubric | TapeStore>()
needsOf(scored.provide(Layer.succeed(Db, ""))).toEqualTypeOf<Rubric | TapeStore>()
needsOf(own.scorer("j", Eval.judge("Kind"))).toEqualTypeOf<Db | Model | TapeStore>()
needsOf(
  own.scorer(
    "j",
    Eval.judge(({ total }) => `Says ${total}`, { model: Demo.layer() })
  )
).toEqualTypeOf<Db | TapeStore>()

const wrong = ({ total }: { total: number }) => ({ total: String(total) })
// @ts-expect-error The agent's total is a number.
own.scorer("v", Eval.value(wrong))
// @ts-expect-error Text is no score.
own.scorer("s", (run) => run.answer)
