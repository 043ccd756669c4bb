/** Every runtime that is measured. Each is imported only by the process that measures it. */
import type { Open } from "../Contender.ts"

type Table = Readonly<Record<string, () => Promise<Open>>>

/** The runtimes that a user might pick instead. Their packages are in this folder's own package.json. */
export const peers: Table = {
  pi: async () => (await import("./pi.ts")).open
}

export const contenders: Table = {
  floor: async () => (await import("./floor.ts")).open,
  ...peers,
  "capstan-memory": async () => (await import("./capstan.ts")).inMemory,
  "capstan-sqlite": async () => (await import("./capstan.ts")).onSqlite
}
