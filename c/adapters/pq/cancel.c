/* Cancels a query, with a deadline. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "pq.h"

/* Apple's linker refuses a weak symbol that no library defines. */
#if defined(LIBPQ_HAS_ASYNC_CANCEL) || !defined(__APPLE__)
#define MAY_CANCEL_BY_POLLING

/* libpq 17 added these calls. They are weak symbols, null in an older libpq, so the choice follows
 * the libpq that is loaded and not the libpq that the adapter was built with. */
#ifndef LIBPQ_HAS_ASYNC_CANCEL
typedef struct pg_cancel_conn PGcancelConn;
PGcancelConn *PQcancelCreate(PGconn *connection);
int PQcancelStart(PGcancelConn *request);
PostgresPollingStatusType PQcancelPoll(PGcancelConn *request);
int PQcancelSocket(const PGcancelConn *request);
void PQcancelFinish(PGcancelConn *request);
#endif
#pragma weak PQcancelCreate
#pragma weak PQcancelStart
#pragma weak PQcancelPoll
#pragma weak PQcancelSocket
#pragma weak PQcancelFinish

/* The request is encrypted as the connection is, and goes to the same address with no lookup. */
static void cancel_by_polling(PGconn *connection, int64_t deadline)
{
    PGcancelConn *cancel = PQcancelCreate(connection);
    if (!cancel) {
        return;
    }
    PostgresPollingStatusType state =
        PQcancelStart(cancel) ? PGRES_POLLING_WRITING : PGRES_POLLING_FAILED;
    while (state == PGRES_POLLING_READING || state == PGRES_POLLING_WRITING) {
        short events = state == PGRES_POLLING_READING ? POLLIN : POLLOUT;
        state = anp_pq_wait(PQcancelSocket(cancel), events, deadline) ? PQcancelPoll(cancel)
                                                                      : PGRES_POLLING_FAILED;
    }
    PQcancelFinish(cancel);
}

#endif

/* Limits how many threads can be stuck in PQcancel, waiting for silent servers. */
enum { MAX_REQUESTS = 64 };

/* Only a count, which guards no data: relaxed ordering will do. */
static atomic_int requests_under_way;

typedef struct request {
    PGcancel *cancel;
    int finished; /* a pipe's write end, which is closed when the request is done */
} request;

static void finish(request *self)
{
    PQfreeCancel(self->cancel);
    close(self->finished);
    free(self);
    atomic_fetch_sub_explicit(&requests_under_way, 1, memory_order_relaxed);
}

static void *send_request(void *argument)
{
    request *self = argument;
    char ignored[256];
    PQcancel(self->cancel, ignored, sizeof ignored);
    finish(self);
    return NULL;
}

/* The thread has every signal blocked: unlike the rest of libpq, PQcancel can raise SIGPIPE. */
static bool start_thread(request *self)
{
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread;
    bool started = pthread_create(&thread, NULL, send_request, self) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (started) {
        pthread_detach(thread);
    }
    return started;
}

/* An older libpq has only PQcancel, which never encrypts and waits for the server with no limit. So
 * it runs on a thread of its own, which is left behind if the server stays silent. */
static void cancel_on_a_thread(PGconn *connection, int64_t deadline)
{
    int ends[2];
    request *self = malloc(sizeof *self);
    if (!self || !anp_open_pipe(ends)) {
        free(self);
        return;
    }
    *self = (request){.cancel = PQgetCancel(connection), .finished = ends[1]};
    int others = atomic_fetch_add_explicit(&requests_under_way, 1, memory_order_relaxed);
    if (others < MAX_REQUESTS && self->cancel && start_thread(self)) {
        anp_pq_wait(ends[0], POLLIN, deadline);
    } else {
        finish(self);
    }
    close(ends[0]);
}

void anp_pq_cancel(PGconn *connection, int64_t deadline)
{
#ifdef MAY_CANCEL_BY_POLLING
    if (PQcancelCreate) {
        cancel_by_polling(connection, deadline);
        return;
    }
#endif
    cancel_on_a_thread(connection, deadline);
}
