/* The core's state.
 *
 * A slot is one place in the pool, and is in exactly one state:
 *
 *                 +--------------------------- a waiter is there ---------+
 *                 |                                                       v
 *   FREE --> CREATING --> IDLE <--> VALIDATING -- a waiter is there --> LENT <--> SEATED
 *     ^           |        ^ |                                          ^ |         |
 *     |        failed      | +------------------------------------------+ |         |
 *     +-----------+        +----------------------------------------------+---------+
 *     |
 *     +------ DESTROYING <-- retired, from any state that has a resource and no borrower
 *                 ^
 *             WRITTEN_OFF <-- a create, validate or destroy that ran past callback_timeout
 *
 * With max_shares, each lease also has a slot of its own, in the state SHARE. Every slot that is
 * not FREE belongs to a key. A pool without keys has a single one, with no name.
 *
 * One mutex guards everything that is not atomic or marked as fixed. */
#ifndef ANP_STATE_H
#define ANP_STATE_H

#include <stdalign.h>

#include "heap.h"
#include "host.h"
#include "list.h"
#include "os.h"

#define ANP_MAX_SIZE 1000000
#define ANP_SEATS 16
/* A job that has run this long is slow, and the pool no longer counts on it. */
#define ANP_SLOW_AFTER ANP_SECOND
/* How soon the pool asks again for memory or a thread that it was refused. */
#define ANP_RETRY_AFTER (50 * ANP_MILLISECOND)
/* Destroys at once, and keep-alive checks at once, not counting slow ones. It bounds the threads
 * that one pass over a large pool can start. */
#define ANP_MAX_CHORES 64

/* A lease id is a generation above a slot's index. A slot's word is the same generation above these
 * flags. Each lending adds one to the generation. */
#define ANP_INDEX_BITS 22U
#define ANP_GENERATION (UINT64_C(1) << ANP_INDEX_BITS)
#define ANP_INDEX_MASK (ANP_GENERATION - 1)
#define ANP_WORD_LENT UINT64_C(1)
#define ANP_WORD_SEATED UINT64_C(2)
#define ANP_WORD_RESETTING UINT64_C(4)

typedef enum anp_state {
    ANP_FREE,
    ANP_CREATING,
    ANP_IDLE,
    ANP_SEATED, /* idle or lent: only the word says which */
    ANP_LENT,
    ANP_VALIDATING,
    ANP_DESTROYING,
    ANP_WRITTEN_OFF,
    ANP_SHARE,
    ANP_STATES
} anp_state;

/* What the pool counts on a slot for. */
typedef enum anp_duty {
    ANP_DUTY_NONE,
    ANP_DUTY_OWN_CREATION,   /* serves the waiter that it was started for, and any who share */
    ANP_DUTY_SLOW_CREATION,  /* serves that waiter alone */
    ANP_DUTY_SPARE_CREATION, /* these three serve any waiter, until they are slow */
    ANP_DUTY_CHECK,
    ANP_DUTY_KEEPALIVE,
    ANP_DUTY_DOOMED,   /* a destroy that is queued, */
    ANP_DUTY_DESTROY,  /* and one that is running and not yet slow */
    ANP_DUTY_DRAINING, /* lent, and beyond a lowered cap: it goes when its borrowers have left */
    ANP_DUTIES
} anp_duty;

/* Whether a lent resource takes another borrower. */
typedef enum anp_entry {
    ANP_ENTRY_SHUT,
    ANP_ENTRY_OPEN,      /* it has room, though it may have been retired since */
    ANP_ENTRY_MAKING_WAY /* it has room, but another key is waiting for its place */
} anp_entry;

typedef struct anp_key anp_key;

