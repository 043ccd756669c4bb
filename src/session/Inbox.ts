/**
 * A session's inbox, as the router reads it. A message stays there until its turn is over and its reply is sent, so
 * the inbox alone says what is running and what is left to do, in any process and after any crash.
 */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { isDeepStrictEqual } from "node:util"
import type { Snapshot } from "../core/Admission.ts"
import { frozen } from "../core/frozen.ts"
import { Content, type Part } from "../core/Message.ts"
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
    front: optional(Schema.Struct({ id: Text, channels: Schema.Array(Text) })),
    ...fields
  })

const Item = Schema.Union([
  item("message", {
    at: Schema.Finite,
    content: Content,
    envelope: Schema.JsonObject,
    caller: optional(Schema.Json),
    agent: optional(Text),
    /** The milliseconds within which a further message joins it. */
    debounce: optional(Schema.Finite),
    /** The inbox key of the work that it is meant to steer. */
    steers: optional(Text),
    isForked: optional(Schema.Boolean),
    /** Why it was not admitted. Then it has no content. */
    refusal: optional(Text)
  }),
  /** An answer has come, and this turn can go on. */
  item("resume", { turn: Text }),
  item("cancel", { keys: Schema.Array(Text) }),
  /** A fork's exchange, on its way to the session. */
  item("returned", { content: Content })
])

export type Item = typeof Item.Type
export type ItemOf<Kind extends Item["kind"]> = Extract<Item, { readonly kind: Kind }>
export type Message = ItemOf<"message">

/** What a turn can be taken for. */
export type Work = Message | ItemOf<"resume">

export const keyOf = ({ kind, id }: Pick<Item, "kind" | "id">) => `${kind}:${id}`

export const asItem = Schema.decodeUnknownOption(Item)

// `frozen` leaves out the fields that are undefined.
export const enqueue = (store: Store, id: TapeId, item: Item) =>
  store.enqueue(id, { key: keyOf(item), data: frozen(item) as Schema.Json })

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
  /** Those that will get no turn, each with the reason. */
  readonly dead: ReadonlyMap<Item, string>
  /** The work that has a turn on the session's own tape, in order. The first is running, or about to. */
  readonly line: ReadonlyArray<Work>
  readonly forked: ReadonlyArray<Message>

  constructor({ session }: TapeId, items: ReadonlyArray<Item>) {
    const cancelled = new Set(items.flatMap((each) => (each.kind === "cancel" ? each.keys : [])))
    const fateOf = (each: Item) => {
      if (each.session !== session) return `It was meant for the session "${each.session}", of which this is a copy.`
      if (each.kind === "message" && each.refusal !== undefined) return each.refusal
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
    return this.dead.size > 0 || this.items.some(({ kind }) => kind === "cancel" || kind === "returned")
  }

  /** Whether a message's turn on a fork is over, and its exchange is back. */
  hasReturned({ id }: Message) {
    return this.items.some((each) => each.kind === "returned" && each.id === id)
  }

  static read(store: Store, id: TapeId) {
    return Effect.map(
      store.inbox(id),
      (all) =>
        new Inbox(
          id,
          all.flatMap(({ data }) => Option.toArray(asItem(data)))
        )
    )
  }

  /**
   * The work of the next turn, and when its last pause ends. It follows from the stored times alone, so that a turn
   * which is taken again after a crash has the same messages.
   */
  get next(): { readonly work: Burst; readonly due: number } | undefined {
    const [first, ...rest] = this.line
    if (first === undefined) return undefined
    if (first.kind === "resume" || !first.debounce) return { work: [first], due: 0 }
    const joined: Array<Message> = []
    const limit = first.at + LONGEST_BURST * first.debounce
    let due = first.at + first.debounce
    for (const each of rest) {
      if (each.kind === "resume" || each.at >= due || !isSameSender(first, each)) break
      joined.push(each)
      due = Math.min(limit, each.at + first.debounce)
    }
    return { work: [first, ...joined], due }
  }

  /** The steers for the work that is running. One for work that has ended stands in line as a follow-up. */
  get steers(): ReadonlyArray<Message> {
    const { work } = this.next ?? {}
    if (work === undefined) return []
    return this.line
      .slice(work.length)
      .filter((each) => each.kind === "message")
      .filter(({ steers }) => steers === keyOf(work[0]))
  }

  snapshot(session: string): Snapshot {
    const running = this.next?.work.length ?? 0
    const runningCount = Math.min(running, 1) + this.forked.length
    const steeringCount = this.steers.length
    const pendingCount = this.line.length - running - steeringCount
    return { session, isRunning: runningCount > 0, runningCount, pendingCount, steeringCount }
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
