/**
 * Every write is one call of a procedure, which locks its tape's row and commits by itself. So a write is one round
 * trip, and no lock is ever held while the server waits for a client. A call that is repeated, because its answer was
 * lost, finds its own token or ticket and gives the same answer.
 */

/** Names and keys may be longer than an index entry, so they are indexed by this. */
export const digest = (text: string) => `sha256(convert_to(${text}, 'UTF8'))`

const lockedTape = `
  CREATE FUNCTION capstan_locked_tape(_namespace text, _session text) RETURNS capstan_tapes LANGUAGE plpgsql AS $$
  DECLARE _tape capstan_tapes;
  BEGIN
    LOOP
      SELECT * INTO _tape FROM capstan_tapes
        WHERE namespace_digest = ${digest("_namespace")} AND session_digest = ${digest("_session")} FOR UPDATE;
      IF FOUND THEN RETURN _tape; END IF;
      INSERT INTO capstan_tapes (namespace, session, namespace_digest, session_digest)
        VALUES (_namespace, _session, ${digest("_namespace")}, ${digest("_session")}) ON CONFLICT DO NOTHING;
    END LOOP;
  END $$;`

/**
 * Whether another holder's live claim is ahead of this one. Nobody can renew while the server is down, so a recent
 * claim's timeout runs from no earlier than the oldest connection, which shows since when the server has been up.
 */
const isBlocked = `
  CREATE FUNCTION capstan_is_blocked(_holder uuid, _serial bigint) RETURNS boolean LANGUAGE plpgsql AS $$
  DECLARE _ahead record; _now timestamptz := clock_timestamp();
  BEGIN
    FOR _ahead IN
      SELECT ahead.renewed, ahead.timeout FROM capstan_claims mine JOIN capstan_claims ahead USING (tape)
      WHERE mine.holder = _holder AND mine.serial = _serial AND ahead.ticket < mine.ticket AND ahead.holder <> _holder
    LOOP
      IF _ahead.renewed + _ahead.timeout > _now THEN RETURN true; END IF;
      CONTINUE WHEN _ahead.renewed + interval '1 minute' < _now;
      IF (SELECT min(backend_start) FROM pg_stat_activity WHERE backend_type = 'client backend') + _ahead.timeout > _now
        THEN RETURN true;
      END IF;
    END LOOP;
    RETURN false;
  END $$;`

/** Files a claim if it is not on file. For the first in its holder's own line, grants the lease if nobody is ahead. */
const claim = `
  CREATE PROCEDURE capstan_claim(
    _namespace text, _session text, _holder uuid, _serial bigint, _millis integer, _is_first boolean,
    INOUT tape_id text = NULL, INOUT new_fence integer = NULL, INOUT tape_length integer = NULL
  ) LANGUAGE plpgsql AS $$
  DECLARE _tape capstan_tapes := capstan_locked_tape(_namespace, _session); _ticket bigint;
  BEGIN
    UPDATE capstan_claims SET renewed = clock_timestamp() WHERE holder = _holder AND serial = _serial
      RETURNING ticket INTO _ticket;
    IF NOT FOUND THEN
      -- A holder that was struck out goes to the back with all of its claims, which could otherwise block each other.
      IF _is_first THEN DELETE FROM capstan_claims WHERE tape = _tape.id AND holder = _holder; END IF;
      INSERT INTO capstan_claims (holder, serial, tape, renewed, timeout)
        VALUES (_holder, _serial, _tape.id, clock_timestamp(), _millis * interval '1 millisecond')
        RETURNING ticket INTO _ticket;
    END IF;
    IF _tape.granted_ticket = _ticket THEN
      new_fence := _tape.fence;
    ELSIF _is_first AND NOT capstan_is_blocked(_holder, _serial) THEN
      DELETE FROM capstan_claims WHERE tape = _tape.id AND ticket < _ticket;
      UPDATE capstan_tapes SET fence = fence + 1, granted_ticket = _ticket WHERE id = _tape.id
        RETURNING fence INTO new_fence;
    END IF;
    tape_id := _tape.id;
    tape_length := _tape.length;
    COMMIT;
  END $$;`

/** Neither waits for the disk: if a crash undoes one, a claim only lasts a little shorter or longer. */
const renewAndWithdraw = `
  CREATE PROCEDURE capstan_renew(_holder uuid, _serials bigint[]) LANGUAGE plpgsql AS $$
  BEGIN
    SET LOCAL synchronous_commit = off;
    UPDATE capstan_claims SET renewed = clock_timestamp() WHERE holder = _holder AND serial = ANY (ARRAY(
      SELECT serial FROM capstan_claims WHERE holder = _holder AND serial = ANY (_serials) FOR UPDATE SKIP LOCKED));
    COMMIT;
  END $$;

  CREATE PROCEDURE capstan_withdraw(_holder uuid, _serial bigint) LANGUAGE plpgsql AS $$
  BEGIN
    SET LOCAL synchronous_commit = off;
    DELETE FROM capstan_claims WHERE holder = _holder AND serial = _serial;
    COMMIT;
  END $$;`

