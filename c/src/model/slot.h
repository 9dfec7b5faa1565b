/* A slot is the record of one resource, and is in exactly one state:
 *
 *                 +--------------------------- a waiter is there ---------+
 *                 |                                                       v
 *   FREE --> CREATING --> IDLE <--> VALIDATING -- a waiter is there --> LENT <--> CACHED
 *     ^           |        ^ |                                          ^ |         |
 *     |        failed      | +------------------------------------------+ |         |
 *     +-----------+        +----------------------------------------------+---------+
 *     |
 *     +------ DESTROYING <-- retired, from any state that has a resource and no borrower
 *                 ^
 *             WRITTEN_OFF <-- a callback ran past callback_timeout
 *
 * A successor is created to replace another resource, its predecessor. It passes through STANDBY on
 * its way from CREATING, and stays there until it has a place: see features/successors.
 *
 * With max_shares, each lease also has a slot of its own, in the state SHARE. */
#ifndef ANP_SLOT_H
#define ANP_SLOT_H

#include "fast_path.h"
#include "feature_state.h"

typedef enum anp_state {
    ANP_FREE,
    ANP_CREATING,
    ANP_STANDBY,
    ANP_IDLE,
    ANP_CACHED, /* idle or lent: only the word says which */
    ANP_LENT,
    ANP_VALIDATING,
    ANP_DESTROYING,
    ANP_WRITTEN_OFF,
    ANP_SHARE,
    ANP_STATES
} anp_state;

/* What the pool expects of a slot. It expects little of a job that is slow, or whose resource will
 * be retired: such a job has no role, unless a waiter is tied to it. */
typedef enum anp_role {
    ANP_ROLE_NONE,
    ANP_ROLE_ASSIGNED_CREATE,   /* serves the waiter that it was started for, and any who share */
    ANP_ROLE_SLOW_CREATE,       /* serves only the waiter that it was started for */
    ANP_ROLE_UNASSIGNED_CREATE, /* serves any waiter */
    ANP_ROLE_CHECK,             /* a validate for an acquire; serves any waiter */
    ANP_ROLE_KEEPALIVE,         /* a validate for a pass; serves any waiter */
    ANP_ROLE_RECHECK,           /* a validate that will probably fail; no waiter counts on it */
    ANP_ROLE_INLINE,            /* a waiter's own create or check; also serves any who share */
    ANP_ROLE_INLINE_DESTROY,    /* a waiter's own destroy, whose place that waiter will take */
    ANP_ROLE_QUEUED_DESTROY,
    ANP_ROLE_RUNNING_DESTROY,
    ANP_ROLE_DRAINING, /* lent, but surplus: it goes when its borrowers have left */
    ANP_ROLE_RETIRING, /* the same, for any other reason */
    ANP_ROLES
} anp_role;

/* Why a resource is being validated. */
typedef enum anp_check_kind {
    ANP_CHECK_FOR_WAITER,
    ANP_CHECK_KEEPALIVE,
    ANP_CHECK_AGAIN /* another of its key's has failed or hung: see core/checks.c */
} anp_check_kind;

struct anp_slot {
    anp_slot_head head;
    anp_link link;
    anp_list *list;
    anp_key *key;         /* valid unless the slot is FREE */
    anp_link member_link; /* in its key's members */
    anp_link key_link;    /* in its key's idle list, or another list that its state calls for */
    union {
        anp_ticket *waiter; /* CREATING: the waiter that it was started for, if any */
        anp_slot *shared;   /* SHARE: the resource's slot */
        anp_ticket *owner;  /* otherwise: the worker that created it, and must outlive it */
    };
    anp_slot_succession succession;
    int64_t since;      /* pool time at which it was last lent or returned */
    int64_t trusted_at; /* pool time of its last use or check */
    int64_t expires_at; /* pool time */
    int64_t
        started_at; /* real time at which its job was queued or begun, or its reset or standby */
    uint64_t rank;  /* its position in the idle list, which it keeps through a check */
    int64_t uses;
    uint32_t suspect_epoch; /* its key's, as of trusted_at; if they differ, it needs a check */
    uint32_t borrowers;     /* those whose leases have slots of their own */
    uint8_t state;          /* anp_state */
    uint8_t role;           /* anp_role */
    uint8_t job;            /* anp_job_kind */
    uint8_t cache_set;      /* while it is CACHED */
    int8_t retire_reason;   /* the anypool_reason why it is being retired, or will be once free */
    anp_slot_shares shares;
    uint8_t check_kind : 2;    /* anp_check_kind */
    bool passed_check : 1;     /* at any time since it was created */
    bool stuck_reported : 1;   /* for its present call */
    bool cancelled : 1;        /* the host has been told that its call was written off */
    bool awaited : 1;          /* an evict call waits for its job */
    bool outside_max_size : 1; /* it was written off, and has no place from then on */
    bool leak_reported : 1;    /* for its present lease */
    bool suspect : 1;          /* a borrower has met an error since its last check */
    bool call_timed : 1;       /* it is in the core's lease_calls */
    bool placeless : 1;        /* it counts against max_surge, and not max_size */
    bool outdated : 1;         /* a refresh wants it replaced */
    bool giving_way : 1;       /* it takes no new borrower while another key waits for its room */
    uint8_t judgement : 2;     /* anp_judgement, of its present lease */
    bool on_caller : 1;        /* a waiter runs its job, and is not in the queue meanwhile */
    anp_slot_extra extra[];    /* one or none */
};

