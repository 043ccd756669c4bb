import { writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { KEY, openai, runOn, withServer } from "./capstan.ts"
import { sandbox } from "./warm.ts"

it("takes a tool's image out of context after attachment-turns, and still shows its data", () =>
  withServer([openai.calls("fs_read", { path: "a.png" }), openai.says("ok")], async (server) => {
    const { capstan, tape, workspace } = sandbox({ "home/config.toml": "[limits]\nattachment-turns = 1" })
    const image = Buffer.concat([Buffer.from("89504e470d0a1a0a", "hex"), Buffer.alloc(2000)])
    writeFileSync(join(workspace, "a.png"), image)
    for (const text of ["look", "again"])
      await capstan([...runOn(server), "--session", "s", text], { env: { CAPSTAN_API_KEY: KEY } })
    const hasImage = (value) => JSON.stringify(value).includes(image.toString("base64"))
    expect(server.requests.map(({ body }) => hasImage(body))).toEqual([false, true, false])
    expect(hasImage(await tape("s"))).toBe(true)
  }))
