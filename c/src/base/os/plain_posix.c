/* For macOS and the BSDs: the calls of linux.c, with nothing but POSIX. */
#include "os.h"

#if !defined(_WIN32) && !defined(ANP_LINUX)

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

int64_t anp_tick(void)
{
    return anp_now() / (4 * ANP_MILLISECOND);
}

/* On macOS the monotonic clock goes on while the system sleeps. */
int64_t anp_time_suspended(void)
{
    return 0;
}

/* POSIX has no join with a deadline. So another thread makes the join, and the caller waits for
 * that one to say so. Whichever of the two is done last frees this struct. */
typedef struct joining {
    anp_thread thread;
    anp_mutex lock;
    anp_cond cond;
    bool joined, given_up;
} joining;

static void free_joining(joining *self)
{
    anp_cond_destroy(&self->cond);
    anp_mutex_destroy(&self->lock);
    free(self);
}

static void *join(void *argument)
{
    joining *self = argument;
    anp_thread_join(self->thread);
    anp_mutex_lock(&self->lock);
    self->joined = true;
    bool given_up = self->given_up;
    anp_cond_signal(&self->cond);
    anp_mutex_unlock(&self->lock);
    if (given_up) {
        free_joining(self);
    }
    return NULL;
}

static bool wait_for_join(joining *self, int64_t deadline)
{
    anp_mutex_lock(&self->lock);
    while (!self->joined && anp_now() < deadline) {
        anp_cond_wait_until(&self->cond, &self->lock, deadline);
    }
    bool joined = self->joined;
    self->given_up = !joined;
    anp_mutex_unlock(&self->lock);
    return joined;
}

void anp_thread_join_within(anp_thread thread, int64_t span)
{
    joining *self = malloc(sizeof *self);
    if (!self) {
        anp_thread_detach(thread);
        return;
    }
    *self = (joining){.thread = thread};
    anp_mutex_init(&self->lock);
    anp_cond_init(&self->cond);
    anp_thread joiner;
    if (anp_thread_start(&joiner, join, self) != 0) {
        anp_thread_detach(thread);
        free_joining(self);
    } else if (wait_for_join(self, anp_now() + span)) {
        anp_thread_join(joiner);
        free_joining(self);
    } else {
        anp_thread_detach(joiner);
    }
}

uint64_t anp_thread_id(void)
{
    static _Atomic uint64_t threads;
    static _Thread_local uint64_t own;
    own = own ? own : atomic_fetch_add(&threads, 1) + 1;
    return own;
}

void anp_thread_get_name(uint64_t id, char name[16])
{
    (void)id;
    name[0] = '\0';
}

int anp_descriptor_open(anp_descriptor *descriptor)
{
    int ends[2];
    *descriptor = ANP_NO_DESCRIPTOR;
    if (pipe(ends) != 0) {
        return errno;
    }
    for (int end = 0; end < 2; end++) {
        fcntl(ends[end], F_SETFD, FD_CLOEXEC);
        fcntl(ends[end], F_SETFL, O_NONBLOCK);
    }
    *descriptor = (anp_descriptor){ends[0], ends[1]};
    return 0;
}

/* Not /tmp, which cleaners empty. Not TMPDIR, which a user's cron jobs and services lack. */
void anp_runtime_folder(anp_buffer *path)
{
    anp_buffer_print(path, "/var/tmp/anypool-%u", (unsigned)geteuid());
}

#endif
