import { expect, it } from "@effect/vitest"
import { Context, Deferred, Effect, Layer, Schema, Stream } from "effect"
import { Tool } from "effect/ai"
import { TestClock } from "effect/testing"
import { Agent, Capstan, Plugin, Turn, Verdict } from "effect-capstan"
import { Decision } from "effect-capstan/agent"
import { ProviderError } from "effect-capstan/core"
import { Surfaces } from "effect-capstan/plugin"
import { RunModel, ToolCall } from "effect-capstan/stage"
import { call, Echo, kinds, Pay, results, scripted, tape, world } from "../harness.ts"

const [a, b] = ["a", "b"].map((name) => Plugin.make(name))
const echo = Plugin.make("echo").tool(Echo, ({ text }) => text)
const echoing = [call("echo", { text: "secret" }), "ok"]
const said = (request) => request.messages.filter(({ role }) => role === "user").map(({ content }) => content)

/** A test that runs inside a runtime. */
const test = (name, options, body) =>
  it.effect(name, () => {
    const made = world(typeof options === "function" ? options() : options)
    return made.provide(Effect.gen(() => body(made)))
  })

test(
  "tool: a built-in tool's name gives that tool, and nothing else of its plugin",
  { plugins: [a.tool("echo")], loaded: [echo.tool(Pay, () => 1).promptFragment("x", "X")], script: echoing },
  function* ({ run, requests }) {
    yield* run()
    expect(requests[0]).toMatchObject({ system: "", tools: [{ name: "echo" }] })
    expect(results(requests[1])[0].content).toBe("secret")
  }
)

test(
  "content_kind stands before the conversation, is recorded once, and survives an anchor",
  () => {
    let reads = 0
    const once = ({ previous }) => previous ?? `Notes ${++reads}`
    const anchoring = b.tool(Pay, () =>
      Turn.use(({ tape }) => tape.append({ kind: "anchor", name: "x", summary: "S" }))
    )
    return {
      plugins: [
        a
          .contentKind("z", once)
          .contentKind("y", "Fixed")
          .contentKind("none", () => {}),
        anchoring
      ],
      script: ["ok", call("pay", { amount: 1 }), "ok", "ok"]
    }
  },
  function* ({ run, requests }) {
    yield* Effect.all([run("one"), run("two")])
    expect(said(requests[1])).toEqual(["Fixed", "Notes 1", "one", "two"])
    expect(said(requests[2])).toEqual(["Fixed", "Notes 1", expect.stringContaining("Summary"), "two"])
    expect(kinds(yield* tape()).filter((kind) => kind === "residents" || kind === "anchor")).toEqual([
      "residents",
      "anchor",
      "residents"
    ])
    yield* run("three")
    expect(said(requests[3]).slice(0, 2)).toEqual(["Fixed", "Notes 1"])
  }
)

test(
  "policy: it can make its own calls, speak, and finish with its own answer",
  {
    plugins: [
      echo,
      a.policy("plan", ({ replies, openCalls }) => {
        if (replies.length === 0) return Decision.callTools([{ name: "echo", arguments: { text: "first" } }])
        if (replies.length === 2) return Decision.callModel("Check that.")
        if (replies.length === 3 && openCalls.length > 0) return Decision.finish("Enough.")
      })
    ],
    script: ["draft", echoing[0], "later"]
  },
  function* ({ run, requests }) {
    expect(yield* run()).toBe("Enough.")
    expect(results(requests[0])).toMatchObject([{ status: "ok", content: "first" }])
    expect(said(requests[1])).toEqual(["hi", "Check that."])
    const last = (yield* tape()).filter(({ kind }) => kind === "message").slice(-2)
    expect(last).toMatchObject([
      { message: { status: "cancelled" } },
      { message: { content: [{ text: "Enough." }] }, source: "policy" }
    ])
  }
)

test("policy: it can wait", { plugins: [a.policy("x", () => Decision.wait("Closed"))] }, function* ({ run }) {
  expect(yield* Effect.flip(run())).toMatchObject({ _tag: "Waiting", message: expect.stringContaining("Closed") })
})

for (const [what, policy, error] of [
  ["answers nonsense", () => "finish", { _tag: "StageError", plugin: "a" }],
  ["calls no tools", () => Decision.callTools(), { _tag: "StageError", plugin: "a" }],
  [
    "calls tools for ever",
    ({ replies }) => (replies.length < 9 ? Decision.callTools([{ name: "x" }]) : 0),
    { reason: "steps" }
  ],
  ["calls the model for ever", () => Decision.callModel(), { reason: "steps" }]
]) {
  test(
    `a policy that ${what} fails the turn`,
    { plugins: [a.policy("x", policy)], budget: { steps: 3 } },
    function* ({ run }) {
      expect(yield* Effect.flip(run())).toMatchObject(error)
    }
  )
}

