/* The state of one pool. One mutex guards every field that is not atomic or marked as fixed. */
#ifndef ANP_STATE_H
#define ANP_STATE_H

#include "key.h"

#define ANP_MAX_SIZE 1000000
/* A longer head start is cut to this, so that every waiter's turn lies between these two. */
#define ANP_LONGEST_HEAD_START_MS INT64_C(1000000000000)
#define ANP_FIRST_TURN INT64_MIN
#define ANP_LAST_TURN (INT64_MAX / 2)
/* How soon the pool asks again for memory or a thread that it was refused. */
#define ANP_RETRY_AFTER (50 * ANP_MILLISECOND)
/* The most destroys at once, and the most background checks of each kind, not counting slow ones.
 * It limits the threads that one pass over a large pool can start. */
#define ANP_MAX_BACKGROUND_JOBS 64
/* Work that grows with the pool is done in batches of so many steps, each in one hold of the lock.
 * A mutex is not fair, so there is a pause between batches for other threads to take it. */
#define ANP_BATCH 1024
#define ANP_BETWEEN_BATCHES (ANP_MILLISECOND / 10)
/* A decision that any lease may bring on looks at only so many keys or resources of a list. */
#define ANP_LOOKAHEAD 16

/* Errors that have so many resources destroyed within a minute bring a warning. */
#define ANP_MANY_SPOILED 10

/* The options, checked, in nanoseconds, with "auto" worked out. Fixed, but for the sizes. */
typedef struct anp_config {
    uint32_t min_idle, max_size;
    int64_t max_waiters, max_uses, max_creating, fail_fast, max_per_key;
    bool spread;
    /* A key's waiters queue for a resource that it has, before they evict another key's. */
    bool limits_copies;
    unsigned inline_callbacks;
    int64_t waiters_per_resource; /* how many waiters one new resource can serve */
    int64_t acquire_timeout_ms;
    int64_t idle_timeout, hard_idle_timeout, eviction_interval, keepalive_interval, validate_after;
    int64_t max_lifetime, max_backoff, callback_timeout, leak_timeout;
    bool auto_callback_timeout; /* callback_timeout is then ANYPOOL_NEVER */
    anypool_clock *clock;
    anp_host_options host;
    anp_feature_options features;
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

/* See core/slow_calls.c. */
typedef struct anp_call_watch {
    int64_t usual[ANP_JOB_KINDS]; /* how long each kind of call has lately taken */
    int64_t longest_success;      /* of a create or a check */
    anp_timer ageing;             /* makes a job slow, or writes a call off */
    anp_timer review;             /* looks at the slow jobs again */
    anp_timer search;             /* looks for leases that are in a callback */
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
    int64_t alarm;                 /* real time until which it sleeps */
    int (*spawner)(void *context); /* fixed once the core has started */
    void *spawner_context;
} anp_evictor;

/* The idle resources that may give way to another key. See limits/giving_way.c. */
typedef struct anp_offers {
    anp_room total;
    anp_slot *from; /* in the core's idle list; none before it is offered */
} anp_offers;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it keeps the lock off the cache */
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
    bool watches_slots;  /* some feature needs anp_on_slot_changed */
    bool needs_dispatch; /* a dispatch has run out of steps, or a lease has made one necessary */
    bool lacks_memory;   /* so the present dispatch starts no more creates */
    anp_counts counts;
    uint64_t random;

    /* Slots. */
    anp_list free;
    anp_list idle; /* longest idle first */
    anp_list lent; /* leases, oldest first */
    uint64_t last_rank;
    uint64_t fast_leases; /* since the cache last expired */
    uint64_t locked_returns;

    /* Slots that have a job. */
    anp_list queued; /* creates and validates that no worker has taken */
    anp_list queued_destroys;
    anp_list for_callers;   /* inline jobs that their callers have not taken yet */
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
    /* Fixed; NULL unless the pool picks the keys. It has the waiters for whom none is chosen yet.
     * It is in no table, and counts as touched for ever, so that it is never reviewed. */
    anp_key *any_key;
    anp_key_table keys;
    size_t key_extra_size; /* fixed: the bytes that features add to each key */
    anp_key *touched;
    anp_sorted line;          /* keys that want room, by the turn of the waiter that it is for */
    anp_list failing;         /* keys whose last create failed */
    int64_t retries_until;    /* real time until which one of those may come back for a place */
    anp_list failing_refills; /* keys whose refills are backing off */
    anp_sorted resting;       /* keys, by when they return */
    anp_list rechecking;      /* keys whose idle resources are being checked again */
    anp_demand demand;
    anp_list limited; /* keys that have limits of their own */
    anp_room floors;  /* the room that their floors take */
    anp_offers offers;

    /* Tickets. */
    anp_list waiters;     /* oldest first */
    int64_t last_arrival; /* real time, but no two waiters have the same */
    anp_list state_waiters;
    anp_worker_group workers[ANP_WORKER_GROUPS];

    /* Time. */
    anp_sorted timers;
    anp_timer dispatch_timer, pass_timer, cache_timer;
    anp_evictor evictor;
    /* The next lease and idle slot for the pass to examine. Both are NULL between passes. */
    anp_slot *leak_cursor, *pass_cursor;
    int64_t next_pass; /* pool time */

    anp_core_features features;
    anp_spoiled spoiled;
    anp_event_queue events;
    anp_wakeups wakeups;
    _Atomic int mutes; /* how many callers have muted the wake-ups */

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

static inline const anp_feature_options *anp_options_of(const anp_core *core)
{
    return &core->config.features;
}

/* Whether a borrower may be in a callback that the core has not been told of. */
static inline bool anp_searches_leases(const anp_core *core)
{
    return core->config.auto_callback_timeout &&
           (anp_has(core, ANP_HAS_RESET) || core->head.checks_cached);
}

/* How many new resources it takes to serve so many waiters. */
static inline int64_t anp_resources_for(const anp_core *core, int64_t waiters)
{
    return (waiters + core->config.waiters_per_resource - 1) / core->config.waiters_per_resource;
}

/* The idle resource to lend next. */
static inline anp_slot *anp_next_idle(const anp_core *core, const anp_key *key)
{
    return core->config.spread ? anp_oldest_idle(key) : anp_newest_idle(key);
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

static inline anp_key *anp_next_in_line(const anp_core *core)
{
    return ANP_CONTAINER(core->line.first, anp_key, line_entry);
}

static inline bool anp_rest_outlasts(const anp_core *core, const anp_key *key,
                                     const anp_ticket *waiter)
{
    int64_t gives_up_at = waiter->waiter.gives_up_at;
    return anp_is_resting(key) && gives_up_at != ANYPOOL_NEVER &&
           key->rests_until - core->pool_time > gives_up_at - core->now;
}

/* One of the two is always 0, since only a pool without keys has min_idle. */
static inline int64_t anp_floor_of(const anp_core *core, const anp_key *key)
{
    return (int64_t)core->config.min_idle + key->floor;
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
