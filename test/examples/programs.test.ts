import { delimiter, dirname, join } from "node:path"
import { describe, expect, it } from "vitest"
import { sandbox } from "../cli/capstan.ts"
import { checkout } from "../package/workspace.ts"

const linesOf = async (name, options) => {
  const { status, stderr, stdout } = await sandbox().capstan([], { program: `examples/${name}.ts`, ...options })
  expect({ status, stderr }).toEqual({ status: 0, stderr: "" })
  return stdout.trimEnd().split("\n")
}

describe.concurrent("the example", () => {
  it("activate gives one agent the fragment, and not its sibling", async () => {
    expect(await linesOf("activate")).toEqual([
      expect.stringMatching(/^Loaded: .*block-shell, brevity, fs/),
      "Fragments: brevity",
      expect.stringMatching(/^In force for every agent: .*no-shell/),
      'terse was told "You review code.\\n\\nKeep each answer under fifty words."',
      'chatty was told "You review code."'
    ])
  })

  it("fan-out merges typed answers, one of them corrected", async () => {
    expect(await linesOf("fan-out")).toEqual([
      "Line 1 (low): One query for each id.",
      "Line 2 (high): The id goes into SQL.",
      "Not approved. Mend the serious finding first."
    ])
  })

  it("workflow asks a person twice, and publishes", async () => {
    expect(await linesOf("workflow")).toEqual([
      "Allow buy_photo {}?",
      "Bought a photo.",
      "Publish this? Capstans wind rope. buy_photo: ok. The facts hold.",
      "Published.",
      "publish: ok."
    ])
  })

  it("policy runs the check that the model leaves out, until it passes", async () => {
    expect(await linesOf("policy")).toEqual([
      "title.write ok: Done.",
      "title.check error: It is over 20 characters.",
      "title.write ok: Done.",
      "title.check ok: It fits.",
      'The title is "Winding Tapes".'
    ])
  })

  const bwrap = process.env.CAPSTAN_TEST_BWRAP
  it.skipIf(!bwrap)("coder fixes a failing test in the sandbox (needs CAPSTAN_TEST_BWRAP)", async () => {
    expect(await linesOf("coder", { env: { PATH: dirname(bwrap) + delimiter + process.env.PATH } })).toEqual([
      "shell.run error: pass 0, fail 1",
      "fs.grep ok",
      "fs.read ok",
      "fs.edit ok",
      "shell.run ok: pass 1, fail 0",
      "The sum began at 1. It now begins at 0.",
      expect.stringContaining("sum + price, 0)")
    ])
  })

  it("configure adds nothing, then a limit, then fails start-up", async () => {
    expect(await linesOf("configure")).toEqual([
      '{} gives "Hello"',
      expect.stringMatching(/^{"max-words":120} gives .*over 120 words/),
      expect.stringMatching(/^{"max-words":"few"} gives .*house-style.* is wrong.*max-words/)
    ])
  })

  it("trust loads a workspace's plugin only while it is trusted", async () => {
    const warning = expect.stringMatching(/NOT LOADED.*capstan plugins trust/)
    expect(await linesOf("trust")).toEqual([warning, "At first: []", 'Trusted: ["brevity"]', warning, "Revoked: []"])
  })

  it("house-style has the manifest that its builder gives", async () => {
    const result = await sandbox().capstan(["plugins", "check", join(checkout, "examples/house-style")])
    expect(result).toMatchObject({ status: 0, stdout: expect.stringContaining("matches the code") })
  })

  it("hello is a command, with its flag and its config", async () => {
    const { capstan } = sandbox({ "home/config.toml": '[plugins.hello]\ngreeting = "Ahoy"' })
    const args = ["--plugin", join(checkout, "examples/plugins/hello.ts"), "hello", "--name", "Ada"]
    expect(await capstan(args)).toEqual({ status: 0, stdout: "Ahoy, Ada.\n", stderr: "" })
  })

  it("jsonl-store takes the place of the CLI's default store, for tape show too", async () => {
    const { capstan } = sandbox()
    const plugin = ["--plugin", join(checkout, "examples/plugins/jsonl-store.ts")]
    await capstan(["run", "--model", "demo:x", "--session", "s", ...plugin, "kept"])
    expect((await capstan(["tape", "show", "s", ...plugin])).stdout).toMatch(/user +kept/)
    expect((await capstan(["tape", "show", "s"])).stderr).toContain("tapes.db does not exist")
  })
})
