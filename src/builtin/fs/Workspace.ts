/** The one directory that the file tools may see. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { realpath, stat } from "node:fs/promises"
import { dirname, isAbsolute, relative, resolve, sep } from "node:path"

/** Why a path cannot be used, in words for the model. */
export class FileError extends Schema.TaggedError<FileError>()("FileError", { message: Schema.String }) {}

export const refuse = (path: string, problem: string) =>
  new FileError({ message: `${JSON.stringify(path)} ${problem}` })

const problems = new Map([
  ["ENOENT", "does not exist."],
  ["ENOTDIR", "does not exist: part of its path is not a directory."],
  ["EACCES", "cannot be read: permission denied."],
  ["EPERM", "cannot be read: permission denied."],
  ["ELOOP", "is a loop of symbolic links."],
  ["ENAMETOOLONG", "is too long a name."]
])

/** The edge around `node:fs`. An error names the path as it was asked for, and never where it led. */
export const onDisk = <A>(path: string, run: () => Promise<A>) =>
  Effect.tryPromise({
    try: run,
    catch: (cause) => {
      const code = Predicate.hasProperty(cause, "code") ? String(cause.code) : "unknown error"
      return refuse(path, problems.get(code) ?? `cannot be read (${code}).`)
    }
  })

const LONGEST_PATH = 4096

const make = Effect.fnUntraced(function* (given: string) {
  const root = yield* onDisk(given, () => realpath(given))
  if (!(yield* onDisk(given, () => stat(root))).isDirectory()) return yield* refuse(given, "is not a directory.")

  const isInside = (real: string) => {
    const way = relative(root, real)
    return way.split(sep)[0] !== ".." && !isAbsolute(way)
  }

  // A missing path is judged by its nearest ancestor, so that an error does not tell what exists outside.
  const confine = (path: string, target: string): Effect.Effect<string, FileError> =>
    Effect.matchEffect(
      onDisk(path, () => realpath(target)),
      {
        onSuccess: (real) =>
          isInside(real) ? Effect.succeed(real) : Effect.fail(refuse(path, "is outside the workspace.")),
        onFailure: (error) =>
          dirname(target) === target
            ? Effect.fail(error)
            : Effect.andThen(confine(path, dirname(target)), Effect.fail(error))
      }
    )

  const locate = Effect.fnUntraced(function* (path: string) {
    if (path.length > LONGEST_PATH) return yield* refuse(`${path.slice(0, 40)}…`, "is too long a name.")
    if (path.includes("\0")) return yield* refuse(path, "holds a NUL character, which no path can.")
    const real = yield* confine(path, resolve(root, path))
    return { real, stats: yield* onDisk(path, () => stat(real)) }
  })

  return { locate }
})

export class Workspace extends Context.Service<Workspace, Effect.Success<ReturnType<typeof make>>>()(
  "effect-capstan/fs/Workspace"
) {
  static readonly layer = (root: string) => Layer.effect(Workspace, make(root))
}
