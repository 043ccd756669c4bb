/** The chat's commands: `/skills`, and one for each skill. */
import * as Effect from "effect/Effect"
import { type Content, textOf } from "../../core/index.ts"
import type { SlashCommand } from "../../plugin/index.ts"
import { Turn } from "../../stage/index.ts"
import { grant } from "../permissions/grants.ts"
import { ellipsize } from "../text.ts"
import type { Skill } from "./discover.ts"
import { nameOf } from "./frontMatter.ts"
import { presented } from "./tools.ts"

type SlashInput = Parameters<SlashCommand["run"]>[0]

/** The skill that a person last ran in each session, until its turn begins. Text alone, which anyone can send, grants nothing. */
export type Started = Map<string, { readonly prompt: string; readonly skill: Skill }>

const keyOf = ({ namespace, session }: Omit<SlashInput, "argument">) => JSON.stringify([namespace, session])

const lineOf = ({ name, hint, description, note, source, isForModel, isForUser }: Skill) => {
  const marks = [
    source.tier,
    source.untrusted && "not trusted",
    !isForModel && "only you",
    !isForUser && "only the model"
  ]
  const heading = [isForUser ? `/${name}` : name, hint, `(${marks.filter(Boolean).join(", ")})`]
  return `${heading.filter(Boolean).join(" ")}: ${ellipsize(description, 100)} ${note ?? ""}`.trim()
}

const NONE = "There are no skills. A skill is a folder with a SKILL.md, such as .agents/skills/NAME."
const HOW = "If another command has a skill's name, run the skill with /skills NAME."

export const commandOf = (found: Effect.Effect<ReadonlyMap<string, Skill>>, started: Started): SlashCommand => {
  const start = Effect.fnUntraced(function* (skill: Skill, input: SlashInput) {
    const typed = `/${skill.name} ${input.argument}`.trim()
    const prompt = `${typed}\n\nFollow the instructions of this skill:\n\n${yield* presented(skill, input.argument)}`
    started.set(keyOf(input), { prompt, skill })
    return { prompt }
  })
  return {
    description: "List the skills, or run one",
    run: Effect.fnUntraced(function* (input: SlashInput) {
      const skills = yield* found
      const [, name, argument = ""] = /^\/?(\S+)\s*(.*)$/s.exec(input.argument) ?? []
      if (name === undefined)
        return skills.size === 0 ? NONE : [...[...skills.values()].map(lineOf), "", HOW].join("\n")
      const skill = skills.get(nameOf(name))
      if (skill?.isForUser) return yield* start(skill, { ...input, argument })
      return yield* Effect.fail(`There is no skill "${name}" for you to run. /skills lists them.`)
    }),
    moreCommands: (taken) =>
      Effect.map(found, (skills) =>
        [...skills.values()]
          .filter(({ name, isForUser }) => isForUser && !taken.includes(name))
          .map((skill) => ({
            name: skill.name,
            description: `${skill.hint} ${ellipsize(skill.description, 100)} (skill)`.trim(),
            run: (input: SlashInput) => start(skill, input)
          }))
      )
  }
}

/** Gives a turn the `allowed-tools` of the skill that a person started it with. */
export const grantStarted = Effect.fnUntraced(function* (started: Started, prompt: Content) {
  if (started.size === 0) return
  const key = keyOf(yield* Turn)
  const last = started.get(key)
  if (last === undefined || !textOf(prompt).includes(last.prompt)) return
  started.delete(key)
  if (last.skill.rules.length > 0) yield* Effect.orDie(grant(last.skill.rules))
})
