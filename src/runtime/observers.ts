/** Shows observers each committed entry, on fibers of their own, so that none can change or stall a turn. */
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Queue from "effect/Queue"
import type { Observer } from "../plugin/values.ts"
import { boundedScope } from "../stage/abandon.ts"
import { callOrSkip, label, type Owned } from "../stage/Owner.ts"
import { loadAttachments } from "../tape/attachments.ts"
import type { Entry } from "../tape/Entry.ts"
import { isDerived } from "../tape/siblings.ts"
import type { StoredEntry, TapeId, TapeStore } from "../tape/TapeStore.ts"

/** How many entries an observer may fall behind before it misses some. */
const BACKLOG = 100_000

/** How long an observer has to catch up when the runtime closes. It is real time, even under a test's clock. */
const GRACE = "3 seconds"

type Show = (entry: Entry, tape: TapeId) => void

const follow = Effect.fnUntraced(function* ({ owner, value: observe }: Owned<Observer>) {
  const queue = yield* Queue.dropping<readonly [Entry, TapeId], Cause.Done>(BACKLOG)
  let missed = 0
  const warnOfMissed = Effect.suspend(() => {
    const count = missed
    missed = 0
    return count === 0
      ? Effect.void
      : Effect.logWarning(`The observer "${label(owner)}" fell behind, and missed ${count} entries.`)
  })
  const fiber = yield* Queue.take(queue).pipe(
    Effect.flatMap(([entry, tape]) => callOrSkip("observer", owner, () => observe(entry, tape))),
    Effect.andThen(warnOfMissed),
    Effect.forever({ disableYield: true }),
    Effect.ignore,
    Effect.forkIn(yield* boundedScope(`The observer "${label(owner)}"`))
  )
  const giveUp = () => Effect.logWarning(`The observer "${label(owner)}" had not caught up when the runtime closed.`)
  yield* Effect.addFinalizer(() =>
    Effect.andThen(Queue.end(queue), Fiber.await(fiber)).pipe(
      Effect.timeoutOrElse({ duration: GRACE, orElse: giveUp }),
      Effect.provideService(Clock.Clock, Clock.Clock.defaultValue())
    )
  )
  const show: Show = (entry, tape) => {
    if (!Queue.offerUnsafe(queue, [entry, tape])) missed++
  }
  return show
})

/** The store is opened before the observers' plugins are built, so they are added to it afterwards. */
export const makeObservers = () => {
  const shows: Array<Show> = []
  return {
    watch: (store: TapeStore["Service"]): TapeStore["Service"] => ({
      ...store,
      append: (lease, entries, consume) =>
        Effect.flatMap(store.append(lease, entries, consume), () => {
          if (isDerived(lease.tape.namespace)) return Effect.void
          // A tape validates its entries on their way to the store.
          const committed = entries as ReadonlyArray<StoredEntry> as ReadonlyArray<Entry>
          return loadAttachments(store, lease.tape, committed).pipe(
            Effect.catch(({ message }) =>
              Effect.as(Effect.logWarning(`Observers get an attachment without its data: ${message}`), committed)
            ),
            Effect.map((whole) => {
              for (const show of shows) for (const entry of whole) show(entry, lease.tape)
            })
          )
        })
    }),
    add: (observers: ReadonlyArray<Owned<Observer>>, shared: Context.Context<never>) =>
      Effect.forEach(observers, follow).pipe(
        Effect.map((added) => void shows.push(...added)),
        Effect.provideContext(shared)
      )
  }
}
