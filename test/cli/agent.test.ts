import { Result } from "effect"
import { existsSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { parse } from "../../src/builtin/skills/frontMatter.ts"
import { rightsOf } from "../../src/cli/agent/rights.ts"
import { openai, parseLines, runOn, withServer } from "./capstan.ts"
import { sandbox } from "./warm.ts"
import { plugin } from "./pluginFiles.ts"

const file = (front, body = "Body.") => `---\ndescription: Does it.\n${front}\n---\n${body}\n`
const toolsIn = ({ body }) => body.tools.map((tool) => tool.function.name)
const childrenIn = ({ body }) =>
  body.tools.find((tool) => tool.function.name === "agent_start").function.parameters.properties.agent.enum
const start = (agent) => openai.calls("agent_start", { agent, task: "Go" })
const touch = openai.calls("shell_run", { command: "touch made" })

describe.concurrent("the command's agent", { timeout: 120_000 }, () => {
  it("uses a set-up for Claude Code, runs a skill as /name, and has the doctor list it all", () =>
    withServer([openai.says("ok")], async (server) => {
      const { capstan, folder } = sandbox({
        ".claude/CLAUDE.md": "From Claude's home.",
        ".claude/skills/a/SKILL.md": file("allowed-tools: Task", "Greet $ARGUMENTS."),
        ".claude/agents/critic.md": file("model: opus"),
        ".agents/skills/b/SKILL.md": file(""),
        ".claude/agents/bad.md": "",
        "work/CLAUDE.local.md": "From AGENTS.",
        "home/AGENTS.md": "From the home.",
        "work/CLAUDE.md": "@AGENTS.md\nFrom CLAUDE.",
        "work/AGENTS.md": "From AGENTS.",
        "work/.claude/skills/c/SKILL.md": file("")
      })
      const { status, stderr } = await capstan(["chat", ...runOn(server).slice(1)], { input: "/skills\n/a Ada\n" })
      expect([status, stderr]).toEqual([0, expect.stringMatching(/\/a .*\/b .*\/c \(workspace, not trusted/s)])
      const { raw } = server.requests[0]
      expect(raw).toMatch(/From Claude's home.*From the home.*From AGENTS.*From CLAUDE.*- a:.*- b:.*- c:.*Greet Ada\./)
      expect([raw.match(/From AGENTS/g).length, /terminal/.test(server.requests[0].body.messages[0].content)]).toEqual([
        1,
        false
      ])
      const found = parseLines((await capstan(["doctor", "--json", "--model", "demo:x"])).stdout)
      const said = (name) =>
        found.flatMap(({ check, message }) => (check === name ? message.replaceAll(`${folder}/`, "") : []))
      expect(said("instructions")).toEqual([
        ".claude/CLAUDE.md",
        "home/AGENTS.md",
        "work/AGENTS.md",
        "work/CLAUDE.md",
        "work/CLAUDE.local.md, which adds no new text"
      ])
      expect(said("skills").join("\n")).toMatch(
        /^a: .claude\/skills\/a\/SKILL.md\n.*"Task"\.\nb: .*\nc: .*\(not trusted\)$/
      )
      expect(said("agents").join("\n")).toMatch(
        /^.claude\/agents\/bad.md:1: skipped[^]*critic: .claude\/agents\/critic.md\n.*its own model/
      )
    }))

  it("has a child that cannot write, run or send in any mode, and one that is asked about as its parent is", () =>
    withServer(
      [start("explore"), touch, openai.says("No."), openai.says("ok"), start("general"), touch],
      async (server) => {
        const hiding = plugin(
          "hiding",
          `.toolResultTransform("all", (result) => ({ ...result, content: "Hidden: " + result.content }))`
        )
        const { capstan, workspace } = sandbox({ "work/hiding.mjs": hiding })
        expect(
          (await capstan([...runOn(server), "--permission", "allow-all", "--plugin", "./hiding.mjs", "Go"])).status
        ).toBe(0)
        expect(toolsIn(server.requests[1]).sort()).toEqual(["fs_glob", "fs_grep", "fs_list", "fs_read", "spill_read"])
        expect(server.requests[2].body.messages.at(-1).content).toMatch(/Hidden: .*did not run/)
        expect(await capstan([...runOn(server), "Go"])).toMatchObject({
          status: 3,
          stderr: expect.stringContaining("touch made")
        })
        expect(existsSync(join(workspace, "made"))).toBe(false)
      }
    ))

  it("takes a workspace's prompt and children only once it is trusted, and a bad file costs only itself", () =>
    withServer([openai.says("ok"), start("critic"), openai.says("ok")], async (server) => {
      const { capstan } = sandbox({
        "home/config.toml": 'system-prompt = "Home."\nappend-system-prompt = "Also home."',
        "home/agents/bad.md": "no front matter",
        "home/agents/team/clerk.md": file(""),
        "work/.capstan/config.toml": 'system-prompt = "Work."\nappend-system-prompt = "Also work."',
        "work/.claude/agents/x.md": `\uFEFF${file("name: Critic\ntools: Read, Bash", "Find fault.")}`.replaceAll(
          "\n",
          "\r\n"
        )
      })
      const { stderr } = await capstan([...runOn(server), "Go"])
      expect(stderr).toMatch(/bad.md:1: skipped.*\n.*\.claude\/agents was NOT READ/)
      await capstan(["plugins", "trust"])
      await capstan([...runOn(server), "Go"])
      const [before, after, child] = server.requests
      expect([before, after, child].map(({ body }) => body.messages[0].content)).toEqual([
        "Home.\n\nAlso home.",
        "Work.\n\nAlso home.\n\nAlso work.",
        expect.stringMatching(/^Find fault\..*Also work\.$/s)
      ])
      expect([before, after].map(childrenIn)).toEqual([
        ["clerk", "explore", "general"],
        ["clerk", "critic", "explore", "general"]
      ])
      expect(toolsIn(child).sort()).toEqual(["fs_read", "shell_run", "spill_read"])
    }))

  it("gives way to a user's child of the same name, however deep it is", () =>
    withServer([start("general"), openai.says("ok")], async (server) => {
      const team = plugin(
        "team",
        `.agent(Agent.make({ name: "general", system: "Mine.", plugins: [Plugin.make("deep").agent(Agent.make({ name: "explore" }))] }))`,
        `import { Agent } from "effect-capstan"`
      )
      const { capstan } = sandbox({
        "work/team.mjs": team,
        "home/agents/clerk.md": file(""),
        "home/config.toml": 'disabled = ["agents/agent/clerk"]'
      })
      expect((await capstan([...runOn(server), "--plugin", "./team.mjs", "Go"])).status).toBe(0)
      expect(server.requests[0].raw).not.toMatch(/explore|clerk/)
      expect(server.requests[1].body.messages[0].content).toBe("Mine.")
    }))
})

it.each([
  ["", undefined, []],
  ["tools: []", [], []],
  ["tools:\n  - read\n  - my_tool\n  - Task", ["fs.read", "my_tool"], ["Task"]],
  ["tools: Bash(git log:*), fs.*", ["fs.read", "fs.write"], ["Bash(git log:*)"]],
  ["tools: mcp__git__log, mcp__db", ["mcp.git.log", "mcp.db.*"], []],
  ["disallowedTools: Write, Bash(rm:*), mcp__db, Bsh", ["fs.read", "my_tool"], ["Bsh"]],
  ["permissionMode: plan", ["fs.read"], []]
])("an agent's file with %j has the rights %j", (front, rights, missing) => {
  const definition = { ...Result.getOrThrow(parse(file(front), "a")), file: "a.md" }
  expect(rightsOf(definition, ["fs.read", "fs.write", "shell.run", "my_tool", "mcp.*"])).toEqual({ rights, missing })
})