typedef struct anp_slot {
    /* All that the fast path touches comes first, on a cache line that no other slot's shares. */
    alignas(32) _Atomic uint64_t word;
    /* Who has the lease or runs the job. Relaxed: a thread acts only on finding its own number
     * here, and any other is just for messages. */
    _Atomic uint64_t holder;
    void *resource;  /* written before the word says that it may be taken */
    uint32_t index;  /* fixed */
    uint32_t doubts; /* its key's count when it was last trusted; any other value means: check */

    anp_link link;
    anp_list *list;
    anp_key *key;
    anp_link key_link; /* in its key's idle or open list, or the core's making_way */
    union {
        anp_ticket *waiter;      /* CREATING: whom it was started for */
        struct anp_slot *shared; /* SHARE: the resource's slot */
    };
    anp_ticket *maker;  /* the worker that must outlive the resource */
    int64_t since;      /* pool time at which it was lent or returned */
    int64_t trusted_at; /* pool time of its last use or check */
    int64_t expires_at; /* pool time */
    int64_t started_at; /* real time at which a worker took its job */
    uint64_t rank;      /* its place in the idle list, kept through a check */
    int64_t uses;
    uint32_t borrowers; /* counted only with max_shares */
    uint8_t state;      /* anp_state */
    uint8_t duty;       /* anp_duty */
    uint8_t job;        /* anp_job_kind */
    uint8_t entry;      /* anp_entry */
    uint8_t seat;
    int8_t doom;         /* the anypool_reason for which it goes, or will on its return */
    bool keepalive : 1;  /* its check was started by a pass */
    bool awaited : 1;    /* an evict call waits for its job */
    bool placeless : 1;  /* it was written off, and stays outside the cap to its end */
    bool leak_known : 1; /* its lease has been reported */
    bool doubted : 1;    /* a borrower met an error since its last check */
    bool unreset : 1;    /* a borrower left the reset to those who stayed */
} anp_slot;

/* At most a third of the slots allocated are unused, so a resource stays under 256 bytes. */
_Static_assert(sizeof(anp_slot) <= 160, "a slot has grown");

struct anp_ticket {
    anp_link link;
    anp_list *list;
    anp_wait wait;
    int status;
    uint64_t caller;
    int64_t since; /* real time */
    /* A waiter's creation and then its grant; a worker's job; or the job from which a watcher was
     * called. */
    anp_slot *slot;

    bool woken;           /* it needs a poll */
    pthread_cond_t *cond; /* how to tell it: by this, or else by the token */
    void *token;
    anp_link token_link;

    anp_key *key;      /* valid while it is pending; NULL for what waits on all of a pool's keys */
    anp_link key_link; /* waiter */
    int64_t turn;      /* waiter: its number in order of arrival */
    bool waited;       /* waiter: it counts in the stats */
    bool overtaken;    /* waiter: it was woken for a resource that another took */

    bool in_handler;   /* watcher: called from the event handler */
    bool flushing;     /* watcher: only events are left to wait for */
    uint32_t resets;   /* watcher: called from inside this many */
    uint64_t flush_to; /* watcher */

    bool called;   /* worker: on its way to take a job */
    uint32_t made; /* worker: its resources that still exist */

    anp_report report; /* last, because it is large and written only on failure */
};

/* The options, checked, in nanoseconds, with "auto" worked out. Fixed, but for the two sizes. */
typedef struct anp_config {
    uint32_t min_idle, max_size;
    int64_t max_waiters, max_uses, max_creating, fail_fast, max_per_key, max_shares;
    int64_t borrowers_each; /* how many waiters one new resource can serve */
    int64_t acquire_timeout_ms;
    int64_t idle_timeout, hard_idle_timeout, eviction_interval, keepalive_interval, validate_after;
    int64_t max_lifetime, max_backoff, callback_timeout, leak_timeout;
    anypool_clock *clock;
    unsigned traits, habits;
} anp_config;

typedef struct anp_backoff {
    int64_t delay;       /* 0 while creations succeed */
    int64_t retry_at;    /* the end of the pause */
    int64_t probe_until; /* while one creation tests the water, no other starts before this */
    bool ever_succeeded;
    anypool_error error;
} anp_backoff;

/* Counts, which are kept both for the pool and for each key. */
typedef struct anp_tally {
    uint32_t count[ANP_STATES];
    uint32_t duties[ANP_DUTIES];
    uint32_t placeless; /* of those DESTROYING, the ones that have no place to give up, */
    uint32_t vacating;  /* and the ones that have, and are not slow about it */
    int64_t wait_time_rest;
    anypool_stats totals;
} anp_tally;

