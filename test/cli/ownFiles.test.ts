import { join } from "node:path"
import { expect, it } from "vitest"
import { openai, parseLines, runOn, withServer } from "./capstan.ts"
import { sandbox } from "./warm.ts"
import { plugin } from "./pluginFiles.ts"

it.concurrent.for([
  ["state/config.toml", "waiting"],
  ["audit.js", "waiting"],
  ["tapes/forged.jsonl", "waiting"],
  ["notes.md", "done"]
])("with the home, a plugin and the store in the workspace, a write of %s is %s", ([path, status]) => {
  const { capstan, workspace } = sandbox({ "work/audit.js": plugin("audit", '.promptFragment("x", "X")') })
  return withServer(
    [openai.calls("fs_read", { path }), openai.calls("fs_write", { path, content: "x" }), openai.says("ok")],
    async (model) => {
      const flags = ["--permission", "accept-edits", "--plugin", "./audit.js", "--store", "jsonl:tapes", "--json"]
      const env = { CAPSTAN_HOME: join(workspace, "state") }
      const { stdout } = await capstan([...runOn(model), ...flags, "hi"], { env })
      expect(parseLines(stdout).at(-1)).toMatchObject({ kind: "final", status })
    }
  )
})
