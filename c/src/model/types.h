/* The small types that the core, the limits and the features pass to each other. */
#ifndef ANP_TYPES_H
#define ANP_TYPES_H

#include "base.h"
#include "ticket.h"

typedef struct anp_key anp_key;
typedef struct anp_slot anp_slot;

/* A job that has run this long is slow, and the pool stops counting on it. */
#define ANP_SLOW_AFTER ANP_SECOND
/* A model can take seconds to unload, though, and giving up on that would evict another. */
#define ANP_LONGEST_WAIT_FOR_DESTROY (10 * ANP_SECOND)

/* An amount of room. In a pool without weights, the weight is always 0. */
typedef struct anp_room {
    int64_t places, weight;
} anp_room;

static inline void anp_room_add(anp_room *sum, anp_room each, int64_t count)
{
    sum->places += count * each.places;
    sum->weight += count * each.weight;
}

static inline bool anp_room_is_any(anp_room room)
{
    return room.places > 0 || room.weight > 0;
}

/* What a key wants, as of its last review. The core keeps the sums over all keys, but not of the
 * optional creates. */
typedef struct anp_demand {
    int64_t creates; /* how many it would start now, given the room */
    /* Creates that it would also start, but for which no other key's resource gives way. */
    int64_t optional_creates;
    int64_t held_back;   /* creates that are not in line, but are soon to be admitted */
    int64_t for_waiters; /* how many its waiters need and its own cap allows, now or soon */
    /* The waiters that no job is serving: those whom 'for_waiters' would serve, and the rest. */
    int64_t waiters_with_room, waiters_without_room;
    int64_t floor_missing; /* how many more resources must exist to fill its floor */
    anp_room reserved;     /* for the part of its floor that it cannot ask for now */
} anp_demand;

/* The resources that features want a key to have, beyond its floor and its waiters. */
typedef struct anp_wishes {
    int64_t refills;  /* optional creates that back off as refills do; may be negative */
    int64_t optional; /* other optional creates */
    int64_t needed;   /* as if waiters needed that many */
} anp_wishes;

/* The review of a key, while it is under way. */
typedef struct anp_review {
    anp_demand demand;
    bool wants_out_of_line; /* a feature may start a create for the key, outside the line */
    int64_t again_at;       /* when time alone may change the result */
} anp_review;

/* Whether a key may have another resource, apart from the pool's own limits. */
typedef enum anp_admission { ANP_ADMITTED, ANP_MUST_ASK, ANP_REFUSED } anp_admission;

#define ANP_MOST_KEYS_IN_CHOICE 128

/* A waiter that has no key yet, and would take any of several. */
typedef struct anp_open_choice {
    const anp_ticket *waiter;
    int64_t count; /* for how many of the lacking keys it must be admitted; may be 0 */
    bool in_turn;  /* it goes by its turn alone, whatever its pool has already */
    bool spreads;  /* the order of the lacking keys means nothing */
    uint32_t lacking_count, held_count;
    uint32_t gathered_count; /* it has leases of the first so many of the held keys */
    anp_key *lacking[ANP_MOST_KEYS_IN_CHOICE]; /* have room, but are not admitted; best first */
    anp_key *held[ANP_MOST_KEYS_IN_CHOICE];    /* have a resource that it would use */
} anp_open_choice;

typedef void anp_choice_visitor(anp_core *core, const anp_open_choice *choice, void *context);

#endif