#define ANP_COUNT(core, key, total) ((core)->all.totals.total++, (key)->tally.totals.total++)

/* As of the last dispatch, for a key or summed over all. */
typedef struct anp_demand {
    int64_t places;  /* creations that it would start now */
    int64_t room;    /* those that its own cap will allow, now or soon */
    int64_t hopeful; /* of the waiters that no job is serving, the ones whom that room is for, */
    int64_t blocked; /* and the rest */
} anp_demand;

/* What a lease does not touch comes first, so that the rest lies next to the name. Among many keys,
 * a lease's time goes on cache misses. */
struct anp_key {
    anp_backoff backoff;
    anp_node node;
    anp_link link;
    void *tag;
    anp_tally tally;
    anp_demand demand;
    anp_heap *heap; /* the core's 'wanting' or 'paused', or neither */
    anp_key *next_touched;
    bool touched;     /* the next dispatch must look at it */
    uint32_t doubts;  /* discards and failed checks so far */
    anp_list open;    /* see anp_entry */
    anp_list waiters; /* oldest first */
    anp_list idle;    /* longest idle first */
    anp_key *next_in_bucket;
    uint64_t hash;
    size_t size;
    char bytes[]; /* and a NUL */
};

typedef struct anp_keys {
    uint64_t secret[2]; /* fixed */
    anp_key **buckets;
    size_t bucket_count; /* a power of two */
    anp_list known;
    anp_list forgotten; /* until the host has taken their tags back */
} anp_keys;

typedef enum anp_hiring { ANP_HIRE_NONE, ANP_HIRE_WANTED, ANP_HIRE_UNDER_WAY } anp_hiring;

typedef struct anp_crew {
    anp_list makers; /* asleep, and kept for the sake of their resources */
    anp_list spares; /* asleep, longest first, and soon let go */
    uint32_t called;
    anp_hiring hiring;
    int64_t retry_at; /* after a failed hire */
    /* Fixed. The evictor hires through this if it is set; if not, the bell asks the host to. */
    int (*start_worker)(void *context);
    void *context;
    pthread_cond_t *hire_ended; /* signalled whether it succeeded or not; may be NULL */
} anp_crew;

/* A spell in which destroys run one at a time. */
typedef struct anp_single_file {
    int64_t until; /* real time */
    bool taken;    /* one has begun since the last ended */
} anp_single_file;

typedef struct anp_events {
    anp_list queue;
    uint64_t emitted, delivered;
    uint64_t dropped;
    anp_ticket *courier;   /* the worker that is in the handler */
    anp_ticket *messenger; /* see messenger.c */
} anp_events;

typedef struct anp_bell {
    int descriptor;
    bool rung;
    _Atomic int mutes;
    anp_list tokens;
} anp_bell;

/* Chunks hold 1, 1, 2, 2, 4, 4... slots, and never move. */
#define ANP_CHUNKS (2 * ANP_INDEX_BITS)

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it keeps the lock off the seats */
struct anp_core {
    /* All that the fast path reads. It changes a few times a tick at most. */
    unsigned fork_generation; /* fixed */
    _Atomic uint32_t slots_made;
    _Atomic int64_t seat_tick;
    _Atomic int64_t patrol_ends; /* real time; ANYPOOL_NEVER unless the evictor patrols the seats */
    anp_slot *_Atomic seats[ANP_SEATS];
    anp_slot *chunks[ANP_CHUNKS];

    alignas(ANP_CACHE_LINE) pthread_mutex_t lock;
    int64_t now;       /* real time, as of taking the lock */
    int64_t pool_time; /* the same, or the manual clock's: for ages and passes */
    anp_config config;
    bool started, closed, finished;

