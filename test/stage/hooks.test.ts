import { expect, it } from "@effect/vitest"
import { Effect, Layer, Stream } from "effect"
import { Capstan, Plugin } from "effect-capstan"
import { ProviderError } from "effect-capstan/core"
import { BuildPrompt, ModelCall, RunModel, Stage, ToolCall } from "effect-capstan/stage"
import { call, Echo, kinds, results, tape, world } from "../harness.ts"

const [a, b, c] = ["a", "b", "c"].map((name) => Plugin.make(name))
const echo = Plugin.make("echo").tool(Echo, ({ text }) => text)
const echoing = [call("echo", { text: "x" }), "ok"]
const boom = () => {
  throw new Error("boom")
}

/** Takes one turn, and checks what came of it. */
const turn = (options, check, envelope = { content: "hi", session: "s" }) => {
  const { provide, ...seen } = world(options)
  return Effect.gen(function* () {
    const result = yield* Capstan.processInbound(envelope)
    check({ ...seen, ...result, entries: yield* tape(result.session) })
  }).pipe(provide)
}

it.effect("resolveSession: the first answer wins", () =>
  turn(
    { loaded: [c.resolveSession("x", () => "c"), b.resolveSession("x", () => "b"), a.resolveSession("x", () => null)] },
    ({ session }) => expect(session).toBe("b")
  )
)

it.effect.each([
  [{ session: "s", channel: "c" }, "s"],
  [{ channel: "c", chatId: 0 }, "c:0"],
  [{ chatId: "x" }, "default:x"],
  [{}, "default:default"]
])("with no answer, %j has its session from its address", ([address, expected]) =>
  turn({}, ({ session }) => expect(session).toBe(expected), { content: "hi", ...address })
)

it.effect("loadState: all are merged, and the earlier wins a key", () =>
  turn(
    { plugins: [b.loadState("x", () => ({ k: "b", b: 1 })), a.loadState("x", async () => ({ k: "a" }))] },
    ({ state }) => expect(state.toJSON()).toEqual({ k: "a", b: 1 })
  )
)

it.effect("state is fresh for each turn", () => {
  const seen = []
  const { run, provide } = world({
    plugins: [a.saveState("x", ({ state }) => (seen.push(state.get("k")), state.set("k", 1)))]
  })
  return Effect.all([run(), run()]).pipe(
    Effect.map(() => expect(seen).toEqual([undefined, undefined])),
    provide
  )
})

it.effect("each hook is told of its turn, and all have the one state that the result has", () => {
  const seen = {}
  const plugin = ["loadState", "buildPrompt", "systemPrompt", "saveState", "renderOutbound"].reduce(
    (built, hook) => built[hook]("x", (input) => void (seen[hook] = input)),
    a
  )
  return turn({ plugins: [plugin] }, ({ state }) => {
    const inbound = { envelope: { content: "hi" }, session: "s" }
    const { loadState, ...later } = seen
    expect(loadState).toMatchObject(inbound)
    expect(later).toMatchObject({
      buildPrompt: inbound,
      systemPrompt: { prompt: "hi" },
      saveState: { ...inbound, output: "ok" },
      renderOutbound: { ...inbound, output: "ok" }
    })
    for (const input of Object.values(later)) expect(input.state).toBe(state)
  })
})

const picture = [
  { type: "text", text: "Look" },
  { type: "image", mediaType: "image/png", data: "AAAA" },
  { type: "file", mediaType: "application/pdf", data: "AAAA", name: "a.pdf" }
]

it.effect.each([
  ["text", "text"],
  [picture, picture],
  ["", "hi"],
  [[], "hi"],
  [undefined, "later"]
])("buildPrompt: the answer %j", ([answer, prompt]) =>
  turn({ plugins: [a.buildPrompt("x", () => answer), b.buildPrompt("x", () => "later")] }, ({ requests }) =>
    expect(requests[0].messages).toEqual([{ role: "user", content: prompt }])
  )
)

it.effect("systemPrompt: non-empty fragments follow the agent's own", () =>
  turn(
    {
      system: "Own",
      plugins: [
        c.systemPrompt("x", () => "C"),
        b.systemPrompt("x", () => " ").promptFragment("f", "F"),
        a.systemPrompt("x", () => "A")
      ]
    },
    ({ requests }) => expect(requests[0].system).toBe("Own\n\nF\n\nA\n\nC")
  )
)

