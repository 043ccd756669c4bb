import { existsSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { KEY, openai, runOn, sandbox, withServer } from "../capstan.ts"
import { openChat, program } from "./tmux.ts"

const script = [
  openai.calls("fs_edit", { path: "a.txt", oldText: "one", newText: "two" }),
  openai.calls("shell_run", { command: "touch made" }),
  openai.says("Edited.")
]

it.skipIf(!program)("undoes an earlier process's turn", (context) =>
  withServer(script, async (server) => {
    const user = sandbox()
    const [file, original] = [join(user.workspace, "a.txt"), `one\r\n\r\n\r\n\r\n\r\nkey = ${KEY}\r\n`]
    writeFileSync(file, original)
    const flags = [...runOn(server).slice(1), "--session", "s", "--permission", "allow-all"]
    expect((await user.capstan(["run", ...flags, "Change it"])).status).toBe(0)
    expect(readFileSync(file, "utf8")).toMatch(/^two/)

    const chat = await openChat(context, user, flags, { env: { CAPSTAN_API_KEY: KEY } })
    await chat.say("/rewind", "1  Change it")
    await chat.say("/undo", /Restored:\n +a.txt\n.*remains:\n +shell.run touch made\n/)
    expect([readFileSync(file, "utf8"), existsSync(join(user.workspace, "made"))]).toEqual([original, true])
  })
)
