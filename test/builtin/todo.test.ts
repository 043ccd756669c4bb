import { expect, it } from "@effect/vitest"
import { Effect, Schema, Stream } from "effect"
import { Plugin } from "effect-capstan"
import { permissions, tapes, todo } from "effect-capstan/builtin"
import { ProviderError, TurnState } from "effect-capstan/core"
import { violationsIn } from "effect-capstan/tape"
import { Test } from "effect-capstan/testing"
import { call, dyingAfter, restarts, results, tape, world } from "../harness.ts"

const write = (...statuses) =>
  call("todo.write", { items: statuses.map((status, index) => ({ text: `Step\n${index}`, status })) })
const reminded = ({ messages }) =>
  messages
    .find(({ transient }) => transient)
    ?.content.split("\n")
    .slice(1)
const OPEN = ["- [done] Step 0", "- [in_progress] Step 1"]

it.effect("the list ends each request while an item is open, needs no approval, and replays", () =>
  Effect.gen(function* () {
    const script = [write("done", "in_progress"), write("nonsense"), write("done", "done"), "ok"]
    const { agent, run, provide, requests } = world({ script, plugins: [todo, permissions] })
    const entries = yield* provide(Effect.andThen(run(), tape()))
    expect(requests.map(reminded)).toEqual([undefined, OPEN, OPEN, undefined])
    expect(results(requests[3]).map(({ status }) => status)).toEqual(["ok", "error", "ok"])
    expect(violationsIn(entries)).toEqual([])
    expect(yield* Test.replay({ agents: [agent] }, entries)).toEqual({ turns: 1, requests: 4 })
  })
)

it.effect("it outlasts an anchor, compaction and restarts, beside other durable state, in its own session", () =>
  Effect.gen(function* () {
    const Count = TurnState.durable("count", Schema.Int, 0)
    const counter = Plugin.make("counter").saveState("add", ({ state }) => state.set(Count, state.get(Count) + 1))
    const { open, read } = restarts()
    const plugins = [todo, tapes, counter]
    const handoff = call("tape.handoff", { name: "n", summary: "s" })
    const first = open({ plugins, script: ["ok", write("done", "in_progress"), handoff, "ok"] })
    yield* first.provide(Effect.andThen(first.run(), first.run()))
    expect(reminded(first.requests[3])).toEqual(OPEN)

    const overflow = Stream.fail(new ProviderError({ reason: "context-overflow", message: "Too long." }))
    const second = open({ plugins, script: (_, index) => (index === 3 ? overflow : "ok") })
    yield* second.provide(Effect.forEach([1, 2, 3, 4], () => second.run("word ".repeat(700))))
    expect((yield* read()).some(({ name }) => name === "compaction")).toBe(true)

    const third = open({ plugins })
    yield* third.provide(Effect.andThen(third.run(), third.agent.run("hi")))
    expect(third.requests.map(reminded)).toEqual([OPEN, undefined])
    expect((yield* read()).findLast(({ kind }) => kind === "state").values.count).toBe(7)
  })
)

it.effect("it outlasts a process that dies in the turn that wrote it", () =>
  Effect.gen(function* () {
    const { open } = restarts()
    const wrap = dyingAfter(({ message }) => message?.role === "tool")
    const dying = open({ plugins: [todo], script: [write("done", "in_progress"), "ok"], wrap })
    yield* Effect.flip(dying.provide(dying.run()))
    const next = open({ plugins: [todo] })
    yield* next.provide(next.run())
    expect(next.requests.map(reminded)).toEqual([OPEN])
  })
)
