/* One socket to the server. hiredis writes the commands and reads the replies, but the socket is
 * this file's. A socket of hiredis's own is written with write(), which raises SIGPIPE, and in
 * hiredis 0.14 it stays open across an exec. */
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "posix_calls.h"
#include "valkey.h"

#define LONGEST_SILENCE ANP_SECOND

/* The calls that return a bool leave the cause of a failure in errno. */
static anp_store_status fail(anypool_error *reason, const char *action)
{
    anp_say(reason, "cannot %s: %s", action, anp_errno_text(errno));
    return ANP_STORE_UNREACHABLE;
}

static bool wait_for(int socket, short events)
{
    return anp_poll_until(socket, events, anp_now() + LONGEST_SILENCE);
}

static bool finish_connect(int socket)
{
    int failure = 0;
    if (!wait_for(socket, POLLOUT) ||
        getsockopt(socket, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure}) != 0) {
        return false;
    }
    errno = failure;
    return failure == 0;
}

/* Returns the socket, or -1. */
static int connect_to(const struct sockaddr *address, socklen_t size, anypool_error *reason)
{
    int made = anp_open_socket(address->sa_family);
    if (made >= 0 &&
        (connect(made, address, size) == 0 || (errno == EINPROGRESS && finish_connect(made)))) {
        return made;
    }
    fail(reason, "connect");
    if (made >= 0) {
        close(made);
    }
    return -1;
}

static int connect_to_path(const char *path, anypool_error *reason)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    return connect_to((const struct sockaddr *)&address, sizeof address, reason);
}

/* The name is looked up each time, since a failover may have moved it. */
static int connect_to_host(const anp_valkey_url *url, anypool_error *reason)
{
    struct addrinfo *found;
    int failure =
        getaddrinfo(url->host, url->port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure) {
        anp_say(reason, "cannot look up its host: %s", gai_strerror(failure));
        return -1;
    }
    int made = -1;
    for (const struct addrinfo *each = found; each && made < 0; each = each->ai_next) {
        made = connect_to(each->ai_addr, each->ai_addrlen, reason);
    }
    freeaddrinfo(found);
    if (made >= 0) {
        setsockopt(made, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    }
    return made;
}

anp_store_status anp_valkey_connect(anp_valkey_link *link, const anp_valkey_url *url,
                                    anypool_error *reason)
{
    link->socket = url->path ? connect_to_path(url->path, reason) : connect_to_host(url, reason);
    if (link->socket < 0) {
        return ANP_STORE_UNREACHABLE;
    }
    link->reader = redisReaderCreate();
    if (!link->reader) {
        close(link->socket);
    }
    return link->reader ? ANP_STORE_OK : ANP_STORE_NO_MEMORY;
}

static bool send_all(int socket, const char *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t sent = anp_send(socket, bytes + done, size - done);
        if (sent < 0 && !(errno == EAGAIN && wait_for(socket, POLLOUT))) {
            return false;
        }
        done += sent < 0 ? 0 : (size_t)sent;
    }
    return true;
}

static anp_store_status receive(anp_valkey_link *link, redisReply **reply, anypool_error *reason)
{
    while (redisReaderGetReply(link->reader, (void **)reply) == REDIS_OK) {
        if (*reply) {
            return ANP_STORE_OK;
        }
        char bytes[4096];
        ssize_t count =
            wait_for(link->socket, POLLIN) ? recv(link->socket, bytes, sizeof bytes, 0) : -1;
        if (count <= 0) {
            errno = count == 0 ? ECONNRESET : errno;
            return fail(reason, "read its reply");
        }
        redisReaderFeed(link->reader, bytes, (size_t)count); /* a failure stays in the reader */
    }
    anp_say(reason, "what answers there is not a Valkey or Redis server");
    return link->reader->err == REDIS_ERR_OOM ? ANP_STORE_NO_MEMORY : ANP_STORE_UNREACHABLE;
}

anp_store_status anp_valkey_ask(anp_valkey_link *link, const anp_command *command,
                                redisReply **reply, anypool_error *reason)
{
    *reply = NULL;
    char *bytes;
    long long size = redisFormatCommandArgv(&bytes, command->count, command->words, NULL);
    if (size < 0) {
        return ANP_STORE_NO_MEMORY;
    }
    anp_store_status status =
        send_all(link->socket, bytes, (size_t)size) ? ANP_STORE_OK : fail(reason, "send to it");
    redisFreeCommand(bytes);
    return status == ANP_STORE_OK ? receive(link, reply, reason) : status;
}

bool anp_valkey_discard(const anp_valkey_link *link)
{
    char bytes[4096];
    ssize_t count = recv(link->socket, bytes, sizeof bytes, 0);
    return count > 0 || (count < 0 && errno == EAGAIN);
}

void anp_valkey_close(anp_valkey_link *link)
{
    if (link->reader) {
        shutdown(link->socket, SHUT_RDWR); /* a forked child may have a copy */
        close(link->socket);
        redisReaderFree(link->reader);
        link->reader = NULL;
    }
}
