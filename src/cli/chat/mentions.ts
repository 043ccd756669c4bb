/** `@path` in a message: which words name files, and what Tab offers for one. */
import * as Effect from "effect/Effect"
import { FileSystem } from "effect/FileSystem"
import { join } from "node:path"
import { isWithin, pathFrom } from "../../builtin/paths.ts"
import { InvalidInput } from "../../core/Errors.ts"
import type { Part } from "../../core/Message.ts"
import { attach } from "../turn/attach.ts"

/** An `@` that starts a word, then a path in quotes, or one with a backslash before each blank. */
const MENTION = /(?<=^|[\s(])@(?:"([^"\n]+)"|((?:\\.|\S)+))/g
const UNFINISHED = /(?<=^|[\s(])@(?:"([^"\n]*)|(?!")((?:\\.|\S)*))$/

const unescaped = (word: string) => word.replace(/\\([\s"\\])/g, "$1")
const escaped = (name: string) => name.replace(/[\s"\\]/g, "\\$&")

/** What may follow a path in a sentence, a line number included. */
const AFTER_PATH = /(:\d+([-:]\d+)?|'s)?[.,;:!?)\]"']{0,5}$/

/**
 * The files that a message names. A word such as `@types/node` that names no file stays a word, and is `missed` if it
 * looks like a file's name. A script's line may be anyone's text, so it names nothing outside the workspace.
 */
export const attachedTo = Effect.fnUntraced(function* (text: string, workspace: string, isScript: boolean) {
  const files = yield* FileSystem
  const fileAt = (path: string) =>
    Effect.flatMap(files.realPath(pathFrom(workspace, path)), (real) =>
      Effect.map(files.stat(real), ({ type }) => ({ path, real, type }))
    )
  const found = new Map<string, ReadonlyArray<Part>>()
  const missed = new Set<string>()
  for (const [, quoted, word = ""] of text.matchAll(MENTION)) {
    const whole = quoted ?? unescaped(word)
    const path = quoted ?? whole.replace(AFTER_PATH, "")
    const file = yield* Effect.firstSuccessOf([fileAt(whole), fileAt(path)]).pipe(Effect.orElseSucceed(() => undefined))
    if (file === undefined) {
      if (quoted !== undefined || /^[.~]?\/|\.[a-z]\w{0,4}$/i.test(path))
        missed.add(`There is no file ${path}, so it is not attached.`)
    } else if (file.type === "Directory") {
      if (path.includes("/")) missed.add(`${path} is a folder, so it is not attached.`)
    } else if (isScript && !isWithin(workspace, file.real))
      missed.add(`${path} is outside the workspace, so a line from a pipe cannot attach it.`)
    else if (!found.has(file.real)) found.set(file.real, yield* Effect.mapError(attach(file.path, workspace), notSent))
  }
  return { attached: [...found.values()].flat(), missed: [...missed] }
})

const notSent = ({ message }: InvalidInput) => new InvalidInput({ message: `Not sent. ${message}` })

/** If a draft ends in the start of an `@path`, each file that it may be, and the draft with that file's name finished. */
export const pathsAfter = Effect.fnUntraced(function* (draft: string, workspace: string) {
  const [mention, quoted, word = ""] = UNFINISHED.exec(draft) ?? []
  if (mention === undefined) return undefined
  const files = yield* FileSystem
  const path = quoted ?? unescaped(word)
  const start = path.slice(path.lastIndexOf("/") + 1)
  const folder = pathFrom(workspace, path.slice(0, path.length - start.length))
  const all = yield* Effect.orElseSucceed(files.readDirectory(folder), () => [])
  const names = all.filter((name) => name.startsWith(start) && (start !== "" || !name.startsWith("."))).sort()
  return yield* Effect.forEach(
    names,
    Effect.fnUntraced(function* (name) {
      const isFolder = yield* Effect.match(files.stat(join(folder, name)), {
        onSuccess: ({ type }) => type === "Directory",
        onFailure: () => false
      })
      const rest = name.slice(start.length)
      const [added, ending] = quoted === undefined ? [escaped(rest), " "] : [rest, '" ']
      return { name: isFolder ? `${name}/` : name, draft: draft + added + (isFolder ? "/" : ending) }
    }),
    { concurrency: 16 }
  )
})
