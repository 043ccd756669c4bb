import { appendFileSync, existsSync, readdirSync, renameSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { writeFiles } from "../package/workspace.ts"
import { expectOneLine, openai, parseLines, runOn, withServer } from "./capstan.ts"
import { demo, installedIn, packaged, plugin } from "./pluginFiles.ts"
import { sandbox } from "./warm.ts"

describe.concurrent("plugins list", () => {
  it("describes an installed package, and imports none of it", async () => {
    const contributions = [
      'surface = "guard", name = "g"',
      'surface = "tool", name = "t"',
      'surface = "provider", name = "m"'
    ]
    const { capstan, home } = sandbox({
      ...installedIn("home", "dep", contributions),
      "home/plugins/noisy.js": plugin("noisy", "", 'console.log("noise")')
    })
    const { stderr, stdout } = await capstan(["plugins", "list", "--json"])
    expect(stderr).toBe("noise\n")
    expect(parseLines(stdout).find(({ name }) => name === "dep")).toMatchObject({
      name: "dep",
      version: "2.3.4",
      origin: join(home, "node_modules/dep"),
      activated: false,
      contributions: [
        { name: "g", scope: "process", state: "active" },
        { name: "t", scope: "identity", state: "inactive" },
        { name: "m", scope: "listing", state: "listed" }
      ]
    })
    expect((await capstan(["plugins", "list", "--plugin", "dep"])).stdout).toMatch(
      /dep 2.3.4 .*\), activated\n.*\n +tool +t +identity +active\n/
    )
  })

  it.for([["plugins", "list"], ["plugins", "explain"], ["--help"]])("%# makes text printable", async (args) => {
    const { capstan } = sandbox({
      ...packaged("home/plugins/p\x1b[2J", "p\\u202E", [
        'surface = "guard", name = "g\\u202E"',
        'surface = "cli_command", name = "c\\u202E"'
      ]),
      "home/plugins/p\x1b[2J/package.json": JSON.stringify({ version: "1\x1b[2J\nforged" })
    })
    const { stdout } = await capstan(args)
    expect(stdout).toContain("p\\u202e")
    expect(["\x1b", "\u202E", "\nforged"].filter((text) => stdout.includes(text))).toEqual([])
  })
})

describe.concurrent("plugins explain", () => {
  it("gives the order in which the tool path really runs", async () => {
    const chain = (name, priority) =>
      plugin(
        name,
        `.afterToolCall("after", () => say("after"), at).beforeToolCall("before", () => say("before"), at)
        .guard("guard", () => (say("guard"), Verdict.allow), at)
        .around(ToolCall, "around", (call, next) => (say("around"), next(call)), at)
        .toolResultTransform("${name}", (result) => (say("${name}"), result), at)`,
        `import { ToolCall } from "effect-capstan/stage"
        const at = { priority: ${priority} }, say = (what) => console.log("ran ${name}/" + what)`
      )
    const { capstan } = sandbox({ "work/a.js": chain("a", 5), "work/b.js": chain("b", -5) })
    const flags = ["--plugin", "a.js", "--plugin", "b.js", "--json"]
    const { steps } = parseLines((await capstan(["plugins", "explain", ...flags])).stdout).find(
      ({ stage }) => stage === "ToolCall"
    )
    const explained = steps
      .filter(({ plugin }) => ["a", "b"].includes(plugin))
      .map(({ name, plugin }) => `${plugin}/${name}`)
    expect(explained).toHaveLength(10)
    await withServer([openai.calls("fs_list", {}), openai.says("ok")], async (server) => {
      const { stderr } = await capstan([...runOn(server), ...flags, "hi"])
      expect(stderr.match(/(?<=^ran ).*/gm)).toEqual(explained)
    })
  })

  it("works from a manifest alone, and leaves out what is not active", async () => {
    const { capstan } = sandbox(
      packaged("home/plugins/p", "p", [
        'surface = "stage", name = "BuildPrompt"',
        'surface = "around", name = "own", stage = "Rerank", priority = 3',
        'surface = "guard", name = "last", on = ["finish"]'
      ])
    )
    const { stdout } = await capstan(["plugins", "explain", "--plugin", "p"])
    expect(stdout).toContain("BuildPrompt\n  1.  p/BuildPrompt  replacement\n")
    expect(stdout).toMatch(/Rerank\n +1\. +p\/own +around +priority 3\n/)
    expect((await capstan(["plugins", "explain"])).stdout.match(/p\/\w+/g)).toEqual(["p/last"])
  })
})

describe.concurrent("plugins new and check", () => {
  it("make a package that has no drift, show drift, and mend it", async () => {
    const { capstan, workspace } = sandbox()
    expect(await capstan(["plugins", "new", "mine"])).toMatchObject({ status: 0, stderr: "" })
    expect((await capstan(["plugins", "check", "mine"])).status).toBe(0)
    // A process imports each path once.
    renameSync(join(workspace, "mine"), join(workspace, "moved"))
    appendFileSync(join(workspace, "moved/index.js"), '.reminder("extra", () => "x")')
    const check = (...more) => capstan(["plugins", "check", ...more, "moved"])
    expect(await check()).toMatchObject({ status: 1, stdout: expect.stringContaining('reminder "extra"') })
    expect(await check("--write")).toMatchObject({ status: 0, stdout: expect.stringContaining("was written") })
    expect(await check()).toMatchObject({ status: 0, stdout: expect.stringContaining("matches") })
  })

  it("never write into a folder that exists", async () => {
    const { capstan, workspace } = sandbox({ "work/mine/notes": "" })
    expectOneLine(await capstan(["plugins", "new", "mine"]), 2, "exists")
    expect(readdirSync(join(workspace, "mine"))).toEqual(["notes"])
  })
})

