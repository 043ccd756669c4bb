/**
 * One writing process for a directory. Each candidate makes a lock file under its own name, and then looks for
 * others. Of two that race, at least one sees the other; and since no name is used twice, anyone may remove a stale one.
 */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import * as Semaphore from "effect/Semaphore"
import * as Fs from "node:fs"
import { join } from "node:path"
import { StoreError } from "../../core/Errors.ts"
import { onDisk, storeClosed } from "../store/fileErrors.ts"
import { DEFAULT_LEASE_MILLIS, fateOf, heartbeat, inRealTime, newHolder, pidOf } from "../store/holder.ts"
import { makeDirectory, OWNER_ONLY } from "./durableWrites.ts"
import { checkFormat, namesIn, recordFormat } from "./layout.ts"

const LOCK = /^writer-(\d+-\d*-[0-9a-f]+-[0-9a-f]+)\.lock$/

/** Two that start together may both step back, so each tries again a few times. */
const retries = { times: 4, schedule: Schedule.jittered(Schedule.spaced("15 millis")) }

const statOf = (path: string) => Fs.statSync(path, { throwIfNoEntry: false })

export const writerLock = Effect.fnUntraced(function* (directory: string) {
  const self = yield* newHolder
  const clock = yield* inRealTime(Clock.clockWith(Effect.succeed))
  const taking = yield* Semaphore.make(1)
  const pathOf = (holder: string) => join(directory, `writer-${holder}.lock`)
  const own = pathOf(self)
  let state: "free" | "held" | "closed" = "free"

  const others = () =>
    namesIn(directory)
      .flatMap((name) => LOCK.exec(name)?.[1] ?? [])
      .filter((holder) => holder !== self)

  /** A holder whose process cannot be seen from here is alive as long as it touches its file. */
  const isLive = (holder: string) => {
    const fate = fateOf(holder, self)
    if (fate !== "unknown") return fate === "alive"
    const touched = statOf(pathOf(holder))?.mtimeMs ?? 0
    return clock.currentTimeMillisUnsafe() - touched < DEFAULT_LEASE_MILLIS
  }

  const refuse = (message: string) => new StoreError({ reason: "locked", message })
  const remove = onDisk(own, () => Fs.rmSync(own, { force: true }))

  const attempt = onDisk(own, () => {
    Fs.writeFileSync(own, "", { mode: OWNER_ONLY })
    for (const holder of others()) {
      if (isLive(holder)) {
        throw refuse(
          `Process ${pidOf(holder)} is writing to ${directory} (its lock is ${pathOf(holder)}), and a JSONL store ` +
            "has one writing process at a time. Wait for it to end, or use the SQLite store."
        )
      }
      Fs.rmSync(pathOf(holder), { force: true })
    }
  }).pipe(Effect.onError(() => Effect.ignore(remove)))

  const take = Effect.gen(function* () {
    if (state !== "free") return
    yield* checkFormat(directory)
    yield* makeDirectory(directory)
    yield* inRealTime(Effect.retry(attempt, retries))
    yield* Effect.onError(recordFormat(directory), () => Effect.ignore(remove))
    state = "held"
  }).pipe(Effect.uninterruptible, taking.withPermit)

  yield* Effect.addFinalizer(() =>
    taking.withPermit(
      Effect.suspend(() => {
        state = "closed"
        return Effect.ignore(remove)
      })
    )
  )
  const touch = onDisk(own, () => {
    const seconds = clock.currentTimeMillisUnsafe() / 1000
    if (state === "held") Fs.utimesSync(own, seconds, seconds)
  })
  yield* heartbeat(Effect.ignore(touch), DEFAULT_LEASE_MILLIS / 4)

  const verify = Effect.suspend(() => {
    if (state === "closed") return Effect.fail(storeClosed(directory))
    if (Fs.existsSync(own)) return Effect.void
    return Effect.fail(refuse(`The lock ${own} was removed, so another process may be writing. Start this one again.`))
  })

  return {
    /** Takes the lock on first use, and keeps it until the scope closes. Fails if it has been lost since. */
    ensure: Effect.suspend(() => (state === "free" ? Effect.andThen(take, verify) : verify)),
    /** Whether another process is the writer now. */
    heldElsewhere: onDisk(directory, () => others().some(isLive)),
    /** Whether another process is the writer now, and has written this file since it took the lock. */
    writtenElsewhere: (path: string) =>
      onDisk(directory, () => {
        const written = statOf(path)?.mtimeMs ?? -1
        return others().some((holder) => isLive(holder) && written >= (statOf(pathOf(holder))?.birthtimeMs ?? Infinity))
      })
  }
})
