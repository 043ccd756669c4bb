import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { KEY, openai, runOn, sandbox, withServer } from "../capstan.ts"
import { atRest, openChat, program } from "./tmux.ts"

const script = [
  openai.calls("agent_start", { agent: "general", task: "Edit a.txt" }),
  openai.calls("fs_edit", { path: "a.txt", oldText: "one", newText: "two" }),
  openai.says("The child has edited it."),
  openai.calls("fs_edit", { path: "../outside.txt", oldText: "far", newText: "near" }),
  openai.calls("shell_run", { command: "touch made" }),
  openai.says("Edited."),
  openai.says("Afresh.")
]

it.skipIf(!program)("undoes a child's edit and an approved one outside the workspace, after a restart", (context) =>
  withServer(script, async (server) => {
    const files = { "work/a.txt": `one\r\n\r\n\r\n\r\n\r\nkey = ${KEY}\r\n`, "outside.txt": "far" }
    const user = sandbox(files)
    const texts = () => Object.keys(files).map((name) => readFileSync(join(user.folder, name), "utf8"))
    const flags = [...runOn(server).slice(1), "--session", "s"]
    const open = () => openChat(context, user, flags, { env: { CAPSTAN_API_KEY: KEY } })

    const first = await open()
    await first.say("Change them", /from the agent general[^]*Allow it/)
    await first.say("y", /outside the workspace[^]*Allow it/)
    await first.say("y", /\$ touch made[^]*Allow it/)
    await first.say("y", atRest("Edited."))
    await first.say("!touch mine", "Exit status 0")
    await first.say("/exit", "status 0 icanon")
    expect(texts()).toEqual([expect.stringMatching(/^two/), "near"])

    const chat = await open()
    await chat.say("/rewind", "  1  Change them")
    const report = await chat.say("/undo", "Whatever they did remains.")
    expect(report).toMatch(/Restored:\n {2}a.txt\n {2}\/[^]*\n.*remains:\n {2}shell.run touch made\n.*! commands/)
    expect([texts(), existsSync(join(user.workspace, "made"))]).toEqual([Object.values(files), true])
    await chat.say("Hello", "Afresh.")
    const told = JSON.stringify(server.requests.at(-1).body.messages)
    expect(told).toContain(String.raw`- shell.run {\"command\":\"touch made\"}`)
    expect(told).not.toMatch(/Change them|touch mine|a\.txt|outside\.txt/)
  })
)
