/** This machine's files, as far as a sandbox shows them. Every operation is on a file or a directory that is held. */
import * as Effect from "effect/Effect"
import * as FileSystem from "effect/FileSystem"
import { badArgument, type PlatformError } from "effect/PlatformError"
import * as Stream from "effect/Stream"
import { basename, dirname, join, resolve } from "node:path"
import type { Mount } from "./mounts.ts"
import { errorWithCode, failure, type Need, objection, pin } from "./pin.ts"

type Work<A> = Effect.Effect<A, PlatformError>

const unsupported = (method: string) =>
  Effect.fail(badArgument({ module: "FileSystem", method, description: "A sandbox's files do not offer this." }))

export const confine = (host: FileSystem.FileSystem, mounts: ReadonlyArray<Mount>, workspace: string) => {
  const allow = (method: string, path: string, real: string, need: Need) => {
    const cause = objection(mounts, real, need)
    return cause === undefined ? Effect.void : Effect.fail(failure(method, path, cause))
  }

  /** What a path leads to. */
  const target = (method: string, path: string, need: Need) =>
    Effect.tap(pin(mounts, method, resolve(workspace, path)), ({ real }) => allow(method, path, real, need))

  /** The last name of a path, in its directory. Whatever is done with it must not follow a link. */
  const entry = (method: string, path: string, need: Need) => {
    const whole = resolve(workspace, path)
    return Effect.flatMap(pin(mounts, method, dirname(whole)), ({ held, real }) =>
      Effect.as(allow(method, path, join(real, basename(whole)), need), `${held}/${basename(whole)}`)
    )
  }

  /** A mount itself can be neither moved nor removed, since that would change the directory that holds it. */
  const movable = (method: string, path: string) =>
    Effect.andThen(target(method, dirname(resolve(workspace, path)), "write"), entry(method, path, "write"))

  const onTarget = <A>(method: string, path: string, need: Need, use: (held: string) => Work<A>) =>
    Effect.scoped(Effect.flatMap(target(method, path, need), ({ held }) => use(held)))

  const onEntry = <A>(method: string, path: string, need: Need, use: (held: string) => Work<A>) =>
    Effect.scoped(Effect.flatMap(entry(method, path, need), use))

  const onBoth = (method: "link" | "rename") => (from: string, to: string) =>
    Effect.scoped(
      Effect.flatMap(Effect.all([movable(method, from), movable(method, to)]), (held) => host[method](...held))
    )

  /** A pipe is refused: opening it would wait for ever. */
  const regular = (path: string, need: Need) =>
    Effect.flatMap(target("open", path, need), ({ held, isFile }) =>
      isFile ? Effect.succeed(held) : Effect.fail(failure("open", path, errorWithCode("EINVAL")))
    )

  const open: FileSystem.FileSystem["open"] = Effect.fnUntraced(function* (path, options) {
    const { flag = "r", mode, noFollow } = options ?? {}
    if (noFollow && (yield* Effect.isSuccess(files.readLink(path))))
      return yield* failure("open", path, errorWithCode("ELOOP"))
    const held = yield* Effect.catchReason(
      regular(path, flag === "r" ? "read" : "write"),
      "PlatformError",
      "NotFound",
      (_, error) => (flag.startsWith("r") ? Effect.fail(error) : Effect.undefined)
    )
    if (held !== undefined) return yield* host.open(held, { flag })
    // An exclusive open follows no link, and opens nothing that has been put there meanwhile.
    const exclusive = (["wx", "wx+", "ax", "ax+"] as const).find((each) => each.replace("x", "") === flag) ?? flag
    return yield* host.open(yield* entry("open", path, "write"), { flag: exclusive, mode })
  })

  const makeDirectory: FileSystem.FileSystem["makeDirectory"] = (path, options) => {
    const one = onEntry("makeDirectory", path, "write", (held) => host.makeDirectory(held, { mode: options?.mode }))
    const parent = dirname(resolve(workspace, path))
    if (!options?.recursive) return one
    const isThere = Effect.map(files.stat(path), ({ type }) => type === "Directory").pipe(
      Effect.orElseSucceed(() => false)
    )
    const unlessThere = (work: Work<void>) => Effect.flatMap(isThere, (is) => (is ? Effect.void : work))
    return unlessThere(
      Effect.andThen(
        parent === "/" ? Effect.void : makeDirectory(parent, options),
        Effect.catch(one, (error) => unlessThere(Effect.fail(error)))
      )
    )
  }

  const remove: FileSystem.FileSystem["remove"] = Effect.fnUntraced(
    function* (path, options) {
      const held = yield* movable("remove", path)
      if (options?.recursive && (yield* host.lstat(held)).type === "Directory") {
        for (const name of yield* files.readDirectory(path)) yield* remove(join(path, name), options)
      }
      yield* host.remove(held)
    },
    (removing, _, options) =>
      Effect.catchIf(
        Effect.scoped(removing),
        ({ reason }) => options?.force === true && reason._tag === "NotFound",
        () => Effect.void
      )
  )

  const files: FileSystem.FileSystem = FileSystem.make({
    open,
    makeDirectory,
    remove,
    link: onBoth("link"),
    rename: onBoth("rename"),
    access: (path, options) =>
      onTarget("access", path, options?.writable ? "write" : "read", (held) => host.access(held, options)),
    realPath: (path) => Effect.scoped(Effect.map(target("realPath", path, "read"), ({ real }) => real)),
    stat: (path) => onTarget("stat", path, "read", host.stat),
    lstat: (path) => onEntry("lstat", path, "read", host.lstat),
    readLink: (path) => onEntry("readLink", path, "read", host.readLink),
    readDirectoryEntries: (path) => onTarget("readDirectoryEntries", path, "read", host.readDirectoryEntries),
    readDirectory: (path, options) =>
      options?.recursive ? unsupported("readDirectory") : onTarget("readDirectory", path, "read", host.readDirectory),
    readFile: (path) => Effect.scoped(Effect.flatMap(regular(path, "read"), host.readFile)),
    writeFile: (path, data, options) =>
      Effect.scoped(
        Effect.flatMap(open(path, { flag: options?.flag ?? "w", mode: options?.mode }), (file) =>
          data.length === 0 ? Effect.void : file.writeAll(data)
        )
      ),
    copyFile: (from, to) => Effect.flatMap(files.readFile(from), (data) => files.writeFile(to, data)),
    symlink: (to, path) => onEntry("symlink", path, "write", (held) => host.symlink(to, held)),
    chmod: (path, mode) => onTarget("chmod", path, "write", (held) => host.chmod(held, mode)),
    chown: (path, uid, gid) => onTarget("chown", path, "write", (held) => host.chown(held, uid, gid)),
    utimes: (path, atime, mtime) => onTarget("utimes", path, "write", (held) => host.utimes(held, atime, mtime)),
    truncate: (path, length) =>
      Effect.scoped(Effect.flatMap(open(path, { flag: "r+" }), (file) => file.truncate(length))),
    // This machine's versions of these walk a tree by its names, or use a directory that the sandbox hides.
    copy: () => unsupported("copy"),
    watch: () => Stream.fromEffect(unsupported("watch")),
    makeTempDirectory: () => unsupported("makeTempDirectory"),
    makeTempDirectoryScoped: () => unsupported("makeTempDirectoryScoped"),
    makeTempFile: () => unsupported("makeTempFile"),
    makeTempFileScoped: () => unsupported("makeTempFileScoped")
  })
  return files
}