describe.concurrent("plugins trust", () => {
  it("lists real paths, and does not claim to untrust what its workspace still vouches for", async () => {
    const { capstan, workspace } = sandbox({ "work/.capstan/plugins/_none": "" })
    await capstan(["plugins", "trust", "../work/"])
    expect((await capstan(["plugins", "trust", "--list"])).stdout).toBe(`${workspace}\n`)
    expectOneLine(await capstan(["plugins", "untrust", ".capstan/plugins"]), 2, "still trusted")
    await capstan(["plugins", "untrust", workspace])
    expect((await capstan(["plugins", "trust", "--list"])).stdout).toBe("")
  })
})

describe.concurrent("a plugin's command", () => {
  it("is in the help, and is imported only when it is run", async () => {
    const { capstan } = sandbox(packaged("home/plugins/p", "p", ['surface = "cli_command", name = "deploy"']))
    expect(await capstan(["--help"])).toMatchObject({ stdout: expect.stringMatching(/deploy .*"p"/), stderr: "" })
    expect(await capstan([...demo, "hi"])).toMatchObject({ status: 0, stderr: "" })
    expectOneLine(await capstan(["deplyo"]), 2, "Did you mean deploy?")
    expectOneLine(await capstan(["deploy"]), 2, "IMPORTED")
  })

  it("has its plugin's services and the CLI's store, which are released after it and not built for its help", async () => {
    const { capstan, home } = sandbox({
      "home/plugins/p.js": plugin(
        "p",
        '.requires(TapeStore).use(Layer.effect(Own, Effect.acquireRelease(Effect.succeed("own"), () => Console.log("released")))).cliCommand(command)',
        `import { Console, Context, Effect, Layer } from "effect"
        import { Command } from "effect/cli"
        import { TapeStore } from "effect-capstan/tape"
        const Own = Context.Service("Own")
        const command = Command.make("sessions", {}, Effect.fn(function* () {
          const found = yield* (yield* TapeStore).list(process.cwd())
          yield* Console.log(yield* Own, ...found.map(({ session }) => session))
        }))`
      )
    })
    expect((await capstan(["sessions", "--help"])).stdout).toMatch(/capstan sessions(?![^]*released)/)
    expect(existsSync(join(home, "tapes.db"))).toBe(false)
    await capstan(["run", "--model", "demo:x", "--session", "s", "hi"])
    expect(await capstan(["sessions"])).toEqual({ status: 0, stdout: "own s\nreleased\n", stderr: "" })
  })

  it("cannot have a stock command's name", async () => {
    const { capstan } = sandbox(packaged("home/plugins/p", "p", ['surface = "cli_command", name = "run"']))
    const { status, stderr } = await capstan([...demo, "hi"])
    expect({ status, stderr }).toEqual({
      status: 2,
      stderr: expect.stringContaining('disabled = ["p/cli_command/run"]')
    })
  })
})

it("a broken plugin stops a run, with a line for each problem, and leaves the way out open", async () => {
  const { capstan, workspace } = sandbox()
  await capstan(["run", "--model", "demo:x", "--session", "s", "hi"])
  await capstan(["plugins", "trust"])
  writeFiles(workspace, { ".capstan/plugins/a.js": "nonsense(", ".capstan/plugins/b/capstan-plugin.toml": "=" })
  const broken = await capstan([...demo, "hi"])
  expect(broken).toMatchObject({ status: 2, stderr: expect.stringMatching(/2 problems:\n(capstan: - .*\n){2}$/) })
  const warned = { status: 0, stderr: expect.stringContaining("No plugin is loaded") }
  expect(await capstan(["tape", "show", "s"])).toMatchObject({ ...warned, stdout: expect.stringMatching(/user +hi/) })
  expect(await capstan(["--help"])).toMatchObject({ ...warned, stdout: expect.stringContaining("SUBCOMMANDS") })
  writeFiles(workspace, { ".capstan/config.toml": "=" })
  expect(await capstan(["--version"])).toMatchObject({ status: 0, stderr: "" })
  expect(await capstan(["plugins", "untrust"])).toMatchObject({ status: 0, stderr: "" })
  expect((await capstan([...demo, "hi"])).status).toBe(0)
})

describe("a plugin's slash command", () => {
  it.for([
    [["Help"], 'the slash_command "Help", and so has Capstan itself'],
    [["go", "Go"], 'the slash command "go"'],
    [["/go"], "with no slash"]
  ])("cannot be named %j", async ([names, problem]) => {
    const files = names.map((name, at) => [
      `home/plugins/p${at}.mjs`,
      plugin(`p${at}`, `.slashCommand("${name}", () => "")`)
    ])
    const { status, stderr } = await sandbox(Object.fromEntries(files)).capstan([...demo, "hi"])
    expect([status, stderr]).toEqual([2, expect.stringContaining(problem)])
  })
})
