/** What a sandbox shows of this machine. Its commands and its files both go by this one list. */
import * as Order from "effect/Order"
import { isWithin } from "../paths.ts"

export interface Mount {
  readonly path: string
  /** An `empty` one hides what the machine has there. */
  readonly access: "read" | "write" | "empty"
}

/** Not `/run` or `/var`, where servers keep their sockets and their data. */
const SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/nix/store"]

/** All are real paths. */
export interface Places {
  readonly homes: ReadonlyArray<string>
  readonly readable: ReadonlyArray<string>
  readonly writable: ReadonlyArray<string>
}

/** In the order of mounting, so that the last to hold a path decides. */
export const mountsOf = ({ homes, readable, writable }: Places): ReadonlyArray<Mount> => {
  const as = (access: Mount["access"], paths: ReadonlyArray<string>) => paths.map((path) => ({ path, access }))
  return (
    [...as("read", SYSTEM), ...as("empty", ["/tmp", ...homes]), ...as("read", readable), ...as("write", writable)]
      // A command could swap the source of such a mount for a link, and have the next command shown its target.
      .filter(({ path }) => !writable.some((outer) => outer !== path && isWithin(outer, path)))
      .sort(Order.mapInput(Order.Number, ({ path }: Mount) => path.length))
  )
}

const holds = (directory: string, path: string) => path === directory || path.startsWith(`${directory}/`)

/** The path is absolute and normal. */
export const accessTo = (mounts: ReadonlyArray<Mount>, path: string) =>
  mounts.findLast((mount) => holds(mount.path, path))?.access ?? "empty"

/** Whether a path is shown, or is on the way to one that is. */
export const isPassable = (mounts: ReadonlyArray<Mount>, path: string) =>
  accessTo(mounts, path) !== "empty" || mounts.some((mount) => mount.access !== "empty" && holds(path, mount.path))
