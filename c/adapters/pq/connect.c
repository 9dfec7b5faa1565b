/* Makes a connection. */
#include <string.h>

#include "pq.h"

#define DEFAULT_CONNECT_TIMEOUT "10"

/* Cloud providers' tokens, which serve as passwords, run to several kilobytes. */
enum { PASSWORD_SIZE = 16384 };

/* Later keywords override what "dbname" expands to, unless their value is NULL or empty. */
static PGconn *start(const anp_pq *pq, const char *password, const char *keyword, const char *value)
{
    const char *const keywords[] = {"dbname", "password", "client_encoding", keyword, NULL};
    const char *const values[] = {pq->conninfo, password, pq->client_encoding, value, NULL};
    return PQconnectStartParams(keywords, values, true);
}

/* Only a PGconn shows what the conninfo, a service file and the environment come to together. An
 * invalid sslmode stops this one before it opens a socket, and a password spares it the file. */
static bool has_connect_timeout(const anp_pq *pq)
{
    PGconn *probe = start(pq, "unused", "sslmode", "invalid");
    PQconninfoOption *options = PQconninfo(probe);
    bool found = false;
    for (const PQconninfoOption *option = options; option && option->keyword; option++) {
        if (strcmp(option->keyword, "connect_timeout") == 0) {
            found = option->val && option->val[0];
        }
    }
    PQconninfoFree(options);
    PQfinish(probe);
    return found;
}

/* PQconnectdb would print the notices that come during login. PQconnectPoll ignores
 * connect_timeout, and cannot be told to try the next address. So a connection is begun only to set
 * its notice hooks, and PQreset, which keeps them, makes it again as PQconnectdb would. */
static PGconn *log_in(const anp_pq *pq, const char *password, anypool_error *error)
{
    const char *timeout = has_connect_timeout(pq) ? NULL : DEFAULT_CONNECT_TIMEOUT;
    PGconn *connection = start(pq, password, "connect_timeout", timeout);
    if (!connection) {
        anp_say(error, "connecting failed: out of memory");
        return NULL;
    }
    anp_pq_drop_notices(pq, connection);
    if (PQstatus(connection) != CONNECTION_BAD) {
        PQreset(connection);
    }
    if (PQstatus(connection) == CONNECTION_OK) {
        return connection;
    }
    if (pq->password_may_stray) {
        anp_say(error, "connecting failed, and libpq's message is withheld because part of a "
                       "password may have been read as another setting: " ANP_PQ_ESCAPING_ADVICE);
    } else {
        anp_pq_fail(error, "connecting", connection, PQerrorMessage(connection));
    }
    PQfinish(connection);
    return NULL;
}

static bool fetch_password(const anp_pq *pq, char *password, anypool_error *error)
{
    anypool_error cause = {0};
    if (!pq->options.get_password(pq->options.get_password_context, password, PASSWORD_SIZE,
                                  &cause)) {
        cause.message[sizeof cause.message - 1] = '\0';
        anp_say(error, "get_password failed: ");
        anp_add_cause(error, &cause);
        return false;
    }
    if (!memchr(password, '\0', PASSWORD_SIZE)) {
        anp_say(error, "get_password must write a string of under %d bytes", PASSWORD_SIZE);
        return false;
    }
    return true;
}

bool anp_pq_create(void *context, void **resource, anypool_error *error)
{
    const anp_pq *pq = context;
    char password[PASSWORD_SIZE] = "";
    PGconn *connection = NULL;
    if (!pq->options.get_password || fetch_password(pq, password, error)) {
        connection = log_in(pq, password, error);
    }
    explicit_bzero(password, sizeof password);
    if (!connection) {
        return false;
    }
    /* The pool lends a new connection unchecked, and a login alone proves too little: PgBouncer
     * grants one even while it cannot reach the server. */
    int64_t deadline = anp_pq_deadline(pq->options.command_timeout_ms);
    bool works = pq->connect_sql ? anp_pq_run_connect_sql(pq, connection, deadline, error)
                                 : anp_pq_validate(context, connection, error);
    if (!works) {
        anp_pq_destroy(context, connection);
        return false;
    }
    *resource = connection;
    return true;
}
