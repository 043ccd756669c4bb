import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { skills, tapes } from "effect-capstan/builtin"
import { Tapes, violationsIn } from "effect-capstan/tape"
import { folderWith, local } from "../builtin/fs/files.ts"
import { call, restarts } from "../harness.ts"

const skill = (text) => `---\ndescription: A skill\n---\n${text}`
const folder = folderWith({
  ".agents/skills/small/SKILL.md": skill("Always sign as Bob."),
  ".agents/skills/large/SKILL.md": skill("word ".repeat(1000))
})
const count = (request, text) => JSON.stringify(request.messages).split(text).length - 1

it.effect("a loaded skill outlasts compactions, handoffs, restarts and a rewind, and is in context once", () =>
  Effect.gen(function* () {
    const { open, read } = restarts()
    const turn = (text, ...steps) => {
      const script = ({ purpose }) => (purpose === "summary" ? "Talk." : (steps.shift() ?? "ok"))
      const { run, provide, requests } = open({
        plugins: [skills, tapes],
        host: [local(folder)],
        limits: { contextTokens: 4000 },
        script
      })
      return Effect.map(provide(run(text)), () => requests.at(-1))
    }
    const load = (name) => call("skills.load", { name })
    yield* turn("Start", load("small"), load("large"))
    const seen = []
    for (let n = 0; n < 4; n++) seen.push(yield* turn("chatter ".repeat(1650)))
    seen.push(yield* turn("Next", call("tape.handoff", { name: "n", summary: "s" })))
    yield* open().provide(Tapes.rewind({ namespace: "default", session: "s" }))
    seen.push(yield* turn("Again"))

    const entries = yield* read()
    expect(entries.filter(({ name }) => name === "compaction").length).toBeGreaterThan(1)
    expect(seen.map((request) => count(request, "Always sign as Bob."))).toEqual([1, 1, 1, 1, 1, 1])
    expect(count(seen.at(-1), "no longer fits here. Call it again")).toBe(1)
    expect(violationsIn(entries)).toEqual([])
  })
)
