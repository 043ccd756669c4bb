import { expect, it } from "@effect/vitest"
import { Arbitrary, Effect, Schema, Stream } from "effect"
import { Capstan, Plugin, Turn } from "effect-capstan"
import { callsOf, clip, ProviderError } from "effect-capstan/core"
import { call, dyingAfter, Echo, kinds, reply, restarts, results, tape, world } from "../harness.ts"

const p = Plugin.make("p")
const words = (tokens) => "word".repeat(tokens)
const echo = Plugin.make("echo")
  .tool(Echo, ({ text }) => words(Number.parseInt(text)))
  .contentKind("rules", "Resident rules")
const tokensIn = (request) => JSON.stringify(request.messages).length / 4
const refuse = (reason) => Stream.fail(new ProviderError({ reason, message: `Refused: ${reason}.` }))
const answer = (content, inputTokens = null) =>
  Stream.make({
    ...reply(typeof content === "string" ? [{ type: "text", text: content }] : content),
    usage: { inputTokens, outputTokens: 1 }
  })
const steps = (requests) => requests.filter(({ purpose }) => purpose === "step")

/** A model that asks for results of these sizes, one step after another, and has a window. */
const working = (sizes, window = Infinity) => {
  let step = 0
  return (request) => {
    if (tokensIn(request) > window) return refuse("context-overflow")
    if (request.purpose === "summary") return answer("SUMMARY")
    const next = sizes[step++]
    return answer(next === undefined ? "done" : [next].flat().map((size) => call("echo", { text: `${size} ${step}` })))
  }
}

const isPaired = ({ messages }) => {
  const asked = messages.flatMap((message) =>
    message.role === "assistant" ? callsOf(message).map(({ id }) => id) : []
  )
  const given = results({ messages })
  return asked.join() === given.map(({ callId }) => callId).join() && given.every(({ status }) => status === "ok")
}

const Size = Schema.Int.check(Schema.isBetween({ minimum: 0, maximum: 3000 }))

it.effect.prop(
  "a long turn stays within its limit, with its calls paired and its request and resident content word for word",
  [
    Arbitrary.schema(
      Schema.Array(Schema.NonEmptyArray(Size).check(Schema.isMaxLength(3))).check(Schema.isMaxLength(15))
    )
  ],
  ([sizes]) => {
    const { run, provide, requests } = world({
      plugins: [echo],
      script: working([[2500], [900], ...sizes], 4600),
      limits: { contextTokens: 4000 }
    })
    return Effect.gen(function* () {
      expect(yield* run("The request")).toBe("done")
      expect(kinds(yield* tape())).toContain("anchor")
      expect(steps(requests)).toHaveLength(sizes.length + 3)
      for (const request of steps(requests)) {
        expect(isPaired(request)).toBe(true)
        expect(request.messages[0].content).toBe("Resident rules")
        expect(request.messages.filter(({ content }) => content === "The request")).toHaveLength(1)
      }
    }).pipe(provide)
  },
  { arbitrary: { seed: 4, runs: 40 } }
)

it.effect("reported usage triggers it; the summary takes the model path, and is counted but not streamed", () => {
  const purposes = []
  const script = ({ purpose, messages }) =>
    purpose === "summary" ? "SUMMARY" : answer(`re ${messages.at(-1).content}`, messages.length === 3 ? 120_000 : 10)
  const { run, agent, provide, requests } = world({
    plugins: [p.beforeLlmCall("x", ({ purpose }) => void purposes.push(purpose))],
    script
  })
  return Effect.gen(function* () {
    yield* Effect.all([run("one"), run("two")])
    const events = yield* Stream.runCollect(agent.stream({ content: "three", session: "s" }))
    expect(events.map(({ kind }) => kind)).toEqual(["usage", "usage", "final"])
    expect(purposes).toEqual(["step", "step", "summary", "step"])
    expect(requests[2].messages[0].content).toContain("re one")
    yield* run("four")
    expect(requests[3].messages.at(0).content).toContain("SUMMARY")
    expect(requests[4].messages.slice(0, requests[3].messages.length)).toEqual(requests[3].messages)
  }).pipe(provide)
})

it.effect("a provider's overflow triggers it, and one retry", () => {
  const { run, provide, requests } = world({ plugins: [echo], script: working([1500, 1500, 1500], 4000) })
  return Effect.gen(function* () {
    expect(yield* run()).toBe("done")
    expect(requests.map(({ purpose }) => purpose).slice(3)).toEqual(["step", "summary", "step"])
  }).pipe(provide)
})

