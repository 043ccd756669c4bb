import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { FileSystem } from "effect/FileSystem"
import * as Schema from "effect/Schema"
import { join } from "node:path"
import { Plugin } from "../../plugin/index.ts"
import { Environment } from "../../stage/index.ts"
import type { BuiltIn } from "../BuiltIn.ts"
import { isWithin } from "../paths.ts"
import { problemOf, readText } from "../text.ts"

const LARGEST_KIB = 128

const FileName = Schema.String.check(
  Schema.makeFilter((name) => /^[^/\\]+$/.test(name) || "must be the name of a file at the top of the workspace")
)

const Config = Plugin.config(Schema.Struct({ files: Schema.Array(FileName) }))

/** A repository from anywhere may hold a link to a private file, which would then go to the provider. */
const readInside = Effect.fnUntraced(function* (files: FileSystem, workspace: string, name: string) {
  const real = yield* Effect.mapError(files.realPath(join(workspace, name)), problemOf)
  if (!isWithin(workspace, real)) return yield* Effect.fail("is a link that leads out of the workspace")
  return (yield* readText(files, real, LARGEST_KIB)).trim()
})

const skip = (path: string, problem: string) =>
  Effect.as(Effect.logWarning(`${path} ${problem}, so the model is not given it.`), "")

const describe = Effect.fnUntraced(function* () {
  const environment = yield* Environment
  const { workspace } = environment
  const files = yield* environment.files
  const names: ReadonlyArray<string> = yield* Effect.catch(files.readDirectory(workspace), (error) =>
    Effect.as(skip(workspace, problemOf(error)), [])
  )
  const facts = [
    "About your environment:",
    `- Workspace: ${workspace}${names.includes(".git") ? " (a Git repository)" : ""}`,
    `- Platform: ${process.platform}`,
    `- Sandbox: ${environment.name === "local" ? "none" : environment.name}`,
    `- Network: ${environment.hasNetwork ? "available" : "none"}`,
    `- This session began on ${new Date(yield* Clock.currentTimeMillis).toISOString().slice(0, 10)} (UTC)`
  ]
  // One file is often a link to another, or a copy of it.
  const sections = new Map<string, string>()
  for (const wanted of (yield* Config).files) {
    const name = names.includes(wanted) ? wanted : names.find((each) => each.toLowerCase() === wanted.toLowerCase())
    if (name === undefined) continue
    const text = yield* Effect.catch(readInside(files, workspace, name), (why) => skip(join(workspace, name), why))
    if (text !== "" && !sections.has(text)) sections.set(text, `The workspace's instructions, from ${name}:\n\n${text}`)
  }
  return [facts.join("\n"), ...sections.values()].join("\n\n")
})

/**
 * Facts about the environment, and the workspace's `AGENTS.md`, before the conversation. They are read in a session's
 * first turn and never again, so that each request extends the one before.
 */
export const workspace: BuiltIn = Plugin.make("workspace")
  .config(Config, { files: ["AGENTS.md"] })
  .requires(Environment)
  .contentKind("workspace", ({ previous }) => previous ?? describe())