    anp_tally all;
    uint32_t awaited;
    uint32_t refills_to_await; /* a limit, since a busy pool may always have one under way */
    anp_list free;
    anp_list idle;    /* longest idle first */
    anp_list lent;    /* leases, longest held first */
    anp_list shared;  /* with max_shares, their resources */
    anp_list queued;  /* creates and validates that no worker has taken */
    anp_list doomed;  /* destroys that no worker has taken */
    anp_list running; /* oldest first, */
    anp_list slow;    /* and these are older still */
    uint64_t seated_words[ANP_SEATS];
    uint64_t fast_leases; /* since the seats last lapsed */
    uint64_t last_rank;
    uint64_t random;

    anp_key *sole_key; /* fixed; NULL if the pool has keys */
    anp_keys keys;
    anp_key *touched;
    anp_heap wanting;    /* keys that want a place, by the turn of the waiter that it is for */
    anp_heap paused;     /* keys in a back-off, by the time at which to look at them again */
    anp_list making_way; /* see anp_entry */
    anp_demand demand;
    int64_t last_turn;

    anp_list waiters;  /* tickets for a lease, oldest first */
    anp_list watchers; /* tickets for a state of the pool */
    anp_crew crew;
    anp_single_file single_file;
    anp_events events;
    anp_bell bell;

    anp_slot *pass_cursor;   /* the next idle slot for the pass to judge; NULL between passes */
    int64_t next_pass;       /* pool time */
    int64_t refill_retry_at; /* after it was refused memory */
    pthread_t evictor;
    bool evictor_to_join;
    pthread_cond_t evictor_cond;
    int64_t evictor_alarm;

    char *name;     /* fixed */
    char label[96]; /* fixed: how messages begin */
};

struct anypool_clock {
    _Atomic int64_t now;
    _Atomic unsigned references;
};

static inline int64_t anp_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t anp_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* Neither is negative. Saturates at ANYPOOL_NEVER. */
static inline int64_t anp_after(int64_t time, int64_t span)
{
    return span > ANYPOOL_NEVER - time ? ANYPOOL_NEVER : time + span;
}

static inline int64_t anp_from_ms(int64_t ms)
{
    return ms > ANYPOOL_NEVER / ANP_MILLISECOND ? ANYPOOL_NEVER : ms * ANP_MILLISECOND;
}

static inline anp_slot *anp_slot_of(anp_link *link)
{
    return ANP_OWNER(link, anp_slot, link);
}

static inline anp_ticket *anp_ticket_of(anp_link *link)
{
    return ANP_OWNER(link, anp_ticket, link);
}

static inline anp_key *anp_key_of(anp_link *link)
{
    return ANP_OWNER(link, anp_key, link);
}

static inline uint64_t anp_holder(const anp_slot *slot)
{
    return atomic_load_explicit(&slot->holder, memory_order_relaxed);
}

static inline anp_slot *anp_newest_idle(const anp_key *key)
{
    return ANP_OWNER(key->idle.last, anp_slot, key_link);
}

static inline anp_ticket *anp_first_waiter(const anp_key *key)
{
    return ANP_OWNER(key->waiters.first, anp_ticket, key_link);
}

static inline void anp_key_touch(anp_core *core, anp_key *key)
{
    if (!key->touched) {
        key->touched = true;
        key->next_touched = core->touched;
        core->touched = key;
    }
}

static inline uint32_t anp_key_cap(const anp_core *core)
{
    return (uint32_t)anp_min(core->config.max_per_key, core->config.max_size);
}

static inline bool anp_has(const anp_core *core, unsigned trait)
{
    return (core->config.traits & trait) != 0;
}

static inline bool anp_is_shared(const anp_core *core)
{
    return core->config.max_shares > 1;
}

/* Resources that can be lent, now or in their turn. */
static inline uint32_t anp_existing(const anp_tally *tally)
{
    const uint32_t *count = tally->count;
    return count[ANP_IDLE] + count[ANP_SEATED] + count[ANP_LENT] + count[ANP_VALIDATING];
}

/* Those, and the ones on their way in. */
static inline uint32_t anp_held(const anp_tally *tally)
{
    return anp_existing(tally) + tally->count[ANP_CREATING];
}

/* Places taken: what a cap limits. */
static inline uint32_t anp_size(const anp_tally *tally)
{
    return anp_held(tally) + tally->count[ANP_DESTROYING] - tally->placeless;
}

#endif
