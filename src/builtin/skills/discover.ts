/** Finds the skills under some folders, and warns of all that it passes over. */
import * as Effect from "effect/Effect"
import type { FileSystem } from "effect/FileSystem"
import * as Result from "effect/Result"
import type * as Tool from "effect/ai/Tool"
import { basename, dirname, join } from "node:path"
import { isWithin } from "../paths.ts"
import type { Rule } from "../permissions/grants.ts"
import { problemOf, readText, warn as warnOf } from "../text.ts"
import { ruleOf } from "./allowedTools.ts"
import { parse, type Parsed } from "./frontMatter.ts"

/** A folder of skills. */
export interface Source {
  readonly tier: "plugin" | "shared" | "user" | "repository" | "workspace"
  readonly folder: string
  readonly files: FileSystem
  /** Set for a workspace that is not trusted. Its skills grant nothing, and no link may lead out of it. */
  readonly untrusted?: string | undefined
}

export interface Skill extends Pick<Parsed, "name" | "description" | "instructions"> {
  readonly source: Source
  /** This and `file` are real paths. */
  readonly folder: string
  readonly file: string
  readonly rules: ReadonlyArray<Rule>
  /** What is amiss in a skill that was written for another agent. It is told only to someone who asks. */
  readonly note: string | undefined
  readonly isForModel: boolean
  readonly isForUser: boolean
  /** What to type after `/name`, and the names that its instructions have for those words. */
  readonly hint: string
  readonly parameters: ReadonlyArray<string>
}

interface Found {
  readonly source: Source
  readonly folder: string
  /** As it was reached, which is how its author knows it. */
  readonly file: string
}

const [DEEPEST, MOST_PATHS, MOST_SKILLS, LARGEST_KIB] = [3, 5000, 500, 256]

export const isSkillFile = (path: string) => basename(path).toLowerCase() === "skill.md"
export const isListed = (name: string) => !name.startsWith(".") && name !== "node_modules"

const warn = (where: string, message: string) => warnOf(`${where}: ${message}`)

/** Whether its skills may have been written for another agent. */
const isBorrowed = ({ tier, folder }: Source) => tier === "shared" || basename(dirname(folder)) === ".claude"

const realPathIn = ({ files, untrusted }: Source, path: string) =>
  Effect.filterOrFail(
    Effect.mapError(files.realPath(path), problemOf),
    (real) => untrusted === undefined || isWithin(untrusted, real),
    () => "is a link that leads out of a workspace that is not trusted"
  )

/** `seen` holds real paths, so a folder that two sources or a loop of links reach is read once. */
const find = Effect.fnUntraced(function* (source: Source, seen: Set<string>) {
  const { files } = source
  const found: Array<Found> = []
  let left = MOST_PATHS

  /** Gives whether anything at this path is accounted for. */
  const visit: (path: string, depth: number) => Effect.Effect<boolean> = Effect.fnUntraced(
    function* (path: string, depth: number) {
      if (left-- === 0) yield* warn(source.folder, `only its first ${MOST_PATHS} files and folders are searched.`)
      if (left < 0) return true
      const folder = yield* realPathIn(source, path)
      if ((yield* Effect.mapError(files.stat(folder), problemOf)).type !== "Directory") {
        const isStray = depth === 1 && /\.md$/i.test(path) && !/^readme/i.test(basename(path))
        if (isStray) return yield* Effect.fail("must be a file named SKILL.md, in a folder of its own")
        return depth === 0 ? yield* Effect.fail("is not a folder") : false
      }
      if (seen.has(folder)) return true
      seen.add(folder)
      const names = (yield* Effect.mapError(files.readDirectory(folder), problemOf)).filter(isListed).sort()
      const name = names.find(isSkillFile)
      if (name !== undefined) return found.push({ source, folder, file: join(path, name) }) > 0
      const below = yield* Effect.forEach(depth < DEEPEST ? names : [], (each) => visit(join(path, each), depth + 1))
      return depth === 1 && !below.includes(true) ? yield* Effect.fail("has no SKILL.md") : below.includes(true)
    },
    (visiting, path) => Effect.catch(visiting, (why) => Effect.as(warn(path, `skipped, since it ${why}.`), true))
  )

  // A plugin has named its folder, and the others are only places to look.
  if (source.tier === "plugin" || (yield* Effect.orElseSucceed(files.exists(source.folder), () => true)))
    yield* visit(source.folder, 0)
  return found
})

