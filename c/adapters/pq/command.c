/* Runs SQL with a deadline, which PQexec cannot. */
#include <poll.h>

#include "pq.h"

typedef struct command {
    PGconn *connection;
    const char *what;
    int64_t deadline;
    anypool_error *error;
} command;

static bool fail(const command *self, const char *message)
{
    return anp_pq_fail(self->error, self->what, self->connection, message);
}

static bool fail_as_libpq_says(const command *self)
{
    return fail(self, PQerrorMessage(self->connection));
}

/* Sends and receives until PQgetResult would not block. */
static bool await_result(const command *self)
{
    for (;;) {
        int unsent = PQflush(self->connection);
        if (unsent < 0) {
            return fail_as_libpq_says(self);
        }
        if (!PQisBusy(self->connection)) {
            return true;
        }
        short events = unsent ? POLLIN | POLLOUT : POLLIN;
        if (!anp_pq_wait(PQsocket(self->connection), events, self->deadline)) {
            return fail(self, "the server did not answer within command_timeout");
        }
        if (!PQconsumeInput(self->connection)) {
            return fail_as_libpq_says(self);
        }
    }
}

static bool check_result(const command *self, const PGresult *result)
{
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

bool anp_pq_run(PGconn *connection, const char *sql, const char *what, int64_t deadline,
                anypool_error *error)
{
    const command self = {connection, what, deadline, error};
    if (PQsetnonblocking(connection, 1) != 0 || !PQsendQuery(connection, sql)) {
        return fail_as_libpq_says(&self);
    }
    return read_results(&self) &&
           (PQsetnonblocking(connection, 0) == 0 || fail_as_libpq_says(&self));
}
