import { Effect } from "effect"
import { randomUUID } from "node:crypto"
import { readFileSync } from "node:fs"
import { describe, expect, it } from "vitest"
import { streaming } from "../provider/loopback.ts"
import { DATABASE_URL, POSTGRES, schemaUrl } from "../tape/stores.ts"
import { openai, runOn, sandbox, withServer } from "./capstan.ts"

describe.skipIf(!DATABASE_URL || process.platform !== "linux")(POSTGRES, () => {
  it("keeps a session from one command to the next, and no output, tape or tool sees the password", async () => {
    const url = await Effect.runPromise(schemaUrl(randomUUID()))
    const { capstan, start } = sandbox()
    const env = { PATH: process.env.PATH, CAPSTAN_STORE: url }
    const store = ["--store", url]
    const none = await capstan(["tape", "list", ...store])
    expect(none).toMatchObject({ status: 0, stderr: expect.stringContaining("There is no store in postgres://") })

    let running, commandLine
    const calls = (response) => {
      commandLine = readFileSync(`/proc/${running.child.pid}/cmdline`, "utf8")
      streaming(response).end(openai.calls("shell_run", { command: "env" }))
    }
    await withServer([calls, openai.says("Done.")], async (server) => {
      running = start([...runOn(server), "--session", "s", "--plugin", "shell", ...store, "Look"], { env })
      const asked = await running.ended
      expect(asked).toMatchObject({ status: 3, stderr: expect.stringContaining('--store "$CAPSTAN_STORE"') })
      const [, id] = /capstan approve (\S+)/.exec(asked.stderr)
      const approved = await capstan(["approve", id, ...runOn(server).slice(1), "--plugin", "shell", ...store], { env })
      expect(approved).toMatchObject({ status: 0, stdout: "Done.\n" })
      const readOnly = new URL(url)
      readOnly.searchParams.set(
        "options",
        `${readOnly.searchParams.get("options")} -c default_transaction_read_only=on`
      )
      const checked = await capstan([
        "preflight",
        ...runOn(server).slice(1),
        "--plugin",
        "shell",
        "--store",
        readOnly.href
      ])
      expect(checked).toMatchObject({ status: 0, stdout: expect.stringMatching(/^Checked 1 turn .* Nothing differs/) })
      const shown = await capstan(["tape", "show", "s", "--json"], { env })
      expect(shown.stdout).toContain("PATH=")
      expect(JSON.stringify([commandLine, none, asked, approved, shown])).not.toContain(new URL(url).password)
    })
  })
})
