import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { checkout } from "../package/workspace.ts"
import { expectOneLine, KEY, openai, runOn, sandbox, withServer } from "./capstan.ts"

const SUITE = `import { Eval } from "effect-capstan/testing"
const cases = [..."abcdef"].map((id) => ({ id, input: id }))
export default Eval.make({ name: "own", cases, concurrency: 1 }).scorer("yes", Eval.answer(() => "yes"))`

it.concurrent(
  "tries the command's agent, pays once, notices an edited AGENTS.md, and fails against a baseline",
  () =>
    withServer([...Array(6).fill(openai.says("Yes")), openai.says("No")], async (server) => {
      const { capstan, folder } = sandbox({ "work/own.mjs": SUITE, "work/AGENTS.md": "Be kind." })
      const evaluate = (...more) =>
        capstan(["eval", "own.mjs", ...runOn(server).slice(1), ...more], { env: { CAPSTAN_API_KEY: KEY } })
      const first = await evaluate("--output", "saved.json")
      expect(first).toMatchObject({ status: 0, stderr: expect.stringMatching(/capstan inspect .*--namespace evals:/) })
      const again = await evaluate("--json")
      const saved = JSON.parse(readFileSync(join(folder, "work/saved.json"), "utf8"))
      expect([JSON.parse(again.stdout), saved.reused, server.requests.length]).toEqual([{ ...saved, reused: 6 }, 0, 6])
      writeFileSync(join(folder, "work/AGENTS.md"), "Be curt.")
      const worse = await evaluate("--baseline", "saved.json")
      expect(worse).toMatchObject({ status: 1, stderr: expect.stringContaining('is worse than the baseline at "yes"') })
      expectOneLine(await evaluate("--baseline", "AGENTS.md"), 2, /is not an eval's report/)
      expect(server.requests.length).toBe(12)
    }),
  60_000
)

it.concurrent("runs the example, with no key and no real tool", async () => {
  const { status, stderr, stdout } = await sandbox().capstan(["eval", join(checkout, "examples/evals/refunds.ts")])
  expect([status, stderr.includes("Real money")]).toEqual([0, false])
  expect(stdout).toMatch(/careful +decision +1.00 +0.51 to 1.00.*eager +decision +-0.50 .*within noise/s)
  expect(stdout).toMatch(/eager +decision +kept +1.00 to 0.00 +refunds.eager.kept.1/)
})
