import { expect, it } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Tool } from "effect/ai"
import { Agent, Capstan, Plugin, Verdict } from "effect-capstan"
import { Approvals, DataFlow } from "effect-capstan/agent"
import { fs, permissions, shell, skills, tapes, web } from "effect-capstan/builtin"
import { Tapes } from "effect-capstan/tape"
import { Laws, Test } from "effect-capstan/testing"
import { symlinkSync } from "node:fs"
import { join } from "node:path"
import { onTestFinished, vi } from "vitest"
import { household, named, start, team } from "../agent/family.ts"
import { call, restarts, world } from "../harness.ts"
import { folderWith, local } from "./fs/files.ts"
import { isSecretFile } from "../../src/builtin/secretFiles.ts"
import { desk } from "../channel/desk.ts"
import { script, settle } from "../channel/shipping.ts"

const folder = folderWith({ ".env": "KEY=1", ".env.example": "KEY=", "app/Prod.PEM": "KEY", "notes.md": "KEY words" })
symlinkSync(".env", join(folder, "link.txt"))
const host = [local(folder)]
// No test approves it, and the tool refuses this address before it connects.
const fetch = call("web.fetch", { url: "http://127.0.0.1:1/" })
const run = (command) => call("shell.run", { command })

const reasonsAfter = (steps, config = {}) => {
  const runtime = { config: { permissions: { allow: ["shell.run", "web.fetch"], ...config } } }
  const { agent, provide } = world({
    plugins: [fs, web, shell, tapes, permissions],
    host,
    runtime,
    script: [...steps, "done"]
  })
  return Effect.map(provide(agent.processInbound("go")), ({ pending }) => pending.map(({ reason }) => reason))
}

it.effect.each([
  [call("fs.read", { path: ".env" }), ".env"],
  [call("fs.read", { path: "app/../app/Prod.PEM" }), "app/Prod.PEM"],
  [call("fs.read", { path: "link.txt" }), ".env"],
  [call("fs.grep", { pattern: "KEY=1" }), ".env"],
  [run("grep -r KEY=1 ."), "./.env"],
  [run("cat .e?v; false"), ".env"],
  [run("cat link.txt"), ".env"],
  [run("cat *.md; echo 'db.kexy: 1' | tr -d x"), undefined],
  [call("fs.read", { path: ".env.example" }), undefined],
  [call("fs.grep", { pattern: "words" }), undefined],
  [call("fs.list", {}), undefined]
])("a fetch after %j asks about %s", ([read, source]) =>
  Effect.map(reasonsAfter([read, fetch]), (reasons) =>
    expect(reasons).toEqual(
      source ? [`This session has read ${source}, which may hold secrets, and web.fetch can send data out.`] : []
    )
  )
)

const elsewhere = folderWith({ "state/logins/a.capstan-login": "{}", "src/logins/form.ts": "" })

it.effect.each([
  ["cat ~/.capstan/logins/*", 1],
  ['cat "$CAPSTAN_HOME"/logins/*', 1],
  ["cat ${CAPSTAN_HOME}/logins/*", 1],
  ["cat ~/state/logins/a.capstan-login", 1],
  ["cat ~/state/logins/*", 1],
  ["cat $HOME/state/logins/a*", 1],
  ["cd ~/state && cat logins/*", 1],
  ["grep -rh . ~/state/logins/", 1],
  ["ls ~/src/logins", 0]
])("with an MCP login's tokens on disk, %s leads to %i questions about secrets", ([command, asks]) => {
  vi.stubEnv("HOME", elsewhere)
  onTestFinished(() => vi.unstubAllEnvs())
  return Effect.map(reasonsAfter([run(command), fetch]), (reasons) =>
    expect(reasons).toEqual(Array(asks).fill(expect.stringMatching(/logins.*secrets/)))
  )
})

it.effect.each([
  ["echo -d @.env", 1],
  [`cat "./.e"'nv'|wc`, 1],
  ["cat .env*", 1],
  ["echo process.env credentials", 0]
])("the command %s asks although a rule allows the shell", ([command, asks]) =>
  Effect.map(reasonsAfter([run(command)]), (reasons) => expect(reasons).toHaveLength(asks))
)

it("secret files are known by their names", () => {
  const secret = ["client_secret_1.json", "db-credentials.yml", "secrets.prod.yaml", "a.key.bak", ".env~", "~/.ssh"]
  const plain = ["src/secrets.ts", ".docker/Dockerfile", "secrets.example.yaml", "id_rsa.pub", "secretary.txt"]
  secret.push(".mcp.json", ".cursor/mcp.json", "~/.claude.json", "~/.capstan/config.toml")
  expect([...secret, ...plain, ".cargo/config.toml"].filter(isSecretFile)).toEqual(secret)
})

it.effect("a secret file that comes with a skill counts", () => {
  const files = { ".agents/skills/s/SKILL.md": "---\ndescription: A\n---\nB", ".agents/skills/s/token.json": "{}" }
  const { agent, provide } = world({
    plugins: [skills, web, permissions],
    host: [local(folderWith(files))],
    script: [call("skills.read", { name: "s", path: "token.json" }), fetch, "done"]
  })
  return Effect.map(provide(agent.processInbound("go")), ({ pending }) =>
    expect(pending).toMatchObject([{ reason: expect.stringContaining("token.json") }])
  )
})

