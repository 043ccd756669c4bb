/** A coding agent fixes a failing test in a scratch repository, inside the sandbox. It needs Linux and bubblewrap. */
import { Console, Effect, Layer, Stream } from "effect"
import { Agent, Capstan } from "effect-capstan"
import { fs, layerBubblewrap, shell, workspace } from "effect-capstan/builtin"
import { textOf } from "effect-capstan/core"
import { Demo } from "effect-capstan/provider"
import { execFileSync } from "node:child_process"
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { dirname, join } from "node:path"

const files = {
  "AGENTS.md": "Run the tests with `node --test`.\n",
  "total.mjs": "export const total = (prices) => prices.reduce((sum, price) => sum + price, 1)\n",
  "total.test.mjs": `import assert from "node:assert"
import { test } from "node:test"
import { total } from "./total.mjs"

test("adds prices", () => assert.equal(total([2, 3]), 5))
`
}

const scratchRepository = Effect.acquireRelease(
  Effect.sync(() => {
    const folder = mkdtempSync(join(tmpdir(), "coder-"))
    for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content)
    execFileSync("git", ["init", "--quiet"], { cwd: folder })
    return folder
  }),
  (folder) => Effect.sync(() => rmSync(folder, { recursive: true }))
)

// With no `permissions` plugin nothing is asked about: the sandbox is what holds this agent.
const coder = Agent.make({ name: "coder", system: "You fix failing tests.", plugins: [fs, shell, workspace] })

const use = (name: string, given: Record<string, string>) => ({ calls: [{ name, arguments: given }] })
const runTests = use("shell.run", { command: `"${process.execPath}" --test` })

// The model's replies are scripted. The tools, the sandbox and the test runs are real.
const model = Demo.layer({
  script: [
    runTests,
    use("fs.grep", { pattern: "const total" }),
    use("fs.read", { path: "total.mjs" }),
    use("fs.edit", { path: "total.mjs", oldText: "price, 1)", newText: "price, 0)" }),
    runTests,
    "The sum began at 1. It now begins at 0."
  ]
})

const program = Effect.gen(function* () {
  const folder = yield* scratchRepository
  // Node may be installed where the sandbox would hide it, such as in the home directory.
  const sandbox = layerBubblewrap({ workspace: folder, readable: [dirname(dirname(process.execPath))] })

  yield* coder.stream("The test fails. Fix it.").pipe(
    Stream.runForEach((event) => {
      if (event.kind === "final") return Console.log(event.text)
      if (event.kind !== "tool_result") return Effect.void
      const tally = textOf(event.content).match(/(?:pass|fail) \d+/g)
      return Console.log(`${event.name} ${event.status}${tally ? `: ${tally.join(", ")}` : ""}`)
    }),
    Effect.provide(Capstan.layer({ agents: [coder] }).pipe(Layer.provide([model, sandbox])))
  )
  yield* Console.log(readFileSync(join(folder, "total.mjs"), "utf8"))
})

await Effect.runPromise(Effect.scoped(program))
