/** A session's events as they happen: those of its tape, and between them, each in its place, the live ones. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { type Activity as AnyActivity, Router } from "../../channel/index.ts"
import type { ExtraEvent, StreamEvent } from "../../core/index.ts"
import { type Entry, readTape, type TapeId, TapeStore } from "../../tape/index.ts"
import { withoutUnknownDetails } from "./errors.ts"
import { Narrator } from "./Narrator.ts"
import type { ExtraSessionEvent, SessionEvent } from "./SessionEvent.ts"

type Activity = AnyActivity<ExtraEvent>

/** An event. One from the tape has its entry's position, and an id to go on from. */
export interface Told {
  readonly data: SessionEvent | ExtraSessionEvent
  readonly id?: string
  readonly position?: number
}

/** Where to begin: at an entry, and after so many of its events. */
export interface Cursor {
  readonly position: number
  readonly skip?: number
}

/** An entry's last event has its position for an id, and each one before that has `POSITION-INDEX`. */
export const cursorAfter = (id: string | undefined): Cursor => {
  if (!id) return { position: 0 }
  const [position = 0, index] = id.split("-").map(Number)
  return index === undefined ? { position: position + 1 } : { position, skip: index + 1 }
}

const PAGE = 64

/** Only what another process writes has to wait for this. */
const POLL = "2 seconds"

export const lengthOf = (id: TapeId) =>
  TapeStore.use((store) => Effect.map(store.read(id, { from: "anchor" }), (last) => (last.at(-1)?.position ?? -1) + 1))

/** Where the last turn that starts before this position does. */
export const turnBefore = Effect.fnUntraced(function* (id: TapeId, position: number) {
  const store = yield* TapeStore
  for (let end = position; end > 0; end -= PAGE) {
    const from = Math.max(0, end - PAGE)
    const page = yield* store.read(id, { from, limit: end - from })
    const start = page.findLast(({ kind }) => kind === "turn_started")
    if (start !== undefined) return start.position
  }
  return 0
})

/** How far one client has got on one tape. */
class Reader {
  readonly #id: TapeId
  #cursor: Cursor
  #next: number
  #last: Entry | undefined
  readonly #shown: typeof withoutUnknownDetails
  #narrator: Narrator

  constructor(id: TapeId, cursor: Cursor, from: number, shown: typeof withoutUnknownDetails) {
    this.#shown = shown
    this.#narrator = new Narrator(shown)
    this.#id = id
    this.#cursor = cursor
    this.#next = from
  }

  /** An empty id makes an `EventSource` forget the one that it has. */
  restart(): Told {
    this.#cursor = { position: 0 }
    this.#next = 0
    this.#last = undefined
    this.#narrator = new Narrator(this.#shown)
    return { id: "", data: { kind: "reset" } }
  }

  #tell(entry: Entry): Array<Told> {
    const { position } = entry
    const told = this.#narrator.tell(entry).map((data, index, all) => ({
      data,
      position,
      id: index < all.length - 1 ? `${position}-${index}` : `${position}`
    }))
    if (position === this.#cursor.position) return told.slice(this.#cursor.skip)
    return position > this.#cursor.position ? told : []
  }

  /** One page, and whether to ask for another. The last entry is read again, to find that the tape has been reset. */
  #page(until: number) {
    const last = this.#last
    const from = last?.position ?? this.#next
    const end = Math.min(until, this.#next + PAGE)
    return Effect.map(readTape(this.#id, { from, limit: end - from }), (entries) => {
      if (last !== undefined && entries.shift()?.at !== last.at) return [[this.restart()], Option.some(until)] as const
      this.#last = entries.at(-1) ?? last
      this.#next = entries.length > 0 ? this.#last!.position + 1 : this.#next
      const hasMore = entries.length > 0 && (until === Infinity ? entries.length > PAGE / 2 : this.#next < until)
      return [entries.flatMap((entry) => this.#tell(entry)), hasMore ? Option.some(until) : Option.none()] as const
    })
  }

  read(until = Infinity) {
    return Stream.suspend(() =>
      this.#next < until ? Stream.paginate(until, (bound) => this.#page(bound)) : Stream.empty
    )
  }

  /** A child's errors may hold secrets as any others may. */
  #discreetly<Event extends StreamEvent | ExtraEvent>(event: Event): Event {
    if (event.kind === "child") return { ...event, event: this.#discreetly(event.event) }
    return "error" in event && event.error ? { ...event, error: this.#shown(event.error) } : event
  }

  /** A live event follows the entries that were there before it, and is left out once its reply has been told. */
  hear(activity: Activity | void) {
    if (activity?.kind !== "event") return this.read()
    const { event, length } = activity
    if (event.kind === "progress" || event.kind === "child")
      return length === undefined
        ? Stream.empty
        : Stream.concat(this.read(length), Stream.succeed<Told>({ data: this.#discreetly(event) }))
    const isLive = event.kind === "text" || event.kind === "reasoning" || (event.kind === "error" && event.retrying)
    if (!isLive) return this.read(event.kind === "final" ? Infinity : length)
    if (length === undefined) return Stream.empty
    const data = this.#discreetly(event)
    const live = Stream.suspend(() =>
      this.#narrator.closedAt < length ? Stream.succeed<Told>({ data }) : Stream.empty
    )
    return this.#next < length ? Stream.concat(this.read(length), live) : live
  }
}

/** The further kinds of event that a request asks for. */
export const Included = Context.Reference<ReadonlyArray<ExtraEvent["kind"]>>("effect-capstan/http/Included", {
  defaultValue: () => []
})

/** Subscribes to a session. Do it before starting the work, so that no delta is missed. */
export const watch = (id: TapeId, catchUp?: boolean) =>
  Effect.flatMap(Included, (include) => Router.use((router) => router.watch({ ...id, include, catchUp })))

/** It ends when the router closes. A cursor beyond the tape's end was one of an earlier tape. */
export const follow = Effect.fnUntraced(function* (
  id: TapeId,
  cursor: Cursor,
  activity: Stream.Stream<Activity | void>,
  shown = withoutUnknownDetails
) {
  const seen = cursor.skip ? cursor.position + 1 : cursor.position
  const isLost = seen > 0 && (yield* (yield* TapeStore).read(id, { from: seen - 1, limit: 1 })).length === 0
  const reader = new Reader(id, cursor, isLost ? 0 : yield* turnBefore(id, seen), shown)
  return Stream.fromIterable(isLost ? [reader.restart()] : []).pipe(
    Stream.concat(reader.read()),
    Stream.concat(
      Stream.flatMap(Stream.merge(activity, Stream.drop(Stream.tick(POLL), 1), { haltStrategy: "left" }), (each) =>
        reader.hear(each)
      )
    ),
    Stream.concat(reader.read())
  )
}, Stream.unwrap)
