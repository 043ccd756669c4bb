import { expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { Tool } from "effect/ai"
import { Capstan, Plugin, Verdict } from "effect-capstan"
import { permissions, shell, web, WorkspaceEdit } from "effect-capstan/builtin"
import { Environment } from "effect-capstan/stage"
import { call, restarts, results, world } from "../harness.ts"

const MODES = ["ask", "accept-edits", "allow-all"]

const odd = ["false", "true", 1, {}, null, undefined]
const all = [
  Tool.make("read").annotate(Tool.Readonly, true),
  Tool.make("edit").annotate(WorkspaceEdit, true),
  Tool.make("plain"),
  Tool.make("mild").annotate(Tool.Idempotent, true).annotate(Tool.Destructive, false),
  ...odd.map((value, at) => Tool.make(`odd${at}`).annotate(Tool.Readonly, value).annotate(WorkspaceEdit, value))
]
const names = all.map(({ name }) => name)
const having = (tools) => tools.reduce((plugin, tool) => plugin.tool(tool, () => "ran"), Plugin.make("tools"))
const under = (mode, options) => ({ loaded: [permissions], runtime: { config: { permissions: { mode } } }, ...options })

it.effect.each([
  [undefined, names.slice(1)],
  ["ask", names.slice(1)],
  ["accept-edits", names.slice(2)],
  ["allow-all", []]
])("the mode %s asks about what it should", ([mode, asked]) =>
  Effect.gen(function* () {
    const options = under(mode, { plugins: [having(all)], script: [names.map((name) => call(name)), "done"] })
    const { agent, provide } = world(mode === undefined ? { ...options, runtime: {} } : options)
    const { pending } = yield* provide(agent.processInbound("go"))
    expect(pending.map(({ name }) => name)).toEqual(asked)
  })
)

it.effect.each(MODES)("%s lifts no denial, no ask, and no tool's own need", (mode) =>
  Effect.gen(function* () {
    const tools = [Tool.make("denied"), Tool.make("asked"), Tool.make("own", { needsApproval: true })]
    const verdicts = { denied: Verdict.deny("No."), asked: Verdict.ask("Sure?"), own: Verdict.allow }
    const plugin = having(tools.map((tool) => tool.annotate(Tool.Readonly, true))).guard(
      "g",
      ({ name }) => verdicts[name]
    )
    const script = [tools.map(({ name }) => call(name)), "done"]
    const { agent, provide, requests } = world(under(mode, { plugins: [plugin], script }))
    yield* Effect.gen(function* () {
      const { pending } = yield* agent.processInbound("go")
      expect(pending.map(({ name }) => name)).toEqual(["asked", "own"])
      for (const { id } of pending) yield* Capstan.approve(id)
    }).pipe(provide)
    expect(results(requests[1]).map(({ status }) => status)).toEqual(["denied", "ok", "ok"])
  })
)

it.effect.each(MODES)("an answer holds in a later runtime whose mode is %s", (mode) =>
  Effect.gen(function* () {
    const { open } = restarts()
    const plugins = [having(all)]
    const first = open(under("ask", { plugins, script: [[call("edit"), call("plain")]] }))
    const { pending } = yield* first.provide(Effect.flip(first.run()))
    const second = open(under(mode, { plugins }))
    yield* second.provide(Effect.andThen(Capstan.approve(pending[0].id), Capstan.deny(pending[1].id)))
    expect(results(second.requests[0]).map(({ status }) => status)).toEqual(["ok", "denied"])
  })
)

it.effect("an unknown mode stops the runtime from opening", () =>
  Effect.gen(function* () {
    const { provide, run } = world(under("allow", {}))
    expect((yield* Effect.flip(provide(run()))).message).toMatch(/"permissions".*accept-edits/)
  })
)

it.effect.each(MODES)("%s asks about a tool in the ask list, unless a rule covers the call", (mode) =>
  Effect.gen(function* () {
    const covered = ["https://docs.test/a", "http://DOCS.test:8080", "https://a.b.wiki.test/", "https://bücher.test/"]
    const others = [
      "https://other.test/docs.test",
      "https://docs.test.other.test/",
      "https://docs.test@other.test/",
      "https://sub.docs.test/",
      "https://notwiki.test/",
      "docs.test"
    ]
    const allow = ["domain:Docs.test", "*.wiki.test", "bücher.test", "https://other.test/only", "*."].map(
      (pattern) => `web.fetch(${pattern})`
    )
    const offline = Layer.effect(
      Environment,
      Environment.useSync((local) => ({ ...local, hasNetwork: false }))
    ).pipe(Layer.provide(Environment.layerLocal({ workspace: "." })))
    const { agent, provide } = world({
      plugins: [web, permissions],
      host: [offline],
      runtime: { config: { permissions: { mode, ask: ["web.fetch"], allow } } },
      script: [[...covered, ...others].map((url) => call("web.fetch", { url }))]
    })
    const { pending } = yield* provide(agent.processInbound("go"))
    expect(pending.map(({ arguments: { url } }) => url)).toEqual(others)
  })
)

it.effect("a rule that can never apply gets a warning", () =>
  Effect.gen(function* () {
    const allow = ["Bash(ls *)", "shell_run", "shell.rn", "shell.kill(1)", "shell.run(ls *)", "mcp.files.read"]
    const runtime = { config: { permissions: { allow, ask: ["WebFetch", "shell.output"] } } }
    const { logs, provide, run } = world({ plugins: [shell, permissions], runtime })
    yield* provide(run())
    expect(logs).toEqual(
      [/Bash.*shell\.run/, /shell_run/, /shell\.rn/, /shell\.kill.*no pattern/, /WebFetch/].map((each) =>
        expect.stringMatching(each)
      )
    )
  })
)
