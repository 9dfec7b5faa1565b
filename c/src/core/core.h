/* The core's state, and the calls between its files.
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
 * One mutex guards everything that is not atomic or marked as fixed. The functions declared here
 * expect it held, and nothing calls out while it is. A change is bracketed by anp_enter, which
 * empties the seats so that no slot is SEATED and the counts are exact, and anp_leave, which runs
 * the dispatch step. */
#ifndef ANP_CORE_H
#define ANP_CORE_H

#include <stdalign.h>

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
    ANP_STATES
} anp_state;

/* What the pool counts on a slot's job for. */
typedef enum anp_duty {
    ANP_DUTY_NONE,
    ANP_DUTY_OWN_CREATION,   /* serves the waiter that it was started for, however slow */
    ANP_DUTY_SPARE_CREATION, /* these three serve any waiter, until they are slow */
    ANP_DUTY_CHECK,
    ANP_DUTY_KEEPALIVE,
    ANP_DUTY_DESTROY, /* running, and about to free a place */
    ANP_DUTIES
} anp_duty;

typedef struct anp_slot {
    alignas(ANP_CACHE_LINE) _Atomic uint64_t word;
    /* Who has the lease or runs the job. Relaxed: a thread acts only on finding its own number
     * here, and any other is just for messages. */
    _Atomic uint64_t holder;
    void *resource; /* written before the word says that it may be taken */
    anp_link link;
    anp_list *list;
    anp_ticket *waiter; /* CREATING: whom it was started for */
    anp_ticket *maker;  /* the worker that must outlive the resource */
    int64_t since;      /* pool time at which it was lent or returned */
    int64_t trusted_at; /* pool time of its last use or check */
    int64_t expires_at; /* pool time */
    int64_t started_at; /* real time at which a worker took its job */
    uint64_t rank;      /* its place in the idle list, kept through a check */
    int64_t uses;
    uint32_t index;  /* fixed */
    uint32_t doubts; /* the core's count when it was last trusted; any other value means: check */
    uint8_t state;   /* anp_state */
    uint8_t duty;    /* anp_duty */
    uint8_t job;     /* anp_job_kind */
    uint8_t seat;
    int8_t doom;         /* the anypool_reason for which it goes, or will on its return */
    bool keepalive : 1;  /* its check was started by a pass */
    bool awaited : 1;    /* an evict call waits for its job */
    bool placeless : 1;  /* it was written off, and stays outside the cap to its end */
    bool leak_known : 1; /* its lease has been reported */
} anp_slot;

/* At most a third of the slots allocated are unused, so a resource stays under 256 bytes. */
_Static_assert(sizeof(anp_slot) == 128, "a slot is two cache lines");

struct anp_ticket {
    anp_link link;
    anp_list *list;
    anp_wait wait;
    int status;
    uint64_t caller;
    int64_t since; /* real time */
    /* A waiter's creation and then its grant; a worker's job; or, for a call made from inside a
     * callback, that callback's slot. */
    anp_slot *slot;

    bool woken;           /* it needs a poll */
    pthread_cond_t *cond; /* how to tell it: by this, or else by the token */
    void *token;
    anp_link token_link;

    bool waited;    /* waiter: it counts in the stats */
    bool overtaken; /* waiter: it was woken for a resource that another took */

    bool in_handler;   /* watcher: called from the event handler */
    bool flushing;     /* watcher: only events are left to wait for */
    uint64_t flush_to; /* watcher */

    bool called;   /* worker: on its way to take a job */
    uint32_t made; /* worker: its resources that still exist */

    anp_report report; /* last, because it is large and written only on failure */
};

/* The options, checked, in nanoseconds, with "auto" worked out. Fixed, but for the two sizes. */
typedef struct anp_config {
    uint32_t min_idle, max_size;
    int64_t max_waiters, max_uses, max_creating, fail_fast;
    int64_t acquire_timeout_ms;
    int64_t idle_timeout, hard_idle_timeout, eviction_interval, keepalive_interval, validate_after;
    int64_t max_lifetime, max_backoff, callback_timeout, leak_timeout;
    anypool_clock *clock;
    unsigned callbacks;
} anp_config;

typedef struct anp_backoff {
    int64_t delay;       /* 0 while creations succeed */
    int64_t retry_at;    /* the end of the pause */
    int64_t probe_until; /* while one creation tests the water, no other starts before this */
    bool ever_succeeded;
    anypool_error error;
} anp_backoff;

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

