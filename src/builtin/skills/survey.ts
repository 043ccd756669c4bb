/** Gathers a runtime's skills from its plugins, its user and its workspace. */
import * as Effect from "effect/Effect"
import { join, resolve } from "node:path"
import { Surfaces, Trust } from "../../plugin/index.ts"
import { AgentRuntime, Environment } from "../../stage/index.ts"
import { destination } from "../paths.ts"
import { GRANTING } from "./allowedTools.ts"
import { discover, type Source } from "./discover.ts"
import { packOf } from "./tools.ts"

/** The later wins a name. */
const IN_WORKSPACE = [".agents/skills", ".capstan/skills"]

/** What plugins and the user have is on this machine, where a sandbox may hide it. */
const localFiles = Effect.provide(
  Environment.use(({ files }) => files),
  Environment.layerLocal({ workspace: "/" })
)

export const survey = Effect.fnUntraced(function* (userDirs: ReadonlyArray<string>, trust: string | boolean) {
  const runtime = yield* AgentRuntime
  const environment = yield* Environment
  const { workspace } = environment
  const [local, files] = [yield* localFiles, yield* environment.files]
  // A damaged trust store trusts nothing here. Its other readers report the damage.
  const isTrusted =
    typeof trust === "boolean" ? trust : yield* Effect.orElseSucceed(Trust.isTrusted(trust, workspace), () => false)
  const untrusted = isTrusted ? undefined : workspace
  const contributed = yield* runtime.contributions(Surfaces.skills)
  const sources = [
    ...contributed.toReversed().map(({ value }): Source => ({ tier: "plugin", folder: value, files: local })),
    ...userDirs.map((folder): Source => ({ tier: "user", folder: resolve(folder), files: local })),
    ...IN_WORKSPACE.map((path): Source => ({ tier: "workspace", folder: join(workspace, path), files, untrusted }))
  ]
  const tools = [
    ...(yield* runtime.contributions(Surfaces.tool)),
    ...(yield* runtime.contributions(Surfaces.controlTool))
  ].flatMap(({ plugin, value }) => (GRANTING.has(plugin) ? [value.tool] : []))
  const skills = yield* discover(sources, tools)

  const vouched = sources.filter((source) => source.untrusted === undefined)
  const trusted = [
    ...(isTrusted ? [workspace] : []),
    ...(yield* Effect.forEach(vouched, (source) => destination(source.files, source.folder))),
    ...[...skills.values()].flatMap(({ source, file }) => (source.untrusted === undefined ? file : []))
  ]
  return { pack: skills.size === 0 ? undefined : packOf(skills), names: [...skills.keys()], trusted }
})

export type Survey = Effect.Success<ReturnType<typeof survey>>
