import { describe, expect, it } from "vitest"
import { expectOneLine, KEY, openai, parseLines, runOn, sandbox, withServer } from "../capstan.ts"
import { plugin } from "../pluginFiles.ts"

const demo = ["chat", "--model", "demo:x", "--store", "memory"]
const on = (server) => ["chat", ...runOn(server).slice(1), "--session", "s"]
const echo = (text, earlier) => `[demo model, scripted reply] You said: "${text}". I can see ${earlier}.\n`

describe.concurrent("in a pipe", () => {
  it("takes a turn for each line, despite a BOM, CRLF and blank lines, and prints only the answers", async () => {
    const input = "\uFEFFone\x1b[2J\r\n\r\n/HELP\r\n/etc/hosts\n /exit\n/exit\nnever"
    const { status, stdout, stderr } = await sandbox().capstan(demo, { input })
    expect([status, stdout]).toEqual([
      0,
      echo("one\\u001b[2J", "0 earlier replies") +
        echo("/etc/hosts", "1 earlier reply") +
        echo(" /exit", "2 earlier replies")
    ])
    expect(stderr).toMatch(/^ {2}\/help +Show this list\n/)
  })

  it("goes on after a line that fails, and then exits with 1", () =>
    withServer([(response) => response.writeHead(400).end("{}"), openai.says("Fine.")], async (server) => {
      const { status, stdout, stderr } = await sandbox().capstan([...on(server), "--json"], { input: "/fork\na\nb\n" })
      expect(parseLines(stdout).filter(({ kind }) => kind === "final")).toMatchObject([
        { status: "failed" },
        { status: "done", text: "Fine." }
      ])
      expect(stderr).toMatch(/^capstan: Nothing has been said.*\ncapstan: .*HTTP 400.*\ncapstan: 2 lines failed\.\n$/)
      expect(status).toBe(1)
    }))

  it("stops at a call that needs a person, which the next line neither answers nor cancels", () =>
    withServer([openai.calls("shell_run", { command: "touch made" })], async (server) => {
      const { capstan } = sandbox()
      const { status, stderr } = await capstan(on(server), { input: "go\ny\n" })
      expect([status, server.requests.length]).toEqual([3, 1])
      expect(stderr).toContain("capstan approve ")
      expect((await capstan(["approvals"])).stdout).toContain("touch made")
    }))

  it("gives another provider neither the base URL nor CAPSTAN_API_KEY", () =>
    withServer([openai.says("Still here.")], async (server) => {
      const { stdout, stderr } = await sandbox().capstan(on(server), {
        input: "/model anthropic:x\n/model\n",
        env: { CAPSTAN_API_KEY: KEY }
      })
      expect(stderr).toMatch(/^capstan: .*ANTHROPIC_API_KEY.*\n {2}\* {2}1 {2}openai:m\n/)
      expect([stdout, server.requests.map(({ url }) => url)]).toEqual(["", ["/v1/models"]])
    }))

  it("runs a plugin's commands among its services, names one that fails, and heeds admission", async () => {
    const chain = `.provide(Name, Layer.succeed(Name, "Ada"))
      .slashCommand("who", ({ argument, session }) => Name.useSync((name) => [name, argument, session].join("|")))
      .slashCommand("boom", () => { throw new Error("Bang") })
      .admitMessage("no", () => ({ action: "drop", reason: "Closed today." }))`
    const before = 'import { Context, Layer } from "effect"\nconst Name = Context.Service("Name")'
    const { capstan } = sandbox({ "home/plugins/p.mjs": plugin("p", chain, before) })
    const { stdout, stderr } = await capstan([...demo, "--session", "s"], { input: "/who  is it \n/boom\nhi\n" })
    expect([stdout, ...stderr.split("\n")]).toEqual([
      "",
      "Ada|is it|s",
      'capstan: /boom, of plugin "p", failed: Bang',
      "capstan: Closed today.",
      "capstan: 2 lines failed.",
      ""
    ])
  })

  it("refuses input that is not text", async () => {
    expectOneLine(await sandbox().capstan(demo, { input: Buffer.from([0xff, 0x0a]) }), 2, "not UTF-8")
  })
})

it.concurrent("loads none of its code for another command, and no terminal code for a pipe", async () => {
  const spy = `import { registerHooks } from "node:module"
    registerHooks({ load: (url, context, next) => (console.error(url), next(url, context)) })`
  const { capstan } = sandbox({ "work/spy.mjs": spy })
  const env = { NODE_OPTIONS: "--import ./spy.mjs" }
  const [run, pipe] = await Promise.all([["run", ...demo.slice(1), "hi"], demo].map((args) => capstan(args, { env })))
  expect([run.status, pipe.status]).toEqual([0, 0])
  expect(run.stderr).not.toMatch(/cli\/chat\/|markdown-it|string-width|wrap-ansi/)
  expect(pipe.stderr).toContain("cli/chat/lineByLine.ts")
  expect(pipe.stderr).not.toMatch(/cli\/chat\/terminal\/|markdown-it|string-width|wrap-ansi/)
})
