/** How sessions began: what each is about, and which are the person's own. */
import * as Effect from "effect/Effect"
import { contentAsText } from "../builtin/wording.ts"
import { NotFound } from "../core/Errors.ts"
import type { Entry } from "../tape/Entry.ts"
import { isDamage, list, PAGE } from "../tape/operations/sessions.ts"
import { decodeStored } from "../tape/Tape.ts"
import { type TapeId, TapeStore } from "../tape/TapeStore.ts"
import { promptOf } from "../tape/turns.ts"
import { withoutAttachedText } from "./turn/attached.ts"
import { brief } from "./render/text.ts"

/** The channels on the turns of `capstan chat` and `capstan run`. */
export const CHANNELS: ReadonlyArray<unknown> = ["chat", "cli"]

/** What is sought is nearly always among this many entries. */
const OPENING = 8

/** What `pick` first finds on a tape. A damaged tape has nothing. */
const first = Effect.fnUntraced(
  function* <A>(id: TapeId, pick: (entry: Entry) => A | undefined) {
    const store = yield* TapeStore
    for (let [from, limit] = [0, OPENING]; ; [from, limit] = [from + limit, PAGE]) {
      const page = yield* store.read(id, { from, limit })
      const found = (yield* decodeStored(id, page)).map(pick).find((each) => each !== undefined)
      if (found !== undefined || page.length < limit) return found
    }
  },
  Effect.catchIf(isDamage, () => Effect.undefined)
)

/** The start of a session's first message, on one line. */
export const titleOf = (id: TapeId) =>
  Effect.map(
    first(id, (entry) => promptOf([entry])?.content),
    (content = "") => brief(contentAsText(withoutAttachedText(content)))
  )

/** An archive, or the fork on which a message was answered beside a turn. */
const COPY = /.\.(archive-\d+|aside-\w+)$/

/** The session that `--continue` means: the last written of those that `run` or `chat` began. */
export const latestOwnSession = Effect.fnUntraced(function* (namespace: string) {
  for (const { session } of yield* list(namespace)) {
    if (COPY.test(session)) continue
    const start = yield* first({ namespace, session }, (entry) => (entry.kind === "turn_started" ? entry : undefined))
    if (start?.parent === undefined && CHANNELS.includes(start?.envelope?.["channel"])) return session
  }
  return yield* new NotFound({
    message: `There is nothing to continue: "run" and "chat" have no session in the workspace ${namespace}. Leave out --continue to start one.`
  })
})
