/** Who is watching which session. A turn never waits for a watcher. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { isDeepStrictEqual } from "node:util"
import type { ExtraEvent } from "../core/StreamEvent.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import { makeMembers } from "./bySession.ts"
import type { Activity as AnyActivity } from "./Sessions.ts"

type Activity = AnyActivity<ExtraEvent>
type Kinds = ReadonlyArray<ExtraEvent["kind"]>

/** For a watcher that is this many items behind, the deltas of a reply are joined. */
const JOIN_AFTER = 512

/** One that is this far behind even so loses the oldest. */
const BACKLOG = 4_096

const joined = (last: Activity | undefined, next: Activity): Activity | undefined => {
  if (last?.kind !== "event" || next.kind !== "event" || !("delta" in last.event && "delta" in next.event))
    return undefined
  const withDelta = (activity: typeof last, delta: string) => ({ ...activity, event: { ...activity.event, delta } })
  const isAlike = isDeepStrictEqual(withDelta(last, ""), withDelta(next, ""))
  return isAlike ? withDelta(last, last.event.delta + next.event.delta) : undefined
}

class Watcher {
  #unread: Array<Activity> = []
  #isOver = false
  readonly #stirred = Latch.makeUnsafe()

  readonly include: Kinds

  constructor(include: Kinds) {
    this.include = include
  }

  tell(activity: Activity) {
    const kind = activity.kind === "event" && activity.event.kind
    if ((kind === "progress" || kind === "child") && !this.include.includes(kind)) return
    const longer = this.#unread.length >= JOIN_AFTER ? joined(this.#unread.at(-1), activity) : undefined
    if (longer !== undefined) this.#unread.pop()
    if (this.#unread.push(longer ?? activity) > BACKLOG) this.#unread.shift()
    this.#stirred.openUnsafe()
  }

  end() {
    this.#isOver = true
    this.#stirred.openUnsafe()
  }

  readonly stream: Stream.Stream<Activity> = Stream.paginate(undefined, () =>
    Effect.map(this.#stirred.await, () => {
      if (!this.#isOver) this.#stirred.closeUnsafe()
      return [this.#unread.splice(0), this.#isOver ? Option.none() : Option.some(undefined)] as const
    })
  )
}

/** A running turn, as a watcher who comes late needs it. */
interface Speaker {
  /** Stores the entries that came before its reply. */
  readonly sync: Effect.Effect<void>
  readonly soFar: () => ReadonlyArray<Activity>
}

export type Watchers = ReturnType<typeof makeWatchers>

export const makeWatchers = () => {
  const watchers = makeMembers<Watcher>()
  const speakers = makeMembers<Speaker>()
  return {
    watch: Effect.fnUntraced(function* (id: TapeId, include: Kinds = [], catchUp = false) {
      const watcher = yield* Effect.acquireRelease(
        Effect.sync(() => new Watcher(include)),
        (made) => Effect.sync(() => made.end())
      )
      const [speaker] = catchUp ? speakers.of(id) : []
      // Nothing can be told between the reply so far and the joining, so no event is missed or given twice.
      yield* watchers.join(id, watcher, () => speaker?.soFar().forEach((activity) => watcher.tell(activity)))
      if (speaker !== undefined) yield* speaker.sync
      return watcher.stream
    }),
    /** Lets watchers catch up with this turn, until the scope closes. */
    offer: (id: TapeId, speaker: Speaker) => speakers.join(id, speaker),
    isWatched: (id: TapeId) => watchers.of(id).size > 0,
    /** The further kinds of event that any of a session's watchers has asked for. */
    included: (id: TapeId): Kinds => [...new Set([...watchers.of(id)].flatMap(({ include }) => include))],
    tell: (id: TapeId, activity: Activity) => watchers.of(id).forEach((watcher) => watcher.tell(activity)),
    end: Effect.sync(() => watchers.all().forEach((watcher) => watcher.end()))
  }
}
