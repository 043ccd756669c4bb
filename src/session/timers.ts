/**
 * A timer is a message that waits on its session's shelf, under a key that says when it is due. There it blocks nothing.
 * When it fires, the message joins the session's inbox under a key of its own, so firing twice queues it once.
 */
import * as Arr from "effect/Array"
import * as Cron from "effect/Cron"
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { InvalidInput } from "../core/Errors.ts"
import { frozen } from "../core/data/frozen.ts"
import type { Content } from "../core/Message.ts"
import { ownerOfShelf, shelfId, type Store } from "../tape/siblings.ts"
import { DUE, dueOf, dueText, optionalMembers, tapeKey } from "../tape/store/storeRules.ts"
import { readHeld } from "../tape/Tape.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import { approvalsOf, awaitedIn, FINISHING, lastTurn, type RecordedTurn } from "../tape/turns.ts"
import { Item, originOf } from "./Inbox.ts"

const { optional, String: Text } = Schema

const Recurrence = Schema.Struct({ cron: Text, zone: Text, missed: Schema.Literals(["once", "skip"]) })
type Recurrence = typeof Recurrence.Type

const Kept = Schema.Struct({
  /** A later timer of the session with the same name replaces it. */
  name: Text,
  message: Item.members[0],
  recurs: optional(Recurrence),
  /** It sends no message, and ends the wait whose id is its name. */
  ends: optional(Schema.Boolean)
})
export type Kept = typeof Kept.Type

/** A timer as it is read from the shelf. */
export interface Shelved extends Kept {
  readonly key: string
  readonly due: number
}

/** A message that is not yet due, or a schedule, as `Timers.list` returns it. */
export interface Timer extends TapeId {
  /** A schedule's name, or a message's key. */
  readonly name: string
  /** When it next fires, in milliseconds since the epoch. */
  readonly at: number
  readonly content: Content
  /** The channel that its reply goes to. */
  readonly channel?: string | undefined
  readonly cron?: string | undefined
  readonly zone?: string | undefined
}

export const shown = (
  id: TapeId,
  { name, due, message: { content, envelope }, recurs }: Omit<Shelved, "key">
): Timer => ({
  ...id,
  name,
  at: due,
  content,
  ...(typeof envelope.channel === "string" && { channel: envelope.channel }),
  ...(recurs && { cron: recurs.cron, zone: recurs.zone })
})

/** How many timers a session may have. */
export const MAX_TIMERS = 1_000

const asKept = Schema.decodeUnknownOption(Kept)

/** All that is on the shelf, and the messages among them that nothing has replaced. */
export const readTimers = (store: Store, id: TapeId) =>
  Effect.map(store.inbox(shelfId(id), { only: DUE }), (items) => {
    const all = items.flatMap(({ key, data }): Array<Shelved> =>
      key.startsWith(DUE) ? Option.toArray(asKept(data)).map((kept) => ({ ...kept, key, due: dueOf(key) })) : []
    )
    return { all, live: new Map(all.filter(({ ends }) => !ends).map((timer) => [timer.name, timer])) }
  })

/** The router of this process that fires a store's timers, if there is one. It is told of each new one. */
export const timerListeners = new WeakMap<Store, (due: number) => void>()

export const shelve = Effect.fnUntraced(function* (
  store: Store,
  id: TapeId,
  due: number,
  { name, message, recurs, ends }: Kept
) {
  const key = `${DUE}${dueText(Math.max(0, due))}:${message.id}`
  const receipt = yield* store.enqueue(shelfId(id), {
    key,
    data: frozen({ name, message, recurs, ends }) as Schema.Json
  })
  timerListeners.get(store)?.(due)
  return receipt
})

export const setTimers = Effect.fnUntraced(function* (store: Store, id: TapeId, { start, entries }: RecordedTurn) {
  for (const { id: name, until, reason } of awaitedIn(entries)) {
    if (until === undefined) continue
    const { via } = yield* originOf(store, id)
    const message = { kind: "message", id: name, session: id.session, via, at: 0, content: reason } as const
    yield* shelve(store, id, until, { name, message: { ...message, envelope: start.envelope ?? {} }, ends: true })
  }
})

/** A call can be kept for a later turn, but an answer that waits for approval cannot. So timers wait behind that. */
export const holdsTimers = (store: Store, id: TapeId) =>
  Effect.map(readHeld(store, id), (entries) =>
    approvalsOf(lastTurn(entries)?.entries ?? []).some(({ callId, answer }) => callId === FINISHING && !answer)
  )

/** The sessions that have a timer due by `until`, and when the first of the other timers is. */
export const findDue = Effect.fnUntraced(function* (store: Store, until: number, namespace: string | undefined) {
  const shelves = namespace === undefined ? undefined : shelfId({ namespace, session: "" }).namespace
  const scanning = Effect.flatMap(store.inboxes(shelves), (tapes) =>
    Effect.forEach(tapes.filter(ownerOfShelf), (tape) =>
      Effect.map(store.inbox(tape), (items) => items.map(({ key }) => ({ tape, key })))
    )
  )
  const found = yield* optionalMembers(store).timers?.(until, shelves) ?? Effect.map(scanning, Arr.flatten)
  const sessions = new Map<string, TapeId>()
  let next = Infinity
  for (const { tape, key } of found) {
    const id = key.startsWith(DUE) ? ownerOfShelf(tape) : undefined
    if (id !== undefined && dueOf(key) <= until) sessions.set(tapeKey(id), id)
    else if (id !== undefined) next = Math.min(next, dueOf(key))
  }
  return { sessions: [...sessions.values()], next }
})

const refuse = (message: string) => new InvalidInput({ message })

/** The names that crontab has for common schedules. */
const NICKNAMES = new Map([
  ["@hourly", "0 * * * *"],
  ["@daily", "0 0 * * *"],
  ["@midnight", "0 0 * * *"],
  ["@weekly", "0 0 * * 0"],
  ["@monthly", "0 0 1 * *"],
  ["@yearly", "0 0 1 1 *"],
  ["@annually", "0 0 1 1 *"]
])

/** The first time after `now` at which a schedule fires. */
export const nextFiring = Effect.fnUntraced(function* ({ cron, zone }: Pick<Recurrence, "cron" | "zone">, now: number) {
  const timeZone = DateTime.zoneFromString(zone)
  if (Option.isNone(timeZone))
    return yield* refuse(`There is no time zone "${zone}". Name one such as "Europe/Paris" or "UTC".`)
  const parsed = Cron.parse(NICKNAMES.get(cron.trim().toLowerCase()) ?? cron.trim(), timeZone.value)
  if (Result.isFailure(parsed))
    return yield* refuse(
      `The cron expression "${cron}" cannot be used: ${parsed.failure.message}. One for 8:00 on weekdays is "0 8 * * 1-5".`
    )
  return yield* Effect.try({
    try: () => Cron.next(parsed.success, now).getTime(),
    catch: () => refuse(`The cron expression "${cron}" names no time that ever comes.`)
  })
})
