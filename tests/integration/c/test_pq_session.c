/* Validate, reset and destroy: what they cost, and what they leave for the next borrower. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "pq_kit.h"

typedef struct session {
    anypool_factory factory;
    PGconn *connection;
    anypool_error error;
    int round_trips; /* of the last callback */
} session;

static session begin_with(anypool_pq_options options)
{
    signal(SIGPIPE, SIG_DFL); /* so that a SIGPIPE fails the test, even if it was ignored */
    session self = {.factory = make_factory(postgres_address(), &options)};
    self.connection = create(&self.factory);
    return self;
}

static session begin(void)
{
    anypool_pq_options options = ANYPOOL_PQ_OPTIONS_INIT;
    options.command_timeout_ms = SHORT_TIMEOUT_MS;
    return begin_with(options);
}

static session begin_without_restoring(void)
{
    anypool_pq_options options = ANYPOOL_PQ_OPTIONS_INIT;
    options.reset_session = false;
    return begin_with(options);
}

static void end(session *self)
{
    destroy_and_dispose(&self->factory, self->connection);
}

/* Counts round trips as the messages that libpq traces from the front end. */
static bool call(session *self, bool (*callback)(void *, void *, anypool_error *))
{
    FILE *trace = tmpfile();
    CHECK(trace);
    PQtrace(self->connection, trace);
    PQsetTraceFlags(self->connection, PQTRACE_SUPPRESS_TIMESTAMPS);
    bool succeeded = callback(self->factory.context, self->connection, &self->error);
    PQuntrace(self->connection);
    CHECK_EQUAL(fseek(trace, 0, SEEK_SET), 0);
    self->round_trips = 0;
    for (char line[1024]; fgets(line, sizeof line, trace);) {
        self->round_trips += strncmp(line, "F\t", 2) == 0;
    }
    fclose(trace);
    return succeeded;
}

static bool validate(session *self)
{
    return call(self, self->factory.validate);
}

static bool reset(session *self)
{
    return call(self, self->factory.reset);
}

static void freeze(const session *self)
{
    order("postgres freeze_backend %d", PQbackendPID(self->connection));
}

TEST(validate_takes_one_round_trip)
{
    session self = begin();
    CHECK(validate(&self));
    CHECK_EQUAL(self.round_trips, 1);
    CHECK(!PQisnonblocking(self.connection));
    end(&self);
}

TEST(validate_notices_a_closed_connection_with_no_round_trip)
{
    session self = begin();
    terminate_sessions();
    CHECK(!validate(&self));
    CHECK_EQUAL(self.round_trips, 0);
    CHECK_CONTAINS(self.error.message, "server closed the connection");
    end(&self);
}

TEST(validate_drops_the_notifications_that_came_while_idle)
{
    session self = begin();
    query(self.connection, "LISTEN news");
    query_as_admin("SELECT pg_notify('news', n::text) FROM generate_series(1, 1000) n");
    CHECK_EQUAL(poll(&(struct pollfd){PQsocket(self.connection), POLLIN, 0}, 1, PATIENCE), 1);
    CHECK(validate(&self));
    CHECK(!PQnotifies(self.connection));
    end(&self);
}

TEST(validate_gives_up_on_a_silent_peer)
{
    session self = begin();
    freeze(&self);
    CHECK(!validate(&self));
    CHECK_CONTAINS(self.error.message, "the check failed: the server did not answer");
    end(&self);
    order("postgres thaw");
}

TEST(reset_takes_no_round_trip_unless_the_borrower_ran_a_query)
{
    session self = begin();
    CHECK(reset(&self));
    CHECK_EQUAL(self.round_trips, 0);
    CHECK(validate(&self));
    CHECK(reset(&self));
    CHECK_EQUAL(self.round_trips, 0);
    query(self.connection, "SELECT 1");
    CHECK(reset(&self));
    CHECK_EQUAL(self.round_trips, 1);
    CHECK(reset(&self));
    CHECK_EQUAL(self.round_trips, 0);
    end(&self);
}

