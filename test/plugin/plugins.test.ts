import { expect, it } from "@effect/vitest"
import { Context, Deferred, Effect, Fiber, Layer, Logger } from "effect"
import { Tool } from "effect/ai"
import { Agent, Capstan, Plugin } from "effect-capstan"
import { BuildPrompt } from "effect-capstan/stage"
import { MemoryTapeStore, TapeStore } from "effect-capstan/tape"
import { call, Echo, results, scripted, tape, world } from "../harness.ts"

const [a, b, c] = ["a", "b", "c"].map((name) => Plugin.make(name))
const Name = Context.Service("Name")
const named = (name) => Layer.succeed(Name, name)
const startUp = (options) => Effect.flip(world(options).provide(Effect.void))
const promptOf = (options) => {
  const { provide } = world(options)
  return provide(Effect.map(Capstan.processInbound("hi"), ({ prompt }) => prompt))
}
const tracked = (log, name, value) =>
  Effect.acquireRelease(
    Effect.sync(() => (log.push(`+${name}`), value)),
    () => Effect.sync(() => log.push(`-${name}`))
  )

it.effect("one error lists every collision, before any Layer is built", () =>
  Effect.gen(function* () {
    const log = []
    const clashing = (plugin, tool) =>
      plugin
        .provide(Name, Layer.effect(Name, tracked(log, "name")))
        .promptFragment("tone", "x")
        .tool(Tool.make(tool), () => 1)
    const error = yield* startUp({ plugins: [clashing(b, "fs_read"), clashing(a, "fs.read")] })
    expect(error).toMatchObject({ _tag: "PluginError", plugins: ["a", "b"] })
    for (const claim of ['service "Name"', 'prompt fragment "tone"', 'tool name "fs_read"'])
      expect(error.message).toContain(claim)
    expect(log).toEqual([])
  })
)

const store = (plugin) => plugin.provide(TapeStore, MemoryTapeStore.layer)

it.effect.each([
  ["two plugins of one name", { plugins: [a, Plugin.make("a")] }, '2 different plugins are named "a" (in code).'],
  ["a tool in place of a plugin", { plugins: [Echo] }, 'has the tool "echo" among its plugins'],
  [
    "two tools of one name",
    { plugins: [a, b].map((each) => each.tool(Echo, () => "")) },
    'set this option of Capstan.layer: disabled = ["b/tool/echo"]'
  ],
  ["an unknown name", { plugins: ["nope"], loaded: [a] }, '"nope", which is not loaded'],
  ["a fractional priority", { plugins: [a.promptFragment("x", "x", { priority: 0.5 })] }, "not a whole number"],
  ["a wrong kind of value", { plugins: [a.guard("x", "allow")] }, "must be a function"],
  [
    "two replacements",
    { plugins: [a, b].map((each) => each.provide(BuildPrompt, BuildPrompt.layer)) },
    'stage "BuildPrompt"'
  ],
  ["two stores", { loaded: [store(a), store(b)] }, "TapeStore"],
  [
    "a store from the host and one from a plugin",
    { loaded: [store(a)], host: [MemoryTapeStore.layer] },
    "and the host both"
  ],
  ["a missing service", { loaded: [a.requires(Name).lifespan("x", Effect.void)] }, 'requires the service "Name"'],
  ["a key that the Layer lacks", { loaded: [Plugin.fromLayer("a", [Name], Layer.empty)] }, "does not provide"],
  [
    "a Layer that fails",
    { loaded: [a.provide(Name, Layer.effect(Name, Effect.fail("offline")))] },
    'Plugin "a" could not start'
  ],
  ["a cycle", { loaded: [store(a).requires(Name), b.provide(Name, named("b")).requires(TapeStore)] }, "a -> b -> a"]
])("%s is a start-up error", ([, options, message]) =>
  Effect.map(startUp(options), (error) =>
    expect(error).toMatchObject({ _tag: "PluginError", message: expect.stringContaining(message) })
  )
)

