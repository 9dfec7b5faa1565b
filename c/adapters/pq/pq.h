/* What the files of the libpq adapter share. */
#ifndef ANP_PQ_H
#define ANP_PQ_H

#include <anypool_pq.h>

#include "posix_calls.h"
#include "text.h"

#define ANP_PQ_BLANKS " \t\r\n\v\f"

/* The factory's context. It never changes once made, so callbacks share it with no lock. */
typedef struct anp_pq {
    char *conninfo;
    char *connect_sql;
    char *client_encoding;
    anypool_pq_options options; /* its strings are the copies above */
    bool conninfo_is_ambiguous; /* part of a password may be in another setting */
    PQnoticeReceiver default_notice_receiver;
} anp_pq;

static inline int64_t anp_pq_deadline(int64_t timeout_ms)
{
    return anp_after(anp_now(), anp_from_ms(timeout_ms));
}

/* cancel.c */

/* Asks the server to stop the running query, and waits until the server has received the request or
 * 'deadline' passes. */
void anp_pq_cancel(PGconn *connection, int64_t deadline);

/* command.c */

/* Runs 'sql' on an idle connection, dropping any rows. 'what' names the SQL in an error. After a
 * failure the connection must be destroyed. */
bool anp_pq_run(PGconn *connection, const char *sql, const char *what, int64_t deadline,
                anypool_error *error);

/* What a server said to SQL that it may not know. */
typedef struct anp_pq_answer {
    bool refused;
    char *value; /* the first, or NULL; the caller frees it */
} anp_pq_answer;

/* As anp_pq_run, but an error from the server is an answer, and leaves the connection usable. */
bool anp_pq_try(PGconn *connection, const char *sql, const char *what, int64_t deadline,
                anp_pq_answer *answer, anypool_error *error);

/* connect.c */

bool anp_pq_create(void *context, void **resource, anypool_error *error);

/* conninfo.c */

/* A copy without the white space that libpq would misread, or NULL if memory runs out. */
char *anp_pq_copy_conninfo(const char *conninfo);

/* Refuses a pq->conninfo that is malformed, and sets pq->conninfo_is_ambiguous. */
anypool_status anp_pq_check_conninfo(anp_pq *pq, anypool_error *error);

/* disconnect.c */

void anp_pq_destroy(void *context, void *resource);

/* errors.c */

/* Says that 'what' failed, with libpq's 'message' on one line and without the password. Returns
 * false. */
bool anp_pq_fail(anypool_error *error, const char *what, const PGconn *connection,
                 const char *message);

/* The same for a failure to connect, where libpq has a message for each address that it tried. */
void anp_pq_fail_to_connect(anypool_error *error, const PGconn *connection);

/* fork.c */

typedef enum anp_pq_activity {
    ANP_PQ_OUTSIDE,    /* not in libpq, or only in a call that takes no lock */
    ANP_PQ_CONNECTING, /* in a call that waits for the network */
    ANP_PQ_EXCHANGING  /* in calls that send or receive without waiting */
} anp_pq_activity;

/* Installs the fork handlers, once. False if memory runs out. */
bool anp_pq_watch_forks(void);

/* Records what this thread does in libpq from now on, so that a fork can wait for it. If a fork is
 * under way, first waits for the fork. Returns the thread's previous activity. */
anp_pq_activity anp_pq_set_activity(anp_pq_activity next);

/* As anp_poll_until, but a fork does not wait for a thread that is in this call. It is false once
 * 'deadline' has passed, even if the descriptor is ready, so that a loop also ends if the peer
 * never stops sending. */
bool anp_pq_wait(int descriptor, short events, int64_t deadline);

/* restore.c */

/* Notes the state of a new session. True too if the server is not one whose sessions can be
 * restored. */
bool anp_pq_record_session(const anp_pq *pq, PGconn *connection, int64_t deadline,
                           anypool_error *error);

/* Whether the session was recorded, and has run a query since it was last known to be clean. */
bool anp_pq_session_may_differ(const PGconn *connection);

/* For such a session. It also ends any transaction, in the same round trip. */
bool anp_pq_restore_session(PGconn *connection, int64_t deadline, anypool_error *error);
void anp_pq_note_session_clean(PGconn *connection);

/* session.c */

void anp_pq_drop_notices(const anp_pq *pq, PGconn *connection);
bool anp_pq_run_connect_sql(const anp_pq *pq, PGconn *connection, int64_t deadline,
                            anypool_error *error);
bool anp_pq_validate(void *context, void *resource, anypool_error *error);
bool anp_pq_reset(void *context, void *resource, anypool_error *error);

/* settings.c */

#define ANP_PQ_ESCAPING_ADVICE                                                                     \
    "in a URI write '@' as %%40, '/' as %%2F and '%%' as %%25; elsewhere separate the settings "   \
    "with spaces, and put a value in single quotes if it is empty or has spaces"

/* Whether the text from 'start' to 'end' has something like "password=" or "Pwd =". */
bool anp_pq_has_password_key(const char *start, const char *end);

/* Whether connecting would send a host's name to a name server. */
bool anp_pq_needs_lookup(const PQconninfoOption *settings);

/* False, with the reason in 'error', if a setting cannot be right and may hold a password. */
bool anp_pq_check_settings(const PQconninfoOption *settings, anypool_error *error);

/* Whether a setting could be right, but could also hold a password. */
bool anp_pq_has_ambiguous_setting(const PQconninfoOption *settings);

/* "" if it is not set. */
const char *anp_pq_setting(const PQconninfoOption *settings, const char *keyword);

#endif
