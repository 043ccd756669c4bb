import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Plugin } from "../../plugin/index.ts"
import { Environment } from "../../stage/index.ts"
import type { BuiltIn } from "../BuiltIn.ts"
import { foldersDown, instructionsIn, repositoryOf } from "./instructions.ts"
import { withInstructions } from "./subfolders.ts"

const FileName = Schema.String.check(
  Schema.makeFilter((name) => /^[^/\\]+$/.test(name) || "must be the name of a file at the top of the workspace")
)

const Config = Plugin.config(Schema.Struct({ files: Schema.Array(FileName) }))

const describe = Effect.fnUntraced(function* () {
  const environment = yield* Environment
  const { workspace } = environment
  const files = yield* environment.files
  const repository = yield* repositoryOf(files, workspace)
  const git =
    repository === workspace ? " (a Git repository)" : repository ? ` (in the Git repository ${repository})` : ""
  const facts = [
    "About your environment:",
    `- Workspace: ${workspace}${git}`,
    `- Platform: ${process.platform}`,
    `- Sandbox: ${environment.name === "local" ? "none" : environment.name}`,
    `- Network: ${environment.hasNetwork ? "available" : "none"}`,
    `- This session began on ${new Date(yield* Clock.currentTimeMillis).toISOString().slice(0, 10)} (UTC)`
  ]
  const top = repository ?? workspace
  const sections = yield* instructionsIn({ files, workspace, top }, foldersDown(top, workspace), (yield* Config).files)
  return [facts.join("\n"), ...sections].join("\n\n")
})

/**
 * Facts about the environment, and each `AGENTS.md` from the repository's root down to the workspace, before the
 * conversation. They are read in a session's first turn and never again, so that each request extends the one before.
 * A subfolder's instructions come with the result of the first call that works there.
 */
export const workspace: BuiltIn = Plugin.make("workspace")
  .config(Config, { files: ["AGENTS.md"] })
  .requires(Environment)
  .contentKind("workspace", ({ previous }) => previous ?? describe())
  .toolResultTransform(
    "subfolders",
    (result, call) => Config.use(({ files }) => withInstructions(result, call, files)),
    {
      priority: Number.MIN_SAFE_INTEGER
    }
  )
