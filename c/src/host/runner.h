/* The C host: one core in one process, with the threads that run its factory's callbacks. */
#ifndef ANP_RUNNER_H
#define ANP_RUNNER_H

#include <signal.h>

#include "core.h"

/* What a forked child needs, beyond the old core's options, to run the same pool afresh. */
typedef struct anp_recipe {
    anypool_factory factory;
    void (*on_event)(void *context, const anypool_event *event);
    void *on_event_context;
    sigset_t signal_mask;
} anp_recipe;

typedef struct anp_runner {
    anp_core *core;    /* fixed */
    anp_recipe recipe; /* fixed */

    /* Under the core's lock. The runner lives while it has users or its core has work. */
    unsigned users;              /* the pool's handle, each worker, and each clock in mid-advance */
    pthread_cond_t crew_changed; /* a user left, or a hire ended */
    anypool *handle;             /* set by anypool_free, to be freed with the runner */
    bool has_leaver;
    pthread_t leaver; /* the worker that left last, which is still to be joined */

    struct anp_runner *next_on_clock; /* see advance.c */
} anp_runner;

/* runner.c. None of these expects the lock. */

/* Takes over the core, unless it fails. The caller is the first user. */
anp_runner *anp_runner_new(anp_core *core, const anp_recipe *recipe);
void anp_runner_retain(anp_runner *runner);
/* The last user of a finished core frees it all and calls 'dispose'. */
void anp_runner_release(anp_runner *runner);
/* As that, for a worker whose thread is about to end. */
void anp_runner_leave(anp_runner *runner);
/* Closes the core, gives up its leases, and waits a little for the workers' threads to end. */
void anp_runner_wind_down(anp_runner *runner);
/* That, and then releases the caller's use of it. */
void anp_runner_shut_down(anp_runner *runner);

/* workers.c */
int anp_start_worker(void *runner);

/* advance.c */
bool anp_clock_attach(anp_runner *runner);
void anp_clock_detach(anp_runner *runner);

#endif
