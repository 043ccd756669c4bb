import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import type { PlatformError } from "effect/PlatformError"
import * as Predicate from "effect/Predicate"

/** Why a path cannot be used, in words for the model. */
export class FileError extends Data.TaggedError("FileError")<{ readonly message: string }> {}

export const refuse = (path: string, problem: string) =>
  new FileError({ message: `${JSON.stringify(path)} ${problem}` })

/** By the system's code, or else by Effect's own tag. */
const problems = new Map([
  ["NotFound", "does not exist."],
  ["PermissionDenied", "cannot be used: permission denied."],
  ["ENOTDIR", "does not exist: part of its path is not a directory."],
  ["ELOOP", "is a loop of symbolic links."],
  ["ENAMETOOLONG", "is too long a name."],
  ["EROFS", "cannot be written: it is read-only here."],
  ["ENOSPC", "cannot be written: the disk is full."]
])

/** An error names the path as it was asked for, and never where it led. */
export const explain = (path: string, { reason: { _tag, cause } }: PlatformError) => {
  const code = Predicate.hasProperty(cause, "code") ? String(cause.code) : _tag
  return refuse(path, problems.get(code) ?? problems.get(_tag) ?? `cannot be used (${code}).`)
}

export const onDisk = <A, R>(path: string, work: Effect.Effect<A, PlatformError, R>) =>
  Effect.mapError(work, (error) => explain(path, error))
