-- The session in test/fixtures/format-1, as commit 833b019 stored it in PostgreSQL. From pg_dump, as one statement.
DO $dump$ BEGIN
SET LOCAL check_function_bodies = false;
CREATE PROCEDURE capstan_append(IN _id bigint, IN _fence integer, IN _token uuid, IN _from double precision, IN _lines text, IN _anchor double precision, IN _at double precision, IN _keys text[], INOUT outcome text DEFAULT NULL::text, INOUT tape_length integer DEFAULT NULL::integer, INOUT unqueued text DEFAULT NULL::text)
    LANGUAGE plpgsql
    AS $$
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
        PERFORM FROM capstan_inbox WHERE tape = _id AND key_digest = sha256(convert_to(_key, 'UTF8')) AND consumed IS NULL;
        IF NOT FOUND THEN outcome := 'not-queued'; unqueued := _key; EXIT; END IF;
      END LOOP;
    END IF;
    IF outcome IS NULL THEN
      FOREACH _key IN ARRAY _keys LOOP
        UPDATE capstan_inbox SET consumed = _tape.length, data = NULL WHERE tape = _id AND key_digest = sha256(convert_to(_key, 'UTF8'));
      END LOOP;
      INSERT INTO capstan_entries (tape, position, body, token)
        SELECT _id, _tape.length + nth - 1, body, CASE WHEN nth = 1 THEN _token END
        FROM unnest(_bodies) WITH ORDINALITY AS given (body, nth);
      UPDATE capstan_tapes SET length = length + cardinality(_bodies), anchor = coalesce(_anchor, anchor), updated = _at
        WHERE id = _id;
      outcome := 'written';
    END IF;
    COMMIT;
  END $$;
CREATE PROCEDURE capstan_claim(IN _namespace text, IN _session text, IN _holder uuid, IN _serial bigint, IN _millis integer, IN _is_first boolean, INOUT tape_id text DEFAULT NULL::text, INOUT new_fence integer DEFAULT NULL::integer, INOUT tape_length integer DEFAULT NULL::integer)
    LANGUAGE plpgsql
    AS $$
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
  END $$;
CREATE PROCEDURE capstan_enqueue(IN _namespace text, IN _session text, IN _token uuid, IN _key text, IN _data text, INOUT accepted boolean DEFAULT NULL::boolean, INOUT consumed_at integer DEFAULT NULL::integer)
    LANGUAGE plpgsql
    AS $$
  DECLARE _tape capstan_tapes := capstan_locked_tape(_namespace, _session);
  BEGIN
    SELECT token = _token, consumed INTO accepted, consumed_at FROM capstan_inbox
      WHERE tape = _tape.id AND key_digest = sha256(convert_to(_key, 'UTF8'));
    IF NOT FOUND THEN
      INSERT INTO capstan_inbox (tape, key, key_digest, data, token)
        VALUES (_tape.id, _key, sha256(convert_to(_key, 'UTF8')), _data, _token);
      accepted := true;
    END IF;
    COMMIT;
  END $$;
CREATE PROCEDURE capstan_index(IN _id bigint, IN _removal uuid, IN _from integer, IN _texts text[])
    LANGUAGE plpgsql
    AS $$
  BEGIN
    UPDATE capstan_tapes SET indexed = _from + cardinality(_texts)
      WHERE id = _id AND indexed = _from AND removal_token IS NOT DISTINCT FROM _removal;
    IF FOUND THEN
      INSERT INTO capstan_words (tape, position, words)
        SELECT _id, _from + nth - 1, string_to_array(words, ' ')
        FROM unnest(_texts) WITH ORDINALITY AS given (words, nth) WHERE words <> '';
    END IF;
    COMMIT;
  END $$;