it.effect("runModel replaces the stage, with no recording or interception, and is streamed", () => {
  const plugins = [a.runModel("x", ({ prompt }) => `${prompt}!`).beforeLlmCall("never", boom)]
  const { provide, requests, logs } = world({ plugins })
  return Effect.gen(function* () {
    const events = yield* Stream.runCollect(Capstan.stream({ content: "hi", session: "s" }))
    expect(events).toMatchObject([
      { kind: "text", delta: "hi!" },
      { kind: "final", text: "hi!", status: "done" }
    ])
    expect([requests, logs, kinds(yield* tape())]).toEqual([[], [], ["turn_started", "turn_ended"]])
  }).pipe(provide)
})

it.effect("runModelStream replaces the stage, and its deltas are the output", () =>
  turn(
    { plugins: [a.runModelStream("x", () => Stream.make({ kind: "text", delta: "a" }, { kind: "text", delta: "b" }))] },
    ({ output }) => expect(output).toBe("ab")
  )
)

it.effect("a replacement that uses ModelCall and ToolCall gets their hooks", () => {
  const own = Layer.succeed(RunModel, () =>
    ToolCall.invoke("echo", { text: "x" }).pipe(
      Effect.map(({ content }) => ModelCall.run({ purpose: "step", system: content, messages: [], tools: [] })),
      Stream.unwrap,
      Stream.filter((event) => event.kind === "text")
    )
  )
  const hooks = b
    .beforeToolCall("x", () => ToolCall.proceed({ text: "hooked" }))
    .beforeLlmCall("y", (request) => ModelCall.finish(request.system))
  return turn({ plugins: [echo, a.provide(RunModel, own), hooks] }, ({ output }) => expect(output).toBe("hooked"))
})

it.effect("buildTapeContext gives the messages, and the tape says who changed them", () => {
  const messages = [{ role: "user", content: "other" }]
  return turn(
    { plugins: [a.buildTapeContext("x", () => messages), b.buildTapeContext("x", () => [])] },
    ({ requests, entries }) => {
      expect(requests[0].messages).toEqual(messages)
      expect(entries.find(({ kind }) => kind === "model_call").rewrite).toMatchObject({
        messages,
        by: expect.arrayContaining(["a/x"])
      })
    }
  )
})

it.effect("continuePrompt speaks before each further step, and is recorded", () =>
  turn(
    { plugins: [echo, a.continuePrompt("x", ({ step }) => `Go on ${step}`)], script: [echoing[0], ...echoing] },
    ({ requests }) => {
      const said = requests.map(({ messages }) =>
        messages.filter(({ role }) => role === "user").map(({ content }) => content)
      )
      expect(said).toEqual([["hi"], ["hi", "Go on 1"], ["hi", "Go on 1", "Go on 2"]])
    }
  )
)

it.effect("beforeLlmCall: each sees the request as the one before left it, and one that breaks is skipped", () =>
  turn(
    {
      plugins: [
        c.beforeLlmCall("x", (request) => ({ ...request, maxTokens: request.maxTokens / 2 })),
        b.beforeLlmCall("throws", boom).beforeLlmCall("nonsense", () => 5),
        a.beforeLlmCall("x", (request) => ({ ...request, maxTokens: 512 }))
      ]
    },
    ({ requests, logs, entries }) => {
      expect(requests[0].maxTokens).toBe(256)
      expect(logs).toEqual([expect.stringContaining('plugin \\"b\\"'), expect.stringContaining("boom")])
      expect(entries.find(({ kind }) => kind === "model_call").rewrite).toEqual({
        by: ["a/x", "c/x"],
        settings: { maxTokens: 256 }
      })
    }
  )
)

it.effect("beforeLlmCall: finish skips the provider and the rest, but not the after-hooks", () => {
  const seen = []
  const plugins = [
    a.beforeLlmCall("x", () => ModelCall.finish("Cached")),
    b.beforeLlmCall("x", () => void seen.push("before")).afterLlmCall("y", () => void seen.push("after"))
  ]
  return turn({ plugins }, ({ output, requests }) =>
    expect([output, requests, seen]).toEqual(["Cached", [], ["after"]])
  )
})

it.effect("afterLlmCall fires once for a failure, with the original error", () => {
  const error = new ProviderError({ reason: "authentication", message: "No" })
  const seen = []
  const plugins = [a.afterLlmCall("x", (_, outcome) => void seen.push(outcome)), b.afterLlmCall("x", boom)]
  const { run, provide } = world({ plugins, script: [Stream.fail(error)] })
  return Effect.gen(function* () {
    expect(yield* Effect.flip(run())).toBe(error)
    expect(seen).toEqual([{ error, durationMs: 0 }])
    expect(seen[0].error).toBe(error)
  }).pipe(provide)
})

const append = (suffix) => (input) => ToolCall.proceed({ text: input.arguments.text + suffix })

