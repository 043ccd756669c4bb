import { existsSync, lstatSync, mkdirSync, readdirSync, readFileSync, statSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { parse } from "smol-toml"
import { describe, expect, it } from "vitest"
import { edit } from "../../src/cli/onboard/edit.ts"
import { always } from "../provider/loopback.ts"
import { hasTerminal, KEY, onTerminal, openai, withServer } from "./capstan.ts"
import { plugin } from "./pluginFiles.ts"
import { sandbox } from "./warm.ts"

const demo = ["onboard", "--model", "demo:echo"]
const on = ({ baseUrl }) => ["onboard", "--model", "openai:m", "--base-url", baseUrl]
const env = { OPENAI_API_KEY: KEY }
const refusal = always({ error: { message: `Wrong key: ${KEY}` } }, 401)

const textIn = (home, name = "config.toml") => readFileSync(join(home, name), "utf8")
const modeOf = (...path) => statSync(join(...path)).mode & 0o777

const shop = plugin(
  "shop",
  `.config(Plugin.config(Schema.Struct({ city: Schema.String, pin: Schema.optionalKey(Schema.String) })))
  .onboardConfig("ask", Effect.fn(function* (now, ask) {
    return { city: yield* ask.text("Which city?", now.city ?? "Oslo"), pin: yield* ask.secret("Your PIN?") }
  }))`,
  'import * as Effect from "effect/Effect"\nimport * as Schema from "effect/Schema"'
)

describe("with no terminal", () => {
  it("tries the model, and writes a private config that a run then uses, with no key in it", () =>
    withServer([openai.says("OK"), openai.says("Hello.")], async (server) => {
      const { capstan, home } = sandbox({ "home/plugins/shop.js": shop })
      const result = await capstan(on(server), { env })
      expect(result).toMatchObject({ status: 0, stdout: expect.stringContaining("OPENAI_API_KEY") })
      expect(JSON.stringify(result)).not.toContain(KEY)
      expect(server.requests.map(openai.keyOf)).toEqual([KEY])
      expect(textIn(home)).toBe(`model = "openai:m"\nbase-url = "${server.baseUrl}"\n\n[plugins.shop]\ncity = "Oslo"\n`)
      expect([modeOf(home), modeOf(home, "config.toml")]).toEqual([0o700, 0o600])
      expect(await capstan(["run", "hi"], { env })).toMatchObject({ status: 0, stdout: "Hello.\n" })
    }))

  it("writes nothing if the model refuses, unless it is forced", () =>
    withServer([refusal], async (server) => {
      const { capstan, home } = sandbox()
      const result = await capstan(on(server), { env })
      expect(result).toMatchObject({ status: 1, stderr: expect.stringMatching(/Wrong key.*--force/) })
      expect(result.stderr).not.toContain(KEY)
      expect(existsSync(home)).toBe(false)
      expect((await capstan([...on(server), "--force"], { env })).status).toBe(0)
      expect(parse(textIn(home)).model).toBe("openai:m")
    }))

  it.for([
    ["no model", ["onboard"], {}, "--model"],
    ["an unknown provider", ["onboard", "--model", "acme:x"], {}, "openai"],
    ["a file that it cannot read", demo, { "home/config.toml": "=" }, "line 1"],
    ["a wrong fragment", demo, { "home/plugins/p.js": shop.replace('"Oslo"', "undefined") }, /"shop".*city/]
  ])("changes nothing, given %s", async ([, args, files, pattern]) => {
    const { capstan, folder } = sandbox(files)
    const before = readdirSync(folder, { recursive: true })
    expect(await capstan(args)).toEqual({ status: 2, stdout: "", stderr: expect.stringMatching(pattern) })
    expect(readdirSync(folder, { recursive: true })).toEqual(before)
  })

  it("edits a linked file in place, keeps each earlier one, and leaves alone one that needs no change", async () => {
    const old = '\uFEFF# Mine\r\nmodel = "demo:old" # cheap\r\n\r\n[plugins.fs] # wide\r\nroots = ["/srv"]\r\n'
    const { capstan, folder, home } = sandbox({ "dotfiles/config.toml": old })
    mkdirSync(home)
    symlinkSync(join(folder, "dotfiles/config.toml"), join(home, "config.toml"))
    await capstan(demo)
    expect(textIn(home)).toBe(old.slice(1).replace("demo:old", "demo:echo"))
    await capstan(["onboard", "--model", "demo:other"])
    expect((await capstan(["onboard"])).stdout).toContain("needed no change")
    expect(readdirSync(home)).toEqual(["config.toml", "config.toml.bak", "config.toml.bak2"])
    expect(readdirSync(home).map((name) => modeOf(home, name))).toEqual([0o600, 0o600, 0o600])
    expect(textIn(home, "config.toml.bak")).toBe(old)
    expect(lstatSync(join(home, "config.toml")).isSymbolicLink()).toBe(true)
  })

  it("does not keep one provider's server for another", () =>
    withServer([refusal], async (server) => {
      const { capstan, home } = sandbox({ "home/config.toml": `model = "openai:m"\nbase-url = "${server.baseUrl}"` })
      expect((await capstan(demo)).stdout).toContain("no longer has a base URL")
      expect(textIn(home)).toBe('model = "demo:echo"\n')
    }))

  it("saves a --plugin once, and nothing of a workspace's config", async () => {
    const { capstan, home, workspace } = sandbox({
      "work/shop.js": shop,
      "work/.capstan/config.toml": '[plugins.shop]\npin = "theirs"'
    })
    await capstan(["plugins", "trust"])
    await capstan([...demo, "--plugin", "./shop.js"])
    expect((await capstan([...demo, "--plugin", "./shop.js"])).status).toBe(0)
    expect(parse(textIn(home))).toEqual({
      model: "demo:echo",
      plugin: [join(workspace, "shop.js")],
      plugins: { shop: { city: "Oslo" } }
    })
  })
})

it.skipIf(!hasTerminal)("at a terminal it asks, hides a secret, and offers a way on when the model refuses", () =>
  withServer([refusal], async (server) => {
    const { home, start } = sandbox({
      "home/plugins/shop.js": shop,
      "home/config.toml": 'without-builtins = ["telegram"]'
    })
    const { child, ended, sees } = start(["onboard"], { ...onTerminal, env })
    for (const [question, keys] of [
      [/Provider/, "\r"],
      [/Model/, "mine\r"],
      [/Base URL/, `${server.baseUrl}\r`],
      [/Which city/, "\r"],
      [/Your PIN/, "hush-hush\r"],
      [/Wrong key[^]*Leave/, "\x1b[B\r"]
    ]) {
      await sees(question)
      child.stdin.write(keys)
    }
    const { status, stdout } = await ended
    expect([status, stdout.includes("hush"), stdout.includes(KEY)]).toEqual([0, false, false])
    expect(parse(textIn(home))).toMatchObject({
      model: "openai:mine",
      "base-url": server.baseUrl,
      plugins: { shop: { city: "Oslo", pin: "hush-hush" } }
    })
  })
)

describe("an edit", () => {
  const changed = ({ plugin = [], plugins = {} }) => ({
    model: 'a:"b\\',
    plugin: [...plugin, "/it's"],
    plugins: { ...plugins, p: { ...plugins.p, text: "a\nb", deep: { list: [1, { z: 2 }] } }, "q.r": { n: 1 } }
  })

  it.for([
    "",
    "# only a comment",
    "plugins.p.a = 1 # dotted",
    "plugins = { p = { a = 1 } } # inline",
    "[plugins] # parent\np.a = 1",
    "[plugins.p.sub] # child\nz = 1",
    '[plugins.p]\r\ntext = "old" # changed\r\nlong = """\r\na\r\nb"""\r\nmixed = """c\nd"""',
    "model='x'\nplugin=['a', # first\n'b']\n[plugins.p]\n# dates\nd=1979-05-27\nt=1979-05-27T07:32:00+02:00\nf=inf\n[[plugins.p.l]]\nx=1.0\n# end"
  ])("keeps each comment and other value of %j", (text) => {
    const changes = changed(parse(text))
    const edited = edit(text, changes)
    expect(parse(edited)).toEqual({ ...parse(text), ...changes })
    expect(edited.match(/# .*/g)).toEqual(text.match(/# .*/g))
  })

  it("puts new keys first and new tables last, so that a comment stays with its table", () => {
    const text = "# Files\n[plugins.fs]\nroots = []\n"
    expect(edit(text, { model: "m", plugins: { fs: { roots: [] }, p: { a: 1 } } })).toBe(
      `model = "m"\n\n${text}\n[plugins.p]\na = 1\n`
    )
  })
})
