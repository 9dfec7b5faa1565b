/* One socket to the server. hiredis writes the commands and reads the replies, but the socket is
 * this file's. A socket of hiredis's own is written with write(), which raises SIGPIPE, and in
 * hiredis 0.14 it stays open across an exec. */
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "posix_calls.h"
#include "valkey.h"

#define LONGEST_SILENCE ANP_SECOND

/* The server takes a subscription as a sign of life. A child that kept the socket open would keep
 * its parent's permits after the parent had died. */
static anp_list open_links;
static pthread_mutex_t open_links_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_open_links(void)
{
    pthread_mutex_lock(&open_links_lock);
}

static void unlock_open_links(void)
{
    pthread_mutex_unlock(&open_links_lock);
}

static void close_and_unlist(anp_valkey_link *link)
{
    if (link->socket >= 0) {
        anp_list_remove(&open_links, &link->place);
        close(link->socket);
        link->socket = -1;
    }
}

static void close_in_child(void)
{
    while (open_links.first) {
        close_and_unlist(ANP_CONTAINER(open_links.first, anp_valkey_link, place));
    }
    unlock_open_links();
}

/* If this fails, a dead parent's permits are only kept for longer. */
static void add_fork_handlers(void)
{
    pthread_atfork(lock_open_links, unlock_open_links, close_in_child);
}

static bool open_socket(anp_valkey_link *link, int family)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, add_fork_handlers);
    lock_open_links();
    link->socket = anp_open_socket(family);
    if (link->socket >= 0) {
        anp_list_append(&open_links, &link->place);
    }
    unlock_open_links();
    return link->socket >= 0;
}

static void close_socket(anp_valkey_link *link)
{
    lock_open_links();
    close_and_unlist(link);
    unlock_open_links();
}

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

static bool connect_to(anp_valkey_link *link, const struct sockaddr *address, socklen_t size,
                       anypool_error *reason)
{
    if (open_socket(link, address->sa_family) &&
        (connect(link->socket, address, size) == 0 ||
         (errno == EINPROGRESS && finish_connect(link->socket)))) {
        return true;
    }
    fail(reason, "connect");
    close_socket(link);
    return false;
}

static bool connect_to_path(anp_valkey_link *link, const char *path, anypool_error *reason)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    return connect_to(link, (const struct sockaddr *)&address, sizeof address, reason);
}

/* The name is looked up each time, since a failover may have moved it. */
static bool connect_to_host(anp_valkey_link *link, const anp_valkey_url *url, anypool_error *reason)
{
    struct addrinfo *found;
    int failure =
        getaddrinfo(url->host, url->port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure) {
        anp_say(reason, "cannot look up its host: %s", gai_strerror(failure));
        return false;
    }
    bool connected = false;
    for (const struct addrinfo *each = found; each && !connected; each = each->ai_next) {
        connected = connect_to(link, each->ai_addr, each->ai_addrlen, reason);
    }
    freeaddrinfo(found);
    if (connected) {
        setsockopt(link->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    }
    return connected;
}

anp_store_status anp_valkey_connect(anp_valkey_link *link, const anp_valkey_url *url,
                                    anypool_error *reason)
{
    if (!(url->path ? connect_to_path(link, url->path, reason)
                    : connect_to_host(link, url, reason))) {
        return ANP_STORE_UNREACHABLE;
    }
    link->reader = redisReaderCreate();
    if (!link->reader) {
        close_socket(link);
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
        shutdown(link->socket, SHUT_RDWR); /* a child may not have closed its copy yet */
        close_socket(link);
        redisReaderFree(link->reader);
        link->reader = NULL;
    }
}
