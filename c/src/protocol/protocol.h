/* The protocol layer: the data that passes between the core and a host. engine/host.h has the calls
 * that pass it, and fast_path.h the leases that need no call.
 *
 * The CFFI build reads this file with its preprocessor lines removed, so keep to plain C. */
#ifndef ANP_PROTOCOL_H
#define ANP_PROTOCOL_H

#include <anypool.h>

typedef struct anp_core anp_core;
typedef struct anp_ticket anp_ticket;
typedef struct anp_wakeups anp_wakeups;
typedef struct anp_membership anp_membership; /* a core's part in a global cap */

/* A host's capabilities. */
enum {
    ANP_HAS_DESTROY = 1,
    ANP_HAS_VALIDATE = 2,
    ANP_HAS_EVENT_HANDLER = 4,
    ANP_HAS_TASKS = 8, /* its callers are the tasks of one thread */
    ANP_HAS_KEYS = 16,
    ANP_HAS_DURATION_TYPE = 32, /* so the names of its options do not end in _ms */
    ANP_HAS_WEIGHTS = 64,
    ANP_HAS_RESET = 128,
    ANP_HAS_ITEMS = 256,    /* with ANP_HAS_KEYS: the keys are given, and the core picks one */
    ANP_HAS_NO_CREATE = 512 /* with ANP_HAS_ITEMS, and no destroy: each item is its own resource */
};

/* Compatibility flags: rules of another pool that the host replaces. */
enum {
    ANP_GROWS_SINGLY = 1,     /* beyond min_idle, only one create runs at a time */
    ANP_EXPIRES_ON_RETURN = 2 /* max_lifetime applies only after a lease or a check */
};

/* What a host tells a new core, besides the user's options. */
typedef struct anp_host_options {
    unsigned capabilities;
    unsigned compatibility;
    uint32_t max_idle; /* a resource that returns to this many idle ones is surplus; 0: no limit */
    const struct anp_time_source *time; /* NULL for the system's */
} anp_host_options;

/* The statuses of a ticket that has not ended. Every other status is an anypool_status. */
enum {
    ANP_PENDING = -1,
    ANP_RUN_JOB = -2 /* its caller is to run an inline callback, as a worker would, and then poll */
};

enum { ANP_MAX_QUEUED_EVENTS = 1024 };

/* What a ticket waits for. */
typedef enum anp_wait {
    ANP_WAIT_LEASE,
    ANP_WAIT_WORK,    /* jobs: the ticket is a worker's, until the core dismisses the worker */
    ANP_WAIT_DESTROY, /* its own inline destroy: see anp_lease_end_inline */
    /* The rest are states of the whole pool. */
    ANP_WAIT_READY,    /* min_idle resources exist, and the spares */
    ANP_WAIT_PASS,     /* a new pass is over, with the work that follows from it */
    ANP_WAIT_DUE_PASS, /* the same, but only if the manual clock has made a pass due */
    ANP_WAIT_CLOSED,   /* every resource is gone, and no written-off call is running */
    ANP_WAIT_DRAINED,  /* every resource that is not lent is gone */
    ANP_WAIT_SPAWNED,  /* no worker is being started */
    ANP_WAIT_FINISHED  /* the pool is closed, and has nothing left to do */
} anp_wait;

/* How a lease ends. */
typedef enum anp_ending {
    ANP_RETURNED,
    ANP_SUSPECT, /* returned, but to be validated before its next use */
    ANP_DISCARDED,
    ANP_RESET_FAILED,
    ANP_DROPPED,
    ANP_CHECK_FAILED /* see checks_cached in fast_path.h */
} anp_ending;

typedef enum anp_job_kind {
    ANP_JOB_NONE,
    ANP_JOB_CREATE,
    ANP_JOB_VALIDATE,
    ANP_JOB_DESTROY,
    ANP_JOB_EVENT,
    ANP_JOB_RESET, /* only after anp_lease_reset_later */
    ANP_JOB_KINDS
} anp_job_kind;

/* The kinds of job that a worker takes. */
enum { ANP_FACTORY_JOBS = 1, ANP_EVENT_JOBS = 2, ANP_ALL_JOBS = 3 };

/* A key, as a host names it. A call for a pool without keys, or for all keys, passes NULL. */
typedef struct anp_key_name {
    const void *bytes;
    size_t size;
    /* The host's own pointer, or NULL. When the core adds a new key, it keeps the tag and clears
     * this field. anp_next_tag gives the tag back once the key is forgotten. */
    void *tag;
    /* The rest is for a call that may add the key. */
    int64_t weight;
    /* With a global cap, for a key that has a tag: its anp_key_hash, or 0 if it has none, and its
     * own per_key, or 0. */
    uint64_t hash;
    int64_t per_key;
    void *item; /* for anp_core_set_items with ANP_HAS_NO_CREATE: the resource to lend */
} anp_key_name;

/* For a resize. ANYPOOL_DEFAULT keeps a limit as it is. */
typedef struct anp_sizes {
    int64_t min_idle, max_size, max_weight;
} anp_sizes;

