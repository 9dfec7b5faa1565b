/* anypool_valkey: a global cap's store on Valkey, or on Redis 6.2 or later. Pools in C
 * and in Python can share it. docs/reference/global-cap.md has more.
 *
 * Each pool makes two connections, from a thread of its own, and makes them again if they break. A
 * connect or a command fails after a second without progress. Looking a name up adds to that,
 * within the resolver's own limits. The adapter raises no SIGPIPE, and its sockets close on exec
 * and in a forked child.
 *
 * The URL may be that of any node of a cluster. There is no TLS, and Sentinel is not asked. For
 * those, give the address of a local proxy. No message holds the password. */
#ifndef ANYPOOL_VALKEY_H
#define ANYPOOL_VALKEY_H

#include <anypool.h>

#ifdef __cplusplus
extern "C" {
#endif
#ifdef ANYPOOL_EXPORT /* only while the shared library is built */
#pragma GCC visibility push(default)
#endif

/* Makes a store for one anypool_global_cap_open. The cap then owns the store, even if that call
 * fails. 'url' is copied, and has one of these forms:
 *
 *     redis://[[user]:password@]host[:port][/database]      or the same with valkey://
 *     unix://[[user]:password@]/path/of/socket
 *
 * Either may end in a query with db, username and password, as in ?db=2. Percent-encode any '/',
 * '?', '#' or '%' in a password. 'error' may be NULL. Does not block, and makes no connection.
 * Returns OK, INVALID_ARGUMENT (the error says why) or NO_MEMORY. After a failure '*store' is
 * NULL. */
anypool_status anypool_valkey_store(const char *url, anypool_store **store, anypool_error *error);

#ifdef ANYPOOL_EXPORT
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif

#endif
