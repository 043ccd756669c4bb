/**
 * A session's inbox, as the router reads it. A message stays there until its turn is over and its reply is sent, so
 * the inbox alone says what is running and what is left to do, in any process and after any crash.
 */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { isDeepStrictEqual } from "node:util"
import { resumedEnvelope } from "../agent/waiting/arrivals.ts"
import type { Snapshot } from "../core/Admission.ts"
import { ErrorJson, StoreError } from "../core/Errors.ts"
import { frozen } from "../core/data/frozen.ts"
import { Content, type Part } from "../core/Message.ts"
import { Bounds } from "../core/Spent.ts"
import { Parent } from "../tape/Entry.ts"
import type { Store } from "../tape/siblings.ts"
import type { TapeId } from "../tape/TapeStore.ts"

const { optional, String: Text } = Schema

const item = <const Kind extends string, const Fields extends Schema.Struct.Fields>(kind: Kind, fields: Fields) =>
  Schema.Struct({
    kind: Schema.Literal(kind),
    /** With the kind, it makes the inbox key. */
    id: Text,
    /** The session that it was meant for. A copy of that session has its inbox too, and must not act on it. */
    session: Text,
    /** The channel that it came through. */
    via: optional(Text),
    /** In a cluster: the router that took it, and which of its channels send replies or show turns. */
    front: optional(Schema.Struct({ id: Text, channels: Schema.Array(Text), retryFor: optional(Schema.Finite) })),
    ...fields
  })

export const Item = Schema.Union([
  item("message", {
    at: Schema.Finite,
    content: Content,
    envelope: Schema.JsonObject,
    caller: optional(Schema.Json),
    agent: optional(Text),
    /** The milliseconds within which a further message joins it. */
    debounce: optional(Schema.Finite),
    /** The inbox key of the work that it is meant to steer, or `ANY_TURN`. */
    steers: optional(Text),
    /** Its turn is on another tape, beside the session's own turns: a fork's, or with a `parent`, that child's. */
    isForked: optional(Schema.Boolean),
    parent: optional(Parent),
    bounds: optional(Bounds),
    /** No person sent it. */
    isAutomatic: optional(Schema.Boolean),
    /** Why it was not admitted. Then it has no content. */
    refusal: optional(Text),
    /** Its content is long, and is an item of its own, so that reading the queue stays cheap. */
    isApart: optional(Schema.Boolean)
  }),
  /** Something has come that a call waits for. With no `turn`, that may be any call of the session. */
  item("resume", { turn: optional(Text), at: optional(Schema.Finite) }),
  item("cancel", {
    keys: Schema.Array(Text),
    /** It stops only that work, and leaves the calls that the session's own turn waits for. */
    sparesTurn: optional(Schema.Boolean)
  }),
  /** A fork's exchange or a report, which joins the conversation with no turn of its own. */
  item("returned", { content: Content }),
  /** What has happened to some work that is still queued. It leaves the inbox with that work. */
  item("note", {
    /** The work's inbox key. */
    of: Text,
    /** `deferred` is a failure that will be tried again. `unclaimed` is a reply whose router has gone. */
    event: Schema.Literals(["started", "stopped", "deferred", "unclaimed"]),
    /** The process that wrote it. */
    by: Text,
    at: Schema.Finite,
    due: optional(Schema.Finite),
    error: optional(ErrorJson)
  })
])

export type Item = typeof Item.Type
export type ItemOf<Kind extends Item["kind"]> = Extract<Item, { readonly kind: Kind }>
export type Message = ItemOf<"message">
export type Note = ItemOf<"note">

/** What a turn can be taken for. */
export type Work = Message | ItemOf<"resume">

/** A report is said in whichever turn is running. */
export const ANY_TURN = "*"

export const keyOf = ({ kind, id }: Pick<Item, "kind" | "id">) => `${kind}:${id}`

export const asItem = Schema.decodeUnknownOption(Item)

/** The start of the key of a message's content, when that is kept apart. */
const CONTENT = "content:"

/** In characters of JSON. */
const LONG = 16_384

/** The inbox keys that an item takes up. */
export const keysOf = (item: Item) => [
  keyOf(item),
  ...(item.kind === "message" && item.isApart ? [CONTENT + item.id] : [])
]

