/** Which code the installed command runs: its bundle, or the modules that it shares with code from outside. */
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { expectOneLine, KEY, openai, parseLines, runOn, sandbox, withServer } from "../cli/capstan.ts"
import { demo, plugin } from "../cli/pluginFiles.ts"

/** Notes that a module of the installed `effect` was loaded. */
const SPY = `
  import { writeFileSync } from "node:fs"
  import { registerHooks } from "node:module"
  const isEffect = (url) => url.endsWith("/node_modules/effect/dist/Effect.js")
  registerHooks({ load: (url, context, next) => (isEffect(url) && writeFileSync("../modules", ""), next(url, context)) })`

export const startsFromItsBundle = (project) => {
  const user = (files = {}) => {
    const { capstan, folder, ...places } = sandbox({ "spy.mjs": SPY, ...files })
    const command = [process.execPath, "--import=../spy.mjs", join(project, "node_modules/.bin/capstan")]
    const through = (_, args) => [...command, ...args]
    return {
      ...places,
      capstan: (args, input = "") => capstan(args, { input, through, env: { OPENAI_API_KEY: KEY } }),
      ranAsModules: () => existsSync(join(folder, "modules"))
    }
  }

  it("takes a turn with tools, and resumes it, from the bundle alone", async () => {
    const { capstan, home, ranAsModules } = user({ "work/a.txt": "apples" })
    const calls = [openai.calls("fs_read", { path: "a.txt" }), openai.calls("shell_run", { command: "echo pears" })]
    await withServer([...calls, openai.says("Fruit.")], async (server) => {
      expectOneLine(await capstan(["approve", "nobody"]), 1, "No call")
      expect(existsSync(home)).toBe(false)
      const waiting = await capstan([...runOn(server), "--json", "hi"])
      expect(waiting.status).toBe(3)
      const [{ id }] = parseLines(waiting.stdout).at(-1).pending
      expect(await capstan(["approve", id, ...runOn(server).slice(1)])).toMatchObject({ status: 0, stdout: "Fruit.\n" })
      const results = server.requests[2].body.messages.filter(({ role }) => role === "tool")
      expect(results.map(({ content }) => /apples|pears/.exec(content)?.[0])).toEqual(["apples", "pears"])
    })
    expect(ranAsModules()).toBe(false)
    const cache = join(home, "compile-cache")
    expect(readdirSync(cache)).toContain("turn.cjs.v8")
    expect([home, cache].map((folder) => statSync(folder).mode & 0o777)).toEqual([0o700, 0o700])
  })

  it("gives a plugin on disk the host's own classes, and reads and says nothing twice", async () => {
    const imports = `import { Effect } from "effect"\nimport { ConfigurationError } from "effect-capstan/core"`
    // An error that is not of the host's class is the plugin's own, and would be reported as that.
    const hook = `.buildPrompt("p", ({ envelope }) => Effect.fail(new ConfigurationError({ message: envelope.content })))`
    const { capstan, ranAsModules } = user({
      "home/config.toml": 'activate = ["p"]',
      "home/plugins/p.js": plugin("p", hook, imports),
      "work/.capstan/config.toml": ""
    })
    const { status, stderr } = await capstan(demo, "from standard input")
    expect(stderr).toMatch(/^capstan: warn: .*NOT READ.*\ncapstan: from standard input\n$/)
    expect([status, ranAsModules()]).toEqual([2, true])
  })

  it("looks for an optional peer among the installed packages", async () => {
    const result = await user().capstan(["run", "--model", "demo:x", "--store", "postgres://127.0.0.1:1/none", "hi"])
    expectOneLine(result, 2, "npm install @effect/sql-pg")
  })

  it("has the licences of what is bundled", () => {
    const licences = readFileSync(join(project, "node_modules/effect-capstan/dist/bundle/LICENSES.txt"), "utf8")
    for (const name of ["effect", "@effect/platform-node", "ajv", "fast-uri"]) expect(licences).toContain(`# ${name}\n`)
  })
}
