import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { expectOneLine, openai, parseLines, runOn, sandbox as user, withServer } from "./capstan.ts"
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
