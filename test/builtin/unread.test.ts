import { expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { Plugin } from "effect-capstan"
import { mcp, skills } from "effect-capstan/builtin"
import { world } from "../harness.ts"
import { folderWith, local } from "./fs/files.ts"

const folder = folderWith()
const kit = Plugin.make("kit").mcpServer("maths", Layer.empty).skills("mine", folder)

it.effect.each([
  [[], [/built-in .+skills.+mine.+kit/, /built-in .+mcp.+maths.+kit/]],
  [[mcp], [/built-in .+skills/]],
  [[mcp, skills], []]
])("a server or a folder of skills that no agent can reach gets a warning: %#", ([plugins, warnings]) =>
  Effect.gen(function* () {
    const { logs, provide } = world({ plugins: [kit, ...plugins], host: [local(folder)] })
    yield* provide(Effect.void)
    expect(logs).toEqual(warnings.map((each) => expect.stringMatching(each)))
  })
)