it.effect.each([
  ["proceed folds", append("b"), { status: "ok", content: "xabc" }],
  ["a failure is skipped", boom, { status: "ok", content: "xac" }],
  ["nonsense is skipped", () => "deny", { status: "ok", content: "xac" }],
  ["replace stops the chain", () => ToolCall.replace({ n: 1 }), { status: "ok", content: '{"n":1}' }],
  ["deny stops the chain", () => ToolCall.deny("No"), { status: "denied", content: "No" }]
])("beforeToolCall: %s", ([, middle, result]) => {
  const after = []
  const last = c.beforeToolCall("x", append("c")).afterToolCall("y", (_, outcome) => void after.push(outcome))
  const plugins = [echo, a.beforeToolCall("x", append("a")), b.beforeToolCall("x", middle), last]
  return turn({ plugins, script: echoing }, ({ requests }) => {
    expect(results(requests[1])).toMatchObject([result])
    expect(after).toMatchObject([{ ...result, durationMs: 0 }])
  })
})

it.effect("afterToolCall may replace a success, and not a failure, whose error it sees", () => {
  const error = new Error("Out of stock")
  const seen = []
  const plugin = a
    .tool(Echo, ({ text }) => (text === "x" ? text : Effect.fail(error)))
    .afterToolCall("x", (_, outcome) => (seen.push(outcome.error), ToolCall.replace("replaced")))
  return turn({ plugins: [plugin], script: [[echoing[0], call("echo", { text: "y" })], "ok"] }, ({ requests }) => {
    expect(results(requests[1]).map(({ content }) => content)).toEqual(["replaced", "Out of stock"])
    expect(seen).toEqual([undefined, error])
  })
})

it.effect("saveState: all run, though one fails", () => {
  const seen = []
  const plugins = [a.saveState("x", boom), b.saveState("x", ({ output }) => void seen.push(output))]
  const { run, provide } = world({ plugins })
  return Effect.gen(function* () {
    expect(yield* Effect.flip(run())).toMatchObject({ _tag: "StageError", stage: "SaveState", plugin: "a" })
    expect(seen).toEqual(["ok"])
  }).pipe(provide)
})

it.effect("renderOutbound joins all batches, and each outbound goes to every dispatchOutbound", () => {
  const sent = []
  const send = (plugin) => plugin.dispatchOutbound("send", ({ outbound }) => void sent.push(plugin.name + outbound.n))
  const plugins = [
    send(b.renderOutbound("x", () => [{ n: 2 }, { n: 3 }])),
    send(a.renderOutbound("x", () => ({ n: 1 }))),
    c.renderOutbound("x", () => {})
  ]
  return turn({ plugins }, ({ outbounds }) => {
    expect(outbounds).toEqual([{ n: 1 }, { n: 2 }, { n: 3 }])
    expect(sent).toEqual(["a1", "b1", "a2", "b2", "a3", "b3"])
  })
})

it.effect("an onError that fails is logged, and the others still run", () => {
  const seen = []
  const plugins = [a.onError("x", boom), b.buildPrompt("x", boom).onError("y", ({ stage }) => void seen.push(stage))]
  const { run, provide, logs } = world({ plugins })
  return Effect.gen(function* () {
    expect((yield* Effect.flip(run())).message).toBe('"x" of plugin "b", on BuildPrompt, failed: boom')
    expect([seen, logs]).toEqual([["BuildPrompt"], [expect.stringContaining("onError")]])
  }).pipe(provide)
})

const mark = (letter) => (input, next) => Effect.map(next(input), (prompt) => `${letter}(${prompt})`)

it.effect("middleware nests by priority, plugin and name, around a replacement", () =>
  turn(
    {
      plugins: [
        c.around(BuildPrompt, "z", mark("first"), { priority: -1 }).provide(
          BuildPrompt,
          Layer.succeed(BuildPrompt, () => Effect.succeed("own"))
        ),
        b.around(BuildPrompt, "a", mark("ba")),
        a.around(BuildPrompt, "z", mark("az")).around(BuildPrompt, "y", mark("ay"))
      ]
    },
    ({ prompt }) => expect(prompt).toBe("first(ay(az(ba(own))))")
  )
)

it.effect("a plugin's own stage can be wrapped by another", () => {
  class Greet extends Stage.make()("Greet", (name) => Effect.succeed(`Hello ${name}`)) {}
  const plugins = [a.buildPrompt("x", () => Greet.run("you")), b.around(Greet, "x", mark("b"))]
  return turn({ plugins }, ({ prompt }) => expect(prompt).toBe("b(Hello you)"))
})
