import { describe, expect, it } from "vitest"
import { expectOneLine, hasTerminal, onTerminal, openai, parseLines, runOn, withServer } from "./capstan.ts"
import { sandbox } from "./warm.ts"
import { plugin } from "./pluginFiles.ts"

const team = plugin(
  "team",
  `.agent(Agent.make({ name: "clerk", plugins: ["ask-user"] }))`,
  `import { Agent } from "effect-capstan"`
)
const asks = openai.calls("user_ask", { question: "Which colour?" })

describe.concurrent("the command line", { timeout: 120_000 }, () => {
  it("shows a child's question, and a later process takes the reply", () =>
    withServer(
      [openai.calls("agent_start", { agent: "clerk", task: "Ask" }), asks, openai.says("Blue."), openai.says("Done.")],
      async (server) => {
        const { cold: capstan } = sandbox({ "work/team.mjs": team })
        const flags = [...runOn(server).slice(1), "--plugin", "team.mjs"]
        const { status, stderr } = await capstan(["run", ...flags, "Go"])
        expect(status).toBe(3)
        const [, id] = /Agent: +clerk\n +Asks: +Which colour\?\n +Reply: +capstan answer (\w+) .* REPLY\n/.exec(stderr)
        expectOneLine(await capstan(["approve", id, ...flags]), 1, "takes a reply")
        const events = parseLines((await capstan(["answer", id, ...flags, "--json", "The blue one"])).stdout)
        expect(events.filter(({ kind }) => kind === "usage").map(({ agent }) => agent)).toEqual(["clerk", undefined])
        expect(events.at(-1)).toMatchObject({ status: "done", text: "Done." })
        expect(server.requests[2].raw).toContain("The blue one")
      }
    ))

  it.skipIf(!hasTerminal)("takes a reply in line, on a terminal", () =>
    withServer([asks, openai.says("Noted.")], async (server) => {
      const { child, sees, ended } = sandbox().start([...runOn(server), "Go"], onTerminal)
      await sees(/Your reply:/)
      child.stdin.write("Green, please\n")
      expect((await ended).status).toBe(0)
      expect(server.requests[1].raw).toContain("Green, please")
    })
  )

  it("reads a budget and prices from config.toml", () =>
    withServer([openai.calls("fs_list", {})], async (server) => {
      const config =
        '[budget]\r\nmoney = 20\r\ntime = "2 hours"\r\n[prices."openai:m"]\r\ninput = 1e6\r\noutput = 0\r\n'
      const { status, stdout } = await sandbox({ "home/config.toml": config }).capstan([
        ...runOn(server),
        "--json",
        "Go"
      ])
      expect([status, parseLines(stdout).at(-1)]).toMatchObject([1, { cost: 22, error: { reason: "money" } }])
    }))

  it("reads limits from config.toml", () =>
    withServer([openai.calls("fs_list", {}), openai.calls("fs_list", {})], async (server) => {
      const { capstan } = sandbox({ "home/config.toml": '[limits]\nrepeats = 1\nguard-timeout = "1 minute"' })
      const { stdout } = await capstan([...runOn(server), "--json", "Go"])
      expect(parseLines(stdout).at(-1).error.reason).toBe("repeats")
    }))

  it.each([
    ["[limits]\nrepeat = 3", /limits.repeat" is not a setting/],
    ["[budget]\nstep = 3", /budget.*step/],
    ["[budget]\nsteps = 0", /budget.steps to 0/],
    ['[budget]\ntime = "soon"', /budget.*time/]
  ])("refuses %j", async (config, message) =>
    expectOneLine(await sandbox({ "home/config.toml": config }).capstan(["run", "--model", "demo:x", "Go"]), 2, message)
  )
})
