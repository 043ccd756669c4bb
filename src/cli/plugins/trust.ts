/** What `capstan plugins trust` and `untrust` do. Neither loads a plugin, nor obeys a workspace's config. */
import * as Effect from "effect/Effect"
import { InvalidInput } from "../../core/Errors.ts"
import * as Trust from "../../plugin/load/Trust.ts"
import { trustServers } from "../mcp/workspaceServers.ts"
import { oneLine, printable } from "../render/text.ts"
import { pathOf, resolveHome, resolvePlaces } from "../config/settings.ts"
import { print } from "../terminal.ts"

interface Input {
  readonly path: string | undefined
  readonly workspace: string | undefined
}

const target = Effect.fnUntraced(function* ({ path, workspace }: Input) {
  // It is most likely a shell variable that nobody set.
  if (path?.trim() === "") return yield* new InvalidInput({ message: "PATH is empty. Name a folder, or leave it out." })
  const folder =
    path === undefined ? (yield* resolvePlaces({ workspace })).workspace : pathOf({ value: path, base: "." })
  return { ...(yield* resolveHome), folder }
})

export const listTrusted = Effect.gen(function* () {
  const folders = yield* Trust.list((yield* resolveHome).trust)
  yield* print(folders.map((folder) => `${printable(folder).replaceAll("\n", "\\u000a")}\n`).join(""))
})

export const grant = Effect.fnUntraced(function* (input: Input) {
  const { folder, home, trust } = yield* target(input)
  const granted = yield* Trust.grant(trust, folder)
  yield* print(`Trusted ${oneLine(granted)}. Its plugins and config can now run code as you.\n`)
  if (yield* trustServers(home, granted))
    yield* print("So can the servers in its .mcp.json, until that file changes.\n")
})

export const revoke = Effect.fnUntraced(function* (input: Input) {
  const { folder, trust } = yield* target(input)
  const wasRecorded = yield* Trust.revoke(trust, folder)
  if (yield* Trust.isTrusted(trust, folder)) {
    const message = `${folder} is still trusted, as part of its workspace. Untrust that: see "capstan plugins trust --list".`
    return yield* new InvalidInput({ message })
  }
  yield* print(`${oneLine(folder)} ${wasRecorded ? "is no longer trusted" : "was not trusted"}.\n`)
})