typedef struct anp_events {
    anp_list queue;
    uint64_t emitted, delivered;
    uint64_t dropped;
    anp_ticket *courier; /* the worker that is in the handler */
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
    anp_slot *_Atomic seats[ANP_SEATS];
    anp_slot *chunks[ANP_CHUNKS];

    alignas(ANP_CACHE_LINE) pthread_mutex_t lock;
    int64_t now;       /* real time, as of taking the lock */
    int64_t pool_time; /* the same, or the manual clock's: for ages and passes */
    anp_config config;
    bool started, closed, finished;

    uint32_t count[ANP_STATES];
    uint32_t duties[ANP_DUTIES];
    uint32_t awaited;
    uint32_t placeless; /* of those DESTROYING */
    anp_list free;
    anp_list idle;    /* longest idle first */
    anp_list lent;    /* longest held first */
    anp_list queued;  /* creates and validates that no worker has taken */
    anp_list doomed;  /* destroys that no worker has taken */
    anp_list running; /* oldest first, */
    anp_list slow;    /* and these are older still */
    uint64_t seated_words[ANP_SEATS];
    uint64_t last_rank;
    uint32_t doubts; /* discards and failed checks so far */
    uint64_t random;

    anp_list waiters;  /* tickets for a lease, oldest first */
    anp_list watchers; /* tickets for a state of the pool */
    anp_crew crew;
    anp_backoff backoff;
    anp_events events;
    anp_bell bell;

    anp_slot *pass_cursor; /* the next idle slot for the pass to judge; NULL between passes */
    int64_t next_pass;     /* pool time */
    int64_t creation_due;  /* when a wanted creation that could not start is tried again */
    pthread_t evictor;
    bool evictor_to_join;
    pthread_cond_t evictor_cond;
    int64_t evictor_alarm;

    anypool_stats totals;
    int64_t wait_time_rest;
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

static inline bool anp_has(const anp_core *core, unsigned callback)
{
    return (core->config.callbacks & callback) != 0;
}

/* Resources that can be lent, now or in their turn. */
static inline uint32_t anp_existing(const anp_core *core)
{
    const uint32_t *count = core->count;
    return count[ANP_IDLE] + count[ANP_SEATED] + count[ANP_LENT] + count[ANP_VALIDATING];
}

/* Those, and the ones on their way in. */
static inline uint32_t anp_held(const anp_core *core)
{
    return anp_existing(core) + core->count[ANP_CREATING];
}

/* Places taken: what the cap limits. */
static inline uint32_t anp_size(const anp_core *core)
{
    return anp_held(core) + core->count[ANP_DESTROYING] - core->placeless;
}

/* core.c */
void anp_lock(anp_core *core); /* also reads the clocks */
void anp_unlock(anp_core *core);
void anp_enter(anp_core *core);
void anp_leave(anp_core *core);
void anp_read_clocks(anp_core *core);
anypool_status anp_start(anp_core *core, anypool_error *error);
uint64_t anp_random(anp_core *core);

/* options.c */
bool anp_configure(anp_config *config, const anypool_options *options, unsigned callbacks,
                   anypool_error *error);
bool anp_sizes_are_valid(int64_t min_idle, int64_t max_size, anypool_error *error);

/* slots.c */
anp_slot *anp_slot_new(anp_core *core); /* FREE; NULL if out of memory */
void anp_slot_move(anp_core *core, anp_slot *slot, anp_state state, anp_list *list);
void anp_slot_make_idle(anp_core *core, anp_slot *slot);
void anp_slot_restore_idle(anp_core *core, anp_slot *slot);
void anp_slot_review_duty(anp_core *core, anp_slot *slot);
void anp_slot_await(anp_core *core, anp_slot *slot);
void anp_slots_free(anp_core *core);

/* seats.c */
void anp_seat(anp_core *core, anp_slot *slot);
void anp_unseat(anp_core *core, anp_slot *slot);
void anp_unseat_own(anp_core *core);
void anp_unseat_all(anp_core *core);
void anp_unseat_lapsed(anp_core *core);
bool anp_seats_search(anp_core *core, uint64_t caller, anypool_lease *lease);

/* leases.c */
void anp_lend(anp_core *core, anp_slot *slot, uint64_t caller);
anypool_lease anp_hand_out(anp_core *core, anp_slot *slot);
void anp_take_back(anp_core *core, anp_slot *slot);
void anp_trust(anp_core *core, anp_slot *slot);
bool anp_needs_check(const anp_core *core, const anp_slot *slot);
anp_slot *anp_ready_idle(anp_core *core);
void anp_offer(anp_core *core, anp_slot *slot);
uint64_t anp_lease_id(const anp_slot *slot);

/* tickets.c */
void anp_ticket_move(anp_ticket *ticket, anp_list *list);
void anp_ticket_end(anp_core *core, anp_ticket *ticket, anypool_status status);
void anp_ticket_fail(anp_core *core, anp_ticket *ticket, anypool_status status,
                     const anypool_error *cause);
void anp_ticket_sleep(anp_core *core, anp_ticket *ticket, int64_t deadline);
/* Takes the lock itself: the whole of a wait, for a thread that may block in C. */
anypool_status anp_block(anp_core *core, anp_wait wait, int64_t timeout_ms, anypool_lease *lease,
                         anypool_error *error);

/* waiters.c */
void anp_waiter_join(anp_core *core, anp_ticket *waiter, bool impatient);
void anp_waiter_leave(anp_core *core, anp_ticket *waiter);
void anp_waiter_expire(anp_core *core, anp_ticket *waiter);
void anp_waiter_grant(anp_core *core, anp_slot *slot);
anp_ticket *anp_unserved_waiter(anp_core *core);
bool anp_waiter_yields(anp_core *core);

/* watchers.c */
void anp_watcher_join(anp_core *core, anp_ticket *watcher);
void anp_watcher_expire(anp_core *core, anp_ticket *watcher);
void anp_watchers_review(anp_core *core);
void anp_watchers_fail(anp_core *core, anp_wait wait, anypool_status status,
                       const anypool_error *cause);

/* dispatch.c */
void anp_dispatch(anp_core *core);

/* jobs.c */
void anp_start_creation(anp_core *core, anp_slot *slot, anp_ticket *waiter);
void anp_start_check(anp_core *core, anp_slot *slot, bool keepalive);
void anp_retire(anp_core *core, anp_slot *slot, anypool_reason reason);
void anp_part_from_waiter(anp_core *core, anp_slot *creation);
uint32_t anp_jobs_ready(const anp_core *core);
void anp_job_begin(anp_core *core, anp_ticket *worker, anp_job *job);
void anp_jobs_age(anp_core *core);
int64_t anp_jobs_alarm(const anp_core *core);
anp_slot *anp_oldest_job(const anp_core *core);
const char *anp_callback_name(const anp_slot *slot);

/* outcomes.c */
void anp_job_end(anp_core *core, anp_ticket *worker, void *made, const anypool_error *failure);
void anp_job_write_off(anp_core *core, anp_slot *slot);
void anp_destroyed(anp_core *core, anp_slot *slot);

/* backoff.c */
void anp_backoff_reset(anp_core *core);
void anp_backoff_fail(anp_core *core, const anypool_error *error);
int64_t anp_backoff_ends(const anp_core *core);
bool anp_backoff_note_creation(anp_core *core);
void anp_backoff_cut_short(anp_core *core);
bool anp_fails_fast(const anp_core *core);

/* crew.c */
void anp_worker_join(anp_core *core, anp_ticket *worker);
void anp_worker_leave(anp_core *core, anp_ticket *worker);
int anp_worker_next(anp_core *core, anp_ticket *worker, anp_job *job);
void anp_release_maker(anp_core *core, anp_slot *slot);
void anp_crew_review(anp_core *core);
int64_t anp_crew_alarm(const anp_core *core);
bool anp_crew_begin_hire(anp_core *core);
void anp_crew_hire_failed(anp_core *core, const anypool_error *error);

/* eviction.c */
anypool_reason anp_expiry(const anp_core *core, const anp_slot *slot);
void anp_pass_begin(anp_core *core);
bool anp_pass_begin_if_due(anp_core *core);
bool anp_pass_can_go_on(const anp_core *core);
void anp_pass_go_on(anp_core *core);

/* evictor.c */
int anp_evictor_start(anp_core *core);
void anp_evictor_review(anp_core *core);
void anp_evictor_join(anp_core *core); /* takes the lock itself */

/* events.c */
anp_event *anp_emit(anp_core *core, anypool_event_kind kind, const anypool_error *cause,
                    const char *format, ...) __attribute__((format(printf, 4, 5)));
void anp_emit_report(anp_core *core, anypool_event_kind kind, const anypool_error *cause,
                     const anp_report *report);
bool anp_event_is_ready(const anp_core *core);
void anp_event_begin(anp_core *core, anp_ticket *worker, anp_event *event);
void anp_event_end(anp_core *core);
void anp_events_free(anp_core *core);

/* explain.c */
void anp_explain_failure(const anp_core *core, anypool_status status, const anypool_error *cause,
                         anypool_error *error);
void anp_explain_timeout(const anp_core *core, anp_ticket *ticket);
void anp_report_leak(anp_core *core, anp_slot *slot, bool dropped);
void anp_name_holder(const anp_report *report, anypool_error *named); /* without the lock */

/* stats.c */
void anp_count_wait(anp_core *core, int64_t span);

/* bell.c */
void anp_wake(anp_core *core, anp_ticket *ticket);
void anp_bell_review(anp_core *core);

#endif
