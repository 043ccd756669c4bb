/** Where built-in tools run in a simulation that names no other place: a made-up call must not reach this machine. */
import * as Effect from "effect/Effect"
import * as FileSystem from "effect/FileSystem"
import * as PlatformError from "effect/PlatformError"
import type { Environment } from "../../stage/Environment.ts"

export const nowhere: Environment["Service"] = {
  name: "simulation",
  workspace: "/workspace",
  hasNetwork: false,
  files: Effect.succeed(FileSystem.makeNoop({ realPath: Effect.succeed, readDirectory: () => Effect.succeed([]) })),
  spawn: () =>
    Effect.fail(
      PlatformError.systemError({
        _tag: "PermissionDenied",
        module: "ChildProcess",
        method: "spawn",
        description: "A simulation starts no process, unless its world has an Environment."
      })
    )
}