TEST(reset_rolls_back_and_restores_the_session_in_one_round_trip)
{
    static const char *const endings[] = {"SELECT 1", "BEGIN", "BEGIN; SELECT 1 / 0"};
    anypool_pq_options options = ANYPOOL_PQ_OPTIONS_INIT;
    options.connect_sql = "SET application_name = 'shop'; SET app.region = 'north'";
    session self = begin_with(options);
    query(self.connection, "PREPARE kept AS SELECT 'still there'");
    for (size_t i = 0; i < LENGTH(endings); i++) {
        query(self.connection, "SET application_name = 'other'; SET app.region = 'south'; "
                               "SET app.tenant = 'acme'; CREATE TEMPORARY TABLE notes ()");
        PQclear(PQexec(self.connection, endings[i]));
        CHECK(reset(&self));
        CHECK_EQUAL(self.round_trips, 1);
        CHECK_EQUAL(PQtransactionStatus(self.connection), PQTRANS_IDLE);
        CHECK_TEXT(query(self.connection, "SHOW application_name").chars, "shop");
        CHECK_TEXT(query(self.connection, "SHOW app.region").chars, "north");
        CHECK_TEXT(query(self.connection, "SHOW app.tenant").chars, "");
        CHECK_TEXT(query(self.connection, "SELECT to_regclass('notes')").chars, "");
        CHECK_TEXT(query(self.connection, "EXECUTE kept").chars, "still there");
    }
    end(&self);
}

TEST(with_reset_session_off_a_connection_outside_a_transaction_takes_no_round_trip)
{
    session self = begin_without_restoring();
    query(self.connection, "SET application_name = 'kept'");
    PQclear(PQexec(self.connection, "SELECT 1 / 0"));
    CHECK(reset(&self));
    CHECK_EQUAL(self.round_trips, 0);
    CHECK_TEXT(query(self.connection, "SHOW application_name").chars, "kept");
    end(&self);
}

TEST(with_reset_session_off_reset_rolls_back_an_open_or_failed_transaction_in_one_round_trip)
{
    static const char *const endings[] = {"SELECT 1", "SELECT 1 / 0"};
    session self = begin_without_restoring();
    query(self.connection, "CREATE TEMPORARY TABLE orders (id integer)");
    for (size_t i = 0; i < 2; i++) {
        query(self.connection, "BEGIN; INSERT INTO orders VALUES (1)");
        PQclear(PQexec(self.connection, endings[i]));
        CHECK(reset(&self));
        CHECK_EQUAL(self.round_trips, 1);
        CHECK_EQUAL(PQtransactionStatus(self.connection), PQTRANS_IDLE);
        CHECK_TEXT(query(self.connection, "SELECT count(*) FROM orders").chars, "0");
    }
    end(&self);
}

TEST(reset_gives_up_on_a_silent_peer)
{
    session self = begin();
    query(self.connection, "BEGIN");
    freeze(&self);
    CHECK(!reset(&self));
    CHECK_CONTAINS(self.error.message, "restoring the session failed: the server did not answer");
    end(&self);
    order("postgres thaw");
}

TEST(writing_to_a_closed_connection_raises_no_sigpipe)
{
    session self = begin();
    query(self.connection, "BEGIN");
    terminate_sessions();
    CHECK(!reset(&self));
    CHECK_EQUAL(self.round_trips, 1);
    end(&self);
}

TEST(reset_session_discards_state_and_runs_connect_sql_again)
{
    anypool_pq_options options = ANYPOOL_PQ_OPTIONS_INIT;
    options.connect_sql = "SET application_name = 'shop'";
    options.reset_session = true;
    session self = begin_with(options);
    query(self.connection, "SET application_name = 'other'; PREPARE leftover AS SELECT 1");
    CHECK(reset(&self));
    CHECK_EQUAL(self.round_trips, 2);
    CHECK_TEXT(query(self.connection, "SHOW application_name").chars, "shop");
    CHECK_TEXT(query(self.connection, "SELECT count(*) FROM pg_prepared_statements").chars, "0");
    query(self.connection, "BEGIN");
    CHECK(reset(&self));
    CHECK_EQUAL(self.round_trips, 3);
    end(&self);
}

static void count_message(void *count, const char *message)
{
    (void)message;
    ++*(int *)count;
}

static void count_result(void *count, const PGresult *result)
{
    count_message(count, PQresultErrorMessage(result));
}

