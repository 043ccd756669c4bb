/**
 * Resolves a path as the sandbox sees it, to a descriptor. Each name is opened from the descriptor of the directory
 * before it, and the kernel follows no link. So nothing that a command renames or swaps meanwhile can lead outside.
 */
import * as Effect from "effect/Effect"
import * as PlatformError from "effect/PlatformError"
import * as Predicate from "effect/Predicate"
import { closeSync, constants, fstatSync, openSync, readlinkSync } from "node:fs"
import { join, resolve } from "node:path"
import { accessTo, isPassable, type Mount } from "./mounts.ts"

/** Linux's `O_PATH` holds a file without opening it, so it waits for no pipe and reads nothing. */
const HOLD = 0o10000000 | constants.O_NOFOLLOW
const MOST_LINKS = 40

export type Need = "read" | "write"

/** A file that is held. */
export interface Pinned {
  readonly real: string
  /** A path that leads to this very file, until the scope closes. */
  readonly held: string
  readonly isFile: boolean
}

const tags = new Map<unknown, PlatformError.SystemErrorTag>([
  ["ENOENT", "NotFound"],
  ["EACCES", "PermissionDenied"],
  ["EROFS", "PermissionDenied"]
])

export const errorWithCode = (code: string) => Object.assign(new Error(code), { code })

export const failure = (method: string, path: string, cause: unknown) =>
  PlatformError.systemError({
    _tag: tags.get(Predicate.hasProperty(cause, "code") && cause.code) ?? "BadResource",
    module: "FileSystem",
    method,
    pathOrDescriptor: path,
    cause
  })

/** Why the sandbox refuses this use of a real path, if it does. */
export const objection = (mounts: ReadonlyArray<Mount>, real: string, need: Need) => {
  const access = accessTo(mounts, real)
  return access === "empty"
    ? errorWithCode("ENOENT")
    : access === "read" && need === "write"
      ? errorWithCode("EROFS")
      : undefined
}

const heldAs = (descriptor: number) => `/proc/self/fd/${descriptor}`

const descend = (mounts: ReadonlyArray<Mount>, path: string, links: number): { descriptor: number; real: string } => {
  const names = path.split("/").filter(Boolean)
  let [descriptor, real] = [openSync("/", HOLD), "/"]
  const passed = [descriptor]
  try {
    for (const [index, name] of names.entries()) {
      if (!isPassable(mounts, join(real, name))) throw errorWithCode("ENOENT")
      const entry = `${heldAs(descriptor)}/${name}`
      passed.push((descriptor = openSync(entry, HOLD)))
      if (fstatSync(descriptor).isSymbolicLink()) {
        if (links === 0) throw errorWithCode("ELOOP")
        return descend(mounts, resolve(real, readlinkSync(entry), ...names.slice(index + 1)), links - 1)
      }
      real = join(real, name)
    }
    passed.pop()
    return { descriptor, real }
  } finally {
    for (const each of passed) closeSync(each)
  }
}

/** Holds what an absolute, normal path leads to. That may be a hidden directory that is on the way to a shown one. */
export const pin = (mounts: ReadonlyArray<Mount>, method: string, path: string) =>
  Effect.acquireRelease(
    Effect.try({ try: () => descend(mounts, path, MOST_LINKS), catch: (cause) => failure(method, path, cause) }),
    ({ descriptor }) => Effect.sync(() => closeSync(descriptor))
  ).pipe(
    Effect.map(({ descriptor, real }): Pinned => ({
      real,
      held: heldAs(descriptor),
      isFile: fstatSync(descriptor).isFile()
    }))
  )
