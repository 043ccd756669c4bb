/** One list of everything that waits. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { listAwaited, type Where } from "../agent/tools/answers.ts"
import { childrenOf } from "../agent/waiting/background.ts"
import { clip } from "../core/text/clip.ts"
import type { StoreError } from "../core/Errors.ts"
import { textOf } from "../core/Message.ts"
import { Inbox } from "../session/Inbox.ts"
import { namespaceOr } from "../stage/Turn.ts"
import { TapeStore } from "../tape/TapeStore.ts"
import { withWork } from "./health.ts"
import * as Timers from "./Timers.ts"

/** One item of `listWaiting`: an approval, a waiting call, a timer, or other work that is put off. */
export const WaitingItem = Schema.Struct({
  /** What the item waits for. A `message` and a `schedule` wait for their time, and a `retry` for its next try. */
  kind: Schema.Literals(["approval", "question", "event", "time", "child", "message", "schedule", "retry"]),
  session: Schema.String,
  /**
   * The id by which to answer or remove the item: an approval's id, an event's name, a timer's name, or a message's
   * key.
   */
  id: Schema.String,
  /** What the item waits for in words, cut to 200 characters. */
  description: Schema.String,
  /** The latest time at which the wait ends, in milliseconds since the epoch. */
  until: Schema.optional(Schema.Finite)
})
/** One item of `listWaiting`: an approval, a waiting call, a timer, or other work that is put off. */
export type WaitingItem = typeof WaitingItem.Type

/**
 * Lists everything that waits in a session or, with no `session`, in a namespace. The wait that ends soonest is first.
 * It needs only the `TapeStore`.
 */
export const listWaiting = Effect.fnUntraced(function* (
  where: Where = {}
): Effect.fn.Return<Array<WaitingItem>, StoreError, TapeStore> {
  const [store, namespace] = [yield* TapeStore, yield* namespaceOr(where.namespace)]
  const all: Array<WaitingItem> = []
  const add = (kind: WaitingItem["kind"], session: string, id: string, words: string, until?: number) =>
    all.push({ kind, session, id, description: clip(words, 200), ...(until !== undefined && { until }) })

  const children = where.session === undefined ? [] : yield* childrenOf(store, { namespace, session: where.session })
  const awaited = (yield* Effect.forEach([where, ...children], listAwaited)).flat()
  for (const { session, id, name, reason, until, waitsFor, needsReply } of awaited) {
    const kind = waitsFor ? (waitsFor.event ? "event" : "time") : needsReply ? "question" : "approval"
    add(kind, session, waitsFor?.event ?? id, `${name}: ${reason}`, until)
  }
  for (const { session, name, content, at, cron, zone } of yield* Timers.list(where))
    add(cron ? "schedule" : "message", session, name, (cron ? `${cron} ${zone}: ` : "") + textOf(content), at)
  for (const id of where.session === undefined
    ? yield* withWork(store, namespace)
    : [{ namespace, session: where.session }]) {
    const inbox = yield* Inbox.read(store, id)
    for (const work of [...inbox.line, ...inbox.forked]) {
      const { due, error } = inbox.deferralOf(work) ?? {}
      if (error !== undefined)
        add("retry", id.session, work.id, `The last try failed: ${error.reason ?? error.kind}.`, due)
      else if (work.kind === "message" && work.parent)
        add("child", id.session, work.id, `${work.agent}: ${textOf(work.content)}`)
    }
  }
  return all.sort((a, b) => (a.until ?? Number.MAX_VALUE) - (b.until ?? Number.MAX_VALUE))
})
