import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Plugin } from "effect-capstan"
import { all, telegram } from "effect-capstan/builtin"
import { globSync, readFileSync } from "node:fs"
import { world } from "../harness.ts"
import { folderWith, local } from "./fs/files.ts"

const folder = folderWith({ "one/SKILL.md": "---\nname: one\ndescription: A skill\n---\nDo it." })

const toolsWith = (config = {}) => {
  const plugins = [...all.filter((each) => each !== telegram), Plugin.make("kit").skills("mine", folder)]
  const { provide, requests, run } = world({ plugins, host: [local(folder)], runtime: { config } })
  return Effect.map(provide(run()), () => requests[0].tools)
}

/** A new tool either states a limit, or is listed here. */
const UNLIMITED = [
  "fs.write",
  "memory.forget",
  "schedule.list",
  "schedule.remove",
  "shell.kill",
  "tape.handoff",
  "user.ask"
]

it.effect("each built-in tool's description states its limits, as they are configured", () =>
  Effect.gen(function* () {
    const tools = yield* toolsWith({
      shell: { timeout: 71, characters: 7200 },
      web: { timeout: 73, bytes: 7400, characters: 7500 },
      spill: { threshold: 7600 },
      memory: { maxNotes: 77 },
      schedule: { maxTimers: 78, minMinutes: 79 }
    })
    const silent = tools.filter(({ description }) => !/\d/.test(description)).map(({ name }) => name)
    expect(silent.sort()).toEqual(UNLIMITED)
    expect(Object.fromEntries(tools.map(({ description, name }) => [name, description]))).toMatchObject({
      "shell.run": expect.stringMatching(/71 seconds.*7200 characters/),
      "shell.output": expect.stringMatching(/7200/),
      "web.fetch": expect.stringMatching(/7400 bytes.*73 seconds.*7500 characters/),
      "spill.read": expect.stringMatching(/7600/),
      "memory.save": expect.stringMatching(/77 notes/),
      "schedule.add": expect.stringMatching(/78 timers.*79 minutes/)
    })
  })
)

it.effect("descriptions and messages call a tool by the name that the model is given", () =>
  Effect.gen(function* () {
    const tools = yield* toolsWith({ fs: { overwrite: "read" } })
    const names = tools.map(({ name }) => name)
    const families = [...new Set(names.map((name) => name.split(".")[0]))].join("|")
    const described = JSON.stringify(tools.map(({ description, parameters }) => [description, parameters]))
    for (const name of names) expect(described).not.toContain(name)
    const source = globSync("src/builtin/{fs,shell,web,skills,memory,schedule,spill,tapes,todo}/*.ts")
      .map((path) => readFileSync(path, "utf8"))
      .join("\n")
    for (const name of names) expect(source).not.toMatch(new RegExp(`[A-Za-z] ${name.replace(".", "\\.")}[ .,]`))
    const mentioned = source.match(new RegExp(`\\b(${families})_[a-z]+`, "g"))
    expect(names).toEqual(expect.arrayContaining(mentioned.map((name) => name.replace("_", "."))))
  })
)