it.effect("it is not retried twice", () => {
  const script = (request, index) =>
    index === 0 || request.purpose === "summary" ? words(50) : refuse("context-overflow")
  const { run, provide, requests } = world({ script })
  return Effect.gen(function* () {
    yield* run()
    expect(yield* Effect.flip(run())).toMatchObject({ reason: "context-overflow" })
    expect(requests).toHaveLength(4)
  }).pipe(provide)
})

it.effect.each([
  ["the limit", { limits: { contextTokens: 4000 } }, "LimitError"],
  ["the provider's window", {}, "ProviderError"]
])("a message far over %s stops with a reason, and does not end the session", ([, options, _tag]) => {
  const { run, provide } = world({ script: working([], 4600), ...options })
  return Effect.gen(function* () {
    expect(yield* Effect.flip(run("🙂".repeat(20_000)))).toMatchObject({
      _tag,
      message: expect.stringContaining("cannot shrink")
    })
    expect(yield* run("Shorter")).toBe("done")
  }).pipe(provide)
})

it.effect("an empty summary is no anchor", () => {
  const { run, provide } = world({
    script: ({ purpose }) => answer(purpose === "summary" ? " " : words(5000)),
    limits: { contextTokens: 4000 },
    retry: { backoff: 0 }
  })
  return Effect.gen(function* () {
    yield* run()
    expect((yield* Effect.flip(run())).message).toContain("empty reply")
    expect(kinds(yield* tape())).not.toContain("anchor")
  }).pipe(provide)
})

it.effect("a turn that dies just after compacting is resumed with its request and its count of steps", () =>
  Effect.gen(function* () {
    const { open } = restarts()
    const options = { plugins: [echo], limits: { contextTokens: 4000 }, budget: { steps: 3 } }
    const first = open({ ...options, script: working([2000, 2000]), wrap: dyingAfter(({ kind }) => kind === "anchor") })
    yield* Effect.flip(first.provide(first.run("The request")))
    const second = open({ ...options, script: working([1, 1]) })
    expect(yield* Effect.flip(second.provide(Capstan.resume({ session: "s" })))).toMatchObject({ reason: "steps" })
    expect(second.requests).toEqual([first.requests.at(-1)])
  })
)

const picky = (request) => {
  if (JSON.stringify(request.messages).includes("poison")) return refuse("invalid-request")
  return request.messages.at(-1).content === "fetch" ? call("echo", { text: "" }) : "ok"
}

it.effect.each([
  ["a message", "poison", ["Hello", "Again"]],
  ["a tool's result", "fetch", ["Hello", "fetch", "This result was hidden.", "Again"]]
])("%s that the provider rejects is hidden, once the session is accepted without it", ([, text, kept]) => {
  const { run, provide, requests } = world({ plugins: [p.tool(Echo, () => "poison")], script: picky })
  return Effect.gen(function* () {
    yield* run("Hello")
    expect(yield* Effect.flip(run(text))).toMatchObject({ reason: "invalid-request" })
    expect(yield* run("Again")).toBe("ok")
    expect(
      requests
        .at(-1)
        .messages.filter(({ role }) => role !== "assistant")
        .map(({ content }) => content)
    ).toEqual(kept)
    const before = requests.length
    expect([yield* run("More"), requests.length]).toEqual(["ok", before + 1])
  }).pipe(provide)
})

it.effect("nothing is hidden when that would not help", () => {
  const { run, provide } = world({ script: () => refuse("invalid-request") })
  return Effect.gen(function* () {
    yield* Effect.all([Effect.flip(run("one")), Effect.flip(run("two"))])
    expect(kinds(yield* tape())).not.toContain("hidden")
  }).pipe(provide)
})

it.effect("a hidden reply takes its results with it", () => {
  const hiding = p.loadState("x", () =>
    Turn.use(({ tape }) => {
      const found = tape.entries.find((entry) => entry.message?.role === "assistant")
      return found ? tape.append({ kind: "hidden", target: found.position }) : Effect.void
    })
  )
  const { run, provide, requests } = world({ plugins: [echo, hiding], script: working([1]) })
  return Effect.map(provide(Effect.all([run(), run()])), () =>
    expect(requests.at(-1).messages.map(({ role }) => role)).toEqual(["user", "user", "assistant", "user"])
  )
})

it("clip never splits a character", () => {
  const text = "a👨‍👩‍👧e\u0301🇫🇷🙂"
  const clipped = new Set(Array.from({ length: text.length }, (_, length) => clip(text, length + 1)))
  expect([...clipped]).toEqual(["a", "a👨‍👩‍👧", "a👨‍👩‍👧e\u0301", "a👨‍👩‍👧e\u0301🇫🇷", text])
})
