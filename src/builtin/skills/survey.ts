/** Gathers a runtime's skills from its plugins, its user and its workspace. */
import * as Effect from "effect/Effect"
import { join, resolve } from "node:path"
import { Surfaces, Trust } from "../../plugin/index.ts"
import { AgentRuntime, Environment } from "../../stage/index.ts"
import { destination, foldersDown, repositoryOf } from "../paths.ts"
import { localFiles } from "../text.ts"
import { GRANTING } from "./allowedTools.ts"
import { discover, type Skill, type Source } from "./discover.ts"
import { packOf } from "./tools.ts"

/** Where to look. In each list, the later wins a name. */
interface Places {
  readonly sharedDirs: ReadonlyArray<string>
  readonly userDirs: ReadonlyArray<string>
  readonly workspaceDirs: ReadonlyArray<string>
  readonly repository: boolean
  readonly trust: string | boolean
}

export const survey = Effect.fnUntraced(function* ({ sharedDirs, userDirs, workspaceDirs, repository, trust }: Places) {
  const runtime = yield* AgentRuntime
  const environment = yield* Environment
  const { workspace } = environment
  const [local, files] = [yield* localFiles, yield* environment.files]
  const top = (repository ? yield* repositoryOf(files, workspace) : undefined) ?? workspace
  const bases = foldersDown(top, workspace)
  // A damaged trust store trusts nothing here. Its other readers report the damage.
  const trustedBases = yield* Effect.filter(bases, (base) =>
    typeof trust === "boolean" ? Effect.succeed(trust) : Effect.orElseSucceed(Trust.isTrusted(trust, base), () => false)
  )
  const contributed = yield* runtime.contributions(Surfaces.skills)
  const sources = [
    ...contributed.toReversed().map(({ value }): Source => ({ tier: "plugin", folder: value, files: local })),
    ...sharedDirs.map((folder): Source => ({ tier: "shared", folder: resolve(folder), files: local })),
    ...userDirs.map((folder): Source => ({ tier: "user", folder: resolve(folder), files: local })),
    ...bases.flatMap((base) => {
      const tier = base === workspace ? "workspace" : "repository"
      const untrusted = trustedBases.includes(base) ? undefined : base
      return workspaceDirs.map((path): Source => ({ tier, folder: join(base, path), files, untrusted }))
    })
  ]
  const tools = [
    ...(yield* runtime.contributions(Surfaces.tool)),
    ...(yield* runtime.contributions(Surfaces.controlTool))
  ].flatMap(({ plugin, value }) => (GRANTING.has(plugin) ? [value.tool] : []))
  const skills: ReadonlyMap<string, Skill> = yield* discover(sources, tools)

  const vouched = sources.filter((source) => source.untrusted === undefined)
  const trusted = [
    ...trustedBases,
    ...(yield* Effect.forEach(vouched, (source) => destination(source.files, source.folder))),
    ...[...skills.values()].flatMap(({ source, file }) => (source.untrusted === undefined ? file : []))
  ]
  return { pack: skills.size === 0 ? undefined : packOf(skills), skills, trusted }
})

export type Survey = Effect.Success<ReturnType<typeof survey>>