CREATE FUNCTION capstan_is_blocked(_holder uuid, _serial bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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
  END $$;
CREATE TABLE capstan_tapes (
    id bigint NOT NULL,
    namespace text NOT NULL,
    session text NOT NULL,
    namespace_digest bytea NOT NULL,
    session_digest bytea NOT NULL,
    length integer DEFAULT 0 NOT NULL,
    anchor integer DEFAULT 0 NOT NULL,
    updated double precision DEFAULT 0 NOT NULL,
    fence integer DEFAULT 0 NOT NULL,
    granted_ticket bigint,
    removal_token uuid,
    indexed integer DEFAULT 0 NOT NULL
)
WITH (fillfactor='80');
CREATE FUNCTION capstan_locked_tape(_namespace text, _session text) RETURNS capstan_tapes
    LANGUAGE plpgsql
    AS $$
  DECLARE _tape capstan_tapes;
  BEGIN
    LOOP
      SELECT * INTO _tape FROM capstan_tapes
        WHERE namespace_digest = sha256(convert_to(_namespace, 'UTF8')) AND session_digest = sha256(convert_to(_session, 'UTF8')) FOR UPDATE;
      IF FOUND THEN RETURN _tape; END IF;
      INSERT INTO capstan_tapes (namespace, session, namespace_digest, session_digest)
        VALUES (_namespace, _session, sha256(convert_to(_namespace, 'UTF8')), sha256(convert_to(_session, 'UTF8'))) ON CONFLICT DO NOTHING;
    END LOOP;
  END $$;
CREATE PROCEDURE capstan_remove(IN _id bigint, IN _fence integer, IN _token uuid, INOUT removed boolean DEFAULT NULL::boolean)
    LANGUAGE plpgsql
    AS $$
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
  END $$;
CREATE PROCEDURE capstan_renew(IN _holder uuid, IN _serials bigint[])
    LANGUAGE plpgsql
    AS $$
  BEGIN
    SET LOCAL synchronous_commit = off;
    UPDATE capstan_claims SET renewed = clock_timestamp() WHERE holder = _holder AND serial = ANY (ARRAY(
      SELECT serial FROM capstan_claims WHERE holder = _holder AND serial = ANY (_serials) FOR UPDATE SKIP LOCKED));
    COMMIT;
  END $$;
CREATE PROCEDURE capstan_withdraw(IN _holder uuid, IN _serial bigint)
    LANGUAGE plpgsql
    AS $$
  BEGIN
    SET LOCAL synchronous_commit = off;
    DELETE FROM capstan_claims WHERE holder = _holder AND serial = _serial;
    COMMIT;
  END $$;
CREATE TABLE capstan_claims (
    holder uuid NOT NULL,
    serial bigint NOT NULL,
    tape bigint NOT NULL,
    ticket bigint NOT NULL,
    renewed timestamp with time zone NOT NULL,
    timeout interval NOT NULL
);
ALTER TABLE capstan_claims ALTER COLUMN ticket ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME capstan_claims_ticket_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE capstan_entries (
    tape bigint NOT NULL,
    "position" integer NOT NULL,
    body text NOT NULL,
    token uuid
);
CREATE TABLE capstan_format (
    version integer NOT NULL
);
CREATE TABLE capstan_inbox (
    id bigint NOT NULL,
    tape bigint NOT NULL,
    key text NOT NULL,
    key_digest bytea NOT NULL,
    data text,
    consumed integer,
    token uuid NOT NULL
);
ALTER TABLE capstan_inbox ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME capstan_inbox_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
ALTER TABLE capstan_tapes ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME capstan_tapes_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE capstan_words (
    tape bigint NOT NULL,
    "position" integer NOT NULL,
    words text[] NOT NULL
);
INSERT INTO capstan_entries VALUES (1, 0, '{"position":0,"at":1798276671164,"kind":"turn_started","turn":"q1SaNIZhXAoB","agent":"test","identity":"94c8ddaafeff58ba","guards":{"tool":["desk/ask"]},"key":"first","digest":"1394c072"}', '82f3476f-df7c-47f2-9513-3ea4e47878d3');
INSERT INTO capstan_entries VALUES (1, 1, '{"position":1,"at":1798276671164,"kind":"setup","model":"demo:scripted","system":"","tools":[{"name":"inner","parameters":{"type":"object","properties":{},"additionalProperties":false}},{"name":"outer","parameters":{"type":"object","properties":{},"additionalProperties":false}},{"name":"pay","parameters":{"type":"object","properties":{},"additionalProperties":false}},{"name":"stop","parameters":{"type":"object","properties":{},"additionalProperties":false}},{"name":"clerk","description":"Gives a task to the agent \"clerk\", and waits for its answer.","parameters":{"type":"object","properties":{"task":{"type":"string","minLength":1,"description":"Everything that it needs to know: it sees nothing of this conversation."}},"required":["task"],"additionalProperties":true}}]}', NULL);
INSERT INTO capstan_entries VALUES (1, 2, '{"position":2,"at":1798276671164,"kind":"residents","contents":[{"kind":"hours","content":"Open from nine to five."}]}', NULL);
INSERT INTO capstan_entries VALUES (1, 3, '{"position":3,"at":1798276671164,"kind":"message","message":{"role":"user","content":"我的订单 😀"}}', NULL);
INSERT INTO capstan_entries VALUES (1, 4, '{"position":4,"at":1798276671191,"kind":"model_call","durationMs":8,"usage":{"inputTokens":null,"outputTokens":null},"estimatedTokens":197,"finish":"stop"}', NULL);
INSERT INTO capstan_entries VALUES (1, 5, '{"position":5,"at":1798276671191,"kind":"message","message":{"role":"assistant","content":[{"type":"text","text":"Noted."}],"model":"demo:scripted"}}', NULL);
INSERT INTO capstan_entries VALUES (1, 6, '{"position":6,"at":1798276671201,"kind":"state","values":{"turns":1}}', NULL);
INSERT INTO capstan_entries VALUES (1, 7, '{"position":7,"at":1798276671202,"kind":"turn_ended","turn":"q1SaNIZhXAoB","status":"done"}', NULL);
INSERT INTO capstan_entries VALUES (1, 8, '{"position":8,"at":1798276671211,"kind":"turn_started","turn":"7T0fq0JWQgQs","agent":"test","identity":"94c8ddaafeff58ba","guards":{"tool":["desk/ask"]}}', NULL);
INSERT INTO capstan_entries VALUES (1, 9, '{"position":9,"at":1798276671211,"kind":"message","message":{"role":"user","content":"outer"}}', NULL);
INSERT INTO capstan_entries VALUES (1, 10, '{"position":10,"at":1798276671215,"kind":"model_call","durationMs":1,"usage":{"inputTokens":null,"outputTokens":null},"estimatedTokens":209,"finish":"tool_calls"}', NULL);
INSERT INTO capstan_entries VALUES (1, 11, '{"position":11,"at":1798276671215,"kind":"message","message":{"role":"assistant","content":[{"type":"tool_call","id":"dOaP9Z8PO","name":"outer","arguments":"{}","providerId":"demo_0"}],"model":"demo:scripted"}}', NULL);
INSERT INTO capstan_entries VALUES (1, 12, '{"position":12,"at":1798276671224,"kind":"tool_started","callId":"dOaP9Z8PO","name":"outer","arguments":{}}', NULL);
INSERT INTO capstan_entries VALUES (1, 13, '{"position":13,"at":1798276671228,"kind":"tool_started","callId":"EgBPWhWR4","name":"inner","arguments":{},"parent":"dOaP9Z8PO"}', NULL);
INSERT INTO capstan_entries VALUES (1, 14, '{"position":14,"at":1798276671228,"kind":"tool_finished","callId":"EgBPWhWR4","name":"inner","status":"ok","content":"found"}', NULL);
INSERT INTO capstan_entries VALUES (1, 15, '{"position":15,"at":1798276671229,"kind":"message","message":{"role":"tool","callId":"dOaP9Z8PO","name":"outer","status":"ok","content":"found"}}', NULL);
INSERT INTO capstan_entries VALUES (1, 16, '{"position":16,"at":1798276671236,"kind":"model_call","durationMs":2,"usage":{"inputTokens":null,"outputTokens":null},"estimatedTokens":221,"finish":"stop"}', NULL);
INSERT INTO capstan_entries VALUES (1, 17, '{"position":17,"at":1798276671236,"kind":"message","message":{"role":"assistant","content":[{"type":"text","text":"Noted."}],"model":"demo:scripted"}}', NULL);
INSERT INTO capstan_entries VALUES (1, 18, '{"position":18,"at":1798276671238,"kind":"state","values":{"turns":2}}', NULL);
INSERT INTO capstan_entries VALUES (1, 19, '{"position":19,"at":1798276671238,"kind":"turn_ended","turn":"7T0fq0JWQgQs","status":"done"}', NULL);
INSERT INTO capstan_entries VALUES (1, 20, '{"position":20,"at":1798276671395,"kind":"turn_started","turn":"W68npLXTzCvJ","agent":"test","identity":"94c8ddaafeff58ba","guards":{"tool":["desk/ask"]}}', NULL);
INSERT INTO capstan_entries VALUES (1, 21, '{"position":21,"at":1798276671395,"kind":"message","message":{"role":"user","content":"stop"}}', NULL);
INSERT INTO capstan_entries VALUES (1, 22, '{"position":22,"at":1798276671396,"kind":"model_call","durationMs":0,"usage":{"inputTokens":null,"outputTokens":null},"estimatedTokens":232,"finish":"tool_calls"}', NULL);
INSERT INTO capstan_entries VALUES (1, 23, '{"position":23,"at":1798276671396,"kind":"message","message":{"role":"assistant","content":[{"type":"tool_call","id":"dkuHtxtkV","name":"stop","arguments":"{}","providerId":"demo_0"}],"model":"demo:scripted"}}', NULL);
INSERT INTO capstan_entries VALUES (1, 24, '{"position":24,"at":1798276671397,"kind":"tool_started","callId":"dkuHtxtkV","name":"stop","arguments":{},"repeatable":true}', NULL);
INSERT INTO capstan_entries VALUES (1, 25, '{"position":25,"at":1798276671429,"kind":"decision","callId":"dkuHtxtkV","decision":{"kind":"finish","text":"Stopped."}}', NULL);
INSERT INTO capstan_entries VALUES (1, 26, '{"position":26,"at":1798276671430,"kind":"message","message":{"role":"tool","callId":"dkuHtxtkV","name":"stop","status":"ok","content":"Done."}}', NULL);
INSERT INTO capstan_entries VALUES (1, 27, '{"position":27,"at":1798276671430,"kind":"message","message":{"role":"assistant","content":[{"type":"text","text":"Stopped."}]},"source":"policy"}', NULL);
INSERT INTO capstan_entries VALUES (1, 28, '{"position":28,"at":1798276671432,"kind":"state","values":{"turns":3}}', NULL);
INSERT INTO capstan_entries VALUES (1, 29, '{"position":29,"at":1798276671432,"kind":"turn_ended","turn":"W68npLXTzCvJ","status":"done"}', NULL);
INSERT INTO capstan_entries VALUES (1, 30, '{"position":30,"at":1798276671459,"kind":"turn_started","turn":"luxP9aRTZNEZ","agent":"test","identity":"94c8ddaafeff58ba","guards":{"tool":["desk/ask"]}}', NULL);
INSERT INTO capstan_entries VALUES (1, 31, '{"position":31,"at":1798276671459,"kind":"message","message":{"role":"user","content":"clerk"}}', NULL);
INSERT INTO capstan_entries VALUES (1, 32, '{"position":32,"at":1798276671460,"kind":"model_call","durationMs":1,"usage":{"inputTokens":null,"outputTokens":null},"estimatedTokens":260,"finish":"tool_calls"}', NULL);
INSERT INTO capstan_entries VALUES (1, 33, '{"position":33,"at":1798276671460,"kind":"message","message":{"role":"assistant","content":[{"type":"tool_call","id":"VVAITXlGj","name":"clerk","arguments":"{\"task\":\"File it.\"}","providerId":"demo_0"}],"model":"demo:scripted"}}', NULL);
INSERT INTO capstan_entries VALUES (1, 34, '{"position":34,"at":1798276671486,"kind":"tool_started","callId":"VVAITXlGj","name":"clerk","arguments":{"task":"File it."},"repeatable":true}', NULL);
INSERT INTO capstan_entries VALUES (1, 35, '{"position":35,"at":1798276671508,"kind":"child_started","callId":"VVAITXlGj","session":"s/VVAITXlGj","agent":"clerk","delegated":true}', NULL);
INSERT INTO capstan_entries VALUES (1, 36, '{"position":36,"at":1798276671577,"kind":"child_ended","callId":"VVAITXlGj","session":"s/VVAITXlGj","turn":"v9rXNbp1HnA6","status":"done","spent":{"steps":1,"tokens":13,"cost":null,"usage":{"inputTokens":null,"outputTokens":null}}}', NULL);
INSERT INTO capstan_entries VALUES (1, 37, '{"position":37,"at":1798276671587,"kind":"message","message":{"role":"tool","callId":"VVAITXlGj","name":"clerk","status":"ok","content":"Noted."}}', NULL);
INSERT INTO capstan_entries VALUES (1, 38, '{"position":38,"at":1798276671589,"kind":"model_call","durationMs":1,"usage":{"inputTokens":null,"outputTokens":null},"estimatedTokens":272,"finish":"stop"}', NULL);
INSERT INTO capstan_entries VALUES (1, 39, '{"position":39,"at":1798276671589,"kind":"message","message":{"role":"assistant","content":[{"type":"text","text":"Noted."}],"model":"demo:scripted"}}', NULL);
INSERT INTO capstan_entries VALUES (1, 40, '{"position":40,"at":1798276671596,"kind":"state","values":{"turns":4}}', NULL);
INSERT INTO capstan_entries VALUES (1, 41, '{"position":41,"at":1798276671597,"kind":"turn_ended","turn":"luxP9aRTZNEZ","status":"done"}', NULL);
INSERT INTO capstan_entries VALUES (1, 42, '{"position":42,"at":1798276671599,"kind":"turn_started","turn":"IiohYaZCbuLk","agent":"test","identity":"94c8ddaafeff58ba","guards":{"tool":["desk/ask"]}}', NULL);
INSERT INTO capstan_entries VALUES (1, 43, '{"position":43,"at":1798276671599,"kind":"message","message":{"role":"user","content":"pay"}}', NULL);
INSERT INTO capstan_entries VALUES (1, 44, '{"position":44,"at":1798276671602,"kind":"model_call","durationMs":1,"usage":{"inputTokens":null,"outputTokens":null},"estimatedTokens":283,"finish":"tool_calls"}', NULL);
INSERT INTO capstan_entries VALUES (1, 45, '{"position":45,"at":1798276671602,"kind":"message","message":{"role":"assistant","content":[{"type":"tool_call","id":"LyFKVXFeG","name":"pay","arguments":"{}","providerId":"demo_0"}],"model":"demo:scripted"}}', NULL);
INSERT INTO capstan_entries VALUES (1, 46, '{"position":46,"at":1798276671604,"kind":"approval_requested","id":"LyFKVXFeG","callId":"LyFKVXFeG","name":"pay","arguments":{},"reason":"Money","guards":["desk/ask"]}', NULL);
INSERT INTO capstan_entries VALUES (1, 47, '{"position":47,"at":1798276671605,"kind":"state","values":{"turns":5}}', NULL);
INSERT INTO capstan_entries VALUES (1, 48, '{"position":48,"at":1798276671606,"kind":"turn_ended","turn":"IiohYaZCbuLk","status":"waiting","elapsedMs":7,"output":"pay: Money"}', NULL);
INSERT INTO capstan_entries VALUES (1, 49, '{"position":49,"at":1798276671628,"kind":"approval_answered","id":"LyFKVXFeG","approved":true,"by":"ada"}', NULL);
INSERT INTO capstan_entries VALUES (1, 50, '{"position":50,"at":1798276671628,"kind":"turn_resumed","turn":"IiohYaZCbuLk","identity":"94c8ddaafeff58ba","guards":{"tool":["desk/ask"]}}', NULL);
INSERT INTO capstan_entries VALUES (1, 51, '{"position":51,"at":1798276671634,"kind":"tool_started","callId":"LyFKVXFeG","name":"pay","arguments":{}}', NULL);
INSERT INTO capstan_entries VALUES (1, 52, '{"position":52,"at":1798276671634,"kind":"message","message":{"role":"tool","callId":"LyFKVXFeG","name":"pay","status":"ok","content":"paid"}}', NULL);
INSERT INTO capstan_entries VALUES (1, 53, '{"position":53,"at":1798276671635,"kind":"model_call","durationMs":1,"usage":{"inputTokens":null,"outputTokens":null},"estimatedTokens":294,"finish":"stop"}', NULL);
INSERT INTO capstan_entries VALUES (1, 54, '{"position":54,"at":1798276671635,"kind":"message","message":{"role":"assistant","content":[{"type":"text","text":"Noted."}],"model":"demo:scripted"}}', NULL);
INSERT INTO capstan_entries VALUES (1, 55, '{"position":55,"at":1798276671642,"kind":"turn_ended","turn":"IiohYaZCbuLk","status":"done"}', NULL);
INSERT INTO capstan_entries VALUES (1, 56, '{"position":56,"at":1798276671646,"kind":"turn_started","turn":"kOFiTCeXXo52","agent":"test","identity":"94c8ddaafeff58ba","guards":{"tool":["desk/ask"]}}', NULL);
INSERT INTO capstan_entries VALUES (1, 57, '{"position":57,"at":1798276671646,"kind":"message","message":{"role":"user","content":"pay"}}', NULL);
INSERT INTO capstan_entries VALUES (1, 58, '{"position":58,"at":1798276671648,"kind":"model_call","durationMs":0,"usage":{"inputTokens":null,"outputTokens":null},"estimatedTokens":305,"finish":"tool_calls"}', NULL);
INSERT INTO capstan_entries VALUES (1, 59, '{"position":59,"at":1798276671648,"kind":"message","message":{"role":"assistant","content":[{"type":"tool_call","id":"bCtgNqugS","name":"pay","arguments":"{}","providerId":"demo_0"}],"model":"demo:scripted"}}', NULL);
INSERT INTO capstan_entries VALUES (1, 60, '{"position":60,"at":1798276671650,"kind":"approval_requested","id":"bCtgNqugS","callId":"bCtgNqugS","name":"pay","arguments":{},"reason":"Money","guards":["desk/ask"]}', NULL);
INSERT INTO capstan_entries VALUES (1, 61, '{"position":61,"at":1798276671652,"kind":"state","values":{"turns":6}}', NULL);
INSERT INTO capstan_entries VALUES (1, 62, '{"position":62,"at":1798276671654,"kind":"turn_ended","turn":"kOFiTCeXXo52","status":"waiting","elapsedMs":9,"output":"pay: Money"}', NULL);
INSERT INTO capstan_entries VALUES (1, 63, '{"position":63,"at":1798276671682,"kind":"dropped","key":"approval:bCtgNqugS","reason":"The call was no longer waiting."}', '8b9cfedc-aef6-4e1c-b7fa-51bdb933a07b');
INSERT INTO capstan_entries VALUES (1, 64, '{"position":64,"at":1798276671682,"kind":"message","message":{"role":"tool","callId":"bCtgNqugS","name":"pay","status":"cancelled","content":"The call was waiting for a person''s approval, and the conversation went on without it. The tool did not run."}}', NULL);
INSERT INTO capstan_entries VALUES (1, 65, '{"position":65,"at":1798276671685,"kind":"turn_started","turn":"5sKN6bBA8jtd","agent":"test","identity":"94c8ddaafeff58ba","guards":{"tool":["desk/ask"]},"key":"bKwKYGF9p1y6E96C","digest":"22af3e83"}', 'ea7b2f0f-f547-4d70-aa18-6c6c898c2d19');
INSERT INTO capstan_entries VALUES (1, 66, '{"position":66,"at":1798276671685,"kind":"message","message":{"role":"user","content":"Never mind."}}', NULL);
INSERT INTO capstan_entries VALUES (1, 67, '{"position":67,"at":1798276671690,"kind":"model_call","durationMs":1,"usage":{"inputTokens":null,"outputTokens":null},"estimatedTokens":349,"finish":"stop"}', NULL);
INSERT INTO capstan_entries VALUES (1, 68, '{"position":68,"at":1798276671690,"kind":"message","message":{"role":"assistant","content":[{"type":"text","text":"Noted."}],"model":"demo:scripted"}}', NULL);
INSERT INTO capstan_entries VALUES (1, 69, '{"position":69,"at":1798276671694,"kind":"state","values":{"turns":7}}', NULL);
INSERT INTO capstan_entries VALUES (1, 70, '{"position":70,"at":1798276671694,"kind":"turn_ended","turn":"5sKN6bBA8jtd","status":"done"}', NULL);
INSERT INTO capstan_entries VALUES (1, 71, '{"position":71,"at":1798276671700,"kind":"handled","key":"message:bKwKYGF9p1y6E96C","status":"done"}', 'cf7bedbc-0993-4201-9367-a516ba0280f4');
INSERT INTO capstan_entries VALUES (1, 72, '{"position":72,"at":1798276671708,"kind":"anchor","name":"phase","summary":"One payment is made.","state":{"order":7}}', NULL);
INSERT INTO capstan_entries VALUES (1, 73, '{"position":73,"at":1798276671708,"kind":"state","values":{"turns":7}}', NULL);
INSERT INTO capstan_entries VALUES (1, 74, '{"position":74,"at":1798276671708,"kind":"residents","contents":[{"kind":"hours","content":"Open from nine to five."}]}', NULL);
INSERT INTO capstan_entries VALUES (1, 75, '{"position":75,"at":1798276671735,"kind":"turn_started","turn":"cXin1d66q0Q1","agent":"test","identity":"94c8ddaafeff58ba","guards":{"tool":["desk/ask"]}}', NULL);
INSERT INTO capstan_entries VALUES (1, 76, '{"position":76,"at":1798276671735,"kind":"setup","model":"demo:scripted","system":"","tools":[{"name":"inner","parameters":{"type":"object","properties":{},"additionalProperties":false}},{"name":"outer","parameters":{"type":"object","properties":{},"additionalProperties":false}},{"name":"pay","parameters":{"type":"object","properties":{},"additionalProperties":false}},{"name":"stop","parameters":{"type":"object","properties":{},"additionalProperties":false}},{"name":"clerk","description":"Gives a task to the agent \"clerk\", and waits for its answer.","parameters":{"type":"object","properties":{"task":{"type":"string","minLength":1,"description":"Everything that it needs to know: it sees nothing of this conversation."}},"required":["task"],"additionalProperties":true}}]}', NULL);
INSERT INTO capstan_entries VALUES (1, 77, '{"position":77,"at":1798276671735,"kind":"message","message":{"role":"user","content":"From the fork."}}', NULL);
INSERT INTO capstan_entries VALUES (1, 78, '{"position":78,"at":1798276671739,"kind":"model_call","durationMs":4,"usage":{"inputTokens":null,"outputTokens":null},"estimatedTokens":227,"finish":"stop"}', NULL);
INSERT INTO capstan_entries VALUES (1, 79, '{"position":79,"at":1798276671739,"kind":"message","message":{"role":"assistant","content":[{"type":"text","text":"Noted."}],"model":"demo:scripted"}}', NULL);
INSERT INTO capstan_entries VALUES (1, 80, '{"position":80,"at":1798276671742,"kind":"state","values":{"turns":8}}', NULL);
INSERT INTO capstan_entries VALUES (1, 81, '{"position":81,"at":1798276671742,"kind":"turn_ended","turn":"cXin1d66q0Q1","status":"done"}', NULL);
INSERT INTO capstan_entries VALUES (1, 82, '{"position":82,"at":1798276671773,"kind":"event","name":"tape.merged","data":{"fork":"2c25f130-b0ac-4915-af3a-da49dc9e7038","session":"fork","from":76,"to":83}}', NULL);
INSERT INTO capstan_entries VALUES (1, 83, '{"position":83,"at":1798276671778,"kind":"turn_started","turn":"ZRoxs7NgKKJs","agent":"test","identity":"94c8ddaafeff58ba","guards":{"tool":["desk/ask"]}}', NULL);
INSERT INTO capstan_entries VALUES (1, 84, '{"position":84,"at":1798276671778,"kind":"message","message":{"role":"user","content":"A mistake."}}', NULL);
INSERT INTO capstan_entries VALUES (1, 85, '{"position":85,"at":1798276671779,"kind":"model_call","durationMs":1,"usage":{"inputTokens":null,"outputTokens":null},"estimatedTokens":240,"finish":"stop"}', NULL);
INSERT INTO capstan_entries VALUES (1, 86, '{"position":86,"at":1798276671779,"kind":"message","message":{"role":"assistant","content":[{"type":"text","text":"Noted."}],"model":"demo:scripted"}}', NULL);
INSERT INTO capstan_entries VALUES (1, 87, '{"position":87,"at":1798276671781,"kind":"state","values":{"turns":9}}', NULL);
INSERT INTO capstan_entries VALUES (1, 88, '{"position":88,"at":1798276671781,"kind":"turn_ended","turn":"ZRoxs7NgKKJs","status":"done"}', NULL);
INSERT INTO capstan_entries VALUES (1, 89, '{"position":89,"at":1798276671787,"kind":"hidden","target":84}', NULL);
INSERT INTO capstan_entries VALUES (1, 90, '{"position":90,"at":1798276671802,"kind":"turn_started","turn":"ieR5OUzL9XxS","agent":"test","identity":"94c8ddaafeff58ba","guards":{"tool":["desk/ask"]}}', NULL);
INSERT INTO capstan_entries VALUES (1, 91, '{"position":91,"at":1798276671802,"kind":"message","message":{"role":"user","content":"pay"}}', NULL);
INSERT INTO capstan_entries VALUES (1, 92, '{"position":92,"at":1798276671806,"kind":"model_call","durationMs":3,"usage":{"inputTokens":null,"outputTokens":null},"estimatedTokens":244,"finish":"tool_calls"}', NULL);
INSERT INTO capstan_entries VALUES (1, 93, '{"position":93,"at":1798276671806,"kind":"message","message":{"role":"assistant","content":[{"type":"tool_call","id":"jH46Kbe1Q","name":"pay","arguments":"{}","providerId":"demo_0"}],"model":"demo:scripted"}}', NULL);
INSERT INTO capstan_entries VALUES (1, 94, '{"position":94,"at":1798276671807,"kind":"approval_requested","id":"jH46Kbe1Q","callId":"jH46Kbe1Q","name":"pay","arguments":{},"reason":"Money","guards":["desk/ask"]}', NULL);
INSERT INTO capstan_entries VALUES (1, 95, '{"position":95,"at":1798276671808,"kind":"state","values":{"turns":10}}', NULL);
INSERT INTO capstan_entries VALUES (1, 96, '{"position":96,"at":1798276671809,"kind":"turn_ended","turn":"ieR5OUzL9XxS","status":"waiting","elapsedMs":7,"output":"pay: Money"}', NULL);
INSERT INTO capstan_entries VALUES (3, 0, '{"position":0,"at":1798276671196,"kind":"sidecar","id":"0-3ee6fe02ec8a","before":6,"data":"Noted."}', 'a7df1e6f-706c-4fd8-850f-58d9ba92bf47');
INSERT INTO capstan_entries VALUES (3, 1, '{"position":1,"at":1798276671238,"kind":"sidecar","id":"1-167ddc646dd3","before":18,"data":"Noted."}', NULL);
INSERT INTO capstan_entries VALUES (3, 2, '{"position":2,"at":1798276671431,"kind":"sidecar","id":"2-1218f68fac37","before":28,"data":"Stopped."}', NULL);
INSERT INTO capstan_entries VALUES (3, 3, '{"position":3,"at":1798276671595,"kind":"sidecar","id":"3-25060b81d098","before":40,"data":"Noted."}', NULL);
INSERT INTO capstan_entries VALUES (3, 4, '{"position":4,"at":1798276671605,"kind":"sidecar","id":"4-0cb2cbeaea5a","before":47,"data":"pay: Money"}', NULL);
INSERT INTO capstan_entries VALUES (3, 5, '{"position":5,"at":1798276671641,"kind":"sidecar","id":"5-cd42ebe9fb5b","before":55,"data":"Noted."}', NULL);
INSERT INTO capstan_entries VALUES (3, 6, '{"position":6,"at":1798276671652,"kind":"sidecar","id":"6-d8c1943f5b12","before":61,"data":"pay: Money"}', NULL);
INSERT INTO capstan_entries VALUES (3, 7, '{"position":7,"at":1798276671693,"kind":"sidecar","id":"7-c33e3181d5b6","before":69,"data":"Noted."}', NULL);
INSERT INTO capstan_entries VALUES (3, 8, '{"position":8,"at":1798276671742,"kind":"sidecar","id":"8-8e56cad4483f","before":80,"data":"Noted."}', NULL);
INSERT INTO capstan_entries VALUES (3, 9, '{"position":9,"at":1798276671779,"kind":"sidecar","id":"9-1902092661c7","before":87,"data":"Noted."}', NULL);
INSERT INTO capstan_entries VALUES (3, 10, '{"position":10,"at":1798276671808,"kind":"sidecar","id":"10-b8b370e5bca3","before":95,"data":"pay: Money"}', NULL);
INSERT INTO capstan_format VALUES (1);
INSERT INTO capstan_inbox OVERRIDING SYSTEM VALUE VALUES (1, 1, '"turn:first"', '\x23aa1ba4032e5af3d6d44b65c5de9179d145be35102f7edb4c9a32f5db14d1c0', NULL, 0, 'be40ad72-d008-402b-9695-3d4d09636c5f');
INSERT INTO capstan_inbox OVERRIDING SYSTEM VALUE VALUES (2, 1, '"approval:bCtgNqugS"', '\x24203359221a1f16cd4be16bced4a21de86daf542622c5f60eb8355db4597230', NULL, 63, '63a461e0-2f73-44aa-a654-c2b832452aaf');
INSERT INTO capstan_inbox OVERRIDING SYSTEM VALUE VALUES (3, 1, '"turn:bKwKYGF9p1y6E96C"', '\x4791c7afe4b9c900b37f78a5a35d5ca3b373aa0fd3c0013c90e321aa810a2017', NULL, 65, '35b02b5b-dcbe-4538-8e61-c108d1076a08');
INSERT INTO capstan_inbox OVERRIDING SYSTEM VALUE VALUES (4, 1, '"message:bKwKYGF9p1y6E96C"', '\x673c5d63bef32f9b107d3df126e2380c171e5af332189aa4e2224e997bc090bb', NULL, 71, 'cc40dca6-9ef7-49e5-bae4-5a16e8180539');
INSERT INTO capstan_inbox OVERRIDING SYSTEM VALUE VALUES (5, 1, '"approval:jH46Kbe1Q"', '\x74ada46164c75e0203b0c8b7ca023149cb1227b1d870c219fcd76d7941b2e90a', '{"approved":true}', NULL, 'd653650d-0aa1-4454-a8c3-7b405ec99afe');
INSERT INTO capstan_tapes OVERRIDING SYSTEM VALUE VALUES (1, '"default"', '"s"', '\x1080a60800d9e5bddc69f51489c636a776bacaadb5368f46db4aa0947c67e3ba', '\x0f4657778ae14ff7aeeb2c2190ede79099aa9c4e8a9e54829462f0e92af659e5', 97, 72, 1798276671809, 1, 1, NULL, 0);
INSERT INTO capstan_tapes OVERRIDING SYSTEM VALUE VALUES (3, '"default\u0000sidecars\u0000s"', '"notes"', '\x545037dc71b6a70ec29f009c44183c44be6c82acc36e356d171f62a79b349d24', '\xf58ccf08e74ff87e0a1e16cbdd9177f95d4a5e09082d3926d5b51913dbe10481', 11, 0, 1798276671808, 1, 3, NULL, 0);
INSERT INTO capstan_tapes OVERRIDING SYSTEM VALUE VALUES (2, '"default\u0000partial"', '"s"', '\x790cd1b4bf6cb62370ca7a8990dc81764a553911c616467f8c8fa41539463492', '\x0f4657778ae14ff7aeeb2c2190ede79099aa9c4e8a9e54829462f0e92af659e5', 0, 0, 0, 2, 4, 'dc517237-f140-4676-b112-69cc8c979ecc', 0);
PERFORM pg_catalog.setval('capstan_claims_ticket_seq', 4, true);
PERFORM pg_catalog.setval('capstan_inbox_id_seq', 5, true);
PERFORM pg_catalog.setval('capstan_tapes_id_seq', 3, true);
ALTER TABLE ONLY capstan_claims
    ADD CONSTRAINT capstan_claims_pkey PRIMARY KEY (holder, serial);
ALTER TABLE ONLY capstan_entries
    ADD CONSTRAINT capstan_entries_pkey PRIMARY KEY (tape, "position");
ALTER TABLE ONLY capstan_inbox
    ADD CONSTRAINT capstan_inbox_pkey PRIMARY KEY (tape, key_digest);
ALTER TABLE ONLY capstan_tapes
    ADD CONSTRAINT capstan_tapes_namespace_digest_session_digest_key UNIQUE (namespace_digest, session_digest);
ALTER TABLE ONLY capstan_tapes
    ADD CONSTRAINT capstan_tapes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY capstan_words
    ADD CONSTRAINT capstan_words_pkey PRIMARY KEY (tape, "position");
CREATE INDEX capstan_by_word ON capstan_words USING gin (words);
CREATE INDEX capstan_lines ON capstan_claims USING btree (tape);
CREATE INDEX capstan_queued ON capstan_inbox USING btree (tape) WHERE (consumed IS NULL);
END $dump$
