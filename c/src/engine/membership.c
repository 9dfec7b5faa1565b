/* With a global cap: makes the pool's exchanges with the store, one at a time.
 *
 * They have a thread of their own, since a heartbeat must not queue behind the user's callbacks. A
 * call to the store may hang, and freeing the pool must not wait for that. So the membership can
 * outlive its core, and then only withdraws its row. */
#include <stdlib.h>

#include "engine.h"

/* How long a stopping core waits for the thread, which has usually ended already. */
#define JOIN_WITHIN (100 * ANP_MILLISECOND)

struct anp_membership {
    _Atomic unsigned references; /* the core's, and each driver's */
    unsigned fork_generation;
    const anp_time_source *time;
    anp_descriptor descriptor;
    atomic_bool woken;
    anp_session *session; /* only for the thread that drives it */
    bool has_thread;
    anp_thread thread;

    anp_mutex lock; /* guards 'core', and is taken before the core's lock */
    anp_core *core;
};

void anp_membership_release(anp_membership *self)
{
    if (self->fork_generation == anp_fork_generation &&
        atomic_fetch_sub(&self->references, 1) == 1) {
        anp_session_free(self->session);
        anp_descriptor_close(self->descriptor);
        anp_mutex_destroy(&self->lock);
        free(self);
    }
}

/* Returns when the next exchange is due, or 0 if it has begun and the member's row is filled in. */
static int64_t begin_if_due(anp_core *core, anp_member *member, bool woken, bool *had_memory)
{
    anp_permits *all = core->features.permits;
    anp_lock(core);
    all->sleeps_until = woken || core->now >= all->due_at ? 0 : all->due_at;
    int64_t due_at = all->sleeps_until;
    if (due_at == 0) {
        anp_cache_clear(core);
        anp_dispatch(core);
        *had_memory = anp_exchange_begin(core, member);
    }
    anp_unlock(core);
    return due_at;
}

anp_session *anp_membership_begin(anp_membership *self, int64_t *wait)
{
    anp_session *session = self->session;
    anp_member *member = &session->member;
    *wait = -1;
    if (self->fork_generation != anp_fork_generation || anp_member_has_left(member)) {
        return NULL;
    }
    anp_descriptor_clear(self->descriptor);
    member->woken = atomic_exchange(&self->woken, false);
    bool had_memory = true;
    int64_t due_at = 0;
    anp_mutex_lock(&self->lock);
    if (self->core) {
        due_at = begin_if_due(self->core, member, member->woken, &had_memory);
    } else {
        anp_member_withdraw(member);
    }
    anp_mutex_unlock(&self->lock);
    int64_t now = anp_now_on(self->time);
    *wait = anp_max(due_at - now, 0);
    if (due_at != 0) {
        return NULL;
    }
    if (!had_memory || !anp_member_prepare(member, now)) {
        anp_membership_end(self, ANP_STORE_NO_MEMORY, NULL);
        return NULL;
    }
    return session;
}

void anp_membership_end(anp_membership *self, anp_store_status status, const anypool_error *reason)
{
    if (self->fork_generation != anp_fork_generation) {
        return;
    }
    anp_member *member = &self->session->member;
    anp_member_conclude(member, anp_now_on(self->time), status, reason);
    anp_cap_view view;
    anp_member_view(member, &view);
    anp_mutex_lock(&self->lock);
    if (self->core) {
        anp_enter(self->core);
        anp_exchange_end(self->core, member, &view);
        anp_leave(self->core);
    }
    anp_mutex_unlock(&self->lock);
}

void anp_membership_wake(anp_membership *self)
{
    if (self->fork_generation == anp_fork_generation) {
        atomic_store(&self->woken, true);
        anp_descriptor_signal(self->descriptor);
    }
}

int anp_membership_descriptor(const anp_membership *self)
{
    return self->descriptor.reader;
}

const char *anp_membership_channel(const anp_membership *self)
{
    return self->session->server.channel;
}

