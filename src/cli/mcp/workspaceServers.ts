/** A workspace's `.mcp.json`. It starts programs, and other tools write it too, so trust covers only the text that it had. */
import * as Effect from "effect/Effect"
import { hash } from "node:crypto"
import * as Fs from "node:fs"
import { dirname, join } from "node:path"
import { ConfigurationError } from "../../core/Errors.ts"
import { attempt, readText } from "../../plugin/load/disk.ts"
import { trustCommand } from "../../plugin/load/sources.ts"
import { isTrusted } from "../../plugin/load/Trust.ts"

const NAME = ".mcp.json"

/** The file that holds the hash of the trusted text. It is apart from `trust.json`, whose format is released. */
const recordOf = (home: string, workspace: string) => join(home, "trusted-mcp", hash("sha256", workspace))

/** Trusts the file as it is now, and says whether there is one. `workspace` is a real path. */
export const trustServers = Effect.fnUntraced(
  function* (home: string, workspace: string) {
    const [text, record] = [yield* readText(join(workspace, NAME)), recordOf(home, workspace)]
    yield* attempt(() => {
      if (text === undefined) return Fs.rmSync(record, { force: true })
      Fs.mkdirSync(dirname(record), { recursive: true, mode: 0o700 })
      Fs.writeFileSync(record, hash("sha256", text), { mode: 0o600 })
    })
    return text !== undefined
  },
  Effect.mapError((why) => new ConfigurationError({ message: `The folder is trusted, but its ${NAME} is not: ${why}` }))
)

interface Places {
  readonly home: string
  readonly trust: string
  readonly workspace: string
}

/** The file may be meant for another client, so a fault in it is a warning, and stops no command. */
export const readWorkspaceServers = Effect.fnUntraced(
  function* ({ home, trust, workspace }: Places) {
    const path = join(workspace, NAME)
    const text = yield* readText(path)
    if (text === undefined) return undefined
    const remedy = `It can run code as you. To use it, run: ${trustCommand(workspace)}`
    if (!(yield* Effect.mapError(isTrusted(trust, workspace), ({ message }) => message)))
      return yield* Effect.fail(`its workspace is not trusted. ${remedy}`)
    if ((yield* readText(recordOf(home, workspace))) !== hash("sha256", text))
      return yield* Effect.fail(`it is new or has changed since its workspace was trusted. ${remedy}`)
    const { serversIn } = yield* Effect.promise(() => import("./serversJson.ts"))
    const { faults, notes, servers } = yield* serversIn(text, workspace)
    for (const warning of [...faults, ...notes]) yield* Effect.logWarning(`${path}: ${warning}`)
    return { mcp: servers }
  },
  (reading, { workspace }) =>
    Effect.catch(reading, (why) =>
      Effect.as(Effect.logWarning(`${join(workspace, NAME)} was NOT READ, because ${why}`), undefined)
    )
)
