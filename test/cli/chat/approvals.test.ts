import { describe, expect, it } from "vitest"
import { chunk, sse } from "../../provider/loopback.ts"
import { openai, runOn, sandbox, withServer } from "../capstan.ts"
import { atRest, openChat, program } from "./tmux.ts"

const calling = (...calls) => {
  const each = ([name, args], index) => ({
    index,
    id: `c${index}`,
    function: { name, arguments: JSON.stringify(args) }
  })
  return sse(chunk({ tool_calls: calls.map(each) }, "tool_calls"), "[DONE]")
}

describe.skipIf(!program)("in the tmux that CAPSTAN_TEST_TMUX names", { timeout: 120_000 }, () => {
  it("keeps a call with its question, remembers always, and replays what it allowed", (test) => {
    const command = ["shell_run", { command: "rm -rf example" }]
    const tall = ["echo first", ...Array.from({ length: 60 }, (_, at) => `: ${at}`), "echo last"].join("\n")
    const sleeps = [1, 2, 3, 4].map((job) => ["shell_output", { job: `${job}` }])
    const script = [
      calling(command, ...sleeps),
      calling(["shell_run", { command: tall }]),
      calling(["fs_read", { path: "../outside.txt" }]),
      openai.says("Done."),
      calling(command),
      openai.says("Again.")
    ]
    return withServer(script, async (server) => {
      const user = sandbox({ "outside.txt": "far" })
      const flags = [...runOn(server).slice(1), "--session", "s"]
      const chat = await openChat(test, user, flags)
      const question = /┃ \$ rm -rf example\n\nAllow it\? \[y\/n\]\n[^]*\n {2}shell\.run\(rm -rf example\)\nAny[^]*$/
      await chat.say("go", /(shell\.output[^]*){4}┃ Approve/)
      await chat.sees(question)
      await chat.press("C-l")
      await chat.tmux("resize-window", "-x", "60", "-y", "20")
      await chat.sees(/exact\scommand:\n[^]*why$/)
      await chat.sees(question)

      await chat.say("a", /Always allowed in this session[^]*┃ > : 30\n[^]*more lines[^]*echo last\n\nAllow it/)
      expect(await chat.tmux("capture-pane", "-p")).toMatch(/Approve shell\.run\?[^]*\$ echo first[^]*Allow it/)
      await chat.say("a", "No rule can be added")
      await chat.say("/undo", "A command cannot run while this waits")
      await chat.say("n", /outside the workspace[^]*Allow it/)
      await chat.say("y", atRest("Done."))
      await chat.say("/permissions", "Always allowed in this session:\n1. shell.run(rm -rf example)")

      expect(await user.capstan(["run", ...flags, "more"])).toMatchObject({ status: 0, stdout: "Again.\n" })
      expect(await user.capstan(["tape", "replay", "s"])).toMatchObject({ status: 0, stderr: "" })
    })
  })
})
