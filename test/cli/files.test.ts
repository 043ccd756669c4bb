import { readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { KEY, openai, runOn, sandbox, withServer } from "./capstan.ts"

it("the command overwrites a file only once the session has read it, in that run or an earlier one", () => {
  const write = openai.calls("fs_write", { path: "a", content: "new" })
  const script = [write, openai.calls("fs_read", { path: "a" }), openai.says("Read"), write, openai.says("Written")]
  return withServer(script, async (server) => {
    const { capstan, workspace } = sandbox({ "work/a": "old" })
    const run = (...more) =>
      capstan([...runOn(server), "--session", "s", ...more, "Go"], { env: { OPENAI_API_KEY: KEY } })
    // It ends, where a question about the first write would have left it waiting.
    expect(await run()).toMatchObject({ status: 0, stdout: "Read\n" })
    expect(JSON.stringify(server.requests[1].body)).toContain("has not read it")
    expect(await run("--permission", "accept-edits")).toMatchObject({ status: 0, stdout: "Written\n" })
    expect(readFileSync(join(workspace, "a"), "utf8")).toBe("new")
  })
})
