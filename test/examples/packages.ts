/** Plugins as npm packages. These tests share the one project in which the packed Capstan is installed. */
import { copyFileSync } from "node:fs"
import { join } from "node:path"
import { beforeAll, expect, it } from "vitest"
import { openai, parseLines, runOn, withServer } from "../cli/capstan.ts"
import { checkout, node20, succeed, temporaryFolder, userEnvironment, writeFiles } from "../package/workspace.ts"

export const takesPluginPackages = (project) => {
  const [home, elsewhere] = [temporaryFolder(), temporaryFolder()]
  const capstan = (args, { cwd = elsewhere, node = process.execPath } = {}) =>
    succeed([join(project, "node_modules/.bin/capstan"), ...args], {
      cwd,
      env: { ...userEnvironment(node), HOME: home, CAPSTAN_HOME: home, OPENAI_API_KEY: "sk-test-0123456789" }
    })

  beforeAll(async () => {
    const packed = await succeed(["npm", "pack", "--json", join(checkout, "examples/house-style")], { cwd: home })
    await capstan(["plugins", "new", "word-count"], { cwd: project })
    const packages = [join(home, JSON.parse(packed.stdout)[0].filename), "./word-count"]
    await succeed(["npm", "install", "--prefix=.", "--prefer-offline", "--no-audit", ...packages], { cwd: project })
  }, 300_000)

  it("finds them from any directory", async () => {
    const listed = parseLines((await capstan(["plugins", "list", "--json"])).stdout)
    expect(listed.filter(({ origin }) => origin !== "built-in")).toMatchObject([
      { name: "house-style", version: "1.0.0", origin: join(project, "node_modules/capstan-plugin-house-style") },
      { name: "word-count", version: "0.1.0", activated: false }
    ])
  })

  it.for([process.execPath, node20].filter(Boolean))("runs house-style with its config, on %s", async (node) => {
    writeFiles(home, { "config.toml": '[plugins.house-style]\nmax-words = 40\navoid = ["very"]' })
    const script = [openai.calls("style_lint", { draft: "Very good synergy." }), openai.says("Good.")]
    await withServer(script, async (server) => {
      const args = [...runOn(server), "--store", "memory", "--plugin", "house-style", "Write."]
      expect((await capstan(args, { node })).stdout).toBe("Good.\n")
      const { messages } = server.requests[1].body
      expect(messages[0].content).toContain("Write plainly")
      expect(JSON.stringify(messages)).toContain("over 40 words")
      expect(messages.at(-1)).toMatchObject({ role: "tool", content: '["very"]' })
    })
  })

  it("discover.ts finds only the one that it allows", async () => {
    copyFileSync(join(checkout, "examples/discover.ts"), join(project, "discover.mts"))
    const { stdout } = await succeed(["node", "discover.mts"], { cwd: project })
    expect(stdout).toContain("house-style: tool style.lint\n")
    expect(stdout).not.toContain("word-count")
  })

  it("a new plugin passes its own test, and packs its manifest", async () => {
    const cwd = join(project, "word-count")
    const { stdout } = await succeed(["npm", "test"], { cwd })
    expect(stdout).toMatch(/matches the code[^]*pass 1\n/)
    const [{ files }] = JSON.parse((await succeed(["npm", "pack", "--dry-run", "--json"], { cwd })).stdout)
    expect(files.map(({ path }) => path).sort()).toEqual([
      "README.md",
      "capstan-plugin.toml",
      "index.js",
      "package.json"
    ])
  })
}
