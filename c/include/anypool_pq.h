/* anypool_pq: a factory of PostgreSQL connections. Each resource is a PGconn *, in blocking mode
 * and in no transaction. Use it with libpq as usual, but never PQfinish it.
 * docs/reference/libpq.md has more.
 *
 * create    Connects as PQconnectdb does, then runs connect_sql, or else validates. Each address
 *           gets connect_timeout (10 s unless the conninfo, a service file or PGCONNECT_TIMEOUT
 *           sets it), then the next is tried. Looking a name up adds to that, within the
 *           resolver's own limits.
 * validate  Takes one round trip, or none if the server has closed the connection. Notifications
 *           that came while the connection was idle are dropped.
 * reset     Rolls back an open or failed transaction, and puts the session back as connecting left
 *           it. That takes one round trip, or none if the borrower ran no query. A connection that
 *           is broken, in mid-query, in a COPY or in pipeline mode fails at once, and so is
 *           destroyed. Unread notifications are dropped, and a borrower's notice hooks are removed.
 * destroy   Cancels a running query, closes, and waits for the session to end: a second at most.
 *           libpq before 17 sends the cancel request in clear text, whatever the sslmode.
 *
 * Errors carry libpq's message and never the password. Notices are dropped, not printed. A fork
 * waits, for a second at most, until these callbacks have left libpq on other threads. */
#ifndef ANYPOOL_PQ_H
#define ANYPOOL_PQ_H

#include <anypool.h>
#include <libpq-fe.h>

#ifdef __cplusplus
extern "C" {
#endif
#ifdef ANYPOOL_EXPORT /* only while the shared library is built */
#pragma GCC visibility push(default)
#endif

/* Start from ANYPOOL_PQ_OPTIONS_INIT. */
typedef struct anypool_pq_options {
    size_t struct_size;
    /* Run on each new connection, which is refused if this fails or leaves a transaction open. May
     * hold several statements. Copied. */
    const char *connect_sql;
    /* The deadline of one validate, of one reset, and of connect_sql. */
    int64_t command_timeout_ms;
    /* By default, or with ANYPOOL_AUTO, a reset restores the role, the settings, temporary tables,
     * advisory locks, LISTEN and cursors, and keeps prepared statements. False: it only rolls back.
     * True: it runs DISCARD ALL, and then connect_sql again. */
    int64_t reset_session;
    /* Called at each connect, on workers, several at a time, and with no deadline. Writes a string
     * of at most 'size' bytes with its terminator, which unless empty overrides any other password;
     * or returns false, and may say why in 'error'. */
    bool (*get_password)(void *context, char *password, size_t size, anypool_error *error);
    void *get_password_context;
    /* Such as "UTF8". Unless NULL, it overrides the conninfo and PGCLIENTENCODING. Copied. */
    const char *client_encoding;
} anypool_pq_options;

#define ANYPOOL_PQ_OPTIONS_INIT                                                                    \
    {sizeof(anypool_pq_options), NULL, 5000, ANYPOOL_DEFAULT, NULL, NULL, NULL}

/* Fills in 'factory', which starts from ANYPOOL_FACTORY_INIT, for one anypool_open. The pool then
 * owns the factory, even if anypool_open fails. If you do not call anypool_open, call
 * factory->dispose(factory->context).
 *
 * 'conninfo' is a connection string or URI, and may be empty. PG* variables and service and
 * password files are read at each connect. 'conninfo' and 'options' are copied; 'options' and
 * 'error' may be NULL. Does not block, and makes no connection.
 * Returns OK, INVALID_ARGUMENT (the error says why) or NO_MEMORY. A conninfo is invalid too if a
 * typing mistake seems to have moved its password into the host or another setting. */
anypool_status anypool_pq_factory(const char *conninfo, const anypool_pq_options *options,
                                  anypool_factory *factory, anypool_error *error);

#ifdef ANYPOOL_EXPORT
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif

#endif
