/* What the files of the libpq adapter share. */
#ifndef ANP_PQ_H
#define ANP_PQ_H

#include <anypool_pq.h>

#include "text.h"

/* The factory's context. It never changes once made, so callbacks share it with no lock. */
typedef struct anp_pq {
    char *conninfo;
    char *connect_sql;
    char *client_encoding;
    anypool_pq_options options; /* its strings are the copies above */
    bool password_may_stray;    /* libpq may have read part of it as a host, port or other name */
    PQnoticeReceiver default_notice_receiver;
} anp_pq;

/* cancel.c */

/* Asks the server to stop the running query, and waits until it has heard or 'deadline' passes. */
void anp_pq_cancel(PGconn *connection, int64_t deadline);

/* command.c */

/* Runs 'sql' on an idle connection, dropping any rows. 'what' names it in an error. After a failure
 * the connection is fit only to be destroyed. */
bool anp_pq_run(PGconn *connection, const char *sql, const char *what, int64_t deadline,
                anypool_error *error);

/* connect.c */

bool anp_pq_create(void *context, void **resource, anypool_error *error);

/* disconnect.c */

void anp_pq_destroy(void *context, void *resource);

/* secrecy.c */

#define ANP_PQ_ESCAPING_ADVICE                                                                     \
    "in a URI write '@' as %%40, '/' as %%2F and '%%' as %%25; "                                   \
    "elsewhere put a value in single quotes if it is empty or has spaces"

/* Checks the syntax of pq->conninfo, and sets pq->password_may_stray. */
anypool_status anp_pq_inspect_conninfo(anp_pq *pq, anypool_error *error);

/* Says that 'what' failed, with libpq's 'message' on one line and without the password. Returns
 * false. */
bool anp_pq_fail(anypool_error *error, const char *what, const PGconn *connection,
                 const char *message);

/* session.c */

void anp_pq_drop_notices(const anp_pq *pq, PGconn *connection);
bool anp_pq_run_connect_sql(const anp_pq *pq, PGconn *connection, int64_t deadline,
                            anypool_error *error);
bool anp_pq_validate(void *context, void *resource, anypool_error *error);
bool anp_pq_reset(void *context, void *resource, anypool_error *error);

/* wait.c */

/* Deadlines are milliseconds on the monotonic clock. */
int64_t anp_pq_deadline(int64_t timeout_ms);

/* Waits for any of poll's 'events', or a hang-up. False once 'deadline' has passed, even if the
 * descriptor is ready, so that a peer that never stops talking cannot hold a loop either. */
bool anp_pq_wait(int descriptor, short events, int64_t deadline);

#endif
