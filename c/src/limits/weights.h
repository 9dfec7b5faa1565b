/* max_weight: each key's resources have a weight, and all of them must fit one budget. Only the
 * limits layer calls these. */
#ifndef ANP_WEIGHTS_H
#define ANP_WEIGHTS_H

#include "types.h"

#define ANP_MAX_WEIGHT INT64_C(1000000000000000000)

/* The key that is next in line lacks room, so other keys' resources are withheld for it. */
typedef struct anp_reservation {
    bool exists;
    int64_t turn;     /* that key's order in the line */
    int64_t lightest; /* a lighter resource is not withheld */
} anp_reservation;

typedef struct anp_weights {
    int64_t total;   /* of every resource, from the start of its create to the end of its destroy */
    int64_t staying; /* of those that nothing has decided to retire */
    int64_t freeing; /* of those that are being destroyed, and are not slow about it */
    int64_t slow;    /* of the others that are being destroyed */
    int64_t written_off;
    int64_t slow_counts_until; /* real time until which the pool waits for the slow ones */
    int64_t stuck;             /* what it has stopped waiting for, as of the last dispatch */

    anp_reservation reservation;
    anp_sorted offering; /* keys, by the rank of their longest idle resource */
    anp_sorted busy; /* keys with resources that are neither pinned nor offered, heaviest first */
    int64_t busy_weight;
    anp_sorted withheld; /* keys whose waiters may be kept from a resource, by their first turn */
} anp_weights;

typedef struct anp_key_weights {
    uint32_t busy;
    anp_entry offering_entry, busy_entry, withheld_entry;
} anp_key_weights;

/* weights.c */
bool anp_counts_on_slow_destroys(const anp_core *core);
/* These two leave out the weight that is reserved for floors, and may be negative. */
int64_t anp_free_weight(const anp_core *core);
int64_t anp_coming_weight(const anp_core *core);
int64_t anp_stuck_weight(const anp_core *core); /* of the calls that the pool no longer waits for */
/* How much can stay, apart from the floors, if the key is to have one more resource. Negative if
 * stuck calls leave it no room at all. */
int64_t anp_weight_beside(const anp_core *core, const anp_key *key);

/* reservation.c */
anp_reservation anp_reservation_due(const anp_core *core);
bool anp_reservation_covers(const anp_core *core, const anp_key *key);
void anp_reservation_note_key(anp_core *core, anp_key *key);
void anp_evict_weight(anp_core *core, int64_t wanted, void (*evict)(anp_core *, anp_slot *));

#endif
