import { expect, it } from "@effect/vitest"
import { Deferred, Effect, Fiber, Stream } from "effect"
import { Capstan, Plugin, Verdict } from "effect-capstan"
import { ModelCall, RunModel } from "effect-capstan/stage"
import { Test } from "effect-capstan/testing"
import { recap } from "../../src/cli/chat/render/recap.ts"
import { entryRenderer } from "../../src/cli/render/entry.ts"
import { TurnRenderer } from "../../src/cli/render/turn.ts"
import { textOf } from "../../src/core/Message.ts"
import { violationsIn } from "../../src/tape/laws/violations.ts"
import { problemsWith } from "../../src/testing/strict.ts"
import { call, Echo, reply, tape, world } from "../harness.ts"

const text = (delta) => ({ kind: "text", delta })
const kept = (entries) =>
  entries
    .filter(({ source, message }) => source === "interrupted" && message.role === "assistant")
    .map(({ message }) => message.content)

/** Interrupts a turn once its model has streamed these events, and then does `next`. */
const interrupting = (events, { before = [], ...options } = {}, next = () => Effect.void) => {
  const stalled = Deferred.makeUnsafe()
  const stalling = Stream.concat(
    Stream.fromArray(events),
    Stream.fromEffect(Effect.andThen(Deferred.succeed(stalled, 0), Effect.never))
  )
  const made = world({ script: [...before, stalling, "Whole."], ...options })
  return Effect.gen(function* () {
    const turn = yield* Effect.forkChild(made.run())
    yield* Effect.andThen(Deferred.await(stalled), Fiber.interrupt(turn))
    const result = yield* next(made)
    return { ...made, result, entries: yield* tape() }
  }).pipe(made.provide)
}

const half = [{ kind: "reasoning", delta: "Hm" }, text("Half "), text("of \ud83d")]

it.effect.each([
  ["a new message", ({ run }) => run("go on"), ["hi", "Half of", expect.stringContaining("was interrupted"), "go on"]],
  ["a resume", () => Capstan.resume({ session: "s" }), ["hi"]]
])("an interrupted reply is kept, and is neither a step nor the answer after %s", ([, next, sent]) =>
  Effect.gen(function* () {
    const { agent, entries, requests, result } = yield* interrupting(half, { budget: { steps: 1 } }, next)
    expect(kept(entries)).toEqual([[{ type: "text", text: "Half of" }]])
    expect(requests[1].messages.map(({ content }) => textOf(content))).toEqual(sent)
    expect([result.output ?? result, problemsWith(requests[1]), violationsIn(entries)]).toEqual(["Whole.", [], []])
    expect(yield* Test.replay({ agents: [agent] }, entries)).toMatchObject({ requests: 1 })
  })
)

const masking = (stage) =>
  Plugin.make("mask").around(stage, "mask", (input, next) =>
    Stream.map(next(input), (event) => (event.kind === "text" ? text(event.delta.replace("Half", "***")) : event))
  )
const echo = Plugin.make("echo").tool(Echo, ({ text }) => text)
const looking = Stream.make(text("Looking."), reply([{ type: "text", text: "Looking." }, call("echo", { text: "a" })]))

it.effect.each([
  ["middleware on ModelCall", { plugins: [masking(ModelCall)] }, ["*** of"]],
  ["middleware on RunModel", { plugins: [masking(RunModel)] }, ["*** of"]],
  [
    "a guard on finish",
    { plugins: [Plugin.make("judge").guard("no", () => Verdict.deny("No"), { on: ["finish"] })] },
    []
  ],
  ["an earlier step", { plugins: [echo], before: [looking] }, ["Half of"]]
])("what is kept with %s", ([, options, expected]) =>
  Effect.map(interrupting(half, options), ({ entries }) => expect(kept(entries).map(textOf)).toEqual(expected))
)

it.effect("neither a secret nor half of one is kept", () =>
  Effect.map(
    interrupting([text("Use sk-12345678 or sk-1234")], {
      runtime: { redact: (all) => all.replace(/sk-\d{8}/g, "[key]") }
    }),
    ({ entries }) => expect(kept(entries).map(textOf)).toEqual(["Use [key] or"])
  )
)

it.effect("a reply that was whole is not kept again when its tool is interrupted", () => {
  const started = Deferred.makeUnsafe()
  const stalls = Plugin.make("echo").tool(Echo, () => Effect.andThen(Deferred.succeed(started, 0), Effect.never))
  const { provide, run } = world({ script: [looking], plugins: [stalls] })
  return Effect.gen(function* () {
    const turn = yield* Effect.forkChild(run())
    yield* Effect.andThen(Deferred.await(started), Fiber.interrupt(turn))
    expect(kept(yield* tape())).toEqual([])
  }).pipe(provide)
})

it.effect("a person sees it marked: in a recap, in tape show, and beside a pipe", () =>
  Effect.map(interrupting(half), ({ entries }) => {
    const lines = []
    recap({ look: { width: 40, hasColors: false }, print: (more) => lines.push(...more) }, entries)
    expect(lines).toEqual(["› hi", "Half of", "The reply was interrupted here."])
    expect(entries.map(entryRenderer()).join("")).toMatch(/assistant +Half of\n +\(interrupted\)\n/)
    const piped = new TurnRenderer({ isLive: false })
    const writes = [...piped.take(text("Half of")), ...piped.close(), ...piped.unfinished()]
    expect(writes.map(({ to, text }) => (to === "stderr" ? text : "!")).join("")).toBe(
      "Half of\nThe reply was interrupted here.\n"
    )
  })
)
