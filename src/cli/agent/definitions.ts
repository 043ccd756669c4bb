/** Finds the children that people define in Markdown files. A bad file costs only itself. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { existsSync } from "node:fs"
import { basename, join } from "node:path"
import { destination, foldersDown, repositoryOf } from "../../builtin/paths.ts"
import { parse, type Parsed } from "../../builtin/skills/frontMatter.ts"
import { localFiles, problemOf, readText, warn } from "../../builtin/text.ts"
import { trustCommand } from "../../plugin/load/sources.ts"
import { isTrusted } from "../../plugin/load/Trust.ts"
import { inUserHome } from "../plugins/hostConfig.ts"
import type { Settings } from "../config/settings.ts"

const [MOST_AGENTS, LARGEST_KIB] = [100, 256]

export interface Definition extends Parsed {
  readonly file: string
}

export const skip = (where: string, why: string) => Effect.as(warn(`${where}: skipped, since ${why}.`), [])

const isDefinition = (path: string) => /\.md$/i.test(path) && !/(^|[\\/])(\.|readme\.md$)/i.test(path)

const read = Effect.fnUntraced(
  function* (file: string) {
    const parsed = parse(yield* readText(yield* localFiles, file, LARGEST_KIB), basename(file).slice(0, -".md".length))
    if (Result.isFailure(parsed)) return yield* skip(`${file}:${parsed.failure.line}`, parsed.failure.message)
    if (parsed.success.instructions === "") return yield* skip(file, "it has no prompt after its front matter")
    return [{ ...parsed.success, file }]
  },
  (reading, file) => Effect.catch(reading, (why) => skip(file, `it ${why}`))
)

const readFolder = Effect.fnUntraced(function* (folder: string) {
  const paths = yield* Effect.catch((yield* localFiles).readDirectory(folder, { recursive: true }), (error) =>
    skip(folder, `it ${problemOf(error)}`)
  )
  const found = new Map<string, Definition>()
  for (const path of paths.filter(isDefinition).sort()) {
    for (const each of yield* read(join(folder, path))) {
      const twin = found.get(each.name)
      if (twin === undefined) found.set(each.name, each)
      else yield* skip(each.file, `${twin.file} is named "${each.name}" too`)
    }
  }
  return found.values()
})

/** From the user's folders, and then from the repository's root down to the workspace. The later wins a name. */
export const findDefinitions = Effect.fnUntraced(function* ({ home, isShared, trust, workspace }: Settings) {
  const files = yield* localFiles
  const bases = foldersDown((yield* repositoryOf(files, workspace)) ?? workspace, workspace)
  const places = [
    ...[...(isShared ? [] : inUserHome(".claude")), home].map((parent) => ({ parent, base: undefined })),
    ...bases.flatMap((base) => [".claude", ".capstan"].map((name) => ({ parent: join(base, name), base })))
  ]
  const [seen, found] = [new Set<string>(), new Map<string, Definition>()]
  for (const { parent, base } of places) {
    const folder = join(parent, "agents")
    // The workspace may be the folder that holds the user's own.
    if (!existsSync(folder) || seen.size === seen.add(yield* destination(files, folder)).size) continue
    if (base !== undefined && !(yield* Effect.orElseSucceed(isTrusted(trust, base), () => false))) {
      yield* warn(`${folder} was NOT READ, because its workspace is not trusted. To use it, run: ${trustCommand(base)}`)
      continue
    }
    for (const each of yield* readFolder(folder)) {
      if (found.size < MOST_AGENTS || found.has(each.name)) found.set(each.name, each)
      else yield* skip(each.file, `there are ${MOST_AGENTS} agents already`)
    }
  }
  return [...found.values()]
})
