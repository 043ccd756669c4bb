/** Who does a router's work: workers in its own process, or the runners of a cluster. */
import * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import type { StoreError } from "../core/Errors.ts"
import type { Backstage } from "../stage/Backstage.ts"
import type { Store } from "../tape/siblings.ts"
import type { Receipt, TapeId } from "../tape/TapeStore.ts"
import type { Outlets } from "./outlets.ts"
import { enqueue, type Item, type Queue } from "./queue.ts"
import type { Activity } from "./RouterService.ts"
import { makeWatchers } from "./watchers.ts"
import { makeWorkers } from "./workers.ts"

export interface Crew {
  /** Runs `work` while nothing else in this process decides by the session's inbox. */
  readonly alone: <A, E, R>(id: TapeId, work: Effect.Effect<A, E, R>) => Effect.Effect<A, E, Exclude<R, Scope.Scope>>
  /** Stores an item, and sees that it is looked at. Call it inside `alone`. */
  readonly post: (id: TapeId, item: Item) => Effect.Effect<Receipt, StoreError>
  /** Has the session's inbox looked at. */
  readonly wake: (id: TapeId) => Effect.Effect<void, StoreError>
  /** Notes work that an earlier process may have taken as far as its reply. */
  readonly inherit: (id: TapeId, queue: Queue) => void
  /** How many of this router's turns are running or about to. */
  readonly load: () => number
  readonly isAwake: (id: TapeId) => boolean
  readonly idle: (id: TapeId) => Effect.Effect<void>
  readonly allIdle: Effect.Effect<void>
  /** Interrupts the turns of this work, and waits for them to stop. */
  readonly stop: (id: TapeId, keys: ReadonlyArray<string>) => Effect.Effect<void>
  readonly watch: (id: TapeId) => Effect.Effect<Stream.Stream<Activity>, never, Scope.Scope>
}

/** Says why this process must not take the turn of an envelope that was recorded. */
export type Objection = (envelope: Schema.JsonObject) => string | undefined

/** What a crew is given of its router. */
export interface Hire {
  readonly store: Store
  readonly outlets: Outlets
  /** The names of the channels that send replies or show turns. */
  readonly speaking: () => ReadonlyArray<string>
}

/** The backstage of a runtime whose turns run elsewhere. */
export interface Placed extends Backstage {
  readonly crew: (hire: Hire) => Effect.Effect<Crew, never, Scope.Scope>
}

const ownCrew = Effect.fnUntraced(function* (backstage: Backstage, { store, outlets }: Hire, objection?: Objection) {
  const watchers = makeWatchers()
  yield* Effect.addFinalizer(() => watchers.end)
  const workers = yield* makeWorkers({ store, backstage, watchers, outletsFor: () => outlets }, { objection })
  const wake = (id: TapeId) => Effect.sync(() => workers.wake(id))
  // The worker counts from before the item is stored, and looks at the inbox only when `alone` is over.
  const post: Crew["post"] = (id, item) => Effect.andThen(wake(id), enqueue(store, id, item))
  return { ...workers, wake, post, watch: watchers.watch } satisfies Crew
})

export const crewOf = (
  backstage: Backstage | Placed,
  hire: Hire,
  objection?: Objection
): Effect.Effect<Crew, never, Scope.Scope> =>
  "crew" in backstage ? backstage.crew(hire) : ownCrew(backstage, hire, objection)
