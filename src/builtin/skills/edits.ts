/** An agent that could write a trusted skill could grant itself any built-in tool, from the next start on. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { FileSystem } from "effect/FileSystem"
import * as Option from "effect/Option"
import * as Tool from "effect/ai/Tool"
import { basename, dirname, join, resolve } from "node:path"
import { type ToolAction, Verdict } from "../../agent/index.ts"
import { Environment } from "../../stage/index.ts"
import { isWithin } from "../workspace/text.ts"
import { isSkillFile } from "./discover.ts"

const [MOST_LINKS, LONGEST_PATH] = [40, 4096]

/** Where a write to this path lands, through links that lead nowhere yet too. */
export const destination = (files: FileSystem, path: string, links = MOST_LINKS): Effect.Effect<string> =>
  Effect.catch(files.realPath(path), () =>
    dirname(path) === path ? Effect.succeed(path) : missing(files, path, links)
  )

const missing = Effect.fnUntraced(function* (files: FileSystem, path: string, links: number) {
  const parent = yield* destination(files, dirname(path), links)
  const here = join(parent, basename(path))
  const link = yield* Effect.option(files.readLink(here))
  if (Option.isNone(link)) return here
  if (links === 0) return yield* Effect.die(new Error("the path is a loop of symbolic links."))
  return yield* destination(files, resolve(parent, link.value), links - 1)
})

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
