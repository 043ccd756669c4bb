/** Tapes as files of JSON lines, for one writing process and any number of readers. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { resolve } from "node:path"
import type { StoreError } from "../core/Errors.ts"
import { durableLayer } from "./store/durableLayer.ts"
import {
  appendTo,
  blankOut,
  createFile,
  cutTo,
  makeDirectory,
  removeFile,
  repair,
  replaceFile
} from "./jsonl/durableWrites.ts"
import { commitLines, extentOf, readEntries, tailOf } from "./jsonl/entryLines.ts"
import {
  consumptionLine,
  inboxEnding,
  itemLine,
  lostConsumption,
  queuedItems,
  receiptFor,
  withoutConsumedData
} from "./jsonl/inboxLines.ts"
import { checkFormat, inboxesIn, pathsOf, raiseFence, tapesIn } from "./jsonl/layout.ts"
import { type Ending, headerLine, withLineFile } from "./jsonl/LineFile.ts"
import { purge } from "./jsonl/purge.ts"
import { writerLock } from "./jsonl/writerLock.ts"
import { encodeData, encodeEntries, leaseLost, misplaced, newestFirst, notQueued, tapeKey } from "./store/storeRules.ts"
import { type Receipt, type TapeId, TapeStore, type TapeSummary } from "./TapeStore.ts"
import { allOrNothing, waitingLines } from "./store/waitingLines.ts"

const make = Effect.fnUntraced(function* (directory: string) {
  yield* checkFormat(directory)
  const lock = yield* writerLock(directory)
  const writers = waitingLines()
  const operations = waitingLines()
  const fences = new Map<string, number>()
  /** The tapes that are held or have an operation under way, once for each. A purge leaves their files. */
  const busy = new Set<{ readonly tape: TapeId }>()
  /** Where a tape with no fence file starts: above each fence that was purged, which this process may remember. */
  let floor = 0

  const markBusy = (tape: TapeId) => {
    const use = { tape }
    busy.add(use)
    return () => busy.delete(use)
  }

  /** One operation at a time on a tape, so that none sees a write that is not yet synced. */
  const onTape = <A>(tape: TapeId, run: (paths: ReturnType<typeof pathsOf>) => Effect.Effect<A, StoreError>) =>
    operations.alone(
      tapeKey(tape),
      Effect.suspend(() => {
        const release = markBusy(tape)
        return Effect.ensuring(run(pathsOf(directory, tape)), Effect.sync(release))
      })
    )

  /** Every write starts here: it takes the lock, and clears away what an unfinished write left. */
  const settle = Effect.fnUntraced(function* (tape: TapeId, paths: ReturnType<typeof pathsOf>) {
    yield* lock.ensure
    const tail = yield* withLineFile(paths.entries, tape, tailOf)
    const length = tail?.length ?? 0
    const inbox = yield* withLineFile(paths.inbox, tape, (file) => inboxEnding(file, length))
    yield* repair(paths.inbox, inbox)
    // The items that a torn commit consumed go back in the queue, before another commit can take its position.
    const lost = tail?.torn && (yield* withLineFile(paths.inbox, tape, (file) => lostConsumption(file, length)))
    if (lost) yield* blankOut(paths.inbox, lost)
    yield* repair(paths.entries, tail)
    if (!tail && !inbox) yield* makeDirectory(paths.folder)
    return { tail, length, inbox }
  })

  const write = (tape: TapeId, path: string, ending: Ending | undefined, text: string) =>
    Effect.andThen(lock.ensure, ending ? appendTo(path, ending, text) : createFile(path, headerLine(tape) + text))

  const grant = (tape: TapeId) =>
    onTape(
      tape,
      Effect.fnUntraced(function* (paths) {
        const { length } = yield* settle(tape, paths)
        const fence = yield* raiseFence(paths.fence, floor)
        fences.set(tapeKey(tape), fence)
        return { tape, fence, length }
      })
    )

  const queuedOn = (tape: TapeId) =>
    onTape(
      tape,
      Effect.fnUntraced(function* (paths) {
        const length = (yield* withLineFile(paths.entries, tape, tailOf))?.length ?? 0
        return (yield* withLineFile(paths.inbox, tape, (file) => queuedItems(file, length))) ?? []
      })
    )

  /** A damaged inbox is passed over with a warning, so that it does not hold up the other sessions. */
  const forEachInbox = Effect.fnUntraced(function* (
    namespace: string | undefined,
    use: (tape: TapeId) => Effect.Effect<unknown, StoreError>
  ) {
    for (const path of yield* inboxesIn(directory, namespace)) {
      yield* withLineFile(path, undefined, (file) => file.tape).pipe(
        Effect.flatMap((tape) => (tape ? use(tape) : Effect.void)),
        Effect.catchIf(
          ({ reason }) => reason === "corrupt",
          ({ message }) => Effect.logWarning(message)
        )
      )
    }
  })

  /** A message that was cancelled, or a timer that was removed, is on no tape, so no erasure finds its caller. */
  const dropConsumedData = (tape: TapeId) =>
    onTape(
      tape,
      Effect.fnUntraced(function* (paths) {
        const { length } = yield* settle(tape, paths)
        const text = yield* withLineFile(paths.inbox, tape, (file) => withoutConsumedData(file, length))
        if (text !== undefined) yield* replaceFile(paths.inbox, text)
      })
    )

  return TapeStore.of({
    acquire: Effect.fnUntraced(function* (tape) {
      yield* writers.hold(tapeKey(tape))
      yield* Effect.acquireRelease(
        Effect.sync(() => markBusy(tape)),
        Effect.sync
      )
      return yield* Effect.acquireRelease(grant(tape), () => Effect.sync(() => fences.delete(tapeKey(tape))))
    }, allOrNothing),

    // A release leaves no trace on disk, so another writer counts as holding each tape that it has taken.
    isHeld: (tape) =>
      Effect.suspend(() =>
        fences.has(tapeKey(tape)) ? Effect.succeed(true) : lock.writtenElsewhere(pathsOf(directory, tape).fence)
      ),

    checksWithin: true,

    purge: Effect.andThen(
      Effect.andThen(lock.ensure, forEachInbox(undefined, dropConsumedData)),
      purge(
        directory,
        () => new Set([...busy].map(({ tape }) => pathsOf(directory, tape).fence)),
        (fence) => (floor = Math.max(floor, fence + 1))
      )
    ),

    append: ({ tape, fence, within }, entries, consume = []) =>
      onTape(
        tape,
        Effect.fnUntraced(function* (paths) {
          if (fences.get(tapeKey(tape)) !== fence) return yield* leaseLost(tape)
          if (within && fences.get(tapeKey(within.tape)) !== within.fence) return yield* leaseLost(within.tape)
          const { tail, length, inbox } = yield* settle(tape, paths)
          const conflict = misplaced(tape, length, entries)
          if (conflict) return yield* conflict
          const commit = write(tape, paths.entries, tail, commitLines(yield* encodeEntries(tape, entries)))
          if (consume.length === 0) return yield* commit

          const items = yield* withLineFile(paths.inbox, tape, (file) => queuedItems(file, length))
          const queued = new Set(items?.map((item) => item.key))
          const missing = consume.find((key) => !queued.has(key))
          if (missing !== undefined) return yield* notQueued(tape, missing)
          for (const key of consume) queued.delete(key)
          const [oldest = null] = queued
          yield* write(tape, paths.inbox, inbox, consumptionLine(consume, length, oldest))
          const retract = inbox ? Effect.andThen(lock.ensure, cutTo(paths.inbox, inbox.size)) : Effect.void
          yield* Effect.onError(commit, () => Effect.ignore(retract))
        })
      ),

    remove: ({ tape, fence, within }) =>
      onTape(
        tape,
        Effect.fnUntraced(function* (paths) {
          if (fences.get(tapeKey(tape)) !== fence) return yield* leaseLost(tape)
          if (within && fences.get(tapeKey(within.tape)) !== within.fence) return yield* leaseLost(within.tape)
          yield* lock.ensure
          // An inbox that outlived its tape would offer the items that it had consumed again.
          yield* removeFile(paths.inbox)
          yield* removeFile(paths.entries)
        })
      ),

    read: (tape, options = {}) =>
      onTape(
        tape,
        Effect.fnUntraced(function* (paths) {
          const found = yield* withLineFile(paths.entries, tape, (file) => {
            const tail = tailOf(file)
            return { torn: tail.torn, entries: readEntries(file, tail, options) }
          })
          // While another process writes, an unfinished end is only a write in progress.
          if (found?.torn && !(yield* lock.heldElsewhere)) {
            yield* Effect.logWarning(`${found.torn.where}: skipped a torn write, which the next writer will repair`)
          }
          return found?.entries ?? []
        })
      ),

    enqueue: (tape, item) =>
      onTape(
        tape,
        Effect.fnUntraced(function* (paths): Effect.fn.Return<Receipt, StoreError> {
          const { length, inbox } = yield* settle(tape, paths)
          const earlier = yield* withLineFile(paths.inbox, tape, (file) => receiptFor(file, length, item.key))
          if (earlier) return earlier
          yield* write(tape, paths.inbox, inbox, itemLine(item.key, yield* encodeData(tape, item)))
          return { status: "accepted" }
        })
      ),

    inbox: queuedOn,

    inboxes: Effect.fnUntraced(function* (namespace) {
      const tapes: Array<TapeId> = []
      yield* forEachInbox(namespace, (tape) =>
        Effect.map(queuedOn(tape), (items) => items.length > 0 && tapes.push(tape))
      )
      return tapes
    }),

    list: Effect.fnUntraced(function* (namespace) {
      const tapes: Array<TapeSummary> = []
      for (const path of yield* tapesIn(directory, namespace)) {
        const found = yield* withLineFile(path, undefined, (file) => ({ ...file.tape, ...extentOf(file) }))
        if (found?.length) tapes.push({ session: found.session, length: found.length, updatedAt: found.updatedAt })
      }
      return tapes.sort(newestFirst)
    })
  })
})

/** The options of `JsonlTapeStore.layer`. */
export interface Options {
  /** The directory that holds the tapes. It is created by the first write. */
  readonly directory: string
}

/**
 * Provides a `TapeStore` that keeps sessions in JSON Lines files. Reading takes no lock. The first write takes the
 * store's lock, and keeps it until the Layer is released.
 *
 * @example
 * const store = JsonlTapeStore.layer({ directory: "tapes" })
 */
export const layer = ({ directory }: Options): Layer.Layer<TapeStore, StoreError> =>
  durableLayer(Effect.suspend(() => make(resolve(directory))))
