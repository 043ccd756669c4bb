import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import { Effect } from "effect"
import { realpathSync, symlinkSync } from "node:fs"
import { describe, expect, it } from "vitest"
import { attachedTo } from "../../../src/cli/chat/mentions.ts"
import { complete } from "../../../src/cli/chat/terminal/completion.ts"
import { Editor } from "../../../src/cli/chat/terminal/Editor.ts"
import { chunk, sse, streaming } from "../../provider/loopback.ts"
import { openai, runOn, sandbox, withServer } from "../capstan.ts"
import { plugin } from "../pluginFiles.ts"
import { openChat, program } from "./tmux.ts"

const on = (server) => [...runOn(server).slice(1), "--session", "s"]
const onDisk = (effect) => Effect.runPromise(Effect.provide(effect, NodeFileSystem.layer))
const asked = (server) => server.requests.filter(({ body }) => body).map(({ body }) => body)

describe("@path", () => {
  const files = {
    "work/a b.txt": "1",
    "work/a c.txt": "2",
    "work/src/x.ts": "3",
    "work/types/node/y": "",
    "out.txt": "4"
  }
  const workspace = realpathSync(sandbox({ ...files, "work/bin": "\0", "work/x.com": "5" }).workspace)
  const read = async (text, isScript = false) => {
    const { attached, missed } = await onDisk(attachedTo(text, workspace, isScript))
    return [attached.map((part) => part.text.at(-1)).join(""), ...missed]
  }

  it("finds each file once, in quotes, with escapes or in a sentence, and leaves other words alone", async () => {
    expect(await read('@"a b.txt", @a\\ c.txt (@src/x.ts:12) and @./src/x.ts? @../out.txt.')).toEqual(["1234"])
    expect(await read("me@x.com, @ada, @effect/platform and `@src/x.ts`")).toEqual([""])
    expect(await read("@gone.ts")).toEqual(["", "There is no file gone.ts, so it is not attached."])
    expect(await read("@types/node")).toEqual(["", "types/node is a folder, so it is not attached."])
    expect(await read("@../out.txt", true)).toEqual(["", expect.stringContaining("outside the workspace")])
    await expect(read("@bin")).rejects.toThrow(/Not sent.*not UTF-8/)
    symlinkSync("../out.txt", `${workspace}/link`)
    await expect(read("@link")).rejects.toThrow(/Not sent.*leads out of the workspace.*out\.txt/)
  })

  it("is completed by Tab", async () => {
    const tab = (draft) => onDisk(complete([], draft, workspace))
    expect(await tab("see @a")).toEqual({ draft: "see @a\\ ", choices: ["a b.txt", "a c.txt"] })
    const drafts = await Promise.all(["@a\\ b", '@"a c', "@s", "@src/", "@none", "me@s"].map(tab))
    expect(drafts.map((each) => each?.draft)).toEqual([
      "@a\\ b.txt ",
      '@"a c.txt" ',
      "@src/",
      "@src/x.ts ",
      "@none",
      undefined
    ])
  })
})

it("folds a long paste, which one Backspace removes, and sends it whole", () => {
  const editor = new Editor()
  const press = (name, text?) => editor.press({ name, text, raw: { name } })
  const long = "a\tline\r\n".repeat(30)
  for (const text of ["see ", long, "x".repeat(2000)]) press("paste", text)
  const shown = () => editor.frame({ width: 79, hasColors: false }, "", 5).lines
  expect(shown()).toEqual(["see [Pasted 30 lines][Pasted 2000 characters]"])
  press("backspace")
  expect(press("return")).toBe(`see ${"a\tline\n".repeat(30)}`)
})

