/** What `capstan run` does. */
import * as Effect from "effect/Effect"
import { createHash, randomBytes } from "node:crypto"
import * as Capstan from "../../runtime/Capstan.ts"
import { sandboxRecord } from "../environment.ts"
import { refuseEmpty } from "../setting.ts"
import { type Flags } from "../settings.ts"
import { tell } from "../terminal.ts"
import { unfired } from "../unfired.ts"
import { openRuntime } from "./openRuntime.ts"
import { readMessage } from "./readMessage.ts"
import { beforeTurn, showTurn } from "./showTurn.ts"

/** A fresh session, or a key's own. */
const sessionFor = (key: string | undefined) =>
  key === undefined ? randomBytes(6).toString("hex") : createHash("sha256").update(key).digest("hex").slice(0, 20)

export const run = Effect.fnUntraced(function* (message: string | undefined, key: string | undefined, flags: Flags) {
  const { content, runtime, settings } = yield* beforeTurn(flags, (settings) =>
    Effect.andThen(
      refuseEmpty("key", key),
      Effect.all({ content: readMessage(message), runtime: openRuntime(settings, "create") })
    )
  )
  const session = settings.session ?? sessionFor(key)
  yield* showTurn(
    { settings, runtime, session, isUnnamed: settings.session === undefined },
    Capstan.stream(
      { content, session, channel: "cli", ...sandboxRecord(settings) },
      { namespace: settings.workspace, key }
    )
  )
  const warning = yield* Effect.provideContext(unfired(settings, session, runtime.isDurable), runtime.services)
  if (warning !== undefined) yield* tell(`${warning}\n`)
}, Effect.scoped)
