/** Who may use the bot. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { Settings } from "./config.ts"
import { isGroup } from "./Place.ts"

/** In an hour, each refusal is logged once, and this many at most. */
const [HOUR, MAX_LOGGED] = [3_600_000, 20]

/** Gives the test of a user in a chat. Only ids are logged: a name is the stranger's to choose. */
export const makeGate = ({ users, groups }: Settings) => {
  const logged = new Set<string>()
  let since = -Infinity

  const log = (line: string, now: number) => {
    if (now - since >= HOUR) {
      logged.clear()
      since = now
    }
    if (logged.has(line) || logged.size === MAX_LOGGED) return Effect.void
    logged.add(line)
    return Effect.logWarning(logged.size < MAX_LOGGED ? line : `${line} No more refusals are logged this hour.`)
  }

  const refuse = (line: string) =>
    Effect.as(
      Effect.flatMap(Clock.currentTimeMillis, (now) => log(line, now)),
      false
    )

  /** With `isAnonymous`, the user is a stand-in of Telegram's, which is the same for everyone. */
  return (user: number, chat: number, isAnonymous = false): Effect.Effect<boolean> => {
    if (isAnonymous)
      return refuse(`A message in Telegram's chat ${chat} was refused: it was sent as a channel or an anonymous admin.`)
    const missing = [
      ...(users.includes(user) ? [] : [`${user} to "users"`]),
      ...(!isGroup(chat) || groups.includes(chat) ? [] : [`${chat} to "groups"`])
    ]
    if (missing.length === 0) return Effect.succeed(true)
    const line = `Telegram's user ${user} was refused. To let them in, add ${missing.join(" and ")} in the telegram plugin's config.`
    return refuse(line)
  }
}
