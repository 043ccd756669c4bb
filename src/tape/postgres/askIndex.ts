/**
 * The index behind `TapeStore.asking`, by the rule in `Asks.ts`. Triggers keep it in each append's commit, so it stays
 * true while an older release writes the same tables. An entry that mentions an ask, and that the server cannot parse,
 * gets a row with an empty id, which every question matches.
 */
import * as Effect from "effect/Effect"
import type { StoreError } from "../../core/Errors.ts"
import type { Query } from "../sql/Database.ts"
import { summariesIn, type SummaryRow, withoutAskIndex } from "../sql/reads.ts"
import { onlyRow } from "../sql/tapeRow.ts"
import { digest } from "./procedures.ts"
import { dialect, LOCK } from "./schema.ts"

const mayAsk = (body: string) => `(strpos(${body}, '"approval_requested"') > 0 OR strpos(${body}, '"pending"') > 0)`

/** The server's JSON refuses an escaped NUL or lone surrogate. So escapes of that form become plain text. */
const parsed = (text: string) => `replace(replace(${text}, repeat(chr(92), 2), '%5C'), chr(92) || 'u', '%5Cu')::json`

/** How many tapes one statement of a build goes through. */
const BATCH = 100

/** The triggers' function has its owner's rights, so a role that could append before still can. */
const schema = `
  CREATE TABLE capstan_indexes (name text PRIMARY KEY, built_to bigint NOT NULL, is_built boolean NOT NULL);
  CREATE TABLE capstan_asks (tape bigint, id bytea, call text, waits boolean NOT NULL, PRIMARY KEY (tape, id));
  CREATE INDEX capstan_asks_by_id ON capstan_asks (id);
  CREATE INDEX capstan_asks_waiting ON capstan_asks (tape) WHERE waits;

  CREATE FUNCTION capstan_apply_ask(_tape bigint, _body text) RETURNS void LANGUAGE plpgsql AS $$
  DECLARE _entry json; _kind text; _ids text[];
  BEGIN
    BEGIN
      _entry := ${parsed("_body")};
      _kind := _entry ->> 'kind';
      IF _kind = 'approval_requested' THEN _ids := ARRAY[_entry ->> 'id'];
      ELSIF _kind = 'child_ended' THEN _ids := ARRAY(SELECT value ->> 'id' FROM json_array_elements(_entry -> 'pending'));
      END IF;
    EXCEPTION WHEN data_exception OR program_limit_exceeded OR feature_not_supported THEN
      IF ${mayAsk("_body")} THEN INSERT INTO capstan_asks VALUES (_tape, '', NULL, true) ON CONFLICT DO NOTHING; END IF;
      RETURN;
    END;
    IF _kind = 'turn_started' THEN
      DELETE FROM capstan_asks WHERE tape = _tape;
    ELSIF _kind = 'approval_answered' THEN
      UPDATE capstan_asks SET waits = false WHERE tape = _tape AND id = ${digest("_entry ->> 'id'")};
    ELSIF _kind = 'message' THEN
      UPDATE capstan_asks SET waits = false WHERE tape = _tape AND waits AND call IN ('', _entry #>> '{message,callId}');
    ELSIF _ids IS NOT NULL THEN
      INSERT INTO capstan_asks
        SELECT DISTINCT _tape, coalesce(${digest("asked")}, ''), _entry ->> 'callId', true FROM unnest(_ids) AS asked
        ON CONFLICT (tape, id) DO UPDATE SET call = excluded.call, waits = true;
    END IF;
  END $$;

  CREATE FUNCTION capstan_keep_asks() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
  BEGIN
    IF TG_OP = 'UPDATE' THEN
      DELETE FROM capstan_asks WHERE tape = NEW.id;
    ELSIF ${mayAsk("NEW.body")} OR EXISTS (SELECT FROM capstan_asks WHERE tape = NEW.tape) THEN
      PERFORM capstan_apply_ask(NEW.tape, NEW.body);
    END IF;
    RETURN NULL;
  END $$;
  CREATE TRIGGER capstan_asks_append AFTER INSERT ON capstan_entries FOR EACH ROW EXECUTE FUNCTION capstan_keep_asks();
  CREATE TRIGGER capstan_asks_remove AFTER UPDATE OF removal_token ON capstan_tapes
    FOR EACH ROW EXECUTE FUNCTION capstan_keep_asks();`

const INSTALLED = `EXISTS (
  SELECT FROM pg_tables WHERE tablename = 'capstan_indexes' AND schemaname = ANY (current_schemas(false)))`

/**
 * Installs the triggers if they are missing, and then indexes the next tapes, each under its writers' lock. It commits
 * how far it got, so any process carries on from there.
 */
const buildSome = `DO $build$ DECLARE _from bigint; _id bigint; _count integer := 0; _body text; BEGIN
  COMMIT;
  SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
  PERFORM set_config('search_path', relnamespace::regnamespace::text || ', pg_temp', true)
    FROM pg_class WHERE oid = 'capstan_tapes'::regclass;
  PERFORM pg_advisory_xact_lock(${LOCK}, hashtext(current_schema()));
  IF NOT ${INSTALLED} THEN
    ${schema}
    INSERT INTO capstan_indexes VALUES ('asks', 0, NOT EXISTS (SELECT FROM capstan_tapes));
  ELSE
    INSERT INTO capstan_indexes VALUES ('asks', 0, false) ON CONFLICT DO NOTHING;
    SELECT built_to INTO _from FROM capstan_indexes WHERE name = 'asks';
    FOR _id IN SELECT id FROM capstan_tapes WHERE id > _from ORDER BY id LIMIT ${BATCH} FOR UPDATE LOOP
      DELETE FROM capstan_asks WHERE tape = _id;
      FOR _body IN SELECT body FROM capstan_entries WHERE tape = _id AND position >= (
        SELECT min(position) FROM capstan_entries WHERE tape = _id AND ${mayAsk("body")}) ORDER BY position
      LOOP PERFORM capstan_apply_ask(_id, _body); END LOOP;
      _from := _id;
      _count := _count + 1;
    END LOOP;
    UPDATE capstan_indexes SET built_to = _from, is_built = _count < ${BATCH} WHERE name = 'asks' AND NOT is_built;
  END IF;
  COMMIT;
END $build$`

const tapesWhere = (condition: string) => `SELECT session, length, updated FROM capstan_tapes
  WHERE id = ANY (ARRAY(SELECT tape FROM capstan_asks WHERE ${condition})) AND ${dialect.is("namespace")}`

const WAITING = tapesWhere("waits")
const ASKED = tapesWhere(`id IN (${digest(`${parsed("?")} #>> '{}'`)}, '')`)

/** Builds the index if the database lacks it, and gives the store's `asking`. */
export const askIndex = Effect.fnUntraced(function* (query: Query<StoreError>, name: string) {
  const { installed } = yield* onlyRow(query<{ installed: boolean }>(`SELECT ${INSTALLED} AS installed`))
  if (!installed) yield* query(buildSome)
  while ((yield* query("SELECT name FROM capstan_indexes WHERE name = 'asks' AND is_built")).length === 0)
    yield* query(buildSome)
  return Effect.fnUntraced(function* (namespace: string, id?: string) {
    const rows = yield* id === undefined
      ? query<SummaryRow>(WAITING, JSON.stringify(namespace))
      : query<SummaryRow>(ASKED, JSON.stringify(id), JSON.stringify(namespace))
    return yield* summariesIn(name, rows)
  })
}, Effect.catch(withoutAskIndex))
