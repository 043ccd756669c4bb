/** A workspace's own `config.toml`. It can start a process or redirect a key, so it is read only when trusted. */
import * as Effect from "effect/Effect"
import { existsSync, realpathSync } from "node:fs"
import { join } from "node:path"
import { ConfigurationError } from "../../core/Errors.ts"
import { trustCommand } from "../../plugin/load/sources.ts"
import { isTrusted } from "../../plugin/load/Trust.ts"
import { type ConfigFile, readConfigFile } from "./configFile.ts"

/** What one file sets, and the directory that a relative path in it starts from. */
export interface FileSettings {
  readonly path: string
  readonly base: string
  readonly keys: ConfigFile
}

interface Places {
  readonly home: string
  readonly trust: string
  readonly workspace: string
}

/** None or one. */
export const readWorkspaceConfig = Effect.fnUntraced(function* ({ home, trust, workspace }: Places) {
  const base = join(workspace, ".capstan")
  const path = join(base, "config.toml")
  if (!existsSync(path)) return []
  const real = realpathSync.native(base)
  // In the directory that holds the home, this is the home's own file.
  if (existsSync(home) && realpathSync.native(home) === real) return []
  if (!(yield* isTrusted(trust, base))) {
    const command = trustCommand(real === base ? workspace : real)
    yield* Effect.logWarning(
      `${path} was NOT READ, because its workspace is not trusted. It could run code as you, or send your key elsewhere. To use it, run: ${command}`
    )
    return []
  }
  const keys = yield* readConfigFile(path)
  if (keys.workspace === undefined) return [{ path, base, keys }]
  return yield* new ConfigurationError({
    message: `Cannot use ${path}: a workspace cannot set "workspace". Remove it.`
  })
})
