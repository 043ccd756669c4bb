import { all } from "effect-capstan/builtin"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { writeFiles } from "../package/workspace.ts"
import { expectOneLine, openai, parseLines, runOn, withServer } from "./capstan.ts"
import { demo, installedIn, plugin, saying } from "./pluginFiles.ts"
import { sandbox } from "./warm.ts"

const stock = ["agents", ...all.map(({ name }) => name), "cli"].sort()
const hi = [...demo, "hi"]
const said = (text) => ({ status: 0, stdout: expect.stringContaining(`You said: "${text}"`) })
const listed = async (capstan, ...more) => parseLines((await capstan(["plugins", "list", "--json", ...more])).stdout)
const names = async (...args) => (await listed(...args)).map(({ name }) => name)

describe.concurrent("activation", () => {
  it("leaves a plugin of the home idle, with advice that works", async () => {
    const { capstan, home } = sandbox({ "home/plugins/a.js": saying("a") })
    const idle = await capstan(hi)
    expect(idle).toMatchObject(said("hi"))
    expect(await capstan([...hi, "--plugin", "a"])).toMatchObject({ ...said("from a"), stderr: "" })
    writeFiles(home, { "config.toml": /--plugin, or put (.*) in config.toml\.\n$/.exec(idle.stderr)[1] })
    expect(await capstan(hi)).toMatchObject({ ...said("from a"), stderr: "" })
  })

  it("takes the line that a collision prints", async () => {
    const files = ["a", "b"].map((name) => [`home/plugins/${name}.js`, plugin(name, '.promptFragment("tone", "x")')])
    const { capstan, home } = sandbox(Object.fromEntries(files))
    const { status, stderr } = await capstan(hi)
    expect(status).toBe(2)
    expect(stderr).toContain(join(home, "config.toml"))
    writeFiles(home, { "config.toml": /disabled = .*/.exec(stderr)[0] })
    const b = (await listed(capstan)).find(({ name }) => name === "b")
    expect(b.contributions).toMatchObject([{ id: "b/prompt_fragment/tone", state: "disabled" }])
  })

  it("drops a built-in", async () => {
    const { capstan } = sandbox({ "home/config.toml": 'without-builtins = ["fs"]' })
    expect(await names(capstan)).toEqual(stock.filter((name) => name !== "fs"))
    expect(await capstan(hi)).toMatchObject({ status: 0, stderr: "" })
  })

  it("warns of an unmet version, and refuses it when strict", async () => {
    const { capstan, home } = sandbox({ "home/plugins/p/capstan-plugin.toml": 'name = "p"\nrequires-capstan = ">=99"' })
    expect(await capstan(hi)).toMatchObject({ status: 0, stderr: expect.stringMatching(/^[^\n]*>=99[^\n]*\n$/) })
    writeFiles(home, { "config.toml": "strict = true" })
    expectOneLine(await capstan(hi), 2, ">=99")
  })
})

describe.concurrent("config", () => {
  it("gives fs the workspace, from which a relative root starts", async () => {
    const { capstan } = sandbox({
      "home/config.toml": '[plugins.fs]\nroots = ["../docs"]',
      "other/work/a": "",
      "other/docs/inner.md": ""
    })
    await withServer([openai.calls("fs_list", { path: "../docs" }), openai.says("ok")], async (server) => {
      const { stdout } = await capstan([...runOn(server), "--workspace", "../other/work", "--json", "hi"])
      expect(parseLines(stdout).find(({ kind }) => kind === "tool_result").content).toBe("inner.md")
    })
  })

  it("names the plugin and the key that is wrong", async () => {
    const { capstan } = sandbox({ "home/config.toml": "[plugins.fs]\nroots = 7" })
    expectOneLine(await capstan(hi), 2, /plugin "fs".*root/)
  })
})