// `frozen` leaves out the fields that are undefined.
const put = (store: Store, id: TapeId, key: string, data: unknown) =>
  store.enqueue(id, { key, data: frozen(data) as Schema.Json })

/** A steer is kept whole, since it is its turn that takes it out of the inbox. */
export const enqueue = (store: Store, id: TapeId, item: Item) =>
  item.kind === "message" && item.steers === undefined && JSON.stringify(item.content).length > LONG
    ? Effect.andThen(
        put(store, id, CONTENT + item.id, item.content),
        put(store, id, keyOf(item), { ...item, content: "", isApart: true })
      )
    : put(store, id, keyOf(item), item)

/** A message with its content. */
export const whole = Effect.fnUntraced(function* (store: Store, id: TapeId, message: Message) {
  if (!message.isApart) return message
  const wanted = CONTENT + message.id
  const found = (yield* store.inbox(id, { only: wanted })).find(({ key }) => key === wanted)
  // Another process has finished with the message, as the next reading of the inbox will show.
  if (found === undefined)
    return yield* new StoreError({ reason: "conflict", message: `The message "${message.id}" has left the inbox.` })
  return { ...message, content: found.data as Content, isApart: undefined }
})

/** Notes are told apart by their event and their process. A `nth` tells apart those that a process repeats. */
export const addNote = Effect.fnUntraced(function* (
  store: Store,
  id: TapeId,
  work: Work,
  { nth = 0, ...note }: Pick<Note, "event" | "by" | "due" | "error"> & { readonly nth?: number }
) {
  const [of, at] = [keyOf(work), yield* Clock.currentTimeMillis]
  yield* enqueue(store, id, {
    kind: "note",
    id: `${note.event}.${note.by}.${nth}.${of}`,
    session: id.session,
    of,
    at,
    ...note
  })
})

/** Whether two messages have one sender, one agent and one address, so that one reply serves both. */
export const isSameSender = (a: Pick<Message, "caller" | "agent" | "envelope">, b: typeof a) =>
  isDeepStrictEqual(
    ...([a, b].map(({ caller, agent, envelope }) => [caller, agent, envelope.channel, envelope.chatId]) as [
      unknown,
      unknown
    ])
  )

/** However long a burst goes on, its turn starts after this many of its first message's pauses. */
const LONGEST_BURST = 10

/** Work that shares one turn: a message or a resume, and the messages that came within its debounce. */
export type Burst = readonly [Work, ...Array<Message>]

export const isForked = (item: Item) => item.kind === "message" && item.isForked === true

export class Inbox {
  readonly items: ReadonlyArray<Item>
  /** The keys of all that was read, whether or not it is the router's. */
  readonly keys: ReadonlySet<string>
  /** Those that will get no turn, each with the reason. */
  readonly dead: ReadonlyMap<Item, string>
  /** The work that has a turn on the session's own tape, in order. The first is running, or about to. */
  readonly line: ReadonlyArray<Work>
  readonly forked: ReadonlyArray<Message>

  constructor({ session }: TapeId, items: ReadonlyArray<Item>, keys: ReadonlyArray<string> = []) {
    this.keys = new Set(keys)
    const cancelled = new Set(items.flatMap((each) => (each.kind === "cancel" ? each.keys : [])))
    const fateOf = (each: Item) => {
      if (each.session !== session) return `It was meant for the session "${each.session}", of which this is a copy.`
      if (each.kind === "message" && each.refusal !== undefined) return each.refusal
      if (each.kind === "note" && !items.some((work) => keyOf(work) === each.of)) return "Its work is over."
      return cancelled.has(keyOf(each)) ? "It was cancelled." : undefined
    }
    this.items = items
    this.dead = new Map(
      items.flatMap((each) => Option.toArray(Option.fromUndefinedOr(fateOf(each))).map((why) => [each, why]))
    )
    const live = items
      .filter((each) => each.kind === "message" || each.kind === "resume")
      .filter((each) => !this.dead.has(each))
    this.line = live.filter((each) => !isForked(each))
    this.forked = live
      .filter((each) => each.kind === "message")
      .filter((each) => each.isForked && !this.hasReturned(each))
  }

