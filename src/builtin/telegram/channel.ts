/** Joins the parts of the channel. Nothing here is loaded until there is a token. */
import * as Effect from "effect/Effect"
import type * as Redacted from "effect/Redacted"
import type { Channel, RouterService } from "../../channel/index.ts"
import { connect } from "./Bot.ts"
import type { Settings } from "./config.ts"
import { makeDrafts } from "./drafts.ts"
import { makeOutbox } from "./Outbox.ts"
import { receive } from "./receive.ts"
import { makeSend } from "./send.ts"

export const openChannel = Effect.fnUntraced(function* (
  router: RouterService,
  settings: Settings,
  token: Redacted.Redacted
) {
  const bot = yield* connect(token, settings.apiRoot)
  const outbox = yield* makeOutbox(bot)
  const drafts = yield* makeDrafts(outbox, settings)
  if (settings.users.length === 0)
    yield* Effect.logWarning(
      `Telegram's @${bot.me.username} answers nobody, since its config lists no users. Write to it, and your id is logged.`
    )
  if (settings.groups.length > 0 && !bot.me.can_read_all_group_messages)
    yield* Effect.logWarning(
      `Telegram's @${bot.me.username} is in privacy mode, so it may not get mentions in a group where it is no admin. Switch that off with @BotFather's /setprivacy, and add the bot to the group again.`
    )
  return {
    run: receive({ bot, outbox, router, settings }),
    send: makeSend(outbox, drafts),
    wrapStream: drafts.follow
  } satisfies Channel
})
