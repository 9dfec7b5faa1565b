/* The state of one pool. One mutex guards every field that is not atomic or marked as fixed. */
#ifndef ANP_CORE_H
#define ANP_CORE_H

#include "key.h"

#define ANP_MAX_SIZE 1000000
#define ANP_MAX_WEIGHT INT64_C(1000000000000000000)
/* A longer head start is cut to this, so that every waiter's turn lies between these two. */
#define ANP_LONGEST_HEAD_START_MS INT64_C(1000000000000)
#define ANP_FIRST_TURN INT64_MIN
#define ANP_LAST_TURN (INT64_MAX / 2)
/* A job that has run this long is slow, and the pool stops counting on it. */
#define ANP_SLOW_AFTER ANP_SECOND
/* With weights, the pool counts on a slow destroy for this long. A model can take seconds to
 * unload, and giving up on that evicts another. */
#define ANP_PATIENCE_WITH_UNLOADS (10 * ANP_SECOND)
/* How soon the pool asks again for memory or a thread that it was refused. */
#define ANP_RETRY_AFTER (50 * ANP_MILLISECOND)
/* The most destroys at once, and the most background checks of each kind, not counting slow ones.
 * It limits the threads that one pass over a large pool can start. */
#define ANP_MAX_BACKGROUND_JOBS 64
/* Work that grows with the pool is done in batches of so many steps, each in one hold of the lock.
 * A mutex is not fair, so there is a pause between batches for other threads to take it. */
#define ANP_BATCH 1024
#define ANP_BETWEEN_BATCHES (ANP_MILLISECOND / 10)

/* Errors that have so many resources destroyed within a minute bring a warning. */
#define ANP_MANY_SPOILED 10

/* The options, checked, in nanoseconds, with "auto" worked out. Fixed, but for the sizes. */
typedef struct anp_config {
    uint32_t min_idle, max_size;
    int64_t max_waiters, max_uses, max_creating, fail_fast, max_per_key, max_shares;
    int64_t spares, max_surge; /* spares may be ANYPOOL_AUTO */
    int64_t max_weight;        /* 0 in a pool without weights */
    int64_t tenure;            /* may be ANYPOOL_AUTO */
    bool spread;
    unsigned inline_callbacks;
    int64_t waiters_per_resource; /* how many waiters one new resource can serve */
    int64_t acquire_timeout_ms;
    int64_t idle_timeout, hard_idle_timeout, eviction_interval, keepalive_interval, validate_after;
    int64_t max_lifetime, max_backoff, callback_timeout, leak_timeout;
    bool auto_callback_timeout; /* callback_timeout is then ANYPOOL_NEVER */
    anypool_clock *clock;
    anypool_global_cap *global_cap;
    anp_host_options host;
} anp_config;

typedef enum anp_spawning { ANP_SPAWN_NONE, ANP_SPAWN_WANTED, ANP_SPAWN_UNDER_WAY } anp_spawning;

/* Workers that are started in the same way, and take the same kinds of job. */
typedef struct anp_worker_group {
    unsigned job_kinds; /* 0 if the pool has no such workers */
    anp_list owners;    /* asleep, and kept for as long as their resources exist */
    anp_list idle;      /* asleep, longest first, and soon dismissed */
    uint32_t arriving;
    anp_spawning spawning;
    int64_t retry_at; /* after a failed spawn */
} anp_worker_group;

/* Who starts a group's workers: the host, when the wake-up descriptor asks it to, or the evictor,
 * through the host's spawner. */
enum { ANP_HOST_SPAWNS, ANP_EVICTOR_SPAWNS, ANP_WORKER_GROUPS };

typedef struct anp_event_queue {
    anp_list queue;
    uint64_t emitted, delivered, dropped;
    anp_ticket *delivering; /* the worker that is in the event handler */
    anp_key *key;           /* of the event that it delivers, or NULL */
} anp_event_queue;

/* See steps/slow_calls.c. Times are real time. */
typedef struct anp_call_watch {
    int64_t usual[ANP_JOB_KINDS]; /* how long each kind of call has lately taken */
    int64_t longest_success;      /* of a create or a check */
    anp_timer ageing, review;     /* when to look at the slow jobs again */
    anp_timer search;             /* when to look for leases that are in a callback */
    uint32_t search_from;         /* the index of the slot at which that search goes on */
} anp_call_watch;

/* The latest resources that were destroyed because of a borrower's error. */
typedef struct anp_spoiled {
    int64_t at[ANP_MANY_SPOILED]; /* pool time; a ring */
    uint64_t count;
    bool reported;
} anp_spoiled;