describe.concurrent("in a pipe", () => {
  it("lists the server's models, refuses an unknown provider, warns of an unknown model, and counts the cost", () => {
    const paid = sse(
      chunk({ content: "Hi" }, "stop"),
      { choices: [], usage: { prompt_tokens: 1200, completion_tokens: 34 } },
      "[DONE]"
    )
    return withServer(
      [paid],
      async (server) => {
        const { capstan } = sandbox({ "home/plugins/p.mjs": plugin("p", '.slashCommand("clear", () => "Mine.")') })
        const input = "/model\n/model nosuch:thing\n/model lrage\n/model qwen3:8b\n!echo hi\n/cost\n/clear\n/zebra\n"
        const { stderr } = await capstan(["chat", "first", ...on(server)], { input })
        expect(stderr).toMatch(/\* {2}1 {2}openai:m\n +2 {2}openai:large\n +3 {2}openai:qwen3:8b\n/)
        expect(stderr).toContain('Unknown provider "nosuch".')
        expect(stderr).toMatch(
          /does not list that model.* Did you mean "large"\?\nThe next turn uses openai:qwen3:8b\.\n/
        )
        expect(stderr).toMatch(/sent as a message[^]*openai:m +1,200 +0 +34 +unknown\n[^]*Mine\.\n.*\/zebra\. \/help/)
        expect(asked(server).map(({ model, messages }) => [model, messages.at(-1).content])).toEqual([
          ["m", "first"],
          ["qwen3:8b", "!echo hi"]
        ])
      },
      ["qwen3:8b", "m", "large"]
    )
  })

  it("keeps a !command for a later chat's model, with no turn, no secret variable and a lawful tape", () =>
    withServer([openai.says("Seen.")], async (server) => {
      const { capstan, tape } = sandbox({ "work/.env": "A=1" })
      const chat = ["chat", ...on(server), "--permission", "allow-all"]
      await capstan(chat, {
        input: '!echo "[$MY_TOKEN]"; cat .env; exit 3\n',
        env: { MY_TOKEN: "hush", PATH: process.env.PATH }
      })
      expect(server.requests).toEqual([])
      await capstan([...chat, "So?"])
      expect(JSON.stringify(asked(server)[0].messages)).toMatch(/\[]\\nA=1\\n\[Exit status 3\.].*So\?/)
      expect((await tape("s"))[0]).toMatchObject({ kind: "labelled", label: "private", source: ".env" })
      expect((await capstan(["tape", "verify", "s"])).status).toBe(0)
    }))
})

it.skipIf(!program)(
  "at a terminal, Esc stops a turn and a command, and /jobs a job and a child",
  { timeout: 120_000 },
  (test) => {
    const [digging, hungUp] = [Promise.withResolvers(), Promise.withResolvers()]
    const script = [
      (response) => streaming(response).write(sse(chunk({ content: "Half of" }))),
      openai.calls("shell_run", { command: "sleep 600", background: true }),
      openai.says("Started."),
      openai.calls("agent_start", { agent: "kid", task: "Dig", background: true }),
      (response, { body }) =>
        body.messages[0].content === "Kid."
          ? streaming(response).on("close", hungUp.resolve).write(":\n\n", digging.resolve)
          : streaming(response).end(openai.says("Sent."))
    ]
    return withServer(script, async (server) => {
      const late = `.contribute(Surfaces.slashCommand, "p", Effect.succeed({ description: "", run: () => Effect.void,
      moreCommands: () => Effect.delay(Effect.succeed([{ name: "zlate", description: "Comes late", run: () => Effect.void }]), 100) }))
      .agent(Agent.make({ name: "kid", system: "Kid." }), { background: true })`
      const imports =
        'import { Effect } from "effect"\nimport { Agent } from "effect-capstan"\nimport { Surfaces } from "effect-capstan/plugin"'
      const user = sandbox({ "work/a b.txt": "In the file.", "home/plugins/p.mjs": plugin("p", late, imports) })
      const chat = await openChat(test, user, ["go", ...on(server), "--permission", "allow-all", "--plugin", "p"])
      await chat.sees("Half of")
      await chat.type("!echo be$((1+1)); sleep 600")
      await chat.press("Escape")
      await chat.sees(/Cancelled after.*\n\n› !echo/)
      await chat.say("", /›\nbe2$/)
      await chat.press("Escape")
      await chat.sees("be2\n[Stopped.]")
      await chat.say("see @a\t", /› see @a\\ b\.txt\nAttached a b\.txt\n[^]*Started\./)
      expect(JSON.stringify(asked(server)[1].messages)).toMatch(/be2\\n\[Stopped\.].*In the file\./)
      const [, id] = /(\w+) {2}sleep 600 {2}\[Running/.exec(await chat.say("/jobs", "[Running.]"))
      await chat.say(`/jobs stop ${id}`, "sleep 600  [Stopped.]")
      await chat.say("/clear", /── \w{12} ──/)
      await chat.say("/resume s", /── s ──[^]*› !echo be/)
      await chat.say("delegate", /Sent\.[^]*1 child/)
      await digging.promise
      const [, child] = /(\S+) +A child: Dig/.exec(await chat.say("/jobs", "A child: Dig"))
      await chat.say(`/jobs stop ${child}`, /Dig +\[Stopped\.]\n\n›\n(?!.*child)/)
      await hungUp.promise
      await chat.say("and?", /› and\?\n\nSent\./)
      expect(JSON.stringify(asked(server).at(-1).messages)).toContain(`stopped the agent (${child})`)
      await chat.type("/z")
      await chat.sees("Comes late")
    })
  }
)
