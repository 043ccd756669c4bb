import { chmodSync, existsSync, readdirSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { always } from "../provider/loopback.ts"
import { KEY, openai, parseLines, runOn, withServer } from "./capstan.ts"
import { plugin } from "./pluginFiles.ts"
import { sandbox } from "./warm.ts"

const demo = { CAPSTAN_MODEL: "demo:x" }

const withConfig = (text, files = {}) => {
  const box = sandbox({ "home/config.toml": text, ...files })
  chmodSync(join(box.home, "config.toml"), 0o600)
  return box
}

/** Neither form of the report may hold `KEY`, wherever it was put. */
const examine = async ({ capstan }, env = demo, ...flags) => {
  const [plain, json] = [
    await capstan(["doctor", ...flags], { env }),
    await capstan(["doctor", "--json", ...flags], { env })
  ]
  expect(JSON.stringify([plain, json])).not.toContain(KEY)
  const findings = parseLines(json.stdout)
  const of = (wanted) =>
    findings.filter(({ status }) => status === wanted).map(({ check, message }) => `${check}: ${message}`)
  const status = of("problem").length > 0 ? 1 : 0
  expect([plain.status, json.status]).toEqual([status, status])
  return { findings, problems: of("problem"), warnings: of("warning"), text: plain.stdout }
}

it("finds nothing wrong with a new home, and makes nothing", async () => {
  const box = sandbox()
  expect(await examine(box)).toMatchObject({ problems: [], warnings: [] })
  expect(existsSync(box.home)).toBe(false)
})

it("says where each setting came from", async () => {
  const box = withConfig('model = "demo:home"\nsession = "home"\nstore = "memory"', {
    "work/.capstan/config.toml": 'session = "work"'
  })
  await box.capstan(["plugins", "trust"])
  const { findings, text } = await examine(box, demo, "--permission", "allow-all")
  expect(findings.map(({ setting }) => setting)).toEqual(
    expect.arrayContaining([
      { name: "permission", value: "allow-all", from: "--permission" },
      { name: "model", value: "demo:x", from: "CAPSTAN_MODEL" },
      { name: "session", value: "work", from: join(box.workspace, ".capstan/config.toml") },
      { name: "store", value: "memory", from: join(box.home, "config.toml") },
      { name: "sandbox", value: "none", from: "default" }
    ])
  )
  expect(text).toMatch(/model +demo:x +CAPSTAN_MODEL\n/)
})

it.for([
  ["model", "", /No model is named/, {}],
  ["model", 'model = "anthropic:m"', /ANTHROPIC_API_KEY/, {}],
  ["model", `model = "openai:m"\nbase-url = "${KEY}"`, /URL/, {}],
  ["config", `model = ${KEY}`, /line 1/],
  ["config", `strict = "${KEY}"`, /"strict" must be true or false/],
  ["config", 'permission = "yes"', /ask, accept-edits/],
  ["config", 'workspace = "gone"', /gone does not exist/],
  ["store", `store = "mysql://me:${KEY}@db.invalid/x"`, /sqlite:FILE/],
  ["store", 'store = "sqlite:config.toml"', /config.toml/],
  ["plugins", 'plugin = ["./gone.js"]', /no such file/],
  ["plugins", `[plugins.fs]\nroots = "${KEY}"`, /"fs".*roots/],
  ["sandbox", 'sandbox = "jail"', /jail/],
  ["mcp", `[plugins.mcp.a]\ncommand = "./gone"\nargs = ["${KEY}"]\nenv.T = "${KEY}"\ncwd = "."`, /"a".*not found/],
  ["mcp", `[plugins.mcp.a]\nurl = "${KEY}"`, /"a".*"url"/],
  ["channels", 'gateway.channels = ["http", "telegarm"]', /Did you mean "telegram"/],
  ["channels", "gateway.port = 70000", /65535/],
  ["channels", `plugins.telegram.token = "${KEY}"`, /not a bot's/]
])("tells one problem of the %s, given %j", async ([check, config, pattern, env]) => {
  const { problems } = await examine(withConfig(config), env)
  expect(problems).toEqual([expect.stringMatching(new RegExp(`^${check}: .*${pattern.source}`))])
})

it("warns of a Telegram bot that has users and no token", async () => {
  const { warnings } = await examine(withConfig("plugins.telegram.users = [7]"))
  expect(warnings).toEqual([expect.stringContaining("Set CAPSTAN_TELEGRAM_TOKEN")])
})

it("goes on past a problem to the others", async () => {
  const box = withConfig('permission = "yes"', {
    "home/plugins/a.js": "nonsense(",
    "home/skills/s/SKILL.md": "no front matter"
  })
  const { problems } = await examine(box, {})
  expect(problems.map((each) => each.split(":")[0])).toEqual(["config", "model", "plugins", "skills"])
})

it("minds a file that others can read, and more if it holds a secret", async () => {
  const plain = await examine(sandbox({ "home/config.toml": "strict = true" }))
  expect(plain).toMatchObject({ problems: [], warnings: [expect.stringContaining("chmod 600")] })
  const config = `[plugins.telegram]\ntoken = "1:${KEY}"\nusers = [7]`
  const secret = await examine(sandbox({ "home/config.toml": config }), { ...demo, CAPSTAN_TOKEN: KEY })
  expect(secret.problems).toEqual([expect.stringMatching(/secret.*chmod 600/)])
  expect(secret.text).toMatch(/token in CAPSTAN_TOKEN[^]*has a token, 1 user/)
})

it("sends a request and starts plugins only with --connect", () =>
  withServer([always({ error: { message: `Wrong key: ${KEY}` } }, 401)], async (server) => {
    const box = withConfig(`model = "openai:m"\nbase-url = "${server.baseUrl}?key=${KEY}"`, {
      "home/plugins/p.js": plugin(
        "p",
        '.lifespan("db", Effect.fail("no database"))',
        'import * as Effect from "effect/Effect"'
      )
    })
    const env = { OPENAI_API_KEY: KEY }
    expect(await examine(box, env)).toMatchObject({ problems: [], text: expect.stringContaining("in OPENAI_API_KEY") })
    expect(server.requests).toEqual([])
    const { problems } = await examine(box, env, "--connect")
    expect(problems).toEqual([expect.stringMatching(/^model: .*Wrong key/), expect.stringMatching(/"p".*no database/)])
    expect(readdirSync(box.home)).toEqual(["config.toml", "plugins"])
  }))

it("warns of a call that waits, and of a workspace that is not trusted", () =>
  withServer([openai.calls("fs_write", { path: "a", content: "" })], async (server) => {
    const box = sandbox({ "work/.capstan/config.toml": "" })
    expect((await box.capstan([...runOn(server), "--session", "s", "hi"])).status).toBe(3)
    expect(await examine(box)).toMatchObject({
      problems: [],
      warnings: [expect.stringContaining("capstan plugins trust"), expect.stringMatching(/fs.write.*capstan approvals/)]
    })
  }))
