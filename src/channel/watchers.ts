/** Who is watching which session. */
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import { tapeKey } from "../tape/storeRules.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import type { Activity } from "./RouterService.ts"

const BACKLOG = 4_096

export const makeWatchers = () => {
  const watching = new Map<string, Set<Queue.Queue<Activity, Cause.Done>>>()

  const watch = Effect.fnUntraced(function* (id: TapeId) {
    const key = tapeKey(id)
    const queue = yield* Queue.sliding<Activity, Cause.Done>(BACKLOG)
    yield* Effect.acquireRelease(
      Effect.sync(() => watching.set(key, (watching.get(key) ?? new Set()).add(queue))),
      () => {
        const queues = watching.get(key)!
        if (queues.delete(queue) && queues.size === 0) watching.delete(key)
        return Queue.shutdown(queue)
      }
    )
    return Stream.fromQueue(queue)
  })

  const tell = (id: TapeId, activity: Activity) => {
    for (const queue of watching.get(tapeKey(id)) ?? []) Queue.offerUnsafe(queue, activity)
  }

  const end = Effect.sync(() => watching.forEach((queues) => queues.forEach((queue) => Queue.endUnsafe(queue))))

  return { watch, tell, end }
}

export type Watchers = ReturnType<typeof makeWatchers>
