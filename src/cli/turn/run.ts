/** What `capstan run` does. */
import * as Effect from "effect/Effect"
import { hash, randomBytes } from "node:crypto"
import * as Capstan from "../../runtime/Capstan.ts"
import { sandboxRecord } from "../config/environment.ts"
import { latestOwnSession } from "../opening.ts"
import { refuseEmpty } from "../config/setting.ts"
import type { Flags, Settings } from "../config/settings.ts"
import { tell } from "../terminal.ts"
import { timersNotice } from "./timersNotice.ts"
import { openRuntime } from "./openRuntime.ts"
import { type Given, readMessage } from "./readMessage.ts"
import { beforeTurn, showTurn } from "./showTurn.ts"

/** A fresh session, or a key's own. */
const sessionFor = (key: string | undefined) =>
  key === undefined ? randomBytes(6).toString("hex") : hash("sha256", key).slice(0, 20)

export const run = Effect.fnUntraced(function* (given: Given, key: string | undefined, flags: Flags) {
  const prepare = Effect.fnUntraced(function* (settings: Settings) {
    yield* refuseEmpty("key", key)
    const content = yield* readMessage(given, settings.workspace)
    const runtime = yield* openRuntime(settings, "create")
    const session = settings.continues
      ? yield* Effect.provideContext(latestOwnSession(settings.workspace), runtime.services)
      : (settings.session ?? sessionFor(key))
    return { content, runtime, session }
  })
  const { content, runtime, session, settings } = yield* beforeTurn(flags, prepare)
  yield* showTurn(
    { settings, runtime, session, isUnnamed: session !== settings.session },
    Capstan.stream(
      { content, session, channel: "cli", ...sandboxRecord(settings) },
      { namespace: settings.workspace, key }
    )
  )
  const warning = yield* Effect.provideContext(timersNotice(settings, session, runtime.isDurable), runtime.services)
  if (warning !== undefined) yield* tell(`${warning}\n`)
}, Effect.scoped)
