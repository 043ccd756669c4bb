import * as Effect from "effect/Effect"
import type { FileSystem } from "effect/FileSystem"
import { homedir } from "node:os"
import { basename, dirname, join, relative, resolve } from "node:path"
import { isWithin } from "../plugin/index.ts"

export { isWithin }

export const TILDE = /^~(?=$|[\\/])/

/** A path relative to the workspace, or as it is if it lies outside. An entry named `~` must not pass for the home. */
export const nameIn = (workspace: string, path: string) =>
  isWithin(workspace, path) ? relative(workspace, path).replace(TILDE, "./~") : path

export const expandHome = (path: string) => (TILDE.test(path) ? join(homedir(), path.slice(1)) : path)

/** A path from config, in which no shell has expanded a `~`. */
export const pathFrom = (base: string, path: string) => (TILDE.test(path) ? expandHome(path) : resolve(base, path))

/** The folders from `top` down to `folder`, which is in it. */
export const foldersDown = (top: string, folder: string): Array<string> =>
  folder === top || dirname(folder) === folder ? [folder] : [...foldersDown(top, dirname(folder)), folder]

/** The nearest folder at or above the workspace that has a `.git`. */
export const repositoryOf = Effect.fnUntraced(function* (files: FileSystem, workspace: string) {
  for (const folder of foldersDown("", workspace).reverse())
    if (yield* Effect.orElseSucceed(files.exists(join(folder, ".git")), () => false)) return folder
  return undefined
})

export const LONGEST_PATH = 4096
const MOST_LINKS = 40

/** Follows every link, even one to nothing, to where a write would land. So an answer does not tell what exists there. */
export const follow = (files: FileSystem, path: string, links = { left: MOST_LINKS }): Effect.Effect<string, "loop"> =>
  Effect.catch(files.realPath(path), () => {
    if (dirname(path) === path) return Effect.succeed(path)
    return Effect.flatMap(follow(files, dirname(path), links), (parent) => {
      const entry = join(parent, basename(path))
      return Effect.matchEffect(files.readLink(entry), {
        onFailure: () => Effect.succeed(entry),
        onSuccess: (target) => (links.left-- > 0 ? follow(files, resolve(parent, target), links) : Effect.fail("loop"))
      })
    })
  })

/** The same for a path that is only compared with others. A loop of links stays as it is. */
export const destination = (files: FileSystem, path: string) => Effect.orElseSucceed(follow(files, path), () => path)
