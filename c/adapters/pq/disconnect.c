/* Closes a connection, and waits for its session to end, so that the server never has more sessions
 * than the pool's max_size. */
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "pq.h"

/* A waiter may need this connection's place, so a silent server gets little time. */
enum { CLOSE_TIMEOUT_MS = 1000 };

/* A backend keeps its socket open until it has exited. */
static void await_hang_up(int socket, int64_t deadline)
{
    char unwanted[8192];
    shutdown(socket, SHUT_WR);
    while (anp_pq_wait(socket, POLLIN, deadline) &&
           recv(socket, unwanted, sizeof unwanted, MSG_DONTWAIT) > 0) {
    }
}

static bool is_busy(const PGconn *connection)
{
    return PQtransactionStatus(connection) == PQTRANS_ACTIVE ||
           PQpipelineStatus(connection) != PQ_PIPELINE_OFF;
}

static void disconnect(const anp_pq *pq, PGconn *connection)
{
    anp_pq_drop_notices(pq, connection); /* a discarded connection has had no reset */
    if (PQstatus(connection) != CONNECTION_OK) {
        PQfinish(connection);
        return;
    }
    int64_t deadline = anp_pq_deadline(anp_min(pq->options.command_timeout_ms, CLOSE_TIMEOUT_MS));
    int socket = fcntl(PQsocket(connection), F_DUPFD_CLOEXEC, 0);
    if (is_busy(connection)) {
        /* A busy backend would not notice that its client has gone. */
        anp_pq_cancel(connection, deadline);
        /* PQfinish and PQsetnonblocking would both wait to send whatever is still unsent. */
        shutdown(PQsocket(connection), SHUT_WR);
    } else {
        PQsetnonblocking(connection, 1);
    }
    PQfinish(connection);
    if (socket >= 0) {
        await_hang_up(socket, deadline);
        close(socket);
    }
}

void anp_pq_destroy(void *context, void *resource)
{
    anp_pq_activity previous = anp_pq_set_activity(ANP_PQ_EXCHANGING);
    disconnect(context, resource);
    anp_pq_set_activity(previous);
}
