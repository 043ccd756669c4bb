/** What turns cost the database, by its own count. It needs `pg_stat_statements`, tracking nested statements too. */
import { PgClient } from "@effect/sql-pg"
import { Effect, Record, Redacted } from "effect"
import { SqlClient } from "effect/sql"

export const COUNTING = { shared_preload_libraries: "pg_stat_statements", "pg_stat_statements.track": "all" }

const IDLE = "5 seconds"

type Totals = Record<"statements" | "nested" | "millis" | "walBytes" | "tapeBytes" | "seconds", number>

const totals = SqlClient.SqlClient.use(
  (sql) => sql<Totals>`
    SELECT sum(calls) FILTER (WHERE toplevel)::float8 AS statements,
      sum(calls) FILTER (WHERE NOT toplevel)::float8 AS nested,
      sum(total_exec_time) FILTER (WHERE toplevel)::float8 AS millis,
      (pg_current_wal_lsn() - '0/0')::float8 AS "walBytes",
      (SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables WHERE relname NOT LIKE 'capstan_cluster%')::float8 AS "tapeBytes",
      extract(epoch FROM clock_timestamp())::float8 AS seconds
    FROM pg_stat_statements`
).pipe(Effect.map((rows) => rows[0]!))

const spentOn = Effect.fnUntraced(function* <E, R>(work: Effect.Effect<unknown, E, R>) {
  const before = yield* totals
  yield* work
  return Record.map(yield* totals, (value, name) => value - before[name])
})

const rounded = (value: number) => Math.round(value * 10) / 10

/** What the nodes ask of it while idle is measured too, and is taken off. */
export const costOf = <E, R>(url: string, turns: number, taking: Effect.Effect<unknown, E, R>) =>
  Effect.gen(function* () {
    yield* SqlClient.SqlClient.use((sql) => sql`CREATE EXTENSION pg_stat_statements`)
    const idle = yield* spentOn(Effect.sleep(IDLE))
    const busy = yield* spentOn(taking)
    const each = Record.map(busy, (value, name) => (value - (idle[name] * busy.seconds) / idle.seconds) / turns)
    return {
      statementsPerTurn: rounded(each.statements),
      nestedStatementsPerTurn: rounded(each.nested),
      databaseMillisPerTurn: rounded(each.millis),
      walBytesPerTurn: Math.round(each.walBytes),
      storedBytesPerTurn: Math.round(busy.tapeBytes / turns),
      idleStatementsPerSecond: rounded(idle.statements / idle.seconds)
    }
  }).pipe(Effect.provide(PgClient.layer({ url: Redacted.make(url) })))