/* Which items will do for a request. Of each name only 'bytes' and 'size' are read. The host keeps
 * all of this unchanged until the ticket has been collected, has failed, or has been cancelled. */
typedef struct anp_choice {
    const anp_key_name *among; /* NULL for any item; names that are not items are ignored */
    const anp_key_name *avoid;
    uint32_t among_count, avoid_count;
    const anp_key_name *prefer; /* or NULL */
    /* For a request for several different items, all or none; otherwise 0 and NULL. Collecting
     * the ticket fills in all the leases, and returns the last of them. Each is ended by itself. */
    uint32_t count;
    anypool_lease *leases;
} anp_choice;

/* What the end of a lease says about its item. */
typedef enum anp_judgement {
    /* A return is a clean lease. A discard, or a failed reset or check, is a failure. Any other
     * ending says nothing. */
    ANP_JUDGE_BY_ENDING,
    ANP_JUDGE_FAILED,
    ANP_JUDGE_NOTHING /* as after a cancellation, or an error for which the key rests */
} anp_judgement;

/* An item, as a monitor sees it. */
typedef struct anp_item_info {
    void *tag; /* only tells keys apart: the key may be forgotten as soon as the call returns */
    uint32_t borrowers;
    uint64_t acquired;
    double recent_fraction; /* of the pool's last few hundred leases, from 0 to 1 */
    double rests_for;       /* seconds; 0 if it is not resting, and infinite if it rests for good */
    bool failing, slow;
} anp_item_info;

/* What a caller asks of the core. */
typedef struct anp_request {
    anp_wait wait;
    anp_key_name *key;        /* NULL in a pool of items */
    const anp_choice *choice; /* in a pool of items; NULL for any one item */
    uint64_t caller;          /* the host's number for the thread or task; never 0 */
    /* With 0, the ticket never stays pending. It also times out at once if rests outlast this.
     * Apart from that, the timeout matters only to anp_block and anp_ticket_post: a host that does
     * its own waiting calls anp_ticket_expire at the deadline. */
    int64_t timeout_ms;
    int64_t head_start_ms;
    unsigned job_kinds; /* for a worker */
    /* The caller can run the pool's inline callbacks. With a timeout of 0 it is given none. */
    bool runs_inline;
} anp_request;

/* A message for the user. The core knows the holder of a lease only by number, so it marks where
 * the message mentions the holder, and the host can put a name there. */
typedef struct anp_report {
    anypool_error error;
    uint64_t holder; /* 0 if none is mentioned */
    uint64_t lease;
    size_t holder_start, holder_end;
} anp_report;

typedef struct anp_event {
    anypool_event_kind kind;
    anypool_reason reason;
    anp_report report;
    bool has_cause;
    bool after_overflow; /* this is the warning that events were dropped */
    anypool_error cause;
} anp_event;

typedef struct anp_job {
    anp_job_kind kind;
    void *resource;
    anp_key_name key; /* its bytes and its tag, if any, which last until the job is finished */
    anp_event event;
} anp_job;

/* How a job ended. */
typedef struct anp_outcome {
    void *made;                   /* what a create returned */
    const anypool_error *failure; /* NULL if the callback succeeded */
    bool permanent;               /* a create failed in a way that a retry will not cure */
    bool interrupted;             /* the call was cut short, which says nothing of the backend */
} anp_outcome;

/* How a lease ends, in full. */
typedef struct anp_lease_ending {
    uint64_t id;
    bool resetting;
    anp_ending ending;
    const anypool_error *error; /* for a reset or a check that has failed */
} anp_lease_ending;

/* Runs a job for a thread that blocks in the core, with no lock held. It may use 'error' for the
 * outcome's failure. */
typedef struct anp_runner {
    anp_outcome (*run)(const void *context, anp_job *job, anypool_error *error);
    const void *context;
} anp_runner;

/* A pool's keys, as a monitor sees them. */
typedef struct anp_key_census {
    uint32_t known, failing;
    uint32_t sampled;
    void *tags[128]; /* of keys that fail or are busy, or else of any; some more than once */
} anp_key_census;

/* One member of a global cap. */
typedef struct anp_holder_info {
    char host[64];
    char pool[81];
    int64_t pid, held, waiting, limit;
    int64_t blocking; /* of those that it holds, the ones that this member's choices wait for */
} anp_holder_info;

/* A global cap, as one member last saw it. */
typedef struct anp_cap_view {
    int64_t limit; /* the lowest of any member */
    int64_t members, held, waiting;
    int64_t own_held, own_waiting;
    anypool_error trouble; /* why the store grants nothing; the message is empty if all is well */
    uint32_t listed;
    anp_holder_info holders[16]; /* those that hold most, in that order */
} anp_cap_view;

/* A lease, as a monitor sees it. */
typedef struct anp_lease_info {
    uint64_t id;
    uint64_t holder; /* 0 for the instant in which the lease begins or ends */
    double held;     /* seconds */
    bool overdue;    /* held for leak_timeout or longer */
} anp_lease_info;

#endif
