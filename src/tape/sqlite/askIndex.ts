/**
 * The index behind `TapeStore.asking`, by the rule in `Asks.ts`. Triggers keep it in each append's commit, so it stays
 * true while an older release writes the same file. An entry that mentions an ask, and that SQLite cannot parse, gets
 * a row with an empty id, which every question matches.
 */
import * as Effect from "effect/Effect"
import type { Database, Query, Work } from "../sql/Database.ts"
import { summariesIn, type SummaryRow, withoutAskIndex } from "../sql/reads.ts"

const mayAsk = (body: string) => `(instr(${body}, '"approval_requested"') OR instr(${body}, '"pending"'))`

/** `ask_feed` holds nothing. Inserting an entry into it applies that entry to `asks`. */
const schema = [
  "CREATE TABLE IF NOT EXISTS indexes (name TEXT PRIMARY KEY) WITHOUT ROWID",
  `CREATE TABLE IF NOT EXISTS asks (
    tape INTEGER, id TEXT, call TEXT, waits INTEGER NOT NULL, PRIMARY KEY (tape, id)) WITHOUT ROWID`,
  "CREATE INDEX IF NOT EXISTS asks_by_id ON asks (id)",
  "CREATE INDEX IF NOT EXISTS asks_waiting ON asks (waits) WHERE waits = 1",
  "CREATE VIEW IF NOT EXISTS ask_feed (tape, body) AS SELECT NULL, NULL",
  `CREATE TRIGGER IF NOT EXISTS asks_apply INSTEAD OF INSERT ON ask_feed WHEN json_valid(NEW.body) BEGIN
    DELETE FROM asks WHERE tape = NEW.tape AND NEW.body ->> 'kind' = 'turn_started';
    UPDATE asks SET waits = 0 WHERE tape = NEW.tape AND waits AND CASE NEW.body ->> 'kind'
      WHEN 'approval_answered' THEN id = NEW.body -> 'id'
      WHEN 'message' THEN call IN ('""', NEW.body -> '$.message.callId') END;
    INSERT OR REPLACE INTO asks
      SELECT NEW.tape, coalesce(NEW.body -> 'id', ''), NEW.body -> 'callId', 1
        WHERE NEW.body ->> 'kind' = 'approval_requested'
      UNION ALL SELECT NEW.tape, coalesce(NEW.body -> (fullkey || '.id'), ''), NEW.body -> 'callId', 1
        FROM json_each(NEW.body, '$.pending') WHERE NEW.body ->> 'kind' = 'child_ended' AND typeof(key) = 'integer';
  END`,
  `CREATE TRIGGER IF NOT EXISTS asks_unparsed INSTEAD OF INSERT ON ask_feed
  WHEN ${mayAsk("NEW.body")} AND NOT json_valid(NEW.body) BEGIN
    INSERT OR REPLACE INTO asks VALUES (NEW.tape, '', NULL, 1);
  END`,
  `CREATE TRIGGER IF NOT EXISTS asks_append AFTER INSERT ON entries
  WHEN ${mayAsk("NEW.body")} OR EXISTS (SELECT 1 FROM asks WHERE tape = NEW.id >> 32) BEGIN
    INSERT INTO ask_feed VALUES (NEW.id >> 32, NEW.body);
  END`,
  `CREATE TRIGGER IF NOT EXISTS asks_remove AFTER UPDATE OF length ON tapes WHEN NEW.length = 0 BEGIN
    DELETE FROM asks WHERE tape = NEW.id;
  END`
]

/** Each tape's entries from its first ask on, in order. Only their keys are sorted and held. */
const FILL = [
  "CREATE TEMP TABLE ask_keys (id INTEGER PRIMARY KEY)",
  `CREATE TEMP TRIGGER ask_replay AFTER INSERT ON ask_keys BEGIN
    INSERT INTO ask_feed SELECT id >> 32, body FROM entries WHERE id = NEW.id;
  END`,
  `INSERT INTO ask_keys SELECT id
    FROM (SELECT min(id) AS first FROM entries WHERE ${mayAsk("body")} GROUP BY id >> 32)
    JOIN entries ON id BETWEEN first AND first | 0xffffffff ORDER BY id`,
  "DROP TABLE ask_keys"
]

const isBuilt = Effect.fnUntraced(function* <E>(query: Query<E>) {
  const tables = yield* query("SELECT 1 FROM sqlite_schema WHERE name = 'indexes'")
  return tables.length > 0 && (yield* query("SELECT 1 FROM indexes WHERE name = 'asks'")).length > 0
})

/** One transaction, so a process that is killed leaves all of the index or none. */
const build: Work<void> = Effect.fnUntraced(function* (query) {
  if (yield* isBuilt(query)) return
  for (const sql of [...schema, "DELETE FROM asks", ...FILL, "INSERT INTO indexes VALUES ('asks')"]) yield* query(sql)
})

/** `+` keeps the planner from going through the namespace's tapes. */
const tapesWhere = (condition: string) =>
  `SELECT session, length, updated FROM tapes WHERE id IN (SELECT tape FROM asks WHERE ${condition}) AND +namespace = ?`

/** Builds the index if the file lacks it, and gives the store's `asking`. */
export const askIndex = Effect.fnUntraced(function* ({ name, read, submitUnsafe }: Database) {
  if (!(yield* isBuilt(read))) yield* submitUnsafe("unsynced", build)
  return Effect.fnUntraced(function* (namespace: string, id?: string) {
    const rows = yield* id === undefined
      ? read<SummaryRow>(tapesWhere("waits = 1"), JSON.stringify(namespace))
      : read<SummaryRow>(tapesWhere("asks.id IN (?, '')"), JSON.stringify(id), JSON.stringify(namespace))
    return yield* summariesIn(name, rows)
  })
}, Effect.catch(withoutAskIndex))
