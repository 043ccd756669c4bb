import { expect, it } from "@effect/vitest"
import { Clock, Effect, Fiber, Layer, Stream } from "effect"
import { TestClock } from "effect/testing"
import { ProviderError } from "effect-capstan/core"
import { Fallback } from "effect-capstan/provider"
import { scripted, tape, world } from "../harness.ts"

const failing = (reason, fields) => Stream.fail(new ProviderError({ reason, message: reason, ...fields }))
const partial = Stream.make({ kind: "text", delta: "half" })

/** Streams one turn while the clock runs, and gives its events with the time of each. */
const timed = (agent) =>
  Effect.gen(function* () {
    const fiber = yield* agent.stream({ content: "hi", session: "s" }).pipe(
      Stream.ignore,
      Stream.mapEffect((event) => Effect.map(Clock.currentTimeMillis, (at) => ({ ...event, at }))),
      Stream.runCollect,
      Effect.forkChild
    )
    yield* TestClock.adjust("1 hour")
    return yield* Fiber.join(fiber)
  })

it.effect("a stream that just stops is retried, and its output is never committed", () => {
  const { agent, provide } = world({ script: [partial, "whole"] })
  return Effect.gen(function* () {
    expect(yield* timed(agent)).toMatchObject([
      { kind: "text", delta: "half", attempt: 1 },
      { kind: "error", retrying: true, attempt: 1, error: { kind: "temporary", reason: "incomplete" } },
      { kind: "text", delta: "whole", attempt: 2 },
      { kind: "usage" },
      { kind: "final", text: "whole" }
    ])
    expect(JSON.stringify(yield* tape())).not.toContain("half")
  }).pipe(provide)
})

it.effect("waits double, and the attempts are finite", () => {
  const { agent, provide, requests } = world({ script: () => failing("server") })
  return Effect.gen(function* () {
    const errors = (yield* timed(agent)).filter(({ kind }) => kind === "error")
    expect(errors.map(({ retrying }) => retrying)).toEqual([true, true, true, false])
    expect(requests).toHaveLength(4)
    for (const [index, longest] of [500, 1000, 2000].entries()) {
      const wait = errors[index + 1].at - errors[index].at
      expect(wait).toBeGreaterThanOrEqual(longest * 0.75 - 1)
      expect(wait).toBeLessThanOrEqual(longest + 1)
    }
  }).pipe(provide)
})

it.effect("Retry-After is honoured", () => {
  const { agent, provide } = world({ script: [failing("rate-limit", { retryAfterMs: 7000 }), "ok"] })
  return provide(Effect.map(timed(agent), (events) => expect(events.at(-1)).toMatchObject({ text: "ok", at: 7000 })))
})

it.effect("a Retry-After beyond maxWait fails at once, and says when to return", () => {
  const { run, provide } = world({ script: [failing("rate-limit", { retryAfterMs: 3_000_000 })] })
  return provide(
    Effect.map(Effect.flip(run()), ({ message }) => expect(message).toContain("in 50m, at 1970-01-01T00:50:00Z"))
  )
})

it.effect("the attempts at a rate limit span a minute", () => {
  const { agent, provide } = world({ script: (_, n) => (n < 3 ? failing("rate-limit") : "ok") })
  return provide(Effect.map(timed(agent), (events) => expect(events.at(-1).at).toBeGreaterThanOrEqual(60_000)))
})

it.effect.each(["", " \n"])("the empty reply %j is retried, and then fails the turn", (text) => {
  const { agent, provide, requests } = world({ script: () => text })
  return Effect.gen(function* () {
    const final = (yield* timed(agent)).at(-1)
    expect(final).toMatchObject({ status: "failed", error: { message: "test:model gave an empty reply." } })
    expect(requests).toHaveLength(4)
  }).pipe(provide)
})

it.effect.each(["authentication", "invalid-request", "context-overflow", "quota"])("%s is not retried", (reason) => {
  const { run, provide, requests } = world({ script: () => failing(reason) })
  return Effect.gen(function* () {
    expect(yield* Effect.flip(run())).toMatchObject({ _tag: "ProviderError", reason })
    expect(requests).toHaveLength(1)
  }).pipe(provide)
})

it.effect("a fallback answers once the first model's attempts are spent", () => {
  const [first, second] = [scripted(() => Stream.concat(partial, failing("server"))), scripted(["spare"], "test:spare")]
  const model = Fallback.layer(first.layer, Layer.fresh(second.layer))
  const { agent, provide } = world({ model, retry: { attempts: 2 } })
  return Effect.gen(function* () {
    expect((yield* timed(agent)).at(-1)).toMatchObject({ status: "done", text: "spare" })
    expect([first.requests.length, second.requests.length]).toEqual([2, 1])
  }).pipe(provide)
})
