/** What a session gets when there are skills: the catalogue, and the tools that load a skill and read its files. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Tool from "effect/ai/Tool"
import { join, relative, resolve, sep } from "node:path"
import { DataFlow, Pinned } from "../../agent/index.ts"
import { clip, wireName } from "../../core/index.ts"
import { Plugin } from "../../plugin/index.ts"
import { isWithin } from "../paths.ts"
import { grant } from "../permissions/grants.ts"
import { isSecretFile } from "../secretFiles.ts"
import { strictTool } from "../strictTool.ts"
import { problemOf, readText } from "../text.ts"
import { isListed, isSkillFile, type Skill } from "./discover.ts"
import { nameOf } from "./frontMatter.ts"

/** The placeholders in a skill's instructions, as Claude Code has them. */
const PLACEHOLDER = /\$\{CLAUDE_SKILL_DIR\}|\$ARGUMENTS\[(\d+)\]|\$(\w+)/g

/** It makes one pass, so what was typed is never itself filled in. A placeholder with no value stays as it is. */
const filled = ({ instructions, folder, parameters }: Skill, typed: string | undefined) => {
  const words = typed?.match(/"[^"]*"|'[^']*'|\S+/g)?.map((word) => word.replace(/^(["'])(.*)\1$/s, "$2")) ?? []
  return instructions.replace(PLACEHOLDER, (whole, index?: string, word?: string) => {
    const name = index ?? word
    if (name === undefined) return folder
    if (name === "ARGUMENTS") return typed ?? whole
    return words[/^\d+$/.test(name) ? Number(name) : parameters.indexOf(name)] ?? whole
  })
}

const [MOST_FILES, LARGEST_KIB, PAGE] = [100, 4096, 50_000]

const Name = Schema.String.annotate({ description: "The skill's name." })

const Load = strictTool("skills.load", {
  description: `Load a skill's instructions, and a list of up to ${MOST_FILES} of its files. Do this before a task that its description fits.`,
  parameters: Schema.Struct({ name: Name }),
  success: Schema.String,
  failure: Schema.String
})
  .annotate(Pinned, true)
  .annotate(Tool.Readonly, true)
  .annotate(Tool.Destructive, false)
  .annotate(Tool.OpenWorld, false)

const Read = strictTool("skills.read", {
  description: `Read a text file of up to ${LARGEST_KIB / 1024} MiB that comes with a skill, ${PAGE} characters at a time.`,
  parameters: Schema.Struct({
    name: Name,
    path: Schema.String.annotate({ description: "Relative to the skill's folder." }),
    offset: Schema.optional(Schema.Natural.annotate({ description: "How many characters to skip." }))
  }),
  success: Schema.String,
  failure: Schema.String
})
  .annotate(Tool.Readonly, true)
  .annotate(Tool.Destructive, false)
  .annotate(Tool.OpenWorld, false)

/** The nearest files first. A link to a folder is not entered. */
const bundled = Effect.fnUntraced(function* ({ folder, source: { files } }: Skill) {
  const namesIn = (path: string) =>
    Effect.flatMap(files.realPath(path), (real) =>
      real === path ? files.readDirectory(path) : Effect.succeed([])
    ).pipe(
      Effect.orElseSucceed(() => []),
      Effect.map((names) => names.filter(isListed).sort())
    )
  const listed: Array<string> = []
  const queue = (yield* namesIn(folder)).filter((name) => !isSkillFile(name))
  for (const path of queue) {
    if (listed.length === MOST_FILES) return [...listed, "and more"]
    const names = yield* namesIn(join(folder, path))
    if (names.length === 0) listed.push(path)
    for (const name of names) queue.push(`${path}/${name}`)
  }
  return listed
})

/** A skill's instructions and its files, as the model is given them. `typed` is what a person put after `/name`. */
export const presented = Effect.fnUntraced(function* (skill: Skill, typed?: string) {
  const paths = (yield* bundled(skill)).map((path) => `\n- ${path}`).join("")
  const about = [
    typed === undefined && skill.instructions.includes("$ARGUMENTS") && "$ARGUMENTS stands for what the user asked.",
    /(?<!\S)!`[^`\n]+`|^```!/m.test(skill.instructions) &&
      "The commands that are marked with ! have not been run: run them first, for their output.",
    `The skill "${skill.name}" is in ${skill.folder}.`,
    paths && `Read its files with ${wireName(Read.name)}:${paths}`
  ]
  return `${filled(skill, typed)}\n\n---\n${about.filter(Boolean).join(" ")}`
})

const load = (skill: Skill) => Effect.tap(presented(skill), skill.rules.length > 0 ? grant(skill.rules) : Effect.void)

const read = Effect.fnUntraced(
  function* ({ folder, source: { files } }: Skill, path: string, offset: number) {
    // A folder's hidden files, such as `.env`, are its owner's and not the skill's.
    const confined = (target: string) =>
      isWithin(folder, target) && relative(folder, target).split(sep).every(isListed)
        ? Effect.succeed(target)
        : Effect.fail("is hidden, or outside the skill's folder")
    const target = yield* confined(resolve(folder, path))
    const real = yield* Effect.flatMap(Effect.mapError(files.realPath(target), problemOf), confined)
    const text = yield* readText(files, real, LARGEST_KIB)
    if ([target, real].some((each) => isSecretFile(relative(folder, each))))
      yield* Effect.orDie(DataFlow.record({ readsPrivate: real }))
    if (offset > 0 && offset >= text.length) return yield* Effect.fail(`has only ${text.length} characters`)
    const page = clip(text.slice(offset), PAGE)
    const next = offset + page.length
    return next < text.length ? `${page}\n\n[${text.length - next} more characters. Go on with offset ${next}.]` : page
  },
  (reading, _skill, path) => Effect.mapError(reading, (problem) => `${JSON.stringify(clip(path, 200))} ${problem}.`)
)

export const packOf = (skills: ReadonlyMap<string, Skill>) => {
  const offered = [...skills.values()].filter(({ isForModel }) => isForModel)
  const missing = Effect.fail(`There is no such skill. These exist: ${offered.map(({ name }) => name).join(", ")}.`)
  const loading = Plugin.tool(Load, ({ name }) => {
    const skill = skills.get(nameOf(name))
    return skill?.isForModel ? load(skill) : missing
  })
  // A skill that only a person may start has files too.
  const reading = Plugin.tool(Read, ({ name, path, offset = 0 }) => {
    const skill = skills.get(nameOf(name))
    return skill ? read(skill, path, offset) : missing
  })
  if (offered.length === 0) return { tools: [reading] }
  const catalogue = [
    `Skills are instructions for particular tasks. When one fits, load it with ${wireName(Load.name)} before you start:`,
    ...offered.map(({ name, description }) => `- ${name}: ${description}`)
  ]
  return { residents: { skills: catalogue.join("\n") }, tools: [loading, reading] }
}
