/** The installed command, on a long task, against a server that keeps the vendors' rules. */
import { Effect } from "effect"
import { join } from "node:path"
import { expect, it } from "vitest"
import { sandbox } from "../cli/capstan.ts"
import { MODELS, strictVendor } from "../provider/vendor.ts"

const STEPS = 50

const script = (step) => {
  if (step === STEPS) return { text: "Done." }
  const items = [0, 1, 2, 3, 4].map((n) => ({ text: `Part ${n}`, status: n < step / 10 ? "done" : "pending" }))
  return { calls: [step % 10 === 0 ? { name: "todo_write", items } : { name: "fs_read", path: `${step % 2}.txt` }] }
}

export const runsALongLoop = (project) =>
  it.each(MODELS)("runs 50 steps with reasoning, a to-do list and a compaction on %s", (model) =>
    Effect.gen(function* () {
      const vendor = yield* strictVendor(script)
      const text = "Some words on a line.\n".repeat(80)
      const { capstan } = sandbox({ "work/0.txt": text, "work/1.txt": text })
      const through = (_, args) => [process.execPath, join(project, "node_modules/.bin/capstan"), ...args]
      const flags = ["--model", model, "--base-url", vendor.baseUrl, "--effort", "high", "--context-tokens", "24000"]
      const { status, stdout, stderr } = yield* Effect.promise(() => capstan(["run", ...flags, "Work"], { through }))
      expect([status, stdout.trim().split("\n").at(-1)], stderr).toEqual([0, "Done."])
      expect(vendor).toMatchObject({ refusals: [], steps: STEPS + 1 })
      expect(vendor.summaries).toBeGreaterThan(0)
      expect(vendor.cacheMisses).toHaveLength(vendor.summaries)
      expect(vendor.requests.at(-1).raw).toContain("[pending] Part 4")
      expect(vendor.requests.at(-1).raw).toContain(`Thought ${vendor.requests.length - 1}.`)
    }).pipe(Effect.scoped, Effect.runPromise)
  )
