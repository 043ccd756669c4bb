/** A checkout may bring plugins of its own. They load only once someone trusts it, and then they run as that person. */
import { Console, Effect } from "effect"
import { loadPlugins, Trust } from "effect-capstan/plugin"
import { cpSync, mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"

const scratch = mkdtempSync(join(tmpdir(), "capstan-"))
const [trust, workspace] = [join(scratch, "trust.json"), join(scratch, "checkout")]
const folder = join(workspace, ".capstan", "plugins")
cpSync(join(import.meta.dirname, "plugins", "brevity.ts"), join(folder, "brevity.ts"))

const report = (when: string) =>
  Effect.flatMap(loadPlugins({ workspaceDirs: [folder], trust }), ({ names }) =>
    Console.log(`${when}: ${JSON.stringify(names)}`)
  )

const program = Effect.gen(function* () {
  yield* report("At first")
  yield* Trust.grant(trust, workspace)
  yield* report("Trusted")
  yield* Trust.revoke(trust, workspace)
  yield* report("Revoked")
})

await Effect.runPromise(program).finally(() => rmSync(scratch, { recursive: true }))
