/** Finds and reads the instruction files of a repository's folders. */
import * as Effect from "effect/Effect"
import type { FileSystem } from "effect/FileSystem"
import { dirname, join, relative } from "node:path"
import { isWithin } from "../paths.ts"
import { problemOf, readText } from "../text.ts"
import { isSecretFile } from "../secretFiles.ts"

const LARGEST_KIB = 128

/** The folders from `top` down to `folder`, which is in it. */
export const foldersDown = (top: string, folder: string): Array<string> =>
  folder === top || dirname(folder) === folder ? [folder] : [...foldersDown(top, dirname(folder)), folder]

/** The nearest folder at or above the workspace that has a `.git`. */
export const repositoryOf = Effect.fnUntraced(function* (files: FileSystem, workspace: string) {
  for (const folder of foldersDown("", workspace).reverse())
    if (yield* Effect.orElseSucceed(files.exists(join(folder, ".git")), () => false)) return folder
  return undefined
})

const skip = (path: string, problem: string) =>
  Effect.as(Effect.logWarning(`${path} ${problem}, so the model is not given it.`), "")

interface Place {
  readonly files: FileSystem
  readonly workspace: string
  /** The repository, or with none, the workspace. */
  readonly top: string
}

/** A repository from anywhere may hold a link to a private file, which would then go to the provider. */
const readInside = Effect.fnUntraced(function* ({ files, top }: Place, path: string) {
  const real = yield* Effect.mapError(files.realPath(path), problemOf)
  if (!isWithin(top, real)) return yield* Effect.fail("is a link that leads out of the workspace")
  if (isSecretFile(relative(top, real))) return yield* Effect.fail("is a link to a file that may hold secrets")
  return (yield* readText(files, real, LARGEST_KIB)).trim()
})

export const headingOf = (name: string) => `The workspace's instructions, from ${name}:`

/** The instructions in these folders, by the file's path from the workspace. `isKnown` says which files to pass over. */
export const instructionsIn = Effect.fnUntraced(function* (
  place: Place,
  folders: ReadonlyArray<string>,
  wanted: ReadonlyArray<string>,
  isKnown: (name: string) => boolean = () => false
) {
  // One file is often a link to another, or a copy of it.
  const sections = new Map<string, string>()
  for (const folder of folders) {
    const names: ReadonlyArray<string> = yield* Effect.catch(place.files.readDirectory(folder), (error) =>
      Effect.as(skip(folder, problemOf(error)), [])
    )
    const found = wanted
      .flatMap((name) =>
        names.includes(name) ? name : (names.find((each) => each.toLowerCase() === name.toLowerCase()) ?? [])
      )
      .map((name) => relative(place.workspace, join(folder, name)))
    for (const name of found.filter(isKnown).length > 0 ? [] : found) {
      const path = join(place.workspace, name)
      const text = yield* Effect.catch(readInside(place, path), (why) => skip(path, why))
      if (text !== "" && !sections.has(text)) sections.set(text, `${headingOf(name)}\n\n${text}`)
    }
  }
  return [...sections.values()]
})
