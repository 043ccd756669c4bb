/** The loader's edge around `node:fs`. A failure is a sentence, to which the caller adds whose it is. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { randomUUID } from "node:crypto"
import * as Fs from "node:fs"
import { isAbsolute, relative, sep } from "node:path"
import { describe, hasCode } from "../../core/Errors.ts"

const MAX_MEBIBYTES = 4

export const attempt = <A>(run: () => A): Effect.Effect<A, string> => Effect.try({ try: run, catch: describe })

/** What is really at a path, through any links, or `undefined` if nothing is. */
export const locate = (path: string) =>
  Effect.try({
    try: () => ({ path: Fs.realpathSync.native(path), isFolder: Fs.statSync(path).isDirectory() }),
    catch: (cause) => (hasCode(cause, "ENOENT", "ENOTDIR") ? undefined : describe(cause))
  }).pipe(Effect.catch((problem) => (problem === undefined ? Effect.undefined : Effect.fail(problem))))

/** A file's text, less any byte order mark, or `undefined` if there is no such file. */
export const readText = Effect.fnUntraced(function* (path: string) {
  if ((yield* locate(path)) === undefined) return undefined
  const stats = yield* attempt(() => Fs.statSync(path))
  if (!stats.isFile()) return yield* Effect.fail(`${path} is not a regular file.`)
  if (stats.size > MAX_MEBIBYTES * 2 ** 20) return yield* Effect.fail(`${path} is larger than ${MAX_MEBIBYTES} MiB.`)
  const bytes = yield* attempt(() => Fs.readFileSync(path))
  return yield* Effect.try({
    try: () => new TextDecoder("utf-8", { fatal: true }).decode(bytes),
    catch: () => `${path} is not UTF-8 text. Save it as UTF-8.`
  })
})

/** A file's JSON object, or `undefined` if there is no such file. */
export const readJson = Effect.fnUntraced(function* (path: string) {
  const text = yield* readText(path)
  if (text === undefined) return undefined
  const json = yield* Effect.try({
    try: (): unknown => JSON.parse(text),
    catch: (cause) => `${path} is not valid JSON: ${describe(cause)}.`
  })
  return Predicate.isObject(json) ? json : yield* Effect.fail(`${path} does not hold a JSON object.`)
})

/** What is under a key, if the value is an object. */
export const field = (value: unknown, key: string): unknown => (Predicate.isObject(value) ? value[key] : undefined)

/**
 * Whether a path is that folder, or is under it. It goes by the names alone.
 *
 * @internal
 */
export const isWithin = (folder: string, path: string): boolean => {
  const way = relative(folder, path)
  return way.split(sep)[0] !== ".." && !isAbsolute(way)
}

/** A path as a manifest gives it, which is the same on every system. */
export const portablePath = (folder: string, path: string): string => {
  const way = relative(folder, path).replaceAll(sep, "/")
  return isWithin(folder, path) ? `./${way}` : way
}

/** Writes a file whole or not at all, by renaming a draft over it. It throws, as `node:fs` does. */
export const replaceFileSync = (path: string, text: string, mode = 0o666) => {
  const draft = `${path}.${randomUUID()}.new`
  try {
    Fs.writeFileSync(draft, text, { flag: "wx", mode, flush: true })
    Fs.renameSync(draft, path)
  } finally {
    Fs.rmSync(draft, { force: true })
  }
}
