/* What Linux does better than POSIX asks. plain_posix.c has the same calls. */
#include "os.h"

#ifdef ANP_LINUX

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

int64_t anp_time_suspended(void)
{
    int64_t since_boot = anp_read_clock(CLOCK_BOOTTIME);
    return since_boot - anp_now();
}

void anp_thread_join_within(anp_thread thread, int64_t span)
{
    /* The wall clock, because ThreadSanitizer does not know pthread_clockjoin_np. */
    struct timespec deadline = anp_timespec(anp_wall_time() + span);
    if (pthread_timedjoin_np(thread, NULL, &deadline) != 0) {
        pthread_detach(thread);
    }
}

/* Not gettid, which would need glibc 2.30. */
uint64_t anp_thread_id(void)
{
    return (uint64_t)syscall(SYS_gettid);
}

void anp_thread_get_name(uint64_t id, char name[16])
{
    /* pthread_getname_np would be undefined for a thread that has ended. */
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%" PRIu64 "/comm", id);
    int cancellation = anp_cancellation_disable();
    ssize_t length = 0;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        length = read(file, name, 16);
        close(file);
    }
    anp_cancellation_restore(cancellation);
    name[length > 0 ? length - 1 : 0] = '\0';
}

int anp_descriptor_open(anp_descriptor *descriptor)
{
    descriptor->reader = descriptor->writer = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return descriptor->reader < 0 ? errno : 0;
}

/* Not /tmp, which cleaners empty and services get their own copy of. Not XDG_RUNTIME_DIR, which a
 * user's cron jobs and services lack. Some containers have no /dev/shm. */
void anp_runtime_folder(anp_buffer *path)
{
    bool is_missing = access("/dev/shm", F_OK) != 0 && errno == ENOENT;
    anp_buffer_print(path, "%s/anypool-%u", is_missing ? "/var/tmp" : "/dev/shm",
                     (unsigned)geteuid());
}

#endif
