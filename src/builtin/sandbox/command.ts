/** Runs a command under bubblewrap. */
import * as Effect from "effect/Effect"
import * as ChildProcess from "effect/process/ChildProcess"
import { type ChildProcessHandle, makeHandle } from "effect/process/ChildProcessSpawner"
import { resolve } from "node:path"
import type { Environment } from "../../stage/index.ts"
import type { Mount } from "./mounts.ts"

interface Box {
  /** A real path, which no command can write to. */
  readonly program: string
  readonly workspace: string
  readonly home: string
  readonly mounts: ReadonlyArray<Mount>
}

/** All that a command inherits. */
const INHERITED = /^(PATH|LANG|LC_\w+|TZ|TERM|USER|LOGNAME)$/

/** These would load code into bubblewrap itself, before there is a sandbox. */
const FOR_THE_LOADER = /^(LD_|GCONV_PATH$|GLIBC_TUNABLES$)/

const mounting = ({ access, path }: Mount) =>
  access === "empty" ? ["--tmpfs", path] : [access === "write" ? "--bind" : "--ro-bind-try", path, path]

const sandboxed = (box: Box, command: ChildProcess.Command): ChildProcess.Command => {
  if (command._tag === "PipedCommand")
    return ChildProcess.pipeTo(sandboxed(box, command.left), sandboxed(box, command.right), command.options)

  const { cwd = ".", env, extendEnv, shell, ...options } = command.options
  const inherited = env === undefined || extendEnv ? Object.entries(process.env) : []
  const variables = Object.entries({
    ...Object.fromEntries(inherited.filter(([name]) => INHERITED.test(name))),
    ...env,
    HOME: box.home,
    TMPDIR: "/tmp"
  })
  const words = [
    ...["--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"],
    ...box.mounts.flatMap(mounting),
    ...["--remount-ro", "/", "--chdir", resolve(box.workspace, cwd)],
    ...variables.flatMap(([name, value]) => (FOR_THE_LOADER.test(name) && value ? ["--setenv", name, value] : [])),
    "--",
    ...(shell ? [shell === true ? "/bin/sh" : shell, "-c"] : []),
    command.command,
    ...command.args
  ]
  return ChildProcess.make(box.program, words, {
    ...options,
    cwd: "/",
    env: Object.fromEntries(variables.filter(([name]) => !FOR_THE_LOADER.test(name))),
    // A session of its own has no terminal to type into. Its group holds the sandbox's first process, which heeds only
    // SIGKILL, and takes every other process with it.
    detached: true,
    killSignal: "SIGKILL"
  })
}

export type Spawn = Environment["Service"]["spawn"]

/**
 * The spawner's own ending waits a second for the sandbox's first process to be reaped. That is an orphan by then, and
 * many containers are slow to reap those.
 */
const ownEnding = (child: ChildProcessHandle) => {
  const kill = Effect.try(() => process.kill(-Number(child.pid), "SIGKILL")).pipe(
    Effect.andThen(child.exitCode),
    Effect.when(child.isRunning),
    Effect.ignore
  )
  return Effect.as(
    Effect.addFinalizer(() => Effect.ignore(Effect.andThen(kill, child.unref))),
    makeHandle({ ...child, kill: () => kill })
  )
}

export const spawnIn =
  (box: Box, spawn: Spawn): Spawn =>
  (command) => {
    const started = Effect.suspend(() => spawn(sandboxed(box, command)))
    return command._tag === "PipedCommand" ? started : Effect.flatMap(started, ownEnding)
  }
