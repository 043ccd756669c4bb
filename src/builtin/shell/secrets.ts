/** Whether a command has read a secret file that it did not name. */
import * as Effect from "effect/Effect"
import * as Glob from "effect/Glob"
import { basename, dirname, join, relative } from "node:path"
import { DataFlow } from "../../agent/index.ts"
import { Environment } from "../../stage/index.ts"
import { pathFrom } from "../paths.ts"
import { isSecretFile, namesSecretFile, secretFileIn, wordsIn } from "../secretFiles.ts"

/** How `grep`, `head` and `git diff` say which file a text is from. A key in YAML has one space after its colon. */
const FILE_HEADING = /^(?:([^\s:]{1,300}):(?=\S|\t| {2})|==> (.{1,300}) <==$|\+\+\+ b\/(.{1,300})$)/gm

const MOST_PATHS = 200

/** The first secret file that a word of the command leads to, through a wildcard, a link, `~` or `cd`. */
const secretFileBehind = Effect.fnUntraced(function* (command: string) {
  const environment = yield* Environment
  const { workspace } = environment
  const files = yield* environment.files
  const expand = Effect.fnUntraced(function* (path: string) {
    // The tokens of MCP logins are in a folder of this name, wherever `CAPSTAN_HOME` is.
    const [folder, name] = basename(path) === "logins" ? [path, "*"] : [dirname(path), basename(path)]
    if (!/[*?[]/.test(name)) return [yield* files.realPath(path)]
    const glob = yield* Effect.try(() => Glob.make(name))
    return (yield* files.readDirectory(folder)).flatMap((each) => (Glob.match(glob, each) ? join(folder, each) : []))
  })
  const named = new Set<string>()
  let [current, previous] = [workspace, ""]
  for (const word of wordsIn(command.replace(/\$HOME\b|\$\{HOME\}/g, "~"))) {
    if (named.size >= MOST_PATHS) break
    // A `cd` may have failed, or have been in a subshell.
    named.add(pathFrom(workspace, word)).add(pathFrom(current, word))
    if (previous === "cd") current = pathFrom(current, word)
    previous = word
  }
  const paths = yield* Effect.forEach(named, (path) => Effect.orElseSucceed(expand(path), () => []))
  return paths
    .flat()
    .map((path) => relative(workspace, path))
    .find(isSecretFile)
})

/** A secret file that a command has read, named or not, as far as the disk and the output show that. */
export const secretFileReadBy = Effect.fnUntraced(function* (command: string, output: string) {
  const headings = Array.from(output.matchAll(FILE_HEADING), ([, grep, head, diff]) => grep ?? head ?? diff ?? "")
  return secretFileIn(command) ?? headings.find(namesSecretFile) ?? (yield* secretFileBehind(command))
})

/** Records the secret file that a command has read, if any. */
export const notingSecrets = <E extends { readonly message: string }, R>(
  running: Effect.Effect<string, E, R>,
  command = ""
) => {
  const note = Effect.fnUntraced(function* (output: string) {
    const file = yield* secretFileReadBy(command, output)
    if (file !== undefined) yield* DataFlow.record({ readsPrivate: file })
  }, Effect.orDie)
  return running.pipe(
    Effect.tapError(({ message }) => note(message)),
    Effect.tap(note)
  )
}
