import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Plugin } from "effect-capstan"
import { defaultPlugins, fs } from "effect-capstan/builtin"
import { Environment } from "effect-capstan/stage"
import { call, results, world } from "../harness.ts"
import { temporaryFolder, writeFiles } from "../package/workspace.ts"

const workspace = temporaryFolder()

const familiesOf = (options) => {
  const { run, provide, requests } = world(options)
  return Effect.map(provide(run()), () => [...new Set(requests[0].tools.map(({ name }) => name.split(".")[0]))])
}

it.effect("an agent has the default plugins' tools only if it asks for them", () =>
  Effect.gen(function* () {
    expect(yield* familiesOf({})).toEqual([])
    expect(yield* familiesOf({ loaded: defaultPlugins })).toEqual([])
    expect(yield* familiesOf({ plugins: defaultPlugins })).toEqual(["fs", "web"])
  })
)

it.effect("a plugin's Environment is where the built-in tools run", () => {
  writeFiles(workspace, { "note.txt": "Only here" })
  const { run, provide, requests } = world({
    plugins: [fs],
    loaded: [Plugin.make("place").provide(Environment, Environment.layerLocal({ workspace }))],
    script: [call("fs.read", { path: "note.txt" }), "ok"]
  })
  return Effect.map(provide(run()), () => expect(results(requests[1])[0].content).toContain("Only here"))
})
