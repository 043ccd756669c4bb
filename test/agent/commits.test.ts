/** How many synced commits a step makes, and what each holds. */
import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Latch } from "effect"
import { Tool } from "effect/ai"
import { TestClock } from "effect/testing"
import { Plugin } from "effect-capstan"
import { call, kinds, Pay, restarts, tape } from "../harness.ts"

const Look = Tool.make("look").annotate(Tool.Readonly, true)

const stepWith = (tool, handler, calls = [call(tool.name, tool === Look ? {} : { amount: 1 })]) => {
  const commits = []
  const wrap = (store) => ({
    ...store,
    append: (lease, entries, keys) => (commits.push(kinds(entries).join(" ")), store.append(lease, entries, keys))
  })
  const { provide, run } = restarts().open({
    plugins: [Plugin.make("p").tool(tool, handler)],
    script: [calls, "ok"],
    wrap
  })
  return { commits, step: Effect.map(provide(run()), () => commits.slice(1, -2)) }
}

it.effect.each([Pay, Pay.annotate(Tool.Idempotent, true)])(
  "a step makes two, and the intent is durable before the tool runs",
  (tool) => {
    let before
    const { commits, step } = stepWith(tool, () => void (before = commits.at(-1)))
    return Effect.map(step, (made) =>
      expect([before, made]).toEqual(["model_call assistant tool_started", [before, "tool"]])
    )
  }
)

it.effect("a step whose tools are all read-only makes one", () =>
  Effect.map(stepWith(Look, () => "seen", [call("look"), call("look")]).step, (made) => expect(made).toHaveLength(1))
)

it.effect("a slow read-only tool does not keep its step from the store", () =>
  Effect.gen(function* () {
    const [entered, gate] = [Latch.makeUnsafe(), Latch.makeUnsafe()]
    const { commits, step } = stepWith(Look, () => Effect.andThen(entered.open, gate.await))
    const running = yield* Effect.forkChild(step)
    yield* Effect.andThen(entered.await, TestClock.adjust("250 millis"))
    expect(commits.at(-1)).toBe("model_call assistant tool_started")
    yield* Effect.andThen(gate.open, Fiber.join(running))
  })
)

it.effect("a read-only tool that reads its own session finds its call", () => {
  let read
  return Effect.map(stepWith(Look, () => Effect.map(tape(), (entries) => void (read = kinds(entries)))).step, () =>
    expect(read.slice(-2)).toEqual(["assistant", "tool_started"])
  )
})
