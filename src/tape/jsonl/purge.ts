/** Removes what is left of tapes that have no entries and no inbox. The names of these files hint at their sessions. */
import * as Effect from "effect/Effect"
import * as Fs from "node:fs"
import { dirname, join } from "node:path"
import { onDisk } from "../store/fileErrors.ts"
import { syncDirectory } from "./durableWrites.ts"
import { namesIn } from "./layout.ts"

const LEFT_OVER = /^(.*[0-9a-f]{32})(\.fence|(\.inbox)?\.jsonl\.(new|torn))$/

/** `inUse` gives the fence files of the tapes that are leased or being written. `saw` is told each fence that goes. */
export const purge = (directory: string, inUse: () => ReadonlySet<string>, saw: (fence: number) => void) =>
  onDisk(directory, () => {
    const [used, changed] = [inUse(), new Set<string>()]
    const usedFolders = new Set([...used].map(dirname))
    for (const each of namesIn(directory).filter((name) => /[0-9a-f]{32}$/.test(name))) {
      const folder = join(directory, each)
      const names = new Set(namesIn(folder))
      for (const name of names) {
        const [, base, ending] = LEFT_OVER.exec(name) ?? []
        if (base === undefined || used.has(join(folder, `${base}.fence`))) continue
        if (names.has(`${base}.jsonl`) || names.has(`${base}.inbox.jsonl`)) continue
        if (ending === ".fence") saw(Number.parseInt(Fs.readFileSync(join(folder, name), "utf8")) || 0)
        Fs.rmSync(join(folder, name))
        names.delete(name)
        changed.add(folder)
      }
      if (names.size > 0 || usedFolders.has(folder)) continue
      Fs.rmdirSync(folder)
      changed.delete(folder)
      changed.add(directory)
    }
    return changed
  }).pipe(Effect.flatMap((changed) => Effect.forEach(changed, syncDirectory, { discard: true })))
