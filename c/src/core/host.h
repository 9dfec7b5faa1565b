/* What the core offers to whoever hosts it. Private: it may change in any release.
 *
 * The core decides and never calls out. A host makes callers wait on tickets, and supplies workers
 * that take jobs, run the callbacks and report back. The C library is one host and the Python
 * package is another. Each function here takes the lock itself, and none blocks.
 *
 * The CFFI build reads this file with its preprocessor lines removed, so keep to plain C. */
#ifndef ANP_HOST_H
#define ANP_HOST_H

#include <anypool.h>

typedef struct anp_core anp_core;
typedef struct anp_ticket anp_ticket;

/* A host's traits. With ANP_HAS_TASKS, its callers are the tasks of one thread. */
enum {
    ANP_HAS_DESTROY = 1,
    ANP_HAS_VALIDATE = 2,
    ANP_HAS_LISTENER = 4,
    ANP_HAS_TASKS = 8,
    ANP_HAS_KEYS = 16,
    ANP_HAS_MESSENGER = 32 /* its workers are C threads, which cannot reach its event handler */
};

/* Rules of another pool that the host stands in for, where they differ from anypool's. */
enum {
    ANP_GROWS_SINGLY = 1,     /* beyond min_idle, by one creation at a time */
    ANP_EXPIRES_ON_RETURN = 2 /* max_lifetime applies only after a lease or a check */
};

/* The status of a ticket that is still waiting. Every other is an anypool_status. */
enum { ANP_PENDING = -1 };

enum { ANP_MAX_QUEUED_EVENTS = 1024 };

/* What a ticket waits for. */
typedef enum anp_wait {
    ANP_WAIT_LEASE,
    ANP_WAIT_READY,    /* min_idle resources */
    ANP_WAIT_PASS,     /* a pass, and the work that follows from it */
    ANP_WAIT_DUE_PASS, /* the same, if the manual clock has made one due */
    ANP_WAIT_CLOSED,   /* the end of every resource */
    ANP_WAIT_DRAINED,  /* the end of every resource that is not lent */
    ANP_WAIT_WORK,     /* jobs: the ticket is a worker's, until the core lets it go */
    ANP_WAIT_EVENTS    /* the same for the messenger, whose jobs are the events */
} anp_wait;

/* How a lease ends. */
typedef enum anp_ending {
    ANP_RETURNED,
    ANP_DOUBTED, /* returned, but to be validated before its next use */
    ANP_DISCARDED,
    ANP_RESET_FAILED,
    ANP_DROPPED
} anp_ending;

typedef enum anp_job_kind {
    ANP_JOB_NONE,
    ANP_JOB_CREATE,
    ANP_JOB_VALIDATE,
    ANP_JOB_DESTROY,
    ANP_JOB_EVENT
} anp_job_kind;

/* A message for the user. The core knows a holder only by number, so where it mentions one it
 * marks the place, and the host can put a name there. */
typedef struct anp_report {
    anypool_error error;
    uint64_t holder; /* 0 if none is mentioned */
    uint64_t lease;
    size_t holder_start, holder_end;
} anp_report;

/* A key, as a host gives it. A call for a pool without keys, or for all of them, passes NULL. */
typedef struct anp_key_name {
    const void *bytes;
    size_t size;
    /* The host's own, or NULL. A core that learns a new key keeps its tag and clears this field.
     * The tag comes back through anp_next_tag, once the key is forgotten. */
    void *tag;
} anp_key_name;

typedef struct anp_event {
    anypool_event_kind kind;
    anypool_reason reason;
    anp_report report;
    bool has_cause;
    bool after_overflow; /* it stands for the events that were dropped */
    anypool_error cause;
} anp_event;

typedef struct anp_job {
    anp_job_kind kind;
    uint32_t slot; /* the same number in every job for one resource */
    void *resource;
    anp_key_name key; /* valid until the job is finished */
    anp_event event;
} anp_job;

/* What an onlooker may know of a lease. */
typedef struct anp_lease_info {
    uint64_t id;
    uint64_t holder; /* 0 for the instant in which it is changing hands */
    double held;     /* seconds */
    bool overdue;    /* held for leak_timeout or longer */
} anp_lease_info;

/* --- The core. It has no thread or descriptor until it is started. --- */

void anp_options_init(anypool_options *options);
anypool_status anp_core_new(const anypool_options *options, unsigned traits, anp_core **core,
                            anypool_error *error);
/* An empty core to stand in for one that a forked child has inherited. NULL if out of memory. The
 * inherited core's lock may be held for ever, so only these three calls are safe on it. */
anp_core *anp_core_renew(const anp_core *inherited);
const char *anp_core_name(const anp_core *core);
int64_t anp_core_acquire_timeout_ms(const anp_core *core);