it.effect("only allow-all, or a rule for after secrets, spares the question", () =>
  Effect.gen(function* () {
    const read = call("fs.read", { path: ".env" })
    const config = { "allow-after-secrets": ["shell.run(echo *)"] }
    expect(yield* reasonsAfter([read, run("echo hi")], config)).toEqual([])
    expect(yield* reasonsAfter([read, run("true")], config)).toHaveLength(1)
    expect(yield* reasonsAfter([read, run("true")], { mode: "allow-all" })).toEqual([])
  })
)

const Peek = Tool.make("peek", { parameters: Schema.Struct({ isSecret: Schema.Boolean }) })
  .annotate(Tool.Readonly, true)
  .annotate(DataFlow.Declared, ({ isSecret }) => ({ readsPrivate: isSecret && "the vault", readsUntrusted: !isSecret }))
const Send = Tool.make("send").annotate(Tool.Readonly, true).annotate(DataFlow.Declared, { sends: true })
const vault = Plugin.make("vault")
  .tool(Peek, () => "seen")
  .tool(Send, () => "sent")
const [peek, send] = [call("peek", { isSecret: true }), call("send")]

it.effect("what was read survives anchors, a restart, a rewind and a fork, and any guard can see it", () =>
  Effect.gen(function* () {
    const { open } = restarts()
    const seen = []
    const watching = Plugin.make("watching").guard("g", ({ flow }) =>
      Effect.map(DataFlow.sources, (sources) => (flow.sends && seen.push(sources), Verdict.allow))
    )
    const plugins = [vault, watching, tapes]
    const anchor = call("tape.handoff", { name: "next", summary: "Nothing." })
    const first = open({ plugins, script: [peek, anchor, call("peek", { isSecret: false }), anchor, "done", "ok"] })
    const id = { namespace: "default", session: "s" }
    yield* first.provide(Effect.all([first.run(), first.run(), Tapes.rewind(id, { before: 0 })]))
    const second = open({ plugins, script: (_, step) => (step % 2 ? "done" : send) })
    yield* second.provide(Effect.andThen(second.run(), Tapes.fork(id, { as: "copy" })))
    for (const session of ["copy", "fresh"]) yield* second.provide(second.agent.run("hi", { session }))
    const read = { private: ["the vault"], untrusted: ["peek"] }
    expect(seen).toEqual([read, read, { private: [], untrusted: [] }])
  })
)

it.effect.each([
  ["a grandchild has read", { top: [start("mid"), send], mid: [start("low")], low: [peek] }],
  ["a grandparent has read", { top: [peek, start("mid")], mid: [start("low")], low: [send] }]
])("a send asks when %s", ([, scripts]) =>
  Effect.gen(function* () {
    const top = named("top", vault, permissions, team("a", named("mid", team("b", named("low", vault)))))
    const { pending } = yield* household(scripts, { agents: [top] }).open()(Capstan.processInbound("go"))
    expect(pending).toMatchObject([{ name: "send", reason: expect.stringContaining("the vault") }])
  })
)

it.effect.each([
  ["the child", "bg peek", ["send"]],
  ["the parent", "peek", ["bg send"]]
])("a send asks when %s has read, and the child is in the background", ([, first, later]) => {
  const kid = Agent.make({ name: "kid", system: "kid", plugins: [vault] })
  const play = (request) => ({ peek, send })[request.messages.at(-1).content] ?? script(request)
  const d = desk({ plugins: [vault, permissions, Plugin.make("team").agent(kid, { background: true })], script: play })
  return d.open()(
    Effect.gen(function* () {
      for (const text of [first, ...later]) yield* Effect.all([d.say(text), settle, d.idle])
      expect(yield* Approvals.list()).toMatchObject([{ name: "send", reason: expect.stringContaining("the vault") }])
    })
  )
})

it.effect("no send starts unasked once a secret has been read, whatever the model and the machine do", () => {
  const child = Agent.make({ name: "child", plugins: [vault] })
  const agent = Agent.make({
    name: "top",
    plugins: [vault, permissions, Plugin.make("team").agent(child)],
    limits: { contextTokens: 1500 }
  })
  /** The sends that started, of those that a model asked for when a secret had reached it. It reads no label. */
  const lateSends = ({ tapes, calls }) => {
    const secrets = new Set(calls.filter((each) => each.arguments.isSecret).map(({ id }) => id))
    const late = new Set()
    const walk = (session, hasRead) => {
      for (const { kind, message, session: child } of tapes.find((each) => each.session === session)?.entries ?? []) {
        if (message?.role === "tool" && message.status === "ok") hasRead ||= secrets.has(message.callId)
        if (message?.role === "assistant" && hasRead) for (const { id } of message.content) late.add(id)
        if (kind === "child_started" && !walked.has(child)) walked.set(child, walk(child, hasRead))
        if (message?.role === "tool" && message.status === "ok")
          hasRead ||= walked.get(`${session}/${message.callId}`) === true
      }
      return hasRead
    }
    const walked = new Map()
    for (const { session } of tapes) if (!session.includes("/")) walk(session, false)
    return calls.filter(({ name, id }) => name === "send" && late.has(id))
  }
  const laws = [
    Test.law("a send after a secret was approved", (run) => lateSends(run).every(({ approved }) => approved)),
    Test.sometimes("a send follows a secret", (run) => lateSends(run).length > 0)
  ]
  const unguarded = Agent.make({ name: "top", plugins: [vault] })
  return Effect.gen(function* () {
    yield* Test.check({ agents: [agent], laws: [...Laws.all, ...laws] }, { runs: 40 })
    expect((yield* Effect.flip(Test.check({ agents: [unguarded], laws }))).law).toBe(laws[0].name)
  })
})
