/* Checks a connection, and resets it for the next borrower. */
#include "input.h"
#include "pq.h"

static void ignore_notice(void *context, const char *message)
{
    (void)context;
    (void)message;
}

void anp_pq_drop_notices(const anp_pq *pq, PGconn *connection)
{
    /* libpq's own receiver stays, or a borrower's PQsetNoticeProcessor would have no effect. */
    PQsetNoticeReceiver(connection, pq->default_notice_receiver, NULL);
    PQsetNoticeProcessor(connection, ignore_notice, NULL);
}

bool anp_pq_run_connect_sql(const anp_pq *pq, PGconn *connection, int64_t deadline,
                            anypool_error *error)
{
    if (!pq->connect_sql) {
        return true;
    }
    return anp_pq_run(connection, pq->connect_sql, "connect_sql", deadline, error) &&
           (PQtransactionStatus(connection) == PQTRANS_IDLE ||
            anp_pq_fail(error, "connect_sql", connection, "it left a transaction open"));
}

/* Reads all waiting input, because a server that closes a connection sends a message before the end
 * of the stream. */
static bool is_still_open(PGconn *connection, int64_t deadline)
{
    anp_pq_activity previous = anp_pq_set_activity(ANP_PQ_EXCHANGING);
    bool open = true;
    while (open && anp_pq_socket_has_input(connection) && anp_now() < deadline) {
        open = PQconsumeInput(connection);
        anp_pq_drop_notifications(connection);
    }
    anp_pq_set_activity(previous);
    return open;
}

bool anp_pq_validate(void *context, void *resource, anypool_error *error)
{
    const anp_pq *pq = context;
    PGconn *connection = resource;
    int64_t deadline = anp_pq_deadline(pq->options.command_timeout_ms);
    if (!is_still_open(connection, deadline)) {
        return anp_pq_fail(error, "the check", connection, PQerrorMessage(connection));
    }
    bool answered = anp_pq_run(connection, "", "the check", deadline, error);
    anp_pq_drop_notifications(connection);
    anp_pq_note_session_clean(connection);
    return answered;
}

/* Why the connection cannot be reset, or NULL. Finishing a borrower's query could take any time,
 * and reset runs on the borrower's thread. A pipeline is refused even if every result has been
 * read: without a final sync, the server is in a transaction that libpq does not report. */
static const char *why_unusable(const PGconn *connection)
{
    if (PQstatus(connection) != CONNECTION_OK) {
        return "broken";
    }
    if (PQpipelineStatus(connection) != PQ_PIPELINE_OFF) {
        return "in pipeline mode";
    }
    if (PQtransactionStatus(connection) == PQTRANS_ACTIVE) {
        return "in the middle of a query or a COPY";
    }
    return NULL;
}

static bool clean_server_side(const anp_pq *pq, PGconn *connection, anypool_error *error)
{
    bool in_transaction = PQtransactionStatus(connection) != PQTRANS_IDLE;
    bool discards_all = pq->options.reset_session == true;
    bool restores = anp_pq_session_may_differ(connection);
    if (!in_transaction && !discards_all && !restores) {
        return true;
    }
    int64_t deadline = anp_pq_deadline(pq->options.command_timeout_ms);
    if (restores) {
        return anp_pq_restore_session(connection, deadline, error);
    }
    if (in_transaction && !anp_pq_run(connection, "ROLLBACK", "ROLLBACK", deadline, error)) {
        return false;
    }
    /* DISCARD ALL must be the only statement in its query, and it undoes what connect_sql did. */
    return !discards_all ||
           (anp_pq_run(connection, "DISCARD ALL", "DISCARD ALL", deadline, error) &&
            anp_pq_run_connect_sql(pq, connection, deadline, error));
}

bool anp_pq_reset(void *context, void *resource, anypool_error *error)
{
    const anp_pq *pq = context;
    PGconn *connection = resource;
    anp_pq_drop_notices(pq, connection);
    const char *problem = why_unusable(connection);
    if (problem) {
        anp_say(error, "the connection was returned %s", problem);
        return false;
    }
    if (!clean_server_side(pq, connection, error)) {
        return false;
    }
    anp_pq_drop_notifications(connection);
    return PQsetnonblocking(connection, 0) == 0 ||
           anp_pq_fail(error, "leaving non-blocking mode", connection, PQerrorMessage(connection));
}
