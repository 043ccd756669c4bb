/** What `capstan tape erase` does. */
import * as Effect from "effect/Effect"
import { counted } from "../../builtin/wording.ts"
import { InvalidInput } from "../../core/Errors.ts"
import { callerNamed } from "../../tape/operations/listing.ts"
import * as Tapes from "../../tape/Tapes.ts"
import { confirm, isAttended } from "../confirm.ts"
import { makeRules } from "../permissions/Rules.ts"
import { jsonLine, oneLine } from "../render/text.ts"
import type { Flags } from "../config/settings.ts"
import { aside, print } from "../terminal.ts"
import { Declined } from "./changing.ts"
import { onTapes } from "./inStore.ts"

interface Input {
  readonly session: string | undefined
  readonly caller: string | undefined
  readonly dryRun: boolean | undefined
  readonly yes: boolean | undefined
  readonly flags: Flags
}

const listed = (what: string, sessions: ReadonlyArray<string>) =>
  `${what} ${counted(sessions.length, "session")}:\n${sessions.map((each) => `  ${oneLine(each)}\n`).join("")}`

export const erase = Effect.fnUntraced(function* ({ caller, dryRun, flags, session, yes }: Input) {
  const whose =
    session === undefined
      ? caller !== undefined && { caller: callerNamed(caller) }
      : caller === undefined && { session }
  if (!whose) return yield* new InvalidInput({ message: "Name either a SESSION or a --caller to erase." })
  if (!yes && !dryRun && !isAttended())
    return yield* new InvalidInput({
      message: "Erasing cannot be undone. Add --yes, or --dry-run to see what would go."
    })
  yield* onTapes(
    flags,
    "change",
    Effect.fnUntraced(function* (settings) {
      const { json, workspace } = settings
      const subject = { namespace: workspace, ...whose }
      const { sessions } = yes || dryRun ? { sessions: [] } : yield* Tapes.erase(subject, { dryRun: true })
      if (sessions.length > 0) {
        yield* aside(listed("This erases", sessions))
        if (!(yield* confirm("Erase for good?"))) return yield* new Declined({ message: "Nothing was erased." })
      }
      const erased = yield* Tapes.erase(subject, { dryRun })
      if (!dryRun) yield* (yield* makeRules(settings, true)).erase(erased.sessions)
      const none = `${oneLine(`The workspace ${workspace} has no session of "${session ?? caller}" to erase.`)}\n`
      const text = erased.sessions.length === 0 ? none : listed(dryRun ? "This would erase" : "Erased", erased.sessions)
      yield* print(json ? jsonLine(erased) : text)
      if (erased.unreadable.length > 0) yield* aside(listed("Damage kept this from checking", erased.unreadable))
      if (!dryRun && !erased.isPurged)
        yield* aside('This store may keep removed data in its files. See "Erasing" in docs/storage/tapes.md.\n')
    })
  )
})