/* A forked child's core keeps them. */
void anp_core_set_habits(anp_core *core, unsigned habits);
anypool_status anp_core_start(anp_core *core, anypool_error *error);
/* ANYPOOL_DEFAULT keeps a limit as it is. */
anypool_status anp_core_resize(anp_core *core, int64_t min_idle, int64_t max_size,
                               anypool_error *error);
anypool_status anp_core_invalidate(anp_core *core, const anp_key_name *name, anypool_error *error);
/* Starts a keep-alive check of every idle resource. An ANP_WAIT_PASS waits for them. */
void anp_core_check_idle(anp_core *core);
/* Returns the wait time in seconds, which is finer than the struct has it. */
double anp_core_stats(anp_core *core, const anp_key_name *name, anypool_stats *stats);
/* Copies out as many leases as there is room for, and returns how many there are in all. The
 * longest held come first, to within a tick. */
uint32_t anp_core_leases(anp_core *core, anp_lease_info *leases, uint32_t room);
/* The oldest waiter's seconds so far, or 0. The stats count a wait only when it has ended. */
double anp_core_longest_wait(anp_core *core);
void anp_core_warn(anp_core *core, const char *message);
void anp_core_close(anp_core *core);
bool anp_core_is_closed(anp_core *core);
/* Closed, with nothing left to do, ever. */
bool anp_core_is_finished(anp_core *core);
/* No ticket may be left on it. */
void anp_core_free(anp_core *core);

/* Moves the clock alone. The host then queues an ANP_WAIT_DUE_PASS on each of its cores. */
bool anp_clock_move(anypool_clock *clock, int64_t ms);

/* --- Leases. See also seats.h, for the calls that take no lock. --- */

/* Lends a resource if that needs no waiting. */
bool anp_lease_take(anp_core *core, const anp_key_name *name, uint64_t caller,
                    anypool_lease *lease);
/* ANP_PENDING: the id is now stale for everyone but the caller, who runs the reset and then ends
 * the lease with 'resetting' set. ANYPOOL_OK: the reset is another borrower's, and the lease has
 * ended. */
int anp_lease_begin_reset(anp_core *core, uint64_t caller, anypool_lease *lease, anp_ending ending);
anypool_status anp_lease_end(anp_core *core, uint64_t id, bool resetting, anp_ending ending,
                             const anypool_error *error);

/* --- Tickets. The host owns the memory, and cancels a ticket before it frees it. --- */

/* An impatient ticket never stays pending. These three return the ticket's status. */
int anp_ticket_queue(anp_core *core, anp_ticket *ticket, anp_wait wait, anp_key_name *name,
                     uint64_t caller, bool impatient);
/* Due after every wake-up. */
int anp_ticket_poll(anp_core *core, anp_ticket *ticket);
/* The deadline has come. The ticket may still turn out to have succeeded. */
int anp_ticket_expire(anp_core *core, anp_ticket *ticket);
/* Takes the lease out of a granted ticket. */
anypool_lease anp_ticket_collect(anp_core *core, anp_ticket *ticket);
/* Safe in any state. A resource granted but not collected is passed on. */
void anp_ticket_cancel(anp_core *core, anp_ticket *ticket);
const anp_report *anp_ticket_report(const anp_ticket *ticket);

/* --- Workers. Each holds an ANP_WAIT_WORK ticket, and leaves when that has ended. --- */

/* True once for each new worker that the core wants. The host starts one, or reports failure. */
bool anp_hire_take(anp_core *core);
void anp_hire_failed(anp_core *core, const anypool_error *error);
/* Returns the worker's status. While that is pending, a job of kind NONE means: sleep. */
int anp_job_take(anp_core *core, anp_ticket *worker, anp_job *job);
/* 'failure' is NULL if the callback succeeded, and 'made' is what a create returned. */
void anp_job_finish(anp_core *core, anp_ticket *worker, void *made, const anypool_error *failure);

/* --- Wake-ups, for a host whose threads must not block in C. ---
 *
 * A sleeper leaves a token on its ticket. When the ticket needs a poll, the core puts the token up
 * for collection and rings the bell. It also rings when it wants a worker, has a tag to give back,
 * or finishes. */

/* False if the ticket needs a poll already; the caller then keeps the token. */
bool anp_ticket_arm(anp_core *core, anp_ticket *ticket, void *token);
/* Gives back the token, unless it has been collected. Due before the ticket is used again. */
void *anp_ticket_disarm(anp_core *core, anp_ticket *ticket);
void *anp_next_token(anp_core *core);
void *anp_next_tag(anp_core *core);
/* The descriptor to watch, or -1 before the start and after anp_bell_retire. */
int anp_bell_descriptor(anp_core *core);
/* Due before each look at what the bell rang for. */
void anp_bell_answer(anp_core *core);
/* While muted, the bell does not ring for tokens. Whoever unmutes it collects them. */
void anp_bell_mute(anp_core *core, bool muted);
/* Gives up a finished core's descriptor and thread. */
void anp_bell_retire(anp_core *core);

#endif
