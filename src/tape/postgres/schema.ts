/** The tables, and how a database gets them. */
import * as Effect from "effect/Effect"
import { ConfigurationError, hasCode, StoreError } from "../../core/Errors.ts"
import type { Query } from "../sql/Database.ts"
import type { Dialect } from "../sql/reads.ts"
import { onlyRow } from "../sql/tapeRow.ts"
import { newerFormat } from "../store/storeRules.ts"
import { FORMAT_VERSION } from "../TapeStore.ts"
import { digest, procedures } from "./procedures.ts"

export const dialect: Dialect = { prefix: "capstan_", is: (column) => `${column}_digest = ${digest("?")}` }

/** Bodies are `text`, since `jsonb` refuses an escaped NUL or lone surrogate. A `token` names the call that wrote. */
const tables = `
  CREATE TABLE capstan_format (version integer NOT NULL);
  INSERT INTO capstan_format VALUES (${FORMAT_VERSION});

  CREATE TABLE capstan_tapes (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, namespace text NOT NULL, session text NOT NULL,
    namespace_digest bytea NOT NULL, session_digest bytea NOT NULL,
    length integer NOT NULL DEFAULT 0, anchor integer NOT NULL DEFAULT 0, updated float8 NOT NULL DEFAULT 0,
    fence integer NOT NULL DEFAULT 0, granted_ticket bigint, removal_token uuid, indexed integer NOT NULL DEFAULT 0,
    UNIQUE (namespace_digest, session_digest)) WITH (fillfactor = 80);

  CREATE TABLE capstan_entries (
    tape bigint, position integer, body text NOT NULL, token uuid, PRIMARY KEY (tape, position));

  CREATE TABLE capstan_inbox (
    id bigint GENERATED ALWAYS AS IDENTITY, tape bigint, key text NOT NULL, key_digest bytea,
    data text, consumed integer, token uuid NOT NULL, PRIMARY KEY (tape, key_digest));
  CREATE INDEX capstan_queued ON capstan_inbox (tape) WHERE consumed IS NULL;

  CREATE TABLE capstan_claims (
    holder uuid, serial bigint, tape bigint NOT NULL, ticket bigint GENERATED ALWAYS AS IDENTITY,
    renewed timestamptz NOT NULL, timeout interval NOT NULL, PRIMARY KEY (holder, serial));
  CREATE INDEX capstan_lines ON capstan_claims (tape);

  CREATE TABLE capstan_words (tape bigint, position integer, words text[] NOT NULL, PRIMARY KEY (tape, position));
  CREATE INDEX capstan_by_word ON capstan_words USING gin (words);`

const EXISTS = `EXISTS (
  SELECT FROM pg_tables WHERE tablename = 'capstan_format' AND schemaname = ANY (current_schemas(false)))`

/** "CAPS" */
export const LOCK = 0x43415053

/** One statement, so that a process that stops half-way holds no lock. Whoever waited for the lock finds it done. */
const install = `DO $install$ BEGIN
  COMMIT;
  SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
  PERFORM pg_advisory_xact_lock(${LOCK}, hashtext(current_schema()));
  IF NOT ${EXISTS} THEN ${tables} ${procedures} END IF;
  COMMIT;
END $install$`

/** A table or function of that name exists, or has other columns. */
const TAKEN = ["42P07", "42723", "42703"]

/** Makes sure that the database holds a store in a format that this release reads. `beforeInstall` may object. */
export const prepare = <E>(query: Query<StoreError>, name: string, beforeInstall: Effect.Effect<void, E>) => {
  const notOurs = (detail: string) =>
    new StoreError({
      reason: "format",
      message: `A name that starts with capstan_ is in other use in ${name}, which was left as it is. Choose another database or schema. ${detail}`
    })
  return Effect.gen(function* () {
    const look = `SELECT ${EXISTS} AS installed, current_setting('server_encoding') AS encoding`
    const { installed, encoding } = yield* onlyRow(query<{ installed: boolean; encoding: string }>(look))
    if (encoding !== "UTF8" && encoding !== "SQL_ASCII") {
      const message = `The encoding of ${name} is ${encoding}, which cannot hold all text. Use a UTF8 database.`
      return yield* new ConfigurationError({ message })
    }
    if (!installed) yield* Effect.andThen(beforeInstall, query(install))
    const [format] = yield* query<{ version: number }>("SELECT version FROM capstan_format")
    if (format === undefined) return yield* notOurs("capstan_format has no version.")
    if (format.version > FORMAT_VERSION) return yield* newerFormat(name, format.version)
  }).pipe(
    Effect.mapError((error) =>
      error instanceof StoreError && hasCode(error.cause, ...TAKEN) ? notOurs(error.message) : error
    )
  )
}
