import { expect, it } from "@effect/vitest"
import { Effect, Metric, Stream } from "effect"
import { PrometheusMetrics } from "effect/observability"
import { TestClock } from "effect/testing"
import { Plugin } from "effect-capstan"
import { Verdict } from "effect-capstan/agent"
import { ProviderError } from "effect-capstan/core"
import { desk } from "../channel/desk.ts"
import { call, Echo, Pay, reply, world } from "../harness.ts"

const apart = (work) => Effect.provideService(work, Metric.MetricRegistry, new Map())
const lines = Effect.map(PrometheusMetrics.format(), (text) => text.split("\n"))
const failing = (reason) => Stream.fail(new ProviderError({ reason, message: "No" }))

it.effect("counts turns, tokens, latency, denials and retries", () => {
  const shop = Plugin.make("shop")
    .tool(Echo, ({ text }) => Effect.as(TestClock.adjust("3 seconds"), text))
    .tool(Pay, () => {})
    .guard("thrift", ({ name }) => (name === "pay" ? Verdict.deny("No") : Verdict.allow))
    .guard("polite", ({ text }) => (text === "rude" ? Verdict.deny("No") : Verdict.allow), { on: ["finish"] })
  const cached = {
    ...reply([{ type: "text", text: "ok" }]),
    usage: { inputTokens: 9, outputTokens: 1, cacheReadTokens: 7 }
  }
  const slow = Stream.fromEffect(Effect.as(TestClock.adjust("2 seconds"), cached))
  const calls = [call("echo", { text: "a" }), call("pay", { amount: 1 }), call("made_up")]
  const script = [failing("server"), calls, "rude", slow, failing("quota")]
  const { provide, run } = world({ plugins: [shop], retry: { backoff: 0 }, script })
  return Effect.gen(function* () {
    yield* run()
    yield* Effect.flip(run())
    expect(yield* lines).toEqual(
      expect.arrayContaining([
        'capstan_turns_total{agent="test",status="done"} 1',
        'capstan_turns_total{agent="test",status="failed"} 1',
        'capstan_turns_running{agent="test"} 0',
        'capstan_turn_duration_seconds_sum{agent="test"} 5',
        'capstan_tokens_total{agent="test",model="test:model",type="input"} 29',
        'capstan_tokens_total{agent="test",model="test:model",type="output"} 5',
        'capstan_tokens_total{agent="test",model="test:model",type="cache_read"} 7',
        'capstan_model_call_duration_seconds_sum{agent="test",model="test:model",status="ok"} 2',
        'capstan_model_call_duration_seconds_count{agent="test",model="test:model",status="error"} 1',
        'capstan_retries_total{agent="test",model="test:model",reason="server"} 1',
        'capstan_tool_call_duration_seconds_sum{agent="test",tool="echo",status="ok"} 3',
        'capstan_tool_call_duration_seconds_count{agent="test",tool="_OTHER",status="error"} 1',
        'capstan_denials_total{agent="test",action="tool",tool="pay"} 1',
        'capstan_denials_total{agent="test",action="finish"} 1'
      ])
    )
    expect((yield* lines).join()).not.toMatch(/made_up|quota/)
  }).pipe(provide, apart)
})

it.effect("gives a label no more than 200 values", () => {
  const script = (_, index) => {
    const whole = reply([{ type: "text", text: "ok" }])
    return Stream.make({ ...whole, message: { ...whole.message, model: `m:${index}` } })
  }
  const { agent, provide } = world({ script })
  return Effect.gen(function* () {
    for (let count = 0; count < 203; count++) yield* agent.run("hi")
    const series = (yield* lines).filter((line) => line.includes('type="output"'))
    expect(series).toHaveLength(201)
    expect(series.at(-1)).toBe('capstan_tokens_total{agent="test",model="_OTHER",type="output"} 6')
  }).pipe(provide, apart)
})

it.live("tells how many messages wait, and how many turns run", () => {
  const { hold, idle, open, release, say } = desk()
  const reaches = (line) => Effect.repeat(Effect.delay(lines, 1), { until: (all) => all.includes(line) })
  return Effect.gen(function* () {
    expect(yield* lines).toContain("capstan_queue_depth 0")
    yield* Effect.all([hold(), say("one"), say("two")])
    expect(yield* reaches("capstan_queue_depth 2")).toContain('capstan_turns_running{agent="a"} 1')
    yield* Effect.andThen(release, idle)
    expect(yield* lines).toContain("capstan_queue_depth 0")
  }).pipe(open(), apart)
})
