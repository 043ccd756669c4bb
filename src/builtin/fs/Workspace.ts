/** The directories that the file tools may see, in the environment that they run in. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { File, FileSystem } from "effect/FileSystem"
import * as Layer from "effect/Layer"
import type { PlatformError } from "effect/PlatformError"
import { resolve } from "node:path"
import { Environment } from "../../stage/index.ts"
import { destination, follow, isWithin, LONGEST_PATH, nameIn, pathFrom } from "../paths.ts"
import { explain, onDisk, refuse } from "./FileError.ts"
import { DataFlow } from "../../agent/index.ts"
import { isLoginFile, isSecretFile, RULE_ENDING } from "../secretFiles.ts"
import { closedIn, isApproved, Outside } from "./outside.ts"

/** Where a path leads. Nothing need be there. */
export interface Place {
  /** As it was asked for. */
  readonly path: string
  readonly real: string
  /** The workspace, or the configured root, that holds it. Outside those, it is the path that a person approved. */
  readonly root: string
  readonly isOutside: boolean
  readonly files: FileSystem
}

/** As much of a place as it takes to look at what is there. */
export type Location = Pick<Place, "files" | "path" | "real">

export interface Found extends Place {
  readonly info: File.Info
}

/** Opens a real path. What was checked may since have been swapped for a link. */
export const openToRead = (files: FileSystem, real: string) =>
  files.open(real, { noFollow: process.platform !== "win32" })

/** Up to `length` bytes. Only the end of the file gives fewer. */
export const readAt = Effect.fnUntraced(function* (file: File, position: number, length: number) {
  const buffer = Buffer.alloc(length)
  let filled = 0
  while (filled < length) {
    const count = yield* file.read(buffer.subarray(filled), { position: BigInt(position + filled) })
    if (count === 0) break
    filled += count
  }
  return buffer.subarray(0, filled)
})

/** The start of a regular file, or with its size, all of it. */
export const readStart = (files: FileSystem, real: string, length: number): Effect.Effect<Buffer, PlatformError> =>
  Effect.scoped(Effect.flatMap(openToRead(files, real), (file) => readAt(file, 0, length)))

export const requireFile = ({ info: { type }, path }: Found) => {
  if (type === "File") return Effect.void
  if (type === "Directory") return Effect.fail(refuse(path, "is a directory. Use fs_list to see what it holds."))
  return Effect.fail(refuse(path, "is a pipe, socket or device, and not a regular file."))
}

/** A name with a line break in it is quoted, so that it cannot pass for two. */
export const printable = (name: string) => (/\p{Cc}/u.test(name) ? JSON.stringify(name) : name)

interface Options {
  readonly roots: ReadonlyArray<string>
  readonly sensitive: ReadonlyArray<string>
  readonly overwrite: "any" | "read"
}

/** The sidecar that says which files a session has read. */
export const SEEN = "fs-seen"

const nearness = Effect.promise(() => import("./nearPath.ts"))

const make = Effect.fnUntraced(function* ({ overwrite, roots: configured, sensitive }: Options) {
  const environment = yield* Environment
  const { workspace } = environment

  const roots = [workspace]
  for (const given of configured) {
    const files = yield* environment.files
    const real = yield* Effect.mapError(files.realPath(pathFrom(workspace, given)), (error) =>
      environment.name === "local" || error.reason._tag !== "NotFound"
        ? explain(given, error)
        : refuse(given, `does not exist, or the sandbox "${environment.name}" hides it.`)
    )
    if ((yield* onDisk(given, files.stat(real))).type !== "Directory")
      return yield* refuse(given, "is not a directory.")
    roots.push(real)
  }
  const outside = `is outside the workspace${roots.length > 1 ? `, and outside ${roots.slice(1).join(", ")}` : ""}.`

  const lead = Effect.fnUntraced(function* (path: string) {
    if (path.length > LONGEST_PATH) return yield* refuse(`${path.slice(0, 40)}…`, "is too long a name.")
    if (path.includes("\0")) return yield* refuse(path, "holds a NUL character, which no path can.")
    const files = yield* environment.files
    const real = yield* Effect.mapError(follow(files, resolve(workspace, path)), () =>
      refuse(path, "is a loop of symbolic links.")
    )
    if (isLoginFile(real)) return yield* refuse(path, "holds the tokens of a login, which no tool may use.")
    if (real.toLowerCase().endsWith(RULE_ENDING)) return yield* refuse(path, "is a rule, which only a person may add.")
    const root = roots.find((each) => isWithin(each, real))
    // No approval opens a sandbox, or the host's own secrets.
    if (root === undefined && (environment.name !== "local" || (yield* closedIn(files))(real)))
      return yield* refuse(path, outside)
    return { path, real, root: root ?? real, isOutside: root === undefined, files } satisfies Place
  })

  const place = (path: string) =>
    Effect.tap(lead(path), ({ isOutside, real }) =>
      isOutside ? Effect.filterOrFail(isApproved(real), Boolean, () => refuse(path, outside)) : Effect.void
    )

  /** Where a path leads, if that is outside and a person can be asked about it. */
  const toAskAbout = Effect.fnUntraced(function* (path: string) {
    if (!(yield* (yield* Outside).mayAsk)) return undefined
    const at = yield* Effect.orElseSucceed(lead(path), () => undefined)
    return at?.isOutside ? at.real : undefined
  })

  /** Letter case is disregarded, as some file systems do. */
  const isReserved = Effect.fnUntraced(function* ({ files, real }: Place) {
    const places = yield* Effect.forEach(sensitive, (path) => destination(files, pathFrom(workspace, path)))
    return places.some((each) => !isWithin(each, workspace) && isWithin(each.toLowerCase(), real.toLowerCase()))
  })

  /** A real path, as the model should write it. */
  const nameOf = (real: string) => printable(nameIn(workspace, real))

  /** Words that offer an existing path much like this one, with a space before them, or else nothing. */
  const suggest = (at: Place, options?: { allowsTypos: boolean }) =>
    Effect.flatMap(nearness, ({ nearPath }) => nearPath({ nameOf, place }, at, options))

  const locate = Effect.fnUntraced(function* (path: string) {
    const at = yield* place(path)
    const info = yield* Effect.catch(at.files.stat(at.real), (error) =>
      error.reason._tag === "NotFound"
        ? Effect.flatMap(suggest(at), (near) => refuse(path, `does not exist.${near}`))
        : explain(path, error)
    )
    return { ...at, info } satisfies Found
  })

  return {
    workspace,
    overwrite,
    suggest,
    nameOf,
    /** Call this before any of a file's text is given to the model. A secret file may be a link, or be behind one. */
    noteRead: (real: string, path: string) =>
      [real, path].some((each) => isSecretFile(nameOf(resolve(workspace, each))))
        ? Effect.orDie(DataFlow.record({ readsPrivate: nameOf(real) }))
        : Effect.void,
    place,
    toAskAbout,
    /** Whether a path leads to one that the config calls sensitive, or under it. */
    isReserved: (path: string) => Effect.flatMap(place(path), isReserved).pipe(Effect.orElseSucceed(() => false)),
    /** Where a path leads, and what is there. */
    locate
  }
})

export class Workspace extends Context.Service<Workspace, Effect.Success<ReturnType<typeof make>>>()(
  "effect-capstan/fs/Workspace"
) {
  static readonly layer = (options: Options) => Layer.effect(Workspace, make(options))
}