/** Entries come one a line, which needs no escaping. `_from` is NULL if they have a gap, and so continue no tape. */
const append = `
  CREATE PROCEDURE capstan_append(
    _id bigint, _fence integer, _token uuid, _from float8, _lines text, _anchor float8, _at float8, _keys text[],
    INOUT outcome text = NULL, INOUT tape_length integer = NULL, INOUT unqueued text = NULL
  ) LANGUAGE plpgsql AS $$
  DECLARE _tape capstan_tapes; _key text; _bodies text[] := string_to_array(_lines, chr(10));
  BEGIN
    SELECT * INTO _tape FROM capstan_tapes WHERE id = _id FOR UPDATE;
    tape_length := _tape.length;
    IF _tape.fence IS DISTINCT FROM _fence OR _tape.length IS DISTINCT FROM _from THEN
      outcome := CASE WHEN _tape.fence = _fence THEN 'misplaced' ELSE 'lease-lost' END;
      IF _from >= 0 AND _from < _tape.length THEN
        PERFORM FROM capstan_entries WHERE tape = _id AND position = _from::integer AND token = _token;
        IF FOUND THEN outcome := 'written'; END IF;
      END IF;
    ELSE
      FOREACH _key IN ARRAY _keys LOOP
        PERFORM FROM capstan_inbox WHERE tape = _id AND key_digest = ${digest("_key")} AND consumed IS NULL;
        IF NOT FOUND THEN outcome := 'not-queued'; unqueued := _key; EXIT; END IF;
      END LOOP;
    END IF;
    IF outcome IS NULL THEN
      FOREACH _key IN ARRAY _keys LOOP
        UPDATE capstan_inbox SET consumed = _tape.length, data = NULL WHERE tape = _id AND key_digest = ${digest("_key")};
      END LOOP;
      INSERT INTO capstan_entries (tape, position, body, token)
        SELECT _id, _tape.length + nth - 1, body, CASE WHEN nth = 1 THEN _token END
        FROM unnest(_bodies) WITH ORDINALITY AS given (body, nth);
      UPDATE capstan_tapes SET length = length + cardinality(_bodies), anchor = coalesce(_anchor, anchor), updated = _at
        WHERE id = _id;
      outcome := 'written';
    END IF;
    COMMIT;
  END $$;`

const enqueue = `
  CREATE PROCEDURE capstan_enqueue(
    _namespace text, _session text, _token uuid, _key text, _data text,
    INOUT accepted boolean = NULL, INOUT consumed_at integer = NULL
  ) LANGUAGE plpgsql AS $$
  DECLARE _tape capstan_tapes := capstan_locked_tape(_namespace, _session);
  BEGIN
    SELECT token = _token, consumed INTO accepted, consumed_at FROM capstan_inbox
      WHERE tape = _tape.id AND key_digest = ${digest("_key")};
    IF NOT FOUND THEN
      INSERT INTO capstan_inbox (tape, key, key_digest, data, token)
        VALUES (_tape.id, _key, ${digest("_key")}, _data, _token);
      accepted := true;
    END IF;
    COMMIT;
  END $$;`

const remove = `
  CREATE PROCEDURE capstan_remove(_id bigint, _fence integer, _token uuid, INOUT removed boolean = NULL)
  LANGUAGE plpgsql AS $$
  BEGIN
    UPDATE capstan_tapes SET length = 0, anchor = 0, updated = 0, indexed = 0, removal_token = _token
      WHERE id = _id AND fence = _fence AND removal_token IS DISTINCT FROM _token;
    IF FOUND THEN
      DELETE FROM capstan_entries WHERE tape = _id;
      DELETE FROM capstan_inbox WHERE tape = _id;
      DELETE FROM capstan_words WHERE tape = _id;
    END IF;
    removed := EXISTS (SELECT FROM capstan_tapes WHERE id = _id AND removal_token = _token);
    COMMIT;
  END $$;`

/** Does nothing if another search got there first, or the tape was removed since its entries were read. */
const index = `
  CREATE PROCEDURE capstan_index(_id bigint, _removal uuid, _from integer, _texts text[]) LANGUAGE plpgsql AS $$
  BEGIN
    UPDATE capstan_tapes SET indexed = _from + cardinality(_texts)
      WHERE id = _id AND indexed = _from AND removal_token IS NOT DISTINCT FROM _removal;
    IF FOUND THEN
      INSERT INTO capstan_words (tape, position, words)
        SELECT _id, _from + nth - 1, string_to_array(words, ' ')
        FROM unnest(_texts) WITH ORDINALITY AS given (words, nth) WHERE words <> '';
    END IF;
    COMMIT;
  END $$;`

export const procedures = [lockedTape, isBlocked, claim, renewAndWithdraw, append, enqueue, remove, index].join("\n")
