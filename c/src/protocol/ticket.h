/* A ticket is one wait on the core. A host provides its memory, and only the core reads or writes
 * its fields. */
#ifndef ANP_TICKET_H
#define ANP_TICKET_H

#include "list.h"
#include "os.h"
#include "timer.h"

/* Tickets that need their host's attention, and a descriptor that says so. The core has one of
 * these for its host, and each event loop has its own, its *inbox*. See engine/host.h. */
struct anp_wakeups {
    anp_descriptor descriptor;
    bool signalled;
    anp_list tickets; /* exactly those that are woken and have a waker */
};

static inline void anp_wakeups_signal(anp_wakeups *wakeups)
{
    if (!wakeups->signalled && wakeups->descriptor.reader >= 0) {
        anp_descriptor_signal(wakeups->descriptor);
    }
    wakeups->signalled = true;
}

/* The part of a waiter that only a pool of items uses. */
typedef struct anp_item_waiter {
    anp_entry entry; /* among all waiters, by turn */
    const anp_choice *choice;
    uint32_t gathered;     /* the leases that it has so far, if it wants several */
    int64_t chosen_at;     /* real time at which its present item was chosen */
    uint64_t chosen_after; /* the pool's count of resources that had come free by then */
    bool awaits_preferred; /* for now it takes no other item */
} anp_item_waiter;

/* A caller that waits for a lease. */
typedef struct anp_waiter {
    anp_entry turn;            /* in its key's queue, by its arrival less its head start */
    struct anp_slot *creation; /* the create that was started for this waiter, if any */
    struct anp_slot *grant;    /* the lease, from when it is granted until it is collected */
    anp_timer deadline;        /* only if the core is to time it out */
    int64_t gives_up_at;       /* real time, whoever times it out */
    anp_item_waiter item;
    bool counted;   /* the wait counts in the stats */
    bool overtaken; /* it was woken for a resource that another caller took */
} anp_waiter;

/* A caller that waits for a state of the whole pool. It may be inside one of the pool's callbacks,
 * and must not wait for that callback to end. */
typedef struct anp_state_waiter {
    bool in_job;
    uint32_t enclosing_resets; /* and checks of cached resources */
    bool in_event_handler;
    bool flushing;     /* the work is done, and only events remain to be delivered */
    uint64_t flush_to; /* the number of the last of those events */
} anp_state_waiter;

typedef struct anp_worker {
    struct anp_worker_group *group;
    struct anp_slot *reset; /* the lease whose reset it is running */
    uint32_t owned;         /* resources that it created and that still exist */
    bool arriving;          /* it is awake, and about to ask for a job */
} anp_worker;

struct anp_ticket {
    anp_link link;
    anp_list *list;
    anp_wait wait;
    int status;
    uint64_t caller;
    int64_t since;       /* real time */
    struct anp_key *key; /* valid while it is pending; NULL for a wait on all of a pool's keys */

    struct anp_slot *job;      /* the create, validate or destroy that it runs, or is about to */
    unsigned inline_callbacks; /* those that a caller runs itself */
    bool job_taken;            /* by such a caller */

    bool woken;     /* it needs a poll */
    anp_cond *cond; /* how to wake a thread that sleeps in C, */
    void *waker;    /* or else the host's own means: see anp_ticket_arm */
    anp_link waker_link;
    anp_wakeups *inbox; /* NULL for the core's own wake-ups */

    union { /* by 'wait' */
        anp_waiter waiter;
        anp_state_waiter state_waiter;
        anp_worker worker;
    };

    anp_report report; /* last, because it is large and is written only on failure */
};

#endif
