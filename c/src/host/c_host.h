/* The C host: one core in one process, with the threads that run its factory's callbacks. */
#ifndef ANP_C_HOST_H
#define ANP_C_HOST_H

#include "base.h"
#include "fast_path.h"
#include "host.h"

/* With the core's options, this is all that a forked child needs to run the same pool afresh. */
typedef struct anp_c_setup {
    anypool_factory factory;
    unsigned job_kinds; /* those that its threads take */
    bool destroys_inline;
    bool has_items;
    void (*on_event)(void *context, const anypool_event *event);
    void *on_event_context;
    const anypool_clock *clock;
    anp_signal_mask signal_mask;
} anp_c_setup;

/* A copy of a pool's items, from which a forked child sets them again. It never changes. */
typedef struct anp_item_list {
    uint64_t size; /* in bytes, with all that follows */
    uint32_t count;
    anp_key_name names[]; /* followed by their bytes */
} anp_item_list;

/* It lives for as long as it has users or its core has work, which may be past anypool_free. */
typedef struct anp_c_host {
    anp_core *core;    /* fixed */
    anp_c_setup setup; /* fixed */
    anypool *handle;   /* set by anypool_free, to be freed with the host */

    anp_mutex lock; /* guards the next five fields, and is taken before the core's lock */
    unsigned users; /* the pool's handle, each worker, and each clock in the middle of an advance */
    anp_cond user_left;
    bool has_unjoined;
    anp_thread unjoined;          /* the worker that left last */
    anp_item_list *_Atomic items; /* a forked child reads it without the lock */

    anp_link clock_link; /* see advance.c */
} anp_c_host;

/* c_host.c. anp_c_host_new takes over the core, unless it fails. Its caller is the first user. */
anp_c_host *anp_c_host_new(anp_core *core, const anp_c_setup *setup);
/* Closes the core, abandons its leases, and waits a little for the workers' threads to end. */
void anp_c_host_wind_down(anp_c_host *host);
/* Winds the host down, and then releases it. */
void anp_c_host_shut_down(anp_c_host *host);

/* workers.c */
int anp_spawn_thread(void *host);
void anp_c_host_retain(anp_c_host *host);
/* The last user of a finished core frees everything, and calls 'dispose'. */
void anp_c_host_release(anp_c_host *host);
/* Waits until the caller is the only user, and the others' threads have ended. */
void anp_c_host_join_workers(anp_c_host *host, int64_t deadline);

/* callbacks.c. The first is an anp_runner's function, whose context is the host. */
anp_outcome anp_run_job(const void *context, anp_job *job, anypool_error *error);
void anp_name_holder(const anp_report *report, anypool_error *named);
/* Blocks, and runs the caller's inline jobs. 'lease' and 'error' may be NULL. */
anypool_status anp_wait_for(const anp_c_host *host, anp_request request, anypool_lease *lease,
                            anypool_error *error);

/* advance.c */
bool anp_clocks_watch_forks(void); /* before the first attach; false if out of memory */
void anp_clock_attach(anp_c_host *host);
void anp_clock_detach(anp_c_host *host);

#endif
