/** Gives the model a subfolder's instructions when it first works there, and again once they have left its context. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { dirname, relative, resolve, sep } from "node:path"
import type { ResultTransform } from "../../agent/index.ts"
import { textOf } from "../../core/index.ts"
import { Environment, Turn } from "../../stage/index.ts"
import type { Entry } from "../../tape/index.ts"
import { foldersDown, isWithin } from "../paths.ts"
import { headingOf, instructionsIn, textsOf, type Wanted } from "./instructions.ts"

const MOST_WORDS = 100

/** Other people's code does not get to instruct the model. */
const FOREIGN = new Set(["node_modules", ".git", "vendor", ".venv", "site-packages"])

/** The files that the calls of one reply have claimed, since those calls run together. */
const claims = new WeakMap<object, Set<string>>()

/** What may be paths among a call's arguments. */
const pathsIn = ({ name, arguments: { path, command } }: Parameters<ResultTransform>[1]) => {
  if (name.startsWith("fs.") && Predicate.isString(path)) return [path]
  if (name !== "shell.run" || !Predicate.isString(command)) return []
  const words = command.match(/(?:[\p{L}\p{N}_./@+-]|\\ )+/gu) ?? []
  const quoted = command.match(/"[^"\n]+"|'[^'\n]+'/g) ?? []
  return [...new Set([...words, ...quoted].map((word) => word.replace(/["'\\]/g, "")))].slice(0, MOST_WORDS)
}

const resultsInContext = (entries: ReadonlyArray<Entry>) => {
  const anchor = entries.filter((entry) => entry.kind === "anchor").at(-1)
  const from = anchor?.keepFrom ?? anchor?.position ?? 0
  const hidden = new Set(entries.map((entry) => entry.kind === "hidden" && entry.target))
  return entries.flatMap((entry) =>
    entry.kind === "message" && entry.message.role === "tool" && entry.position >= from && !hidden.has(entry.position)
      ? textOf(entry.message.content)
      : []
  )
}

export const withInstructions = Effect.fnUntraced(function* (
  ...[result, call, wanted]: [...Parameters<ResultTransform>, wanted: Wanted]
) {
  const paths = pathsIn(call)
  const hasWorked = result.status === "ok" || (result.status === "error" && call.name === "shell.run")
  if (paths.length === 0 || call.isFromCode || !hasWorked) return result
  const environment = yield* Environment
  const { workspace } = environment
  const files = yield* environment.files
  const folderOf = (path: string) =>
    Effect.gen(function* () {
      const real = yield* files.realPath(resolve(workspace, path))
      const folder = (yield* files.stat(real)).type === "Directory" ? real : dirname(real)
      return isWithin(workspace, folder) ? foldersDown(workspace, folder).slice(1) : []
    }).pipe(Effect.orElseSucceed(() => []))
  const folders = [...new Set((yield* Effect.forEach(paths, folderOf)).flat())].filter(
    (folder) =>
      !relative(workspace, folder)
        .split(sep)
        .some((name) => FOREIGN.has(name))
  )

  const { tape } = yield* Turn
  const reply = tape.entries.findLast((entry) => entry.kind === "message" && entry.message.role === "assistant") ?? call
  const claimed = claims.get(reply) ?? new Set()
  claims.set(reply, claimed)
  const isKnown = (name: string) =>
    claimed.size === claimed.add(name).size ||
    resultsInContext(tape.entries).some((text) => text.includes(headingOf(name)))
  const sections = textsOf(yield* instructionsIn({ files, workspace, top: workspace }, folders, wanted, isKnown))
  if (sections.length === 0) return result
  const text = `\n\n[That is the end of the result. These hold for work in their folders.]\n\n${sections.join("\n\n")}`
  const { content } = result
  return {
    ...result,
    content: typeof content === "string" ? content + text : [...content, { type: "text", text } as const]
  }
})
