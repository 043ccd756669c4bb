/** An agent that could write a trusted skill could grant itself any built-in tool, from the next start on. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Tool from "effect/ai/Tool"
import { resolve } from "node:path"
import { type ToolAction, Verdict } from "../../agent/index.ts"
import { Environment } from "../../stage/index.ts"
import { destination, isWithin, LONGEST_PATH } from "../paths.ts"
import { isSkillFile } from "./discover.ts"

const judgePath = Effect.fnUntraced(function* (path: string, trusted: ReadonlyArray<string>) {
  const { files, workspace } = yield* Environment
  const given = resolve(workspace, path)
  const target = given.length > LONGEST_PATH ? given : yield* destination(yield* files, given)
  return isSkillFile(target) && trusted.some((folder) => isWithin(folder, target))
    ? Verdict.ask("The file is a trusted skill, whose allowed-tools can spare calls their approval.")
    : Verdict.allow
})

/** Asks before any tool that is not read-only takes a `path` to a `SKILL.md` at or under one of these real paths. */
export const judge = ({ tool, arguments: { path } }: ToolAction, trusted: ReadonlyArray<string>) =>
  typeof path !== "string" || trusted.length === 0 || Object.is(Context.get(tool.annotations, Tool.Readonly), true)
    ? Effect.succeed(Verdict.allow)
    : judgePath(path, trusted)
