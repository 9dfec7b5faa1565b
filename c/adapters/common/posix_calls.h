/* The system calls that the adapters share. macOS cannot open a descriptor as close-on-exec, so
 * there a program that another thread starts at the same instant may inherit it. ANP_PLAIN_POSIX
 * chooses the forms for macOS on any system. */
#ifndef ANP_POSIX_CALLS_H
#define ANP_POSIX_CALLS_H

#include <sys/types.h>

#include "os.h"

/* Zeroes a secret, even if the memory is never read again. */
void anp_wipe(void *secret, size_t size);
/* Programs that this process starts inherit neither end. */
bool anp_open_pipe(int ends[2]);
/* A stream socket that never blocks and is not inherited, or -1. */
int anp_open_socket(int family);
/* On a socket from anp_open_socket. It never raises SIGPIPE. */
ssize_t anp_send(int socket, const void *bytes, size_t size);
/* Waits for any of poll's 'events', or a hang-up. If false, errno says why. */
bool anp_poll_until(int descriptor, short events, int64_t deadline);

#endif
