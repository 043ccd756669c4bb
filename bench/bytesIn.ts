import { readdirSync, statSync } from "node:fs"
import { join } from "node:path"

/** The size of every file under a folder. */
export const bytesIn = (folder: string) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((each) => each.isFile())
    .reduce((sum, { parentPath, name }) => sum + statSync(join(parentPath, name)).size, 0)
