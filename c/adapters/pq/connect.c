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

/* The settings from the conninfo, a service file and the environment together, or NULL if memory
 * runs out. Only a PGconn can show them. An invalid sslmode stops that PGconn before it looks up a
 * host or opens a socket, and a dummy password keeps it from reading the password file. */
static PQconninfoOption *effective_settings(const anp_pq *pq)
{
    PGconn *probe = start(pq, "unused", "sslmode", "invalid");
    PQconninfoOption *settings = PQconninfo(probe);
    PQfinish(probe);
    return settings;
}

/* PQconnectdb would print the notices that come during login. PQconnectPoll ignores
 * connect_timeout, and cannot be told to try the next address. So this starts a connection only to
 * set its notice hooks. PQreset keeps the hooks, and then connects just as PQconnectdb would. */
static PGconn *connect_quietly(const anp_pq *pq, const char *password,
                               const PQconninfoOption *settings, anypool_error *error)
{
    bool has_timeout = anp_pq_setting(settings, "connect_timeout")[0];
    PGconn *connection =
        start(pq, password, "connect_timeout", has_timeout ? NULL : DEFAULT_CONNECT_TIMEOUT);
    if (!connection) {
        anp_lack_memory(error);
        return NULL;
    }
    anp_pq_drop_notices(pq, connection);
    if (PQstatus(connection) != CONNECTION_BAD) {
        PQreset(connection);
    }
    if (PQstatus(connection) == CONNECTION_OK) {
        return connection;
    }
    if (pq->conninfo_is_ambiguous || anp_pq_has_ambiguous_setting(settings)) {
        anp_say(error, "connecting failed, and libpq's message is withheld because part of a "
                       "password may have been read as another setting: " ANP_PQ_ESCAPING_ADVICE);
    } else {
        anp_pq_fail_to_connect(error, connection);
    }
    PQfinish(connection);
    return NULL;
}

static PGconn *log_in(const anp_pq *pq, const char *password, anypool_error *error)
{
    anp_pq_activity previous = anp_pq_set_activity(ANP_PQ_CONNECTING);
    PGconn *connection = NULL;
    PQconninfoOption *settings = effective_settings(pq);
    if (!settings) {
        anp_lack_memory(error);
    } else if (anp_pq_check_settings(settings, error)) {
        connection = connect_quietly(pq, password, settings, error);
    }
    PQconninfoFree(settings);
    anp_pq_set_activity(previous);
    return connection;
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
    anp_wipe(password, sizeof password);
    if (!connection) {
        return false;
    }
    /* The pool lends a new connection unchecked, and a login alone proves too little: PgBouncer
     * accepts a login even while it cannot reach the server. */
    int64_t deadline = anp_pq_deadline(pq->options.command_timeout_ms);
    bool works = pq->connect_sql ? anp_pq_run_connect_sql(pq, connection, deadline, error)
                                 : anp_pq_validate(context, connection, error);
    if (works && pq->options.reset_session == ANYPOOL_AUTO) {
        works = anp_pq_record_session(pq, connection, deadline, error);
    }
    if (!works) {
        anp_pq_destroy(context, connection);
        return false;
    }
    *resource = connection;
    return true;
}
