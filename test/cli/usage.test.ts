import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { checkout } from "../package/workspace.ts"
import { expectOneLine, KEY } from "./capstan.ts"
import { sandbox } from "./warm.ts"

const demo = ["run", "--model", "demo:x"]
const hi = [...demo, "hi"]
const config = (text) => ({ files: { "home/config.toml": text } })
const file = (text) => ({ files: { "work/f.mjs": text } })

describe.concurrent("bad usage or configuration is one line, and status 2", () => {
  it.for([
    ["an unknown flag", ["run", "--modle", "x"], /--modle.*Did you mean --model\?/],
    ["an unknown command", ["rnu"], /"rnu".*Did you mean run\?/],
    ["a command that is near none", ["up"], /"up" for "capstan"\. See/],
    ["a flag with no value", ["run", "hi", "--model"], "--model"],
    ["an empty flag", [...hi, "--session", ""], "--session is empty"],
    ["an unquoted message", [...hi, "there"], "quotes"],
    ["an unknown mode", [...hi, "--permission", "yes"], "ask, accept-edits, allow-all"],
    [
      "a mode with no guard",
      [...hi, "--permission", "ask"],
      "switches off",
      config('without-builtins = ["permissions"]')
    ],
    ["a context of no tokens", hi, "whole number", config("context-tokens = 0")],
    ["a port that is no number", ["gateway", "--model", "demo:echo", "--port", "http"], "0 to 65535"],
    [
      "a wildcard as an origin",
      ["gateway", "--port", "0"],
      "must be written as",
      config('[gateway]\nallowed-origins = ["*"]')
    ],
    ["a deadline with no unit", ["gateway", "--port", "0"], /drain/, config('[gateway]\ndrain = "soon"')],
    ["no session to show", ["tape", "show"], "SESSION"],
    ["no message", demo, "There is no message", { input: "" }],
    ["binary input", demo, "not UTF-8", { input: Buffer.from([0xff, 0xfe, 0x68, 0]) }],
    ["too much input", demo, "16 MiB", { input: "x".repeat(17 * 2 ** 20) }],
    ["no model and no key", ["run", "hi"], /OPENAI_API_KEY.*demo/],
    ["an unknown provider", ["run", "--model", "gpt-5", "hi"], "PROVIDER:ID"],
    ["a base URL with no model", ["run", "--base-url", "nowhere", "hi"], "needs a model"],
    ["a missing workspace", [...hi, "--workspace", "gone"], "gone does not exist"],
    ["a file as the workspace", [...hi, "--workspace", "f.mjs"], "not a directory", file("")],
    ["a Postgres URL that is none", [...hi, "--store", `postgres://me:${KEY}@:port/x`], "postgres://USER"],
    ["a URL without its flag", [...hi, `postgres://me:${KEY}@:port/x`], '"postgres://***"'],
    ["an unknown store", [...hi, "--store", "tapes.db"], "sqlite:FILE"],
    ["a file that is no database", [...hi, "--store", "sqlite:f.mjs"], "f.mjs", file("text, not SQLite")],
    ["a file as the JSONL store", [...hi, "--store", "jsonl:f.mjs"], "f.mjs", file("")],
    ["a store whose folder cannot be made", [...hi, "--store", "sqlite:/proc/none/x.db"], "Cannot use /proc/none"],
    ["a missing plugin", [...hi, "--plugin", "gone.mjs"], "gone.mjs: there is no such file"],
    ["a plugin that throws", [...hi, "--plugin", "f.mjs"], /f.mjs.*: a b/, file("throw new Error('a\\nb')")],
    ["a module with no plugin", [...hi, "--plugin", "f.mjs"], "exports no plugin", file("export default 1")],
    ["an unknown plugin", [...hi, "--plugin", "fss"], /"fss" is loaded.*Did you mean "fs"/],
    ["a folder by a bare name", [...hi, "--plugin", "p"], "write ./p", { files: { "work/p/index.js": "" } }],
    ["an unknown built-in", hi, /no built-in plugin "sf"/, config('without-builtins = ["sf"]')],
    ["a list where tables belong", hi, "Write [plugins.NAME] on a line", config(`plugins = ["${KEY}"]`)],
    ["an empty path to trust", ["plugins", "trust", ""], "PATH is empty"],
    ["a missing folder to trust", ["plugins", "trust", "gone"], "no such folder"],
    ["a missing folder to check", ["plugins", "check", "gone"], "no such folder"],
    ["a path as a new plugin's name", ["plugins", "new", "../x"], "small letters"],
    ["a built-in's name for a new plugin", ["plugins", "new", "fs"], "built-in"],
    ["bad TOML", hi, "config.toml: line 2", config(`\nmodel = ${KEY}`)],
    ["an unknown key", hi, /"base_url" is not a setting.*base-url/, config(`base_url = "${KEY}"`)],
    ["text for a list", hi, '"plugin" must be a list. Write plugin = ["..."]', config(`plugin = "${KEY}"`)],
    ["a number for text", hi, '"model" must be text in quotes. Write model = "..."', config("model = 5")],
    ["text for a switch", hi, '"strict" must be true or false', config(`strict = "${KEY}"`)],
    ["a number in a list", hi, '"activate" must be a list. Write activate = ["..."]', config("activate = [1]")],
    [
      "text in a table",
      hi,
      /"gateway.limits.body" must be .*integer.*no quotes/,
      config(`[gateway.limits]\nbody = "${KEY}"`)
    ],
    ["a duration that is none", hi, /"gateway.drain" must be a duration/, config(`gateway.drain = "${KEY}"`)],
    ["half a price", hi, /"prices."a:b".output" must be/, config('[prices."a:b"]\ninput = 1')],
    ["an unknown key in a table", hi, /"gateway.prot" is not a setting.*port/, config("gateway.prot = 1")],
    [
      "a plugin's key of the wrong type",
      [...hi, "--store", "memory"],
      /plugin "fs".*Expected array.*roots/,
      config(`[plugins.fs]\nroots = "${KEY}"`)
    ],
    ["a config file in UTF-16", hi, "Save it as UTF-8", config(Buffer.from('\uFEFFmodel = "x"', "utf16le"))]
  ])("%s", async ([, args, pattern, { files, input } = {}]) => {
    const { capstan, cold, home } = sandbox(files)
    const result = await (input === undefined ? capstan(args) : cold(args, { input }))
    expectOneLine(result, 2, pattern)
    expect(result.stderr).not.toContain(KEY)
    expect(existsSync(join(home, "tapes.db"))).toBe(false)
  })
})

