/* The query that describes a new PostgreSQL session. Its one value is a script that puts the
 * session back in that state. This header needs no libpq, since anypool.dbapi uses it too.
 *
 * The script resets everything, and then sets again what connecting had set:
 *
 * - The server does not list a custom setting such as app.tenant. So the query tries each dotted
 *   name in the SQL that connecting ran, and in the functions that this SQL may have called. If the
 *   SQL computes a name, and no setting is found, the value is ANP_UNKNOWN_SETTING and no script.
 * - The role comes last, since it may not be allowed to make the other settings.
 * - An advisory lock is held for the transaction meanwhile, so that no other session gets it.
 * - Temporary objects cannot be made again, so if there are any, only the newer ones are dropped.
 * - Values are in ASCII, since a borrower may have changed client_encoding.
 *
 * A pooler such as PgBouncer gives the client a pid of its own, and may run the query on a backend
 * that has another client's state. So unless the connection is direct, the script keeps only what
 * the SQL mentions, and the settings that such a pooler tracks for each client. */
#ifndef ANP_RESTORE_SQL_H
#define ANP_RESTORE_SQL_H

/* The query's start, which takes the client's backend pid and the SQL in hexadecimal. */
#define ANP_DESCRIBE_SESSION_START "WITH given (pid, hex) AS (VALUES (%d, '%s'))"
/* A server that only speaks the protocol may answer with anything. */
#define ANP_RESTORE_SCRIPT_START "RESET ALL;"
#define ANP_UNKNOWN_SETTING "unknown setting"

static const char anp_unknown_setting_advice[] =
    "connecting calls set_config with a computed name, so a release could not put that setting "
    "back: write the name in the SQL, if only in a comment, or turn reset_session off";

/* 16384 is the first OID of a user's object, and 2615 is that of pg_namespace. It reads only the
 * first 100,000 bytes of the SQL, since a search of megabytes would take seconds. */