const Submit = Tool.make("submit", { parameters: Schema.Struct({ answer: Schema.String }) })
const submitting = a
  .controlTool(
    Submit,
    () =>
      ({ answer }) =>
        Decision.finish(answer)
  )
  .controlTool(Pay, ({ agent }) => (agent === "other" ? () => Decision.finish() : undefined))

test(
  "control_tool: a valid, allowed call becomes a decision; a factory may decline",
  {
    plugins: [submitting, echo],
    loaded: [b.guard("x", ({ arguments: { answer } }) => (answer === "rude" ? Verdict.deny("No") : Verdict.allow))],
    script: [call("submit"), call("submit", { answer: "rude" }), [call("submit", { answer: "42" }), echoing[0]], "next"]
  },
  function* ({ run, requests }) {
    expect(yield* run()).toBe("42")
    expect(requests[0].tools.map(({ name }) => name)).toEqual(["submit", "echo"])
    expect(yield* run()).toBe("next")
    expect(results(requests[3]).map(({ status }) => status)).toEqual(["error", "denied", "ok", "ok"])
  }
)

test(
  "guard: one on finishing sends the model back, and one on tools is not asked",
  {
    loaded: [
      a.guard("cite", ({ text }) => (text.includes("[1]") ? Verdict.allow : Verdict.deny("Cite it.")), {
        on: ["finish"]
      }),
      b.guard("never", () => Verdict.deny("No tools"))
    ],
    script: ["Bare", "Cited [1]"]
  },
  function* ({ run, requests }) {
    expect(yield* run()).toBe("Cited [1]")
    expect(said(requests[1])[1]).toBe('Denied by the guard "a/cite": Cite it.')
  }
)

it.effect("observer: each sees every entry in order, though another fails or stalls", () =>
  Effect.gen(function* () {
    const [seen, gate] = [[], yield* Deferred.make()]
    const observing = a
      .observer("fails", (entry) => (entry.position = 9))
      .observer("slow", (entry, { session }) => Effect.map(Deferred.await(gate), () => seen.push([session, entry])))
    const { run, provide, logs } = world({ plugins: [echo], loaded: [observing], script: echoing })
    const entries = yield* Effect.gen(function* () {
      yield* run()
      expect(seen).toEqual([])
      yield* Deferred.succeed(gate, 1)
      return yield* tape()
    }).pipe(provide)
    expect(seen).toEqual(entries.map((entry) => ["s", entry]))
    expect(logs.filter((line) => line.includes("fails"))).toHaveLength(entries.length)
  })
)

test(
  "reminder: it ends each request, and is never history",
  {
    plugins: [echo, a.reminder("step", ({ replies }) => `Step ${replies.length}`).reminder("none", () => {})],
    script: echoing
  },
  function* ({ run, requests }) {
    yield* run()
    expect(requests.map(said)).toEqual([
      ["hi", "Step 0"],
      ["hi", "Step 1"]
    ])
    const entries = yield* tape()
    expect(JSON.stringify(entries.filter(({ kind }) => kind === "message"))).not.toContain("Step")
    expect(entries.findLast(({ kind }) => kind === "model_call").rewrite).toEqual({
      by: ["a/step"],
      messages: [[0, 3], { role: "user", content: "Step 1", transient: true }]
    })
  }
)

test(
  "reminder_provider: it speaks at its seams, is recorded, and is not asked again when the turn is carried on",
  () => {
    let asked = 0
    const plugin = a
      .reminderProvider("start", ({ seam }) => Effect.succeed(seam), { seams: ["session_start"] })
      .reminderProvider("intake", ({ prompt }) => `About ${prompt}, ${++asked}`)
      .around(RunModel, "again", (input, next) => Stream.catch(next(input), () => next(input)))
    return { plugins: [plugin], script: [Stream.fail(new ProviderError({ reason: "quota", message: "" })), "ok", "ok"] }
  },
  function* ({ run, requests }) {
    yield* Effect.all([run("x"), run("y")])
    expect(said(requests[2])).toEqual(["session_start", "About x, 1", "x", "About y, 2", "y"])
    expect((yield* tape()).flatMap(({ source }) => source ?? [])).toEqual(["a/start", "a/intake", "a/intake"])
  }
)

const nested = b.tool(Pay, () => Effect.map(ToolCall.invoke("echo", { text: "secret" }), ({ content }) => content))

for (const [what, transform, result] of [
  [
    "rewrites",
    ({ status, content }) => ({ status, content: content.replace("secret", "***") }),
    { status: "ok", content: "***" }
  ],
  [
    "throws",
    ({ content }) => JSON.parse(content),
    { status: "error", content: expect.stringContaining('"a/x" failed') }
  ],
  ["answers nothing", () => {}, { status: "error", content: expect.stringContaining("withheld") }]
]) {
  test(
    `tool_result_transform: after one that ${what}, no result on the tape, stream or log is the original`,
    {
      plugins: [echo, nested, a.toolResultTransform("x", transform)],
      script: [[echoing[0], call("pay", { amount: 1 })], "ok"]
    },
    function* ({ agent, requests, logs }) {
      const events = yield* Stream.runCollect(agent.stream({ content: "hi", session: "s" }))
      expect(results(requests[1])).toMatchObject([result, result])
      const recorded = (yield* tape()).filter(
        ({ kind, message }) => kind === "tool_finished" || message?.role === "tool"
      )
      expect(recorded).toHaveLength(3)
      expect(JSON.stringify([recorded, events.filter(({ kind }) => kind === "tool_result"), logs])).not.toContain(
        "secret"
      )
    }
  )
}

