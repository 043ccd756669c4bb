import { expect, it } from "vitest"
import { openai, runOn, withServer } from "./capstan.ts"
import { sandbox } from "./warm.ts"

const skill = (description) => `---\ndescription: ${description}\nallowed-tools: memory.save\n---\nBody.`

it("the agent gets AGENTS.md and every tier of skills, a trusted workspace's grant, and its notes", () => {
  const { capstan } = sandbox({
    "home/config.toml": 'activate = ["memory"]\n[plugins.skills]\nuserDirs = ["more"]',
    "home/skills/a/SKILL.md": skill("From the home"),
    "home/more/b/SKILL.md": skill("From the config"),
    "work/.agents/skills/c/SKILL.md": skill("From the workspace"),
    "work/AGENTS.md": "Use tabs."
  })
  const steps = [openai.calls("skills_load", { name: "c" }), openai.calls("memory_save", { text: "Ada likes tea." })]
  return withServer([...steps, ...steps, openai.says("ok")], async (server) => {
    const run = () => capstan([...runOn(server), "Hello"])
    const sent = () => JSON.stringify(server.requests.at(-1).body)
    expect(await run()).toMatchObject({ status: 3, stderr: expect.stringContaining("SKILL.md:3: allowed-tools") })
    expect(sent()).toMatch(/Use tabs.*a: From the home.*b: From the config.*c: From the workspace/)
    await capstan(["plugins", "trust"])
    expect(await run()).toMatchObject({ status: 0, stdout: "ok\n" })
    await run()
    expect(sent()).toContain("Ada likes tea.")
    expect(await capstan(["tape", "verify"])).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(/^(.*sound\n){3}$/)
    })
  })
})
