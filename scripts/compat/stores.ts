/** The release writes stores and a home, and today's build opens them. */
import { Effect } from "effect"
import assert from "node:assert/strict"
import { copyFileSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { startPostgres } from "../postgres.ts"
import { checkout, run, type Site, writeFiles } from "./site.ts"

export const checkStores = async ({ emptyFolder, release, user }: Site) => {
  // Beside each package.json, `effect-capstan` is that version.
  const [old, today] = [join(release, "desk.ts"), join(user, "desk.ts")]
  for (const copy of [old, today]) copyFileSync(join(import.meta.dirname, "desk.ts"), copy)
  const check = async (store: string) => {
    const cwd = emptyFolder()
    await run([process.execPath, old, "write", store], { cwd })
    await run([process.execPath, old, "die", store], { cwd, ends: "SIGKILL" })
    await run([process.execPath, today, "carry-on", store], { cwd })
  }
  await check("sqlite")
  await check("jsonl")
  await Effect.runPromise(Effect.scoped(Effect.flatMap(startPostgres(), ({ url }) => Effect.promise(() => check(url)))))
  return "SQLite, JSONL and Postgres"
}

/** Keys from the release's docs. `onboard` adds the model. */
const CONFIG = `strict = true
context-tokens = 64000
without-builtins = ["todo"]

[budget]
steps = 500
time = "3 hours"

[prices."demo:echo"]
input = 1.25
output = 10
cache-read = 0.125

[gateway]
allowed-hosts = ["agent.example.com"]
limits = { rate = 60000 }

[plugins.permissions]
ask = ["web.fetch"]
allow = ["shell.run(git diff *)", "web.fetch(*.wikipedia.org)"]
`

export const checkHome = async ({ emptyFolder, release }: Site) => {
  const [home, cwd] = [emptyFolder(), emptyFolder()]
  const command = (build: string) => (line: string) =>
    run([process.execPath, join(build, "dist/cli/main.js"), ...line.split(" ")], {
      cwd,
      env: { HOME: home, CAPSTAN_HOME: home }
    })
  const [old, today] = [command(release), command(checkout)]
  writeFiles(home, { "config.toml": CONFIG })
  writeFiles(cwd, {
    ".capstan/plugins/hello.ts": readFileSync(join(release, "examples/plugins/hello.ts"), "utf8"),
    ".capstan/config.toml": '[plugins.hello]\ngreeting = "Ahoy"'
  })
  await old("onboard --model demo:echo")
  await old("plugins trust")
  await old("run --session s teapot")
  await old("tape export s --output s.jsonl")
  const files = () => ["config.toml", "trust.json"].map((file) => readFileSync(join(home, file), "utf8"))
  const [written, shown] = [files(), await old("tape show s --json")]

  assert.equal(await today("hello --name Ada"), "Ahoy, Ada.\n", "the workspace is still trusted")
  assert.match(await today("run --session s marmalade"), /marmalade/)
  assert((await today("tape show s --json")).startsWith(shown), "the old entries are unchanged")
  await today("tape import s.jsonl --as copy")
  assert.equal(await today("tape show copy --json"), shown)
  await today("tape verify")
  assert.deepEqual(files(), written)
  return "config.toml, trust.json and an export"
}