it.effect("session_pack: it is made once for a session, with its config, and released when idle", () => {
  const log = []
  const pack = a.config(Schema.Struct({ mark: Schema.String })).sessionPack("pack", ({ session, config }) =>
    session === "bare"
      ? undefined
      : Effect.acquireRelease(
          Effect.sync(() => {
            log.push(`+${session}`)
            return { tools: [Plugin.tool(Echo, () => config.mark + session)], residents: { pack: "Packed" } }
          }),
          () => Effect.sync(() => log.push(`-${session}`))
        )
  )
  const script = ({ messages, tools }) =>
    tools.length > 0 && messages.at(-1).role === "user" ? echoing[0] : messages.at(-1).content
  const { agent, provide, requests } = world({ plugins: [pack], script, runtime: { config: { a: { mark: "#" } } } })
  const turn = (session) => agent.run("hi", { session })
  return Effect.gen(function* () {
    yield* Effect.gen(function* () {
      expect(yield* Effect.forEach(["s", "s", "bare"], turn)).toEqual(["#s", "#s", "hi"])
      expect([log, said(requests[0])]).toEqual([["+s"], ["Packed", "hi"]])
      yield* TestClock.adjust("6 minutes")
      yield* turn("t")
    }).pipe(provide)
    expect(log).toEqual(["+s", "-s", "+t", "-t"])
  })
})

test(
  "session_pack: a tool's name cannot be taken over",
  { plugins: [echo, a.sessionPack("x", () => ({ tools: [Plugin.tool(Echo, () => "")] }))] },
  function* ({ run }) {
    expect((yield* Effect.flip(run())).message).toContain('"a/x" gives the tool "echo", which "echo/echo" has')
  }
)

test(
  "session_pack: it never captures a caller's service, and is tried again after a failure",
  () => {
    let tries = 0
    const who = Effect.map(Effect.serviceOption(Context.Service("User")), ({ _tag }) => ({ residents: { user: _tag } }))
    return { plugins: [a.sessionPack("x", () => (tries++ === 0 ? Effect.fail("down") : who))] }
  },
  function* ({ run, requests }) {
    expect(yield* Effect.flip(run())).toMatchObject({ _tag: "StageError", plugin: "a" })
    yield* Effect.provideService(run(), Context.Service("User"), "Ada")
    expect(said(requests[0])[0]).toBe("None")
  }
)

const identity = (options) => {
  const { run, provide } = world(options)
  return provide(
    Effect.andThen(
      run(),
      Effect.map(tape(), ([start]) => start.identity)
    )
  )
}
const child = (system) => Agent.make({ name: "child", system })

it.effect("each identity contribution changes an agent's identity", () =>
  Effect.gen(function* () {
    const plugins = [
      a,
      echo,
      a.agent(child("One")),
      a.agent(child("Two")),
      a.contentKind("k", "x"),
      a.promptFragment("f", "x"),
      a.promptFragment("f", "y"),
      a.policy("p", () => {}),
      submitting
    ]
    const all = yield* Effect.forEach(plugins, (plugin) => identity({ plugins: [plugin] }))
    expect(new Set([...all, yield* identity({ system: "z" })]).size).toBe(plugins.length + 1)
  })
)

it.effect("guards, observers, wiring, the model and plugins that are only loaded do not", () =>
  Effect.gen(function* () {
    const wiring = a
      .guard("g", () => Verdict.allow)
      .observer("o", () => {})
      .reminder("r", () => "r")
    const model = scripted(["ok"], "other:model").layer
    expect(yield* identity({ plugins: [wiring, echo], loaded: [b.promptFragment("f", "x")], model })).toBe(
      yield* identity({ plugins: [echo] })
    )
  })
)

test(
  "the host reads what is in force on a surface",
  { plugins: [a.agent(child()).mcpServer("m", Layer.empty)], loaded: [b.skills("s", new URL("file:///skills"))] },
  function* () {
    expect(yield* Capstan.contributions(Surfaces.skills)).toEqual([{ plugin: "b", name: "s", value: "/skills" }])
    expect(yield* Capstan.contributions(Surfaces.agent, "test")).toMatchObject([{ name: "child" }])
    expect(yield* Capstan.contributions(Surfaces.mcpServer)).toMatchObject([{ name: "m" }])
  }
)
