/* Puts the store in a directory on paused time. Its files and pipes stay real. */
#include "paused_time.h"
#include "store.h"

#define EXCHANGE_TAKES_US 100

anp_store_status __real_anp_directory_exchange(anp_session *session, anypool_error *reason);
bool __real_anp_directory_wait(anp_session *session, int descriptor, int64_t deadline);
void __real_anp_descriptor_signal(anp_descriptor descriptor);
void __real_anp_pipe_signal(const char *path);

/* A member looks at its descriptors only after a signal to one, since that is slow under Wine. */
static atomic_int signals = 1;

typedef struct listener {
    anp_session *session;
    int descriptor;
    int signals_seen;
    bool has_news;
} listener;

static bool is_woken(void *argument)
{
    listener *self = argument;
    if (self->signals_seen == signals) {
        return false;
    }
    self->signals_seen = signals;
    self->has_news = __real_anp_directory_wait(self->session, self->descriptor, 0);
    return self->has_news || becomes_readable(self->descriptor, 0);
}

/* NOLINTBEGIN(misc-use-internal-linkage): the linker calls for these */
anp_store_status __wrap_anp_directory_exchange(anp_session *session, anypool_error *reason)
{
    anp_exchange *exchange = &session->member.exchange;
    if (exchange->id) { /* a member, and not the test that reads the rows */
        sleep_us(EXCHANGE_TAKES_US);
    }
    anp_store_status status = __real_anp_directory_exchange(session, reason);
    exchange->time = time_now;
    exchange->pause = 0; /* that of a new folder, which the store measures on the system's clock */
    return status;
}

bool __wrap_anp_directory_wait(anp_session *session, int descriptor, int64_t deadline)
{
    listener self = {.session = session, .descriptor = descriptor};
    sleep_until(is_woken, &self, deadline);
    return self.has_news;
}

void __wrap_anp_descriptor_signal(anp_descriptor descriptor)
{
    __real_anp_descriptor_signal(descriptor);
    signals++;
}

void __wrap_anp_pipe_signal(const char *path)
{
    __real_anp_pipe_signal(path);
    signals++;
}

/* A real join would hold time still, and a member's thread needs time to leave. */
void __wrap_anp_thread_join_within(anp_thread thread, int64_t span)
{
    (void)span;
    anp_thread_detach(thread);
}
/* NOLINTEND(misc-use-internal-linkage) */
