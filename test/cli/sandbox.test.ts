import { existsSync, readFileSync, realpathSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { FILESYSTEM } from "../builtin/mcp/servers.ts"
import { checkout, writeFiles } from "../package/workspace.ts"
import { expectOneLine, openai, parseLines, runOn, withServer } from "./capstan.ts"
import { sandbox as user } from "./warm.ts"
import { demo, plugin } from "./pluginFiles.ts"

const program = process.env.CAPSTAN_TEST_BWRAP
const hi = [...demo, "hi"]

describe.concurrent("--sandbox", () => {
  it("stops before anything is stored when the sandbox is unknown or missing, unless none is asked for", async () => {
    const { capstan, home } = user({
      "home/config.toml": 'sandbox = "Bubblewrap"\n[plugins.sandbox]\nprogram = "no-such-bwrap"'
    })
    expectOneLine(await capstan(hi), 2, "The sandbox cannot start")
    expectOneLine(await capstan(hi, { env: { CAPSTAN_SANDBOX: "docker" } }), 2, "one of: bubblewrap, none")
    expect(existsSync(join(home, "tapes.db"))).toBe(false)
    expect(await capstan([...hi, "--sandbox", "none"])).toMatchObject({ status: 0 })
  })

  it("refuses a workspace that holds the CAPSTAN_HOME, where a command could switch the sandbox off", async () => {
    const { capstan, workspace } = user()
    const env = { CAPSTAN_HOME: join(workspace, "not/yet") }
    expectOneLine(await capstan([...hi, "--sandbox", "bubblewrap"], { env }), 2, "holds CAPSTAN_HOME")
  })

  it.skipIf(!program)("runs the reference MCP server in bubblewrap, and says how to show a hidden one", async () => {
    const readable = [join(process.execPath, "../.."), join(checkout, "node_modules")].map((path) => realpathSync(path))
    const server = (alias, ...args) =>
      `[plugins.mcp.${alias}]\ncommand = ${JSON.stringify(process.execPath)}\nargs = ${JSON.stringify(args)}`
    const { capstan, folder } = user({ secret: "hidden", "work/a": "mine", "hidden.js": "" })
    writeFiles(folder, {
      "home/config.toml": [
        `[plugins.sandbox]\nprogram = ${JSON.stringify(program)}\nreadable = ${JSON.stringify(readable)}`,
        server("files", realpathSync(FILESYSTEM), ".", folder),
        server("hidden", join(folder, "hidden.js"))
      ].join("\n")
    })
    const reads = ["a", join(folder, "secret")].map((path) => openai.calls("mcp_files_read_text_file", { path }))
    await withServer([...reads, openai.says("ok")], async (model) => {
      const flags = ["--sandbox", "bubblewrap", "--permission", "allow-all", "--json"]
      const { stderr, stdout } = await capstan([...runOn(model), ...flags, "hi"])
      expect(parseLines(stdout).filter(({ kind }) => kind === "tool_result")).toMatchObject([
        { status: "ok", content: "mine" },
        { status: "error", content: expect.stringContaining("ENOENT") }
      ])
      expect(stderr).toMatch(/"hidden" are left out.*sandbox "bubblewrap"/)
    })
  })

  it("refuses a provider that gives no Environment", async () => {
    const hollow = plugin("p", '.sandboxProvider("hollow", () => Layer.empty)', 'import * as Layer from "effect/Layer"')
    const { capstan } = user({ "home/plugins/p.js": hollow })
    expectOneLine(await capstan([...hi, "--sandbox", "hollow"]), 2, "does not provide an Environment")
  })

  it.skipIf(!program)(
    "runs an approved command in bubblewrap, and not outside it when the flag is forgotten",
    async () => {
      const { capstan, workspace } = user({
        "home/config.toml": `[plugins.sandbox]\nprogram = ${JSON.stringify(program)}`
      })
      const script = [openai.calls("shell_run", { command: "ls ~ > seen" }), openai.says("ok")]
      await withServer(script, async (server) => {
        const flags = [...runOn(server).slice(1), "--session", "s"]
        const waiting = await capstan(["run", ...flags, "--sandbox", "bubblewrap", "--json", "hi"])
        const [{ id }] = parseLines(waiting.stdout).at(-1).pending
        expect(await capstan(["approve", id, ...flags])).toMatchObject({
          status: 2,
          stderr: expect.stringContaining("Add --sandbox bubblewrap")
        })
        expect(existsSync(join(workspace, "seen"))).toBe(false)
        expect(await capstan(["resume", ...flags, "--sandbox", "bubblewrap"])).toMatchObject({ status: 0 })
        expect(readFileSync(join(workspace, "seen"), "utf8")).toBe("work\n")
      })
    }
  )
})
