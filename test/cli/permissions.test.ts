import { expect, it } from "@effect/vitest"
import { Context, Effect, FileSystem, Layer } from "effect"
import { Agent, Plugin, Verdict } from "effect-capstan"
import { Approver } from "effect-capstan/agent"
import { permissions, shell } from "effect-capstan/builtin"
import { ToolHandler } from "effect-capstan/stage"
import { TapeStore } from "effect-capstan/tape"
import { existsSync, readFileSync, realpathSync, rmSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { onTestFinished, vi } from "vitest"
import { fsAsking } from "../../src/builtin/fs/plugin.ts"
import { readConfigFile } from "../../src/cli/config/configFile.ts"
import { permissionsCommand } from "../../src/cli/permissions/command.ts"
import { personalServices } from "../../src/cli/permissions/host.ts"
import { Rules } from "../../src/cli/permissions/Rules.ts"
import { holdingOutput } from "../../src/cli/terminal.ts"
import { askThrough } from "../../src/cli/turn/showTurn.ts"
import { machine } from "../../src/stage/machine.ts"
import { folderWith, local } from "../builtin/fs/files.ts"
import { call, Pay, restarts, results } from "../harness.ts"

const tools = Plugin.make("tools")
  .tool(Pay, () => "paid")
  .around(ToolHandler, "dry", (given, next) =>
    given.name === "shell.run" ? Effect.succeed({ status: "ok", content: "ran" }) : next(given)
  )

const sh = (command, more = {}) => call("shell.run", { command, ...more })

/** A home, a workspace and a store. Each `turn` is a new process, whose person gives `answer` to every question. */
const person = (files = {}) => {
  const folder = realpathSync(folderWith({ "work/a.txt": "a", "out/b.txt": "b", "home/history.jsonl": "b", ...files }))
  const [home, workspace] = [join(folder, "home"), join(folder, "work")]
  const { open, store } = restarts()
  const start = Effect.gen(function* () {
    const path = join(home, "config.toml")
    const keys = (yield* readConfigFile(path)) ?? {}
    const settings = { home, workspace, files: [{ path, base: home, keys }], plugins: { config: keys.plugins ?? {} } }
    return { config: settings.plugins.config, services: (canAsk) => personalServices(settings, true, canAsk) }
  })
  const onDisk = Effect.provideService(FileSystem.FileSystem, machine.files)
  const turn = Effect.fnUntraced(function* (calls, answer, { session = "s", plugins = [], first, script } = {}) {
    const { config, services } = yield* start
    const personal = yield* services(answer !== undefined)
    if (first) yield* Effect.provideContext(first, Context.add(personal, TapeStore, store))
    const asked = []
    const read = (question) => Effect.sync(() => (asked.push(question), answer.call ? answer() : answer))
    const approver = answer === undefined ? [] : [Layer.succeed(Approver, askThrough(read))]
    const { agent, provide, requests } = open({
      plugins: [fsAsking, shell, tools, ...plugins],
      loaded: [permissions],
      host: [local(workspace), Layer.succeedContext(personal), ...approver],
      runtime: { config },
      script: script ?? [calls, "done"]
    })
    const { pending } = yield* provide(agent.processInbound({ content: "go", session }, { namespace: workspace }))
    const got = requests.length > 1 ? results(requests.at(-1)).slice(-calls.length) : []
    return { asked, pending, got, rules: Context.get(personal, Rules) }
  }, onDisk)
  const command = (argument = "") => permissionsCommand({ argument, namespace: workspace, session: "s" })
  const slash = Effect.fnUntraced(function* (argument) {
    const personal = yield* (yield* start).services(true)
    return yield* Effect.provideContext(command(argument), Context.add(personal, TapeStore, store))
  }, onDisk)
  return { folder, home, workspace, turn, command, slash, inStore: Effect.provideService(TapeStore, store) }
}

it.effect.each([
  [sh("npm test"), "shell.run(npm test)", [sh("npm test x"), sh("npm test > a"), sh("npm test", { background: true })]],
  [sh("rm *"), 'shell.run("rm *")', [sh("rm a"), sh("rm -rf /x"), sh("rm")]],
  [sh("npm run test:*"), 'shell.run("npm run test:*")', [sh("npm run test:e2e"), sh("npm run test")]],
  [sh("cd a && make"), 'shell.run("cd a && make")', [sh("make"), sh("cd a")]],
  [sh("make >/dev/null"), 'shell.run("make >/dev/null")', [sh("make"), sh("make >b")]],
  [call("pay", { amount: 5 }), 'pay({"amount":5})', [call("pay", { amount: 50 })]],
  [call("fs.write", { path: "./*", content: "" }), 'fs.write("*")', [call("fs.write", { path: "b", content: "" })]]
])("always shows and adds a rule for that call alone: %#", ([allowed, rule, others]) =>
  Effect.gen(function* () {
    const { turn } = person()
    const { asked, got } = yield* turn([allowed], "a")
    expect(asked[0]).toContain(` ${rule}\nAllow it?`)
    expect(got[0].status).toBe("ok")
    const later = yield* turn([allowed, ...others], "n")
    expect(later.got.map(({ status }) => status)).toEqual(["ok", ...others.map(() => "denied")])
  })
)

it.effect("a session's rule is for it and its children, and a workspace's for any session, with nobody there", () =>
  Effect.gen(function* () {
    const { inStore, turn } = person()
    const pay = call("pay", { amount: 1 })
    expect((yield* turn([pay, pay], "a")).asked).toHaveLength(1)
    const parent = Plugin.make("parent").agent(Agent.make({ name: "kid", plugins: [tools] }))
    const script = [call("agent.start", { agent: "kid", task: "pay" }), pay, "paid", "done"]
    expect(yield* turn([], "n", { plugins: [parent], script })).toMatchObject({ asked: [] })
    expect((yield* turn([], "n", { plugins: [parent], script, session: "other" })).asked).toHaveLength(1)
    expect((yield* turn([pay], undefined, { session: "t" })).pending).toHaveLength(1)
    const { rules } = yield* turn([pay], "w", { session: "u" })
    expect(yield* rules.erase(["s"]).pipe(Effect.andThen(inStore(rules.list("s"))))).toEqual([
      { rule: 'pay({"amount":1})' }
    ])
    expect((yield* turn([pay], undefined, { session: "v" })).got).toMatchObject([{ status: "ok" }])
  })
)

it.effect("always is not offered where no rule would do, and a rule lifts no such question", () =>
  Effect.gen(function* () {
    const { turn } = person({ "work/.env": "KEY=1" })
    yield* turn([sh("make")], "w")
    const plugins = [Plugin.make("strict").guard("g", () => Verdict.ask("Sure?"))]
    for (const [calls, options] of [
      [[sh("make"), sh("ls")], { plugins }],
      [[sh(`echo ${"x".repeat(300)}`)]],
      [[call("fs.write", { path: ".git/config", content: "" })]],
      [[call("fs.write", { path: "../out/c", content: "" })]],
      [[call("fs.read", { path: ".env" }), sh("make")]]
    ]) {
      const { asked, got } = yield* turn(calls, "a", options)
      expect(asked.join()).not.toContain("Always")
      expect(got.at(-1).status).toBe("denied")
    }
  })
)

it.effect("/permissions lists each rule under its source, and removes it at once", () =>
  Effect.gen(function* () {
    const config = '# Mine\n[plugins.permissions]\nallow = ["shell.run(git *)", "pay"]\n'
    const { command, home, slash, turn } = person({ "home/config.toml": config })
    const path = join(home, "config.toml")
    yield* turn([sh("one")], "a")
    yield* turn([sh("two")], "w")
    expect((yield* slash()).split("\n").slice(1, -1)).toEqual([
      ...["Always allowed in this session:", "1. shell.run(one)", "Always allowed in this workspace:"],
      ...["2. shell.run(two)", `Allowed, by ${path}:`, "3. shell.run(git *)", "4. pay"]
    ])
    expect((yield* Effect.flip(slash("remove 9"))).message).toContain("There is no rule 9")
    const first = Effect.forEach(["remove 3", "remove shell.run(two)", "remove 1"], command)
    expect((yield* turn([sh("one"), sh("two"), sh("git log")], "n", { first })).asked).toHaveLength(3)
    expect(readFileSync(path, "utf8")).toMatch(/^# Mine\n.*\nallow = \[ ?"pay" ?\]\n$/)
  })
)

it.effect("a path outside is asked about by its real name, for that call and that file alone", () =>
  Effect.gen(function* () {
    const { folder, turn, workspace } = person({ "out/other.txt": "other" })
    const link = (to) => (rmSync(join(workspace, "l"), { force: true }), symlinkSync(to, join(workspace, "l")))
    const read = call("fs.read", { path: "l" })
    link("../out/b.txt")
    const { asked, got } = yield* turn([read], "y")
    expect([asked[0].includes(`to "${folder}/out/b.txt"`), got[0].content]).toEqual([true, "b"])
    expect((yield* turn([read], "n")).got[0].status).toBe("denied")
    expect((yield* turn([read])).got[0].content).toContain("is outside the workspace")
    expect((yield* turn([read], () => (link("../out/other.txt"), "y"))).got[0].content).toContain("is outside")

    const edit = call("fs.edit", { path: "../out/other.txt", oldText: "othar", newText: "x" })
    expect((yield* turn([edit], "n")).got[0].status).toBe("denied")
    yield* turn([call("fs.write", { path: "../out/new.txt", content: "new" })], "y")
    expect(readFileSync(join(folder, "out/new.txt"), "utf8")).toBe("new")
  })
)

it.effect("a path that starts with ~ is the whole path, to guards, questions and rules too", () =>
  Effect.gen(function* () {
    const { folder, turn, workspace } = person({ "work/~/odd.txt": "odd" })
    vi.stubEnv("HOME", folder)
    onTestFinished(() => vi.unstubAllEnvs())
    const seen = []
    const plugins = [Plugin.make("own").guard("g", (action) => (seen.push(action.arguments.path), Verdict.allow))]
    const read = (path) => call("fs.read", { path })
    const { got } = yield* turn([read("~/work/a.txt"), read("~/out/b.txt")], undefined, { plugins })
    expect(got.map(({ content }) => content)).toEqual(["a", expect.stringContaining("is outside the workspace")])
    expect(seen).toEqual([join(workspace, "a.txt"), join(folder, "out/b.txt")])

    const listed = yield* turn([call("fs.list", { path: "~" })], "y")
    expect(listed.asked).toEqual([expect.stringContaining(`to "${folder}"`)])
    expect(yield* turn([read("~/home/history.jsonl")], "y")).toMatchObject({ asked: [], got: [{ status: "error" }] })
    const written = yield* turn([call("fs.write", { path: "~/work/new.txt", content: "new" })], "y")
    expect(written.asked[0]).toContain("fs.write(new.txt)")
    expect(readFileSync(join(workspace, "new.txt"), "utf8")).toBe("new")

    const [found] = (yield* turn([call("fs.glob", { pattern: "**/odd.txt" })])).got
    expect((yield* turn([read(found.content)])).got[0].content).toBe("odd")
    expect((yield* turn([call("fs.glob", { pattern: "~/out/*" })])).got[0].content).toContain("directory as path")
  })
)

it.effect("Capstan's own files are not asked about or searched, and no tool writes a rule", () =>
  Effect.gen(function* () {
    const { folder, turn, workspace } = person()
    const calls = [
      ...["../home/history.jsonl", "/proc/self/environ"].map((path) => call("fs.read", { path })),
      call("fs.write", { path: "mine.capstan-rule", content: "{}" })
    ]
    expect(yield* turn(calls, "y")).toMatchObject({ asked: [], got: calls.map(() => ({ status: "error" })) })
    expect(existsSync(join(workspace, "mine.capstan-rule"))).toBe(false)
    expect((yield* turn([call("fs.grep", { pattern: "b", path: ".." })], "y")).got[0].content).toBe(
      `${folder}/out/b.txt:1:b`
    )
  })
)

it.effect("whatever is written while a question is open comes after its answer", () =>
  Effect.gen(function* () {
    const written = []
    const spy = vi.spyOn(process.stderr, "write").mockImplementation((text) => written.push(text))
    const asking = Effect.sync(() => {
      for (const text of ["Allow it? ", "a log\n"]) process.stderr.write(text)
      written.push("answered")
    })
    yield* holdingOutput(asking, "Allow it?")
    spy.mockRestore()
    expect(written).toEqual(["Allow it? ", "answered", "a log\n"])
  })
)