it.effect("a plugin is built after the one that it requires, and only declared keys leave", () => {
  const [Greeting, Secret] = ["Greeting", "Secret"].map((key) => Context.Service(key))
  const user = a.requires(Name).provide(
    Greeting,
    Layer.effect(
      Greeting,
      Name.useSync((name) => `Hi ${name}`)
    )
  )
  const provider = Plugin.fromLayer("b", [Name], Layer.merge(named("Ada"), Layer.succeed(Secret, 1)))
  return Effect.gen(function* () {
    expect(yield* Greeting).toBe("Hi Ada")
    expect((yield* Effect.serviceOption(Secret))._tag).toBe("None")
  }).pipe(world({ loaded: [user, provider] }).provide)
})

it.effect("a private service shadows nobody else's, on either side of next", () =>
  Effect.gen(function* () {
    const sign = (plugin) =>
      plugin.around(BuildPrompt, "x", (input, next) =>
        Effect.flatMap(next(input), (prompt) => Name.useSync((name) => `${name} ${prompt}`))
      )
    const plugins = [sign(a.use(named("a"))), sign(b), sign(c.use(named("c")))]
    expect(yield* promptOf({ plugins, host: [named("host")] })).toBe("a host c hi")
  })
)

it.effect("a per-turn service comes from each caller, and never from start-up", () => {
  const plugin = a.perTurn(Name).tool(Echo, () => Name)
  const script = ({ messages }) =>
    messages.at(-1).role === "user" ? call("echo", { text: "" }) : messages.at(-1).content
  const { agent, provide } = world({ plugins: [plugin], script, host: [named("start-up")] })
  return Effect.gen(function* () {
    const answers = ["Ada", "Bob"].map((name) => Effect.provideService(agent.run("hi"), Name, name))
    expect(yield* Effect.all(answers, { concurrency: 2 })).toEqual(["Ada", "Bob"])
    expect((yield* Effect.flip(agent.run("hi"))).message).toContain('takes the service "Name" from each turn')
  }).pipe(provide)
})

it.effect("a tool's dependency that no plugin provides is never captured at start-up", () => {
  const Who = Tool.make("who", { dependencies: [Name] })
  const { run, provide, requests } = world({
    plugins: [a.tool(Who, () => Name)],
    script: [call("who"), "ok"],
    host: [named("start-up")]
  })
  return Effect.gen(function* () {
    yield* Effect.provideService(run(), Name, "Ada")
    expect(results(requests[1])[0].content).toBe("Ada")
  }).pipe(provide)
})

it.effect("each agent has its own plugins, replacements and model; an inbound goes to the first", () => {
  const replacing = (plugin) =>
    plugin.promptFragment(plugin.name, plugin.name).provide(
      BuildPrompt,
      Layer.succeed(BuildPrompt, () => Effect.succeed(plugin.name))
    )
  const says = (who) => scripted(({ system, messages }) => `${who} ${system} ${messages.at(-1).content}`).layer
  const agents = [
    Agent.make({ name: "one", plugins: ["a"] }),
    Agent.make({ name: "two", plugins: [replacing(b)], model: says("own") })
  ]
  return Effect.gen(function* () {
    expect((yield* Capstan.processInbound("hi")).output).toBe("shared a a")
    expect((yield* Capstan.processInbound("hi", { agent: "two" })).output).toBe("own b b")
  }).pipe(Effect.provide(Layer.provide(Capstan.layer({ agents, plugins: [replacing(a)] }), says("shared"))))
})

it.effect("with no agents, every plugin is activated", () => {
  const layer = Capstan.layer({ plugins: [a.promptFragment("x", "X")] })
  return Effect.map(Capstan.processInbound("hi"), ({ output }) => expect(output).toBe("X")).pipe(
    Effect.provide(Layer.provide(layer, scripted(({ system }) => system).layer))
  )
})