static void *run(void *argument)
{
    anp_membership *self = argument;
    anp_thread_set_name(self->session->member.own.holder.pool, "cap");
    for (int64_t wait = 0; wait >= 0;) {
        if (anp_membership_begin(self, &wait)) {
            anypool_error reason = {0};
            anp_membership_end(self, anp_session_exchange(self->session, &reason), &reason);
        }
        /* Also after an exchange, so that the wake-ups that came meanwhile are taken together. */
        if (wait >= 0 && anp_session_wait(self->session, self->descriptor.reader,
                                          anp_now_on(self->time) + wait)) {
            atomic_store(&self->woken, true);
        }
    }
    anp_membership_release(self);
    return NULL;
}

static anp_membership *new_membership(anp_core *core, anp_descriptor descriptor)
{
    anp_membership *self = malloc(sizeof *self);
    const anp_time_source *time = core->head.time;
    uint64_t id = time ? time->seed() : 0;
    bool has_id = time || anp_random_secret(&id, sizeof id);
    anp_session *session =
        self && has_id ? anp_session_join(anp_options_of(core)->global_cap, core->name, id) : NULL;
    if (!session) {
        free(self);
        anp_descriptor_close(descriptor);
        return NULL;
    }
    *self = (anp_membership){.references = 1,
                             .fork_generation = anp_fork_generation,
                             .time = time,
                             .descriptor = descriptor,
                             .session = session,
                             .core = core};
    anp_mutex_init(&self->lock);
    session->member.reads_every_row = anp_options_of(core)->global_cap->kind == ANP_DIRECTORY;
    return self;
}

anypool_status anp_membership_start(anp_core *core, anypool_error *error)
{
    anp_permits *all = core->features.permits;
    if (!all || all->membership) {
        return ANYPOOL_OK;
    }
    all->descriptor = ANP_NO_DESCRIPTOR;
    int failure = anp_may_block_on(core->head.time) ? anp_descriptor_open(&all->descriptor) : 0;
    if (failure) {
        return anp_explain_shortage(core, "open a descriptor", failure, error);
    }
    anp_membership *self = new_membership(core, all->descriptor);
    if (!self) {
        anp_explain_failure(core, ANYPOOL_NO_MEMORY, &anp_out_of_memory, error);
        return ANYPOOL_NO_MEMORY;
    }
    self->has_thread = anp_options_of(core)->global_cap->kind != ANP_HOSTED_SERVER;
    self->references += self->has_thread;
    failure = self->has_thread ? anp_thread_start(&self->thread, run, self) : 0;
    if (failure) {
        self->references = 1;
        anp_membership_release(self);
        return anp_explain_shortage(core, "start a thread", failure, error);
    }
    all->membership = self;
    return ANYPOOL_OK;
}

anp_membership *anp_core_membership(anp_core *core)
{
    anp_lock(core);
    anp_membership *self = core->features.permits ? core->features.permits->membership : NULL;
    if (self) {
        atomic_fetch_add(&self->references, 1);
    }
    anp_unlock(core);
    return self;
}

void anp_membership_stop(anp_core *core)
{
    if (!core->features.permits) {
        return;
    }
    anp_lock(core);
    anp_membership *self = core->features.permits->membership;
    core->features.permits->membership = NULL;
    anp_unlock(core);
    if (!self) {
        return;
    }
    anp_mutex_lock(&self->lock);
    self->core = NULL;
    anp_mutex_unlock(&self->lock);
    anp_descriptor_signal(self->descriptor);
    if (self->has_thread) {
        anp_thread_join_within(self->thread, JOIN_WITHIN);
    }
    anp_membership_release(self);
}

bool anp_core_cap_view(anp_core *core, anp_cap_view *view)
{
    if (!core->features.permits) {
        return false;
    }
    anp_lock(core);
    *view = core->features.permits->view;
    anp_unlock(core);
    return true;
}
