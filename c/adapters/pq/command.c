/* Runs SQL with a deadline, which PQexec cannot. */
#include <poll.h>
#include <string.h>

#include "input.h"
#include "pq.h"

/* The longest wait between two reads: see anp_pq_consume_input. */
enum { READ_INTERVAL_MS = 50 };

typedef struct command {
    PGconn *connection;
    const char *what;
    int64_t deadline;
    anypool_error *error;
    anp_pq_answer *answer; /* NULL if any error is a failure */
} command;

static bool fail(const command *self, const char *message)
{
    return anp_pq_fail(self->error, self->what, self->connection, message);
}

static bool fail_with_libpq_error(const command *self)
{
    return fail(self, PQerrorMessage(self->connection));
}

/* Sends and receives until PQgetResult would not block. */
static bool await_result(const command *self)
{
    for (;;) {
        int unsent = PQflush(self->connection);
        if (unsent < 0) {
            return fail_with_libpq_error(self);
        }
        if (!PQisBusy(self->connection)) {
            return true;
        }
        if (anp_now() >= self->deadline) {
            return fail(self, "the server did not answer within command_timeout");
        }
        anp_pq_wait(PQsocket(self->connection), unsent ? POLLIN | POLLOUT : POLLIN,
                    anp_min(anp_pq_deadline(READ_INTERVAL_MS), self->deadline));
        if (!anp_pq_consume_input(self->connection)) {
            return fail_with_libpq_error(self);
        }
    }
}

/* Class 57 is a cancellation or a shutdown, which says nothing of what the server knows. */
static bool is_refusal(const PGresult *result)
{
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    return state && strncmp(state, "57", 2) != 0;
}

static bool keep_value(const command *self, const PGresult *result)
{
    self->answer->value = strdup(PQgetvalue(result, 0, 0));
    return self->answer->value || fail(self, anp_out_of_memory.message);
}

static bool check_result(const command *self, const PGresult *result)
{
    if (self->answer && is_refusal(result)) {
        self->answer->refused = true;
        return true;
    }
    if (self->answer && !self->answer->value && PQntuples(result) > 0 && PQnfields(result) > 0) {
        return keep_value(self, result);
    }
    switch (PQresultStatus(result)) {
    case PGRES_EMPTY_QUERY:
    case PGRES_COMMAND_OK:
    case PGRES_TUPLES_OK:
        return true;
    case PGRES_COPY_IN:
    case PGRES_COPY_OUT:
    case PGRES_COPY_BOTH:
        return fail(self, "it must not COPY from or to the client");
    default: {
        /* The full message would quote the SQL, which may hold secrets of its own. */
        const char *primary = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
        return fail(self, primary ? primary : PQresultErrorMessage(result));
    }
    }
}

static bool read_results(const command *self)
{
    while (await_result(self)) {
        PGresult *result = PQgetResult(self->connection);
        if (!result) {
            return true;
        }
        bool good = check_result(self, result);
        PQclear(result);
        if (!good) {
            return false;
        }
    }
    return false;
}

static bool run(const command *self, const char *sql)
{
    if (PQsetnonblocking(self->connection, 1) != 0 || !PQsendQuery(self->connection, sql)) {
        return fail_with_libpq_error(self);
    }
    return read_results(self) &&
           (PQsetnonblocking(self->connection, 0) == 0 || fail_with_libpq_error(self));
}

bool anp_pq_try(PGconn *connection, const char *sql, const char *what, int64_t deadline,
                anp_pq_answer *answer, anypool_error *error)
{
    anp_pq_activity previous = anp_pq_set_activity(ANP_PQ_EXCHANGING);
    bool succeeded = run(&(command){connection, what, deadline, error, answer}, sql);
    anp_pq_set_activity(previous);
    return succeeded;
}

bool anp_pq_run(PGconn *connection, const char *sql, const char *what, int64_t deadline,
                anypool_error *error)
{
    return anp_pq_try(connection, sql, what, deadline, NULL, error);
}