typedef struct anp_evictor {
    anp_thread thread;
    bool joinable;
    anp_cond cond;
    int64_t alarm;                 /* real time at which it next has something to do */
    int (*spawner)(void *context); /* fixed once the core has started */
    void *spawner_context;
} anp_evictor;

/* The keys that have a slot that is due, and may start a create, are listed by what they can do. */
enum {
    ANP_IDLE_UNDER_CAP,
    ANP_IDLE_AT_CAP,
    ANP_BUSY_UNDER_CAP,
    ANP_BUSY_AT_CAP,
    ANP_DUE_KEY_LISTS
};

/* steps/successors.c describes the whole process. */
typedef struct anp_succession {
    anp_sorted forecasts; /* slots, by the pool time at which each one's successor must start */
    uint32_t forecast_count;
    uint32_t due_count; /* of all keys */
    anp_list due_keys[ANP_DUE_KEY_LISTS];
    uint32_t pairs;     /* successors whose predecessors are still there */
    anp_list standby;   /* those that need a decision come first */
    bool awaits_create; /* a refresh has retired a resource first, and no create has succeeded since
                         */
} anp_succession;

/* What the resources weigh. Successors and written-off calls count too. */
typedef struct anp_weights {
    int64_t total;
    int64_t staying; /* of those that nothing has decided to retire */
    int64_t freeing; /* of those that are being destroyed, and are not slow about it */
    int64_t slow;    /* of the others that are being destroyed */
    int64_t written_off;
    int64_t slow_counts_until; /* real time until which the pool waits for the slow ones */
    int64_t stuck;             /* what it has stopped waiting for, as of the last dispatch */
} anp_weights;

/* With weights: the key that is next in line lacks room, and holds other keys' resources back. */
typedef struct anp_claim {
    int64_t turn;     /* its place in line; ANYPOOL_NEVER if there is no claim */
    int64_t lightest; /* a lighter resource is not held back */
} anp_claim;

/* The idle resources that may give way to another key. See steps/room.c. */
typedef struct anp_offers {
    anp_slot *from;
    anp_room total;
    /* The rest is only for a pool with weights. */
    anp_sorted busy; /* keys with resources that are neither pinned nor offered, heaviest first */
    int64_t busy_weight;
    anp_claim claim;
    anp_sorted held; /* keys whose waiters may be kept from a resource, by their first turn */
} anp_offers;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it keeps the lock off the seats */
struct anp_core {
    anp_core_head head;
    uint64_t secret[2]; /* fixed: for the hashes of keys */

    alignas(ANP_CACHE_LINE) anp_mutex lock;
    int64_t now;       /* real time, as of taking the lock */
    int64_t pool_time; /* for ages and passes: now + suspended, or the manual clock's time */
    int64_t suspended; /* how long the system has been suspended in all */
    int64_t suspended_read_at;
    anp_config config;
    bool started, closed, finished;
    anp_counts counts;
    uint64_t random;

    /* Slots. */
    anp_list free;
    anp_list idle;   /* longest idle first */
    anp_list lent;   /* leases, longest held first */
    anp_list shared; /* with max_shares, the resources of those leases */
    anp_list giving_way;
    uint64_t last_rank;
    uint64_t fast_leases; /* since the seats last lapsed */
    uint64_t locked_returns;

    /* Slots that have a job. */
    anp_list queued; /* creates and validates that no worker has taken */
    anp_list queued_destroys;
    anp_list reserved;      /* inline jobs that their callers have not taken yet */
    anp_list queued_resets; /* leases whose reset is left to a worker */
    uint32_t running_resets;
    anp_list running;     /* oldest first */
    anp_list slow;        /* oldest first, and all older than those in 'running' */
    anp_list written_off; /* those that the host has not been told of come last */
    anp_list lease_calls; /* the leases whose reset or check is being timed, oldest first */
    anp_call_watch watch;
    int64_t serial_destroys_until; /* real time; until then, destroys run one at a time */
    bool serial_destroy_running;
    uint32_t awaited; /* jobs that an evict call waits for */
    /* An evict call also waits for so many jobs at the front of each queue. They are counted in
     * 'awaited' as they begin. */
    uint32_t queued_to_await, destroys_to_await;
    int64_t refills_to_await; /* a limit, since a busy pool may always have a refill under way */