describe.concurrent("settings", () => {
  it("come from the flag, then the variable, then a config file saved on Windows", async () => {
    const { capstan, home, tape } = sandbox({
      "home/config.toml": '\uFEFFmodel = "demo:file"\r\n\r\nsession = "s"\r\nstore = "jsonl:kept"\r\n'
    })
    const env = { CAPSTAN_MODEL: "demo:variable" }
    await capstan(["run", "--model", "demo:flag", "a"], { env })
    await capstan(["run", "b"], { env })
    await capstan(["run", "c"], { env: { CAPSTAN_MODEL: " " } })
    const models = (await tape("s")).filter(({ kind }) => kind === "setup").map(({ model }) => model)
    expect(models).toEqual(["demo:flag", "demo:variable", "demo:file"])
    expect(existsSync(join(home, "kept"))).toBe(true)
  })

  it("put the home in ~/.capstan, and expand ~ in a store", async () => {
    const { capstan, folder } = sandbox()
    await capstan(hi, { env: { CAPSTAN_HOME: "" } })
    await capstan([...hi, "--store", "sqlite:~/mine.db"])
    expect([".capstan/tapes.db", "mine.db"].map((path) => existsSync(join(folder, path)))).toEqual([true, true])
  })
})

describe.concurrent("help", () => {
  it("gives the package's version, without loading a runtime, a provider or a store", async () => {
    const { cold, folder } = sandbox({
      "spy.mjs": `import { registerHooks } from "node:module"
        registerHooks({ load: (url, context, next) => (console.error(url), next(url, context)) })`
    })
    const { stderr, stdout } = await cold(["--version"], { env: { NODE_OPTIONS: `--import=${folder}/spy.mjs` } })
    expect(stdout).toBe(`capstan v${JSON.parse(readFileSync(join(checkout, "package.json"), "utf8")).version}\n`)
    expect(stderr).toContain("src/cli/commands/run.ts")
    expect(stderr).not.toMatch(
      /src\/(runtime|provider|tape|builtin|agent|cli\/(onboard|doctor))\/(?!wording\.ts)|smol-toml|toml-patch/
    )
  })
})

describe.concurrent("tape show", () => {
  it("prints each entry, and names the latest sessions when it finds none", async () => {
    const { capstan } = sandbox()
    await capstan([...demo, "--session", "notes", "one\ntwo"])
    const { status, stdout } = await capstan(["tape", "show", "notes"])
    expect(status).toBe(0)
    expect(stdout).toMatch(/ {3}1 {2}setup {6}demo:x, tools: .*fs\.read, .*shell\.run, .*web\.fetch, agent\.start\n/)
    expect(stdout).toContain("   4  user       one\n                 two\n")
    expect(stdout).toMatch(/ {3}7 {2}turn {7}done\n$/)
    expectOneLine(await capstan(["tape", "show", "nots"]), 1, /no session "nots".*The latest: notes/)
  })

  it("creates no store", async () => {
    const { capstan, home } = sandbox()
    expectOneLine(await capstan(["tape", "show", "s"]), 1, "tapes.db does not exist")
    expect(existsSync(home)).toBe(false)
  })
})
