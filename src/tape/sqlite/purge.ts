/** Takes what has been removed out of the database file, its write-ahead log and its search index. */
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import { StoreError } from "../../core/Errors.ts"
import { inRealTime } from "../store/holder.ts"
import type { Database, Work } from "../sql/Database.ts"
import { FENCE_FLOOR, NAMELESS, onlyRow } from "../sql/tapeRow.ts"

const PATIENCE_SECONDS = 15

const UNUSED = `length = 0 AND namespace <> '${NAMELESS}'
  AND id NOT IN (SELECT tape FROM inbox) AND id NOT IN (SELECT tape FROM claims)`

/** An empty tape's row loses its name, and keeps its id, which a stalled process may still hold. */
const FORGET = [
  `INSERT OR REPLACE INTO tapes (id, namespace, session, fence)
   SELECT 0, '${NAMELESS}', '""', max(coalesce(max(fence), 0), ${FENCE_FLOOR}) + 1 FROM tapes WHERE ${UNUSED}`,
  `UPDATE tapes SET namespace = '${NAMELESS}', session = '"' || id || '"' WHERE ${UNUSED}`,
  // The index only marks a row as deleted. Its words go when the index is merged.
  "INSERT INTO words (words) VALUES ('optimize')"
]

export const purge = ({ name, read, submitUnsafe }: Database, strikeOutDead: Work<unknown>) =>
  Effect.gen(function* () {
    yield* submitUnsafe("synced", (query) =>
      Effect.andThen(
        strikeOutDead(query),
        Effect.forEach(FORGET, (sql) => query(sql))
      )
    )
    // Earlier writes have left copies in free pages and in the gaps of used ones, so the whole file is written again.
    yield* read("VACUUM")
    const { busy } = yield* onlyRow(read<{ busy: number }>("PRAGMA wal_checkpoint(TRUNCATE)")).pipe(
      Effect.repeat({
        while: ({ busy }) => busy !== 0,
        schedule: Schedule.passthrough(
          Schedule.upTo(Schedule.spaced("5 millis"), { duration: PATIENCE_SECONDS * 1000 })
        )
      }),
      inRealTime
    )
    if (busy === 0) return
    const message = `Another process has been reading ${name} for ${PATIENCE_SECONDS} seconds, so what was removed is still in its files. End that process, and erase again.`
    return yield* new StoreError({ reason: "locked", message })
  })
