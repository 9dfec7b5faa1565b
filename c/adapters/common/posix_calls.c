#include "posix_calls.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

void anp_wipe(void *secret, size_t size)
{
    volatile unsigned char *bytes = secret;
    for (size_t i = 0; i < size; i++) {
        bytes[i] = 0;
    }
}

#if defined(__APPLE__) || defined(ANP_PLAIN_POSIX)

bool anp_open_pipe(int ends[2])
{
    if (pipe(ends) != 0) {
        return false;
    }
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    return true;
}

int anp_open_socket(int family)
{
    int made = socket(family, SOCK_STREAM, 0);
    if (made >= 0) {
        fcntl(made, F_SETFD, FD_CLOEXEC);
        fcntl(made, F_SETFL, O_NONBLOCK);
#ifdef __APPLE__
        setsockopt(made, SOL_SOCKET, SO_NOSIGPIPE, &(int){1}, sizeof(int));
#endif
    }
    return made;
}

#else

bool anp_open_pipe(int ends[2])
{
    return pipe2(ends, O_CLOEXEC) == 0;
}

int anp_open_socket(int family)
{
    return socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

#endif

ssize_t anp_send(int socket, const void *bytes, size_t size)
{
#ifdef __APPLE__
    return send(socket, bytes, size, 0);
#else
    return send(socket, bytes, size, MSG_NOSIGNAL);
#endif
}

bool anp_poll_until(int descriptor, short events, int64_t deadline)
{
    struct pollfd watched = {.fd = descriptor, .events = events};
    do {
        int ready = poll(&watched, 1, anp_milliseconds_until(deadline));
        if (ready > 0 || (ready < 0 && errno != EINTR)) {
            return ready > 0;
        }
    } while (anp_now() < deadline);
    errno = ETIMEDOUT;
    return false;
}