    /* Keys. */
    anp_key *sole_key; /* fixed; NULL if the pool has keys */
    anp_key_table keys;
    anp_key *touched;
    anp_sorted
        wanting;      /* keys that want a place, by the turn of the waiter that the place is for */
    anp_list failing; /* keys whose last create failed */
    int64_t retries_until;    /* real time until which one of those may come back for a place */
    anp_list failing_refills; /* keys whose refills are backing off */
    anp_list rechecking;      /* keys whose idle resources are being checked again */
    bool has_lone_caller;     /* see steps/lone_caller.c */
    anp_demand demand;
    int64_t spares_target; /* the sum over all keys */
    anp_list limited;      /* keys that have limits of their own */
    anp_room floors;       /* the sum over those */
    anp_weights weights;
    anp_offers offers;
    anp_permits *permits; /* fixed; NULL without a global cap */

    /* Tickets. */
    anp_list waiters;     /* oldest first */
    int64_t last_arrival; /* real time, but no two waiters have the same */
    anp_list state_waiters;
    anp_worker_group workers[ANP_WORKER_GROUPS];

    anp_succession succession;
    anp_spoiled spoiled;
    anp_event_queue events;
    anp_wakeups wakeups;
    _Atomic int mutes; /* of those */
    anp_evictor evictor;
    /* The next lease and the next idle slot for the pass to examine. Both are NULL between passes.
     */
    anp_slot *leak_cursor, *pass_cursor;
    int64_t next_pass; /* pool time */
    anp_sorted timers;
    anp_timer dispatch_timer, pass_timer, sweep_timer;
    bool lacks_memory, needs_dispatch;

    char *name;     /* fixed */
    char label[96]; /* fixed: the start of every message */
};

static inline bool anp_host_has(anp_host_options host, unsigned capability)
{
    return (host.capabilities & capability) != 0;
}

static inline bool anp_has(const anp_core *core, unsigned capability)
{
    return anp_host_has(core->config.host, capability);
}

static inline bool anp_follows(const anp_core *core, unsigned compatibility_flag)
{
    return (core->config.host.compatibility & compatibility_flag) != 0;
}

static inline bool anp_is_shared(const anp_core *core)
{
    return core->config.max_shares > 1;
}

static inline bool anp_is_weighted(const anp_core *core)
{
    return core->config.max_weight > 0;
}

/* With weights or a tenure, a key's waiters queue for a resource that it has before they evict. */
static inline bool anp_limits_copies(const anp_core *core)
{
    return anp_is_weighted(core) || (core->config.tenure && !core->sole_key);
}

/* Whether each slot records its tenure, and how long it is in demand. */
static inline bool anp_tracks_demand(const anp_config *config)
{
    return config->tenure || config->global_cap;
}

/* Whether a borrower may be in a callback that the core has not been told of. */
static inline bool anp_searches_leases(const anp_core *core)
{
    return core->config.auto_callback_timeout &&
           (anp_has(core, ANP_HAS_RESET) || core->head.checks_seated);
}

/* An automatic tenure comes from the duration of a create, and so runs in real time as that does.
 */
static inline int64_t anp_tenure_time(const anp_core *core)
{
    return core->config.tenure == ANYPOOL_AUTO ? core->now : core->pool_time;
}

/* How many new resources it takes to serve so many waiters. */
static inline int64_t anp_resources_for(const anp_core *core, int64_t waiters)
{
    return (waiters + core->config.waiters_per_resource - 1) / core->config.waiters_per_resource;
}

/* The idle resource to lend next. */
static inline anp_slot *anp_next_idle(const anp_core *core, const anp_key *key)
{
    return ANP_CONTAINER(core->config.spread ? key->idle.first : key->idle.last, anp_slot,
                         key_link);
}

/* A written-off call that the host can cancel, and has not been told of. NULL if there is none. */
static inline anp_slot *anp_call_to_cancel(const anp_core *core)
{
    anp_slot *slot = anp_slot_of(core->written_off.last);
    return slot && !slot->cancelled && anp_has(core, ANP_HAS_TASKS) ? slot : NULL;
}

static inline bool anp_pass_is_running(const anp_core *core)
{
    return core->leak_cursor || core->pass_cursor;
}

static inline anp_ticket *anp_ticket_of(anp_link *link)
{
    return ANP_CONTAINER(link, anp_ticket, link);
}

/* Has the next dispatch review the key. */
static inline void anp_key_touch(anp_core *core, anp_key *key)
{
    if (!key->touched) {
        key->touched = true;
        key->next_touched = core->touched;
        core->touched = key;
    }
}

/* SplitMix64. */
static inline uint64_t anp_random(anp_core *core)
{
    return anp_scramble(core->random += 0x9E3779B97F4A7C15U);
}

#endif
