import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as FileSystem from "effect/FileSystem"
import * as Layer from "effect/Layer"
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import { realpath, stat } from "node:fs/promises"
import { ConfigurationError, describe } from "../core/Errors.ts"

/** The options that every `Environment` Layer takes. */
export interface EnvironmentOptions {
  /** The directory that tools work in. It must exist. */
  readonly workspace: string
}

/**
 * The service that gives built-in tools their files and processes. The default is this machine, in the current
 * directory.
 */
export class Environment extends Context.Service<
  Environment,
  {
    /** `local`, or a sandbox's name. */
    readonly name: string
    /** A real, absolute path, as files and commands here see it. */
    readonly workspace: string
    /** Whether tools may reach the network. */
    readonly hasNetwork: boolean
    /** The environment's file system. It is an Effect so that nothing is loaded until a tool needs it. */
    readonly files: Effect.Effect<FileSystem.FileSystem>
    /** Starts a process in the environment. The process ends with the scope at the latest. */
    readonly spawn: ChildProcessSpawner["Service"]["spawn"]
  }
>()("effect-capstan/Environment") {
  /** Provides an `Environment` that is this machine, with no sandbox. */
  static layerLocal({ workspace }: EnvironmentOptions): Layer.Layer<Environment, ConfigurationError> {
    return Layer.effect(Environment, Effect.map(realDirectory(workspace), localEnvironment))
  }
}

const realDirectory = (path: string) =>
  Effect.tryPromise({
    try: async () => {
      if (!(await stat(path)).isDirectory()) throw new Error("it is not a directory.")
      return realpath(path)
    },
    catch: (cause) => new ConfigurationError({ message: `Cannot use the workspace ${path}: ${describe(cause)}`, cause })
  })

const loaded = Effect.promise(() => import("./machine.ts"))

/** `workspace` is a real path. */
export const localEnvironment = (workspace: string): Environment["Service"] => ({
  name: "local",
  workspace,
  hasNetwork: true,
  files: Effect.map(loaded, ({ machine }) => machine.files),
  spawn: (command) => Effect.flatMap(loaded, ({ machine }) => machine.spawner.spawn(command))
})