  /** Whether there is anything to record, other than the ends of turns. */
  get isUnsettled() {
    return (
      this.dead.size > 0 || this.items.some(({ kind }) => kind === "cancel" || (kind === "returned" && !this.isMidTurn))
    )
  }

  /** Whether the first work's turn has begun and is to go on. Nothing else may be said in the session meanwhile. */
  get isMidTurn() {
    return this.line[0] !== undefined && this.notesOf(this.line[0]).length > 0
  }

  /** Whether a message's turn on a fork is over, and its exchange is back. */
  hasReturned({ id }: Message) {
    return this.items.some((each) => each.kind === "returned" && each.id === id)
  }

  notesOf(work: Item): ReadonlyArray<Note> {
    return this.items.filter((each): each is Note => each.kind === "note" && each.of === keyOf(work))
  }

  /** The last failure of this work that is to be tried again. */
  deferralOf(work: Work) {
    return this.notesOf(work).findLast(({ event }) => event === "deferred")
  }

  /** The last such failure of any work that is at the front. */
  get deferral() {
    return [...this.line.slice(0, 1), ...this.forked].flatMap((work) => this.deferralOf(work) ?? [])[0]
  }

  static read(store: Store, id: TapeId) {
    return Effect.map(
      store.inbox(id, { except: CONTENT }),
      (all) =>
        new Inbox(
          id,
          all.flatMap(({ data }) => Option.toArray(asItem(data))),
          all.map(({ key }) => key)
        )
    )
  }

  /**
   * The work of the next turn, and when its last pause or its wait for a retry ends. It follows from the stored times alone, so that a turn
   * which is taken again after a crash has the same messages.
   */
  get next(): { readonly work: Burst; readonly due: number } | undefined {
    const [first, ...rest] = this.line
    if (first === undefined) return undefined
    const retryAt = this.deferralOf(first)?.due ?? 0
    if (first.kind === "resume" || !first.debounce) return { work: [first], due: retryAt }
    const joined: Array<Message> = []
    const limit = first.at + LONGEST_BURST * first.debounce
    let due = first.at + first.debounce
    for (const each of rest) {
      if (each.kind === "resume" || each.at >= due || !isSameSender(first, each)) break
      joined.push(each)
      due = Math.min(limit, each.at + first.debounce)
    }
    return { work: [first, ...joined], due: Math.max(due, retryAt) }
  }

  /** The steers for the work that is running. One for work that has ended stands in line as a follow-up. */
  get steers(): ReadonlyArray<Message> {
    const { work } = this.next ?? {}
    if (work === undefined) return []
    return this.line
      .slice(work.length)
      .filter((each) => each.kind === "message")
      .filter(({ steers }) => steers === keyOf(work[0]) || steers === ANY_TURN)
  }

  snapshot(session: string): Snapshot {
    const running = this.next?.work.length ?? 0
    const runningCount = Math.min(running, 1) + this.forked.length
    const steeringCount = this.steers.length
    const pendingCount = this.line.length - running - steeringCount
    const { due, error } = this.deferral ?? {}
    const counts = { session, isRunning: runningCount > 0, runningCount, pendingCount, steeringCount }
    return error === undefined ? counts : { ...counts, problem: error, retryAt: due }
  }
}

export const partsOf = (content: Content): ReadonlyArray<Part> =>
  typeof content === "string" ? [{ type: "text", text: content }] : content

/** A burst as one envelope. It has the last message's fields, so that the reply goes to that. */
export const envelopeOf = (burst: ReadonlyArray<Message>) => {
  const contents = burst.map(({ content }) => content)
  const isText = contents.every((each) => typeof each === "string")
  return { ...burst.at(-1)?.envelope, content: isText ? contents.join("\n") : contents.flatMap(partsOf) }
}

/** The envelope that was recorded for some work. A resume has that of the kept call or the turn which it carries on. */
export const recordedEnvelope = (store: Store, id: TapeId, work: Work) =>
  work.kind === "message" ? Effect.succeed(work.envelope) : resumedEnvelope(store, id, work.id)

/** How the running work came. What follows from it must go the same way, for its reply to reach the same channel. */
export const originOf = (store: Store, id: TapeId) =>
  Effect.map(Inbox.read(store, id), ({ line: [work] }) => ({ via: work?.via, front: work?.front }))
