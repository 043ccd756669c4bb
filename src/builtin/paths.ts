import { homedir } from "node:os"
import { isAbsolute, join, relative, resolve, sep } from "node:path"

/** Whether a path is that directory, or is under it. It goes by the names alone. */
export const isWithin = (directory: string, path: string) => {
  const way = relative(directory, path)
  return way.split(sep)[0] !== ".." && !isAbsolute(way)
}

/** A path from config, in which no shell has expanded a `~`. */
export const pathFrom = (base: string, path: string) =>
  /^~($|[\\/])/.test(path) ? join(homedir(), path.slice(1)) : resolve(base, path)
