/** Finds and reads instruction files: the user's own, and those of a repository's folders. */
import * as Effect from "effect/Effect"
import type { FileSystem } from "effect/FileSystem"
import { dirname, join, relative, resolve, sep } from "node:path"
import { isWithin, pathFrom } from "../paths.ts"
import { isSecretFile } from "../secretFiles.ts"
import { localFiles, problemOf, readText, warn } from "../text.ts"

const [LARGEST_KIB, MOST_IMPORTS] = [128, 50]

export interface Wanted {
  readonly files: ReadonlyArray<string>
  readonly personal: ReadonlyArray<string>
  readonly imports: boolean
}

export interface Section {
  readonly path: string
  /** The files that it imports, whose text it holds. */
  readonly imported: ReadonlyArray<string>
  /** Empty if the file adds nothing. */
  readonly text: string
}

export const textsOf = (sections: ReadonlyArray<Section>) => sections.map(({ text }) => text).filter(Boolean)

interface Reader {
  readonly files: FileSystem
  /** No link or import may lead out of this folder. */
  readonly top: string
  /** Beyond this folder, only Markdown is read. The repository may be a whole home, with a download somewhere in it. */
  readonly near?: string
  readonly imports: boolean
  /** The texts so far. One file is often a link to another, or a copy of it, or imports it. */
  readonly seen: Set<string>
}

const skip = (path: string, problem: string) => Effect.as(warn(`${path} ${problem}, so the model is not given it.`), "")

const exists = (files: FileSystem, path: string) => Effect.orElseSucceed(files.exists(path), () => false)

/** Code, which imports nothing, or `@path` less the punctuation after it. */
const IMPORT = /^ *(```|~~~)[^]*?^ *\1|`[^`\n]*`|(?<!\S)@((?:\\ |\S)*[\p{L}\p{N}])/gmu

/** A repository from anywhere may hold a link to a private file, which would then go to the provider. */
const readInside = Effect.fnUntraced(function* ({ files, top, near = top }: Reader, path: string) {
  if (!isWithin(top, path)) return yield* Effect.fail("is outside the workspace")
  const real = yield* Effect.mapError(files.realPath(path), problemOf)
  if (!isWithin(top, real)) return yield* Effect.fail("is a link that leads out of the workspace")
  if (isSecretFile(relative(top, real)) || relative(top, real).split(sep).includes(".git"))
    return yield* Effect.fail(`is ${real === path ? "" : "a link to "}a file that may hold secrets`)
  if (!isWithin(near, real) && !/\.md$/i.test(real))
    return yield* Effect.fail("leads out of the workspace, to a file that is not Markdown")
  return (yield* readText(files, real, LARGEST_KIB)).trim()
})

/** A file's text, and after it the text of each file that it imports. Those are added to `imported`. */
const expand: (reader: Reader, path: string, imported: Array<string>) => Effect.Effect<string> = Effect.fnUntraced(
  function* (reader: Reader, path: string, imported: Array<string>) {
    const { files, imports, seen, top } = reader
    const text = yield* Effect.catch(readInside(reader, path), (why) => skip(path, why))
    if (seen.has(text)) return ""
    seen.add(text)
    const parts = [text]
    for (const [, , given] of imports ? text.matchAll(IMPORT) : []) {
      if (given === undefined) continue
      const target = pathFrom(dirname(path), given.replaceAll("\\ ", " "))
      // Otherwise it is a person, a package or a folder.
      const isFile = Effect.match(files.stat(target), { onFailure: () => false, onSuccess: (s) => s.type === "File" })
      if (!/\.md$/i.test(given) && !(isWithin(top, target) && (yield* isFile))) continue
      if (imported.length === MOST_IMPORTS) {
        yield* skip(target, `comes after ${MOST_IMPORTS} other imports`)
        continue
      }
      const at = imported.push(target) - 1
      const more = yield* expand(reader, target, imported)
      if (more === "") imported.splice(at, 1)
      else parts.push(`From @${given}:\n\n${more}`)
    }
    return parts.length === 1 && imports && /^@\S+\.md$/i.test(text) ? "" : parts.join("\n\n")
  }
)

const sectionOf = Effect.fnUntraced(function* (reader: Reader, path: string, heading: string) {
  const imported: Array<string> = []
  const text = yield* expand(reader, path, imported)
  return { path, imported, text: text && `${heading}\n\n${text}` } satisfies Section
})

/** The user's own files, which may link to and import from anywhere. */
export const personalInstructions = Effect.fnUntraced(function* ({ personal, imports }: Wanted, seen: Set<string>) {
  const sections: Array<Section> = []
  for (const path of personal.map((each) => pathFrom(".", each))) {
    const reader = { files: yield* localFiles, top: resolve(path, sep), imports, seen }
    if (yield* exists(reader.files, path))
      sections.push(yield* sectionOf(reader, path, "The user's own instructions, for every workspace:"))
  }
  return sections
})

export const headingOf = (name: string) => `The workspace's instructions, from ${name}:`

interface Place {
  readonly files: FileSystem
  readonly workspace: string
  /** The repository, or with none, the workspace. */
  readonly top: string
  readonly seen?: Set<string>
}

/** The instructions in these folders. `isKnown` says which files to pass over, by their paths from the workspace. */
export const instructionsIn = Effect.fnUntraced(function* (
  { files, workspace, top, seen = new Set() }: Place,
  folders: ReadonlyArray<string>,
  wanted: Wanted,
  isKnown: (name: string) => boolean = () => false
) {
  const sections: Array<Section> = []
  for (const folder of folders) {
    const reader = { files, top, near: isWithin(workspace, folder) ? workspace : folder, imports: wanted.imports, seen }
    const names: ReadonlyArray<string> = yield* Effect.catch(files.readDirectory(folder), (error) =>
      Effect.as(skip(folder, problemOf(error)), [])
    )
    const found: Array<string> = []
    for (const name of wanted.files) {
      const isThere =
        names.includes(name) || (names.includes(dirname(name)) && (yield* exists(files, join(folder, name))))
      const spelt = isThere ? name : names.find((each) => each.toLowerCase() === name.toLowerCase())
      if (spelt !== undefined) found.push(relative(workspace, join(folder, spelt)))
    }
    for (const name of found.filter(isKnown).length > 0 ? [] : found)
      sections.push(yield* sectionOf(reader, join(workspace, name), headingOf(name)))
  }
  return sections
})