/* At most a ninth of the slots allocated are unused, so a resource stays under 256 bytes, or with
 * its extra part under 320. */
_Static_assert(sizeof(anp_slot) <= 192, "a slot has grown");

/* Whether it can be lent, now or in its turn, and nothing has decided to retire it. */
static inline bool anp_is_in_service(const anp_slot *slot)
{
    return slot->state >= ANP_IDLE && slot->state <= ANP_VALIDATING &&
           slot->retire_reason == ANYPOOL_REASON_NONE;
}

/* Whether a slot in this state stands for a resource, or one that is being created. */
static inline bool anp_is_resource(anp_state state)
{
    return state != ANP_FREE && state != ANP_SHARE;
}

/* Whether a resource in this state has yet to enter service. */
static inline bool anp_is_on_the_way(anp_state state)
{
    return state == ANP_CREATING || state == ANP_STANDBY;
}

/* Whether it exists, and has neither a borrower nor a job. */
static inline bool anp_awaits_borrower(const anp_slot *slot)
{
    return slot->state == ANP_IDLE || slot->state == ANP_STANDBY;
}

static inline anp_slot *anp_resource_of(anp_slot *lease)
{
    return lease->state == ANP_SHARE ? lease->shared : lease;
}

static inline anp_slot *anp_slot_of_key_link(anp_link *link)
{
    return ANP_CONTAINER(link, anp_slot, key_link);
}

static inline anp_slot *anp_member_of(anp_link *link)
{
    return ANP_CONTAINER(link, anp_slot, member_link);
}

static inline anp_slot *anp_slot_of(anp_link *link)
{
    return ANP_CONTAINER(link, anp_slot, link);
}

static inline anp_slot *anp_slot_at(const anp_core *core, uint32_t index)
{
    return (anp_slot *)anp_slot_head_at(core, index);
}

/* Needs no lock. The id may be anything at all; NULL if it names no slot. */
static inline anp_slot *anp_slot_for_lease(const anp_core *core, uint64_t id)
{
    return (anp_slot *)anp_slot_head_for_lease(core, id);
}

static inline uint64_t anp_holder(const anp_slot *slot)
{
    uint64_t holder = atomic_load_explicit(&slot->head.holder, memory_order_relaxed);
    return holder < ANP_FIRST_RETURN ? holder & ~ANP_CHECKING : 0;
}

/* The callback that a lease is in: a reset, the check of a cached lease, or none. A reset that
 * waits for a worker has no holder. */
static inline anp_job_kind anp_call_in(const anp_slot *lease)
{
    uint64_t holder = atomic_load_explicit(&lease->head.holder, memory_order_relaxed);
    uint64_t word = atomic_load_explicit(&lease->head.word, memory_order_relaxed);
    if (holder == 0 || holder >= ANP_FIRST_RETURN) {
        return ANP_JOB_NONE;
    }
    if (word & ANP_WORD_RESETTING) {
        return ANP_JOB_RESET;
    }
    return holder & ANP_CHECKING ? ANP_JOB_VALIDATE : ANP_JOB_NONE;
}

static inline void anp_set_holder(anp_slot *slot, uint64_t holder)
{
    atomic_store_explicit(&slot->head.holder, holder, memory_order_relaxed);
}

/* Relaxed: the lock orders the words of slots that are not cached. */
static inline uint64_t anp_word(const anp_slot *slot)
{
    return atomic_load_explicit(&slot->head.word, memory_order_relaxed);
}

static inline uint64_t anp_lease_id(const anp_slot *lease)
{
    return (anp_word(lease) & ~ANP_INDEX_MASK) | lease->head.index;
}

#endif