static const char anp_describe_session[] =
    ", ran AS ( "
    "  SELECT pid, lower(encode(decode(left(hex, 200000), 'hex'), 'escape')) AS sql "
    "  FROM given "
    "), functions AS ( "
    "  SELECT strpos(sql, lower(proname)) > 0 AS named, "
    "    lower(CASE prosrc WHEN '' THEN pg_get_functiondef(oid) ELSE prosrc END) AS body "
    "  FROM pg_catalog.pg_proc, ran WHERE sql <> '' AND oid >= 16384 "
    "), seen AS ( "
    "  SELECT pid = pg_backend_pid() AS direct, "
    "    concat(sql, (SELECT string_agg(' ' || body, '') FROM functions WHERE named)) AS sql, "
    "    (SELECT string_agg(' ' || body, '') FROM functions "
    "     WHERE body ~ 'set_config|set +(session +)?[^ ]+[.]' "
    "       AND EXISTS (SELECT FROM functions WHERE named)) AS setters "
    "  FROM ran "
    "), settings (step, name) AS ( "
    "  SELECT 1, name FROM pg_catalog.pg_settings, seen "
    "  WHERE source = 'session' AND name !~ '^transaction_' AND (direct "
    "    OR strpos(replace(sql, 'set schema', 'search_path'), lower(name)) > 0 "
    "    OR name ~ '^(application_name|client_encoding|.*Style|TimeZone|standard_conforming_.*)$') "
    "  UNION SELECT 1, name[1] "
    "  FROM seen, regexp_matches( "
    "    replace(concat(sql, CASE WHEN direct THEN setters END), chr(34), ''), "
    "    '[a-z_][a-z0-9_$]*(?:[.][a-z0-9_$]+)+', 'g') AS name "
    "  WHERE current_setting(name[1], true) <> '' "
    "  UNION SELECT 2, 'session_authorization' FROM seen WHERE sql ~ 'authorization' "
    "  UNION SELECT 3, 'role' FROM seen "
    "  WHERE sql ~ 'role' OR (direct AND current_setting('role') <> 'none') "
    "), locks AS ( "
    "  SELECT CASE mode WHEN 'ShareLock' THEN '_shared(' ELSE '(' END || CASE objsubid "
    "    WHEN 1 THEN ((classid::int8 << 32) | objid::int8)::text "
    "    ELSE classid::int4 || ', ' || objid::int4 END || ')' AS call "
    "  FROM pg_catalog.pg_locks, seen "
    "  WHERE locktype = 'advisory' AND pid = pg_backend_pid() AND (direct OR sql ~ 'advisory') "
    "), temporary AS ( "
    "  SELECT array_agg(objid) AS kept, array_agg(objid) FILTER (WHERE objid IN ( "
    "    SELECT oid FROM pg_catalog.pg_class WHERE oid = objid AND relkind = 'r') "
    "    AND pg_relation_size(objid) = 0) AS empty "
    "  FROM pg_catalog.pg_depend, seen "
    "  WHERE pg_my_temp_schema() <> 0 AND refclassid = 2615 AND refobjid = pg_my_temp_schema() "
    "    AND (direct OR sql ~ 'temp') "
    ") "
    "SELECT CASE WHEN NOT EXISTS (SELECT FROM settings) AND (SELECT direct AND sql ~ "
    "  'set_config *[(](?![[:space:]]*(''[^'']*''|%[^,]*|[$:][^,]*)(::text)? *,)' FROM seen) "
    "THEN '" ANP_UNKNOWN_SETTING "' ELSE concat_ws('; ', "
    "  'RESET ALL; SET SESSION AUTHORIZATION DEFAULT; RESET ROLE; CLOSE ALL; UNLISTEN *', "
    "  'DISCARD SEQUENCES', "
    "  (SELECT string_agg('LISTEN ' || quote_ident(channel), '; ') "
    "   FROM pg_listening_channels() AS channel, seen WHERE direct OR sql ~ 'listen'), "
    "  (SELECT CASE WHEN kept IS NULL THEN 'DISCARD TEMP' ELSE format($script$DO $$ "
    "    DECLARE command text; kept oid[] := %L; empty oid[] := %L; present oid[] := ARRAY( "
    "      SELECT objid FROM pg_catalog.pg_depend "
    "      WHERE refclassid = 2615 AND refobjid = pg_my_temp_schema()); "
    "    BEGIN "
    "      IF NOT kept <@ present THEN "
    "        RAISE 'a temporary object from connecting was dropped'; "
    "      END IF; "
    "      FOREACH command IN ARRAY ARRAY( "
    "        SELECT 'DROP ' || type || ' IF EXISTS ' || identity || ' CASCADE' "
    "        FROM pg_catalog.pg_depend, pg_identify_object(classid, objid, 0) "
    "        WHERE refclassid = 2615 AND refobjid = pg_my_temp_schema() AND objid <> ALL (kept) "
    "        ORDER BY type <> 'table' "
    "      ) || ARRAY( "
    "        SELECT 'TRUNCATE ' || id::regclass || ' CASCADE' FROM unnest(empty) AS id "
    "        WHERE pg_relation_size(id) > 0 "
    "      ) LOOP EXECUTE command; END LOOP; "
    "    END $$ $script$, kept, empty) END FROM temporary), "
    "  'SELECT ' || concat_ws(', ', "
    "    (SELECT string_agg('pg_advisory_xact_lock' || call, ', ') FROM locks), "
    "    'pg_advisory_unlock_all()', "
    "    (SELECT string_agg('pg_advisory_lock' || call, ', ') FROM locks), "
    "    (SELECT string_agg(format('pg_catalog.set_config(%L, %s, false)', name, CASE "
    "        WHEN value ~ '^[ -~]*$' THEN quote_literal(value) "
    "        ELSE format('convert_from(decode(%L, ''hex''), ''UTF8'')', "
    "          encode(convert_to(value, 'UTF8'), 'hex')) END), ', ' ORDER BY step, name) "
    "     FROM settings, current_setting(name) AS value))) END";

#endif