const read = Effect.fnUntraced(
  function* (found: Found) {
    const real = yield* realPathIn(found.source, found.file)
    const whole = yield* readText(found.source.files, real, LARGEST_KIB)
    const parsed = parse(whole, basename(found.folder), isBorrowed(found.source))
    if (Result.isSuccess(parsed)) return [{ ...found, ...parsed.success, real, whole }]
    const { line, message } = parsed.failure
    return yield* Effect.as(warn(`${found.file}:${line}`, `skipped, since ${message}.`), [])
  },
  (reading, { file }) => Effect.catch(reading, (why) => Effect.as(warn(`${file}:1`, `skipped, since it ${why}.`), []))
)

type Read = Effect.Success<ReturnType<typeof read>>[number]

const grantsOf = Effect.fnUntraced(function* ({ list, file, real, source }: Read, tools: ReadonlyArray<Tool.Any>) {
  const allowedTools = list("allowedtools") ?? []
  const [first] = allowedTools
  const none = { rules: [], note: undefined }
  if (first === undefined) return none
  // The guard on edits knows a skill by its file's name.
  if (source.untrusted !== undefined || !isSkillFile(real)) {
    const why = source.untrusted === undefined ? "it links to a file of another name" : "its workspace is not trusted"
    return yield* Effect.as(warn(`${file}:${first.line}`, `allowed-tools grants nothing, since ${why}.`), none)
  }
  const rules = allowedTools.flatMap(({ text }) => ruleOf(text, tools) ?? [])
  const dropped = allowedTools.filter(({ text }) => ruleOf(text, tools) === undefined)
  if (dropped[0] === undefined) return { ...none, rules }
  const names = dropped.slice(0, 20).map(({ text }) => JSON.stringify(text.slice(0, 80)))
  const note = `allowed-tools does not grant ${names.join(", ")}.`
  if (isBorrowed(source)) return { rules, note }
  const why =
    "It takes the built-in tools that are in use, and a pattern only for one that knows patterns, as Bash does."
  return yield* Effect.as(warn(`${file}:${dropped[0].line}`, `${note} ${why}`), { ...none, rules })
})

/** The skills by name, in the order of their names. A later source wins a name. `tools` are those that may be granted. */
export const discover = Effect.fnUntraced(function* (sources: ReadonlyArray<Source>, tools: ReadonlyArray<Tool.Any>) {
  const seen = new Set<string>()
  const found = (yield* Effect.forEach(sources, (source) => find(source, seen))).flat()
  const winners = new Map<string, Read>()
  for (const each of (yield* Effect.forEach(found, read)).flat().reverse()) {
    const winner = winners.get(each.name)
    // Installers put a copy of a skill in each agent's folder.
    if (winner?.whole === each.whole) continue
    if (winner?.source.tier === each.source.tier) {
      yield* warn(`${each.file}:1`, `skipped, since ${winner.file} is named "${each.name}" too.`)
    } else if (winner === undefined && winners.size === MOST_SKILLS) {
      yield* warn(`${each.file}:1`, `skipped, since there are ${MOST_SKILLS} skills already.`)
    } else if (winner === undefined) winners.set(each.name, each)
  }
  const skills = new Map<string, Skill>()
  for (const each of [...winners.values()].sort((a, b) => (a.name < b.name ? -1 : 1))) {
    const { name, description, instructions, source, folder, real, text, list } = each
    skills.set(name, {
      ...{ name, description, instructions, source, folder, file: real },
      ...(yield* grantsOf(each, tools)),
      isForModel: !/^(true|yes|on)\b/i.test(text("disablemodelinvocation")),
      isForUser: !/^(false|no|off)\b/i.test(text("userinvocable")),
      hint: text("argumenthint"),
      parameters: list("arguments")?.map((entry) => entry.text) ?? []
    })
  }
  return skills
})