TEST(reset_undoes_what_a_borrower_did_to_libpq)
{
    static const char cause_notice[] = "DROP TABLE IF EXISTS absent";
    session self = begin();
    int notices = 0;
    PQsetNoticeProcessor(self.connection, count_message, &notices);
    query(self.connection, cause_notice);
    CHECK_EQUAL(notices, 1);
    PQsetNoticeReceiver(self.connection, count_result, &notices);
    query(self.connection, "LISTEN news; NOTIFY news");
    PQsetnonblocking(self.connection, 1);

    CHECK(reset(&self));
    CHECK(!PQisnonblocking(self.connection));
    CHECK(!PQnotifies(self.connection));
    query(self.connection, cause_notice);
    CHECK_EQUAL(notices, 1);
    end(&self);
}

static void leave_result_unread(PGconn *connection)
{
    CHECK(PQsendQuery(connection, "SELECT generate_series(1, 1000000)"));
}

static void leave_query_running(PGconn *connection)
{
    CHECK(PQsendQuery(connection, "DO $$BEGIN RAISE NOTICE 'begun'; PERFORM pg_sleep(600); END$$"));
    CHECK_EQUAL(poll(&(struct pollfd){PQsocket(connection), POLLIN, 0}, 1, -1), 1);
}

static void leave_copy_in(PGconn *connection)
{
    query(connection, "CREATE TEMPORARY TABLE lines (line text); COPY lines FROM STDIN");
    CHECK_EQUAL(PQputCopyData(connection, "one\n", 4), 1);
}

static void leave_copy_out(PGconn *connection)
{
    query(connection, "COPY (SELECT generate_series(1, 1000000)) TO STDOUT");
}

/* libpq then reports no transaction, though the server is in one. */
static void leave_pipeline_unsynced(PGconn *connection)
{
    CHECK(PQenterPipelineMode(connection));
    CHECK(PQsendQueryParams(connection, "SELECT 1", 0, NULL, NULL, NULL, NULL, 0));
    CHECK(PQsendFlushRequest(connection));
    PQclear(PQgetResult(connection));
    CHECK(!PQgetResult(connection));
    CHECK_EQUAL(PQtransactionStatus(connection), PQTRANS_IDLE);
}

TEST(after_an_unfinished_exchange_the_next_borrower_gets_a_new_session)
{
    static void (*const mistakes[])(PGconn *) = {leave_result_unread, leave_query_running,
                                                 leave_copy_in, leave_copy_out,
                                                 leave_pipeline_unsynced};
    anypool_options options = ANYPOOL_OPTIONS_INIT;
    options.max_size = 1;
    anypool *pool = open_pq_pool(postgres_address(), NULL, &options);
    anypool_lease lease;
    CHECK_EQUAL(anypool_acquire(pool, ANYPOOL_DEFAULT, &lease, NULL), ANYPOOL_OK);
    for (size_t i = 0; i < LENGTH(mistakes); i++) {
        text old_session = textf("SELECT count(*) FROM pg_stat_activity WHERE pid = %d",
                                 PQbackendPID(lease.resource));
        mistakes[i](lease.resource);
        CHECK_EQUAL(anypool_release(pool, lease), ANYPOOL_OK);
        CHECK_EQUAL(anypool_acquire(pool, ANYPOOL_DEFAULT, &lease, NULL), ANYPOOL_OK);
        EVENTUALLY(strcmp(query(lease.resource, old_session.chars).chars, "0") == 0);
    }
    anypool_release(pool, lease);
    close_pq_pool(pool);
}

/* PQfinish would wait to send the rest of the data, and PQcancel for the listener. */
TEST(destroy_returns_though_data_is_unsent_and_the_whole_server_is_silent)
{
    static const char block[1024];
    session self = begin();
    leave_copy_in(self.connection);
    freeze(&self);
    order("postgres freeze");
    while (send(PQsocket(self.connection), block, sizeof block, MSG_DONTWAIT) > 0) {
    }
    CHECK(!reset(&self));
    CHECK_CONTAINS(self.error.message, "in the middle of a query or a COPY");
    end(&self);
    order("postgres thaw");
}