describe.concurrent("a workspace", () => {
  it("has no say until it is trusted, by the command that the warning names", async () => {
    const { capstan } = sandbox({
      "work/.capstan/config.toml": 'activate = ["w"]',
      "work/.capstan/plugins/w.js": `console.error("RAN")\n${saying("w")}`,
      ...installedIn("work", "dep", ['surface = "guard"'])
    })
    const before = await capstan(hi)
    expect(before).toMatchObject(said("hi"))
    expect(before.stderr).toMatch(/^capstan: warn: .*NOT READ.*\ncapstan: warn: .*NOT LOADED.*\n$/)
    await capstan(/run: capstan (.*)/.exec(before.stderr)[1].split(" "))
    expect(await capstan(hi)).toMatchObject({ ...said("from w"), stderr: "RAN\n" })
    await capstan(["plugins", "untrust"])
    expect(await capstan(hi)).toEqual(before)
  })

  it("is above the home and below variables, key by key", async () => {
    const { capstan } = sandbox({
      "home/config.toml": 'model = "demo:home"\nactivate = ["c"]\n[plugins.c]\na = "home"\nb = "home"',
      "home/plugins/c.js": plugin("c", '.sessionPack("p", ({ config }) => console.log(config.a, config.b))'),
      "work/.capstan/config.toml": 'model = "demo:work"\nsession = "s"\n[plugins.c]\nb = "work"'
    })
    await capstan(["plugins", "trust"])
    expect((await capstan(["run", "hi"])).stderr).toBe("home work\n")
    await capstan(["run", "hi"], { env: { CAPSTAN_MODEL: "demo:variable" } })
    expect((await capstan(["tape", "show", "s"])).stdout.match(/demo:\w+(?=,)/g)).toEqual([
      "demo:work",
      "demo:variable"
    ])
  })

  it("can narrow the home's allow-list, and cannot widen it", async () => {
    const { capstan } = sandbox({
      "home/config.toml": 'enabled = ["a", "b"]',
      "work/.capstan/config.toml": 'enabled = ["a", "c"]',
      "work/.capstan/plugins/a.js": plugin("a"),
      "work/.capstan/plugins/b.js": plugin("b"),
      "work/.capstan/plugins/c.js": 'throw new Error("IMPORTED")'
    })
    await capstan(["plugins", "trust"])
    expect(await names(capstan)).toEqual(["a", ...stock].sort())
    expectOneLine(await capstan([...hi, "--plugin", ".capstan/plugins/c.js"]), 2, '"enabled"')
  })

  it("whose .capstan is the home needs no trust", async () => {
    const { capstan, workspace } = sandbox({
      "work/.capstan/config.toml": 'activate = ["a"]',
      "work/.capstan/plugins/a.js": saying("a")
    })
    const result = await capstan(hi, { env: { CAPSTAN_HOME: join(workspace, ".capstan") } })
    expect(result).toMatchObject({ ...said("from a"), stderr: "" })
  })
})

describe.concurrent("a plugin's provider", () => {
  const providing = (name) =>
    plugin(
      "p",
      `.provider("${name}", ({ model, baseUrl }) => Demo.layer({ script: [model + " at " + baseUrl] }))`,
      'import { Demo } from "effect-capstan/provider"'
    )

  it("is picked by --model", async () => {
    const { capstan } = sandbox({ "home/plugins/p.js": providing("acme") })
    const result = await capstan(["run", "--store", "memory", "--model", "Acme:big:v2", "--base-url", "there", "hi"])
    expect(result).toEqual({ status: 0, stdout: "big:v2 at there\n", stderr: "" })
    expectOneLine(await capstan(["run", "--model", "acne:x", "hi"]), 2, /one of: openai.*acme/)
  })

  it("cannot have a stock provider's name, in any case", async () => {
    const { status, stderr } = await sandbox({ "home/plugins/p.js": providing("Demo") }).capstan(hi)
    expect({ status, stderr }).toEqual({ status: 2, stderr: expect.stringContaining('disabled = ["p/provider/Demo"]') })
  })
})