it.effect("with no agents, an error says where the default agent came from", () =>
  Effect.gen(function* () {
    const failure = (layer) => Effect.flip(Effect.provide(Agent.make({ name: "desk" }).run("hi"), layer))
    const empty = Capstan.layer({ agents: [] })
    expect((yield* failure(empty)).message).toMatch(/^Capstan.layer was given no agents/)
    expect((yield* failure(Layer.provide(empty, scripted(["Hi"]).layer))).message).toMatch(/"desk" .* it is given none/)
  })
)

it.effect("an option that does not exist gets a warning, and the agent still runs", () =>
  Effect.gen(function* () {
    const logs = []
    const logger = Logger.layer([Logger.make(({ message }) => void logs.push(...message))])
    const desk = Agent.make({ name: "desk", tools: [Echo], sytem: "x", limits: { steps: 3 }, retry: { atempts: 1 } })
    const sound = Agent.make({ ...Agent.make({ name: "sound" }), limits: { contextTokens: 9_000, attachmentTurns: 1 } })
    const layer = Capstan.layer({ agents: [desk, sound], plugin: [], strict: true })
    expect(yield* Effect.provide(desk.run("hi"), Layer.provide(layer, [scripted(["Hi"]).layer, logger]))).toBe("Hi")
    expect(logs).toEqual(
      [
        /^Capstan.layer has no option "plugin".* "plugins"\?$/,
        /^Agent "desk" has no option "tools".* in a plugin/,
        /"sytem".* "system"\?$/,
        /"limits" of agent "desk" has no option "steps".* repeats/,
        /"atempts".* "attempts"\?$/
      ].map((each) => expect.stringMatching(each))
    )
  })
)

it.effect("a contribution that no agent activates gets a warning, and its Layers are not built", () => {
  const log = []
  const idle = a.use(Layer.effectDiscard(tracked(log, "idle"))).promptFragment("tone", "X")
  const { run, provide, logs, requests } = world({ loaded: [idle] })
  return Effect.map(provide(run()), () => {
    expect([log, requests[0].system]).toEqual([[], ""])
    expect(logs).toEqual([expect.stringContaining("No agent activates plugin")])
  })
})

it.effect.each(["success", "failure", "interruption", "a failed start"])(
  "resources are acquired once, and released in reverse after %s",
  (ending) =>
    Effect.gen(function* () {
      const log = []
      const worked = yield* Deferred.make()
      const own = Layer.effect(
        TapeStore,
        Effect.flatMap(MemoryTapeStore.make, (made) => tracked(log, "store", made))
      )
      const { run, provide } = world({
        loaded: [
          c.lifespan("x", ending === "a failed start" ? Effect.fail("no") : Effect.void),
          b.lifespan("x", tracked(log, "b")),
          a.lifespan("x", tracked(log, "a")),
          Plugin.fromLayer("store", [TapeStore], own)
        ]
      })
      const end = { failure: Effect.fail("no"), interruption: Effect.never }[ending] ?? Effect.void
      const fiber = yield* Effect.forkChild(provide(Effect.all([run(), run(), Deferred.succeed(worked, 1), end])))
      if (ending === "interruption") yield* Effect.andThen(Deferred.await(worked), Fiber.interrupt(fiber))
      yield* Fiber.await(fiber)
      expect(log).toEqual(["+store", "+a", "+b", "-b", "-a", "-store"])
    })
)

it.effect("the store takes middleware, around its acquisition and its operations", () => {
  const log = []
  const metering = (plugin) =>
    plugin.aroundStore("meter", (acquire) =>
      Effect.map(Effect.andThen(tracked(log, plugin.name), acquire), (inner) => ({
        ...inner,
        append: (...args) => (log.push(plugin.name), inner.append(...args))
      }))
    )
  const { run, provide } = world({ loaded: [metering(b), metering(a)] })
  return Effect.gen(function* () {
    expect(yield* provide(Effect.andThen(run(), tape()))).toHaveLength(6)
    expect(log.join(" ")).toMatch(/^\+a \+b( a b)+ -b -a$/)
  })
})
