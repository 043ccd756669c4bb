import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Plugin } from "../../plugin/index.ts"
import { Environment } from "../../stage/index.ts"
import type { BuiltIn } from "../BuiltIn.ts"
import { foldersDown, repositoryOf } from "../paths.ts"
import { instructionsIn, personalInstructions, textsOf, type Wanted } from "./instructions.ts"
import { withInstructions } from "./subfolders.ts"

const FileName = Schema.String.check(
  Schema.makeFilter(
    (name) => /^(\.\w+\/)?[^/\\]+$/.test(name) || "must be the name of a file at the top of the workspace"
  )
)

export const Config = Plugin.config(
  Schema.Struct({
    files: Schema.Array(FileName),
    personal: Schema.Array(Schema.NonEmptyString),
    imports: Schema.Boolean
  })
)

/** What a session starts with: the user's instructions, and then each folder's from the repository's root down. */
export const firstInstructions = Effect.fnUntraced(function* (wanted: Wanted) {
  const { workspace, files: open } = yield* Environment
  const files = yield* open
  const repository = yield* repositoryOf(files, workspace)
  const [top, seen] = [repository ?? workspace, new Set<string>()]
  const own = yield* personalInstructions(wanted, seen)
  const found = yield* instructionsIn({ files, workspace, top, seen }, foldersDown(top, workspace), wanted)
  return { repository, sections: [...own, ...found] }
})

const describe = Effect.fnUntraced(function* () {
  const environment = yield* Environment
  const { workspace } = environment
  const { repository, sections } = yield* firstInstructions(yield* Config)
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
  return [facts.join("\n"), ...textsOf(sections)].join("\n\n")
})

/**
 * A plugin that shows the model facts about the environment, and each `AGENTS.md` from the repository's root down to
 * the workspace. They are read once, in a session's first turn, and stand before the conversation, so that each request
 * extends the one before. A subfolder's instructions come with the result of the first call that works there.
 */
export const workspace: BuiltIn = Plugin.make("workspace")
  .config(Config, { files: ["AGENTS.md"], personal: [], imports: false })
  .requires(Environment)
  .contentKind("workspace", ({ previous }) => previous ?? describe())
  .toolResultTransform("subfolders", (result, call) => Config.use((wanted) => withInstructions(result, call, wanted)), {
    priority: Number.MIN_SAFE_INTEGER
  })
