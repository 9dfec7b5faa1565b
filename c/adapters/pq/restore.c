/* Puts a session back as connecting left it. restore_sql.h says how. */
#include <libpq-events.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pq.h"
#include "restore_sql.h"

#define ROLLBACK "ROLLBACK; "

/* What the connection carries as its instance data. */
typedef struct restorer {
    bool used;  /* a query has ended since the session was last restored */
    char sql[]; /* ROLLBACK, and then the script */
} restorer;

static int on_event(PGEventId event, void *details, void *unused)
{
    (void)unused;
    if (event == PGEVT_RESULTCREATE) {
        restorer *self = PQinstanceData(((PGEventResultCreate *)details)->conn, on_event);
        self->used = true;
    } else if (event == PGEVT_CONNDESTROY) {
        free(PQinstanceData(((PGEventConnDestroy *)details)->conn, on_event));
    }
    return true;
}

/* NULL if memory runs out. */
static char *describing_query(const PGconn *connection, const char *connect_sql)
{
    static const char digits[] = "0123456789abcdef";
    size_t length = connect_sql ? strlen(connect_sql) : 0;
    size_t size = (2 * length) + sizeof ANP_DESCRIBE_SESSION_START "-2147483648" +
                  sizeof anp_describe_session;
    char *hex = calloc(length + 1, 2);
    char *query = hex ? malloc(size) : NULL;
    if (query) {
        for (size_t i = 0; i < length; i++) {
            hex[2 * i] = digits[(unsigned char)connect_sql[i] / 16];
            hex[(2 * i) + 1] = digits[(unsigned char)connect_sql[i] % 16];
        }
        snprintf(query, size, ANP_DESCRIBE_SESSION_START "%s", PQbackendPID(connection), hex,
                 anp_describe_session);
    }
    free(hex);
    return query;
}

static bool attach(PGconn *connection, const char *script, anypool_error *error)
{
    size_t size = sizeof ROLLBACK + strlen(script);
    restorer *self = malloc(sizeof *self + size);
    if (!self || !PQregisterEventProc(connection, on_event, "anypool", NULL)) {
        free(self);
        anp_lack_memory(error);
        return false;
    }
    self->used = false;
    snprintf(self->sql, size, ROLLBACK "%s", script);
    return PQsetInstanceData(connection, on_event, self);
}

/* The script is tried now, so that a failure in a release can only mean a spoiled session. */
static bool attach_if_it_works(PGconn *connection, const char *script, int64_t deadline,
                               anypool_error *error)
{
    if (script && strcmp(script, ANP_UNKNOWN_SETTING) == 0) {
        anp_say(error, "%s", anp_unknown_setting_advice);
        return false;
    }
    if (!script ||
        strncmp(script, ANP_RESTORE_SCRIPT_START, strlen(ANP_RESTORE_SCRIPT_START)) != 0) {
        return true;
    }
    anp_pq_answer tried = {0};
    bool answered =
        anp_pq_try(connection, script, "restoring the session", deadline, &tried, error);
    free(tried.value);
    return answered && (tried.refused || attach(connection, script, error));
}

bool anp_pq_record_session(const anp_pq *pq, PGconn *connection, int64_t deadline,
                           anypool_error *error)
{
    char *query = describing_query(connection, pq->connect_sql);
    if (!query) {
        anp_lack_memory(error);
        return false;
    }
    anp_pq_answer described = {0};
    bool works =
        anp_pq_try(connection, query, "describing the session", deadline, &described, error) &&
        attach_if_it_works(connection, described.value, deadline, error);
    free(described.value);
    free(query);
    return works;
}

bool anp_pq_session_may_differ(const PGconn *connection)
{
    const restorer *self = PQinstanceData(connection, on_event);
    return self && self->used;
}

bool anp_pq_restore_session(PGconn *connection, int64_t deadline, anypool_error *error)
{
    restorer *self = PQinstanceData(connection, on_event);
    size_t skipped = PQtransactionStatus(connection) == PQTRANS_IDLE ? strlen(ROLLBACK) : 0;
    bool restored =
        anp_pq_run(connection, self->sql + skipped, "restoring the session", deadline, error);
    anp_pq_note_session_clean(connection);
    return restored;
}

void anp_pq_note_session_clean(PGconn *connection)
{
    restorer *self = PQinstanceData(connection, on_event);
    if (self) {
        self->used = false;
    }
}
