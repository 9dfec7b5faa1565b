/* max_shares: resources with several borrowers. Each lease then has a slot of its own, called a
 * share, which holds its generation, its holder and its age, and takes no place. */
#ifndef ANP_SHARES_H
#define ANP_SHARES_H

#include "types.h"

/* Whether a lent resource takes another borrower. */
typedef enum anp_sharing {
    ANP_SHARING_CLOSED,
    ANP_SHARING_OPEN,    /* it has room, though it may since have reached a limit */
    ANP_SHARING_SUSPECT, /* it has room, but a borrower has met an error, so it is a last resort */
    ANP_SHARING_GIVING_WAY /* it has room, but another key is waiting for its place */
} anp_sharing;

typedef struct anp_shares {
    anp_list lent; /* the resources, whose shares are in the core's own list */
    anp_list giving_way;
    anp_sorted passing_over; /* keys whose waiters could join a suspect resource, by turn */
} anp_shares;

typedef struct anp_key_shares {
    anp_list open, suspects;
    anp_entry entry; /* in passing_over */
} anp_key_shares;

typedef struct anp_slot_shares {
    uint8_t sharing : 2;  /* anp_sharing */
    bool needs_reset : 1; /* a borrower has left the reset to the borrowers that stayed */
} anp_slot_shares;

anp_slot *anp_share_add(anp_core *core, anp_slot *slot); /* NULL if out of memory */
void anp_share_remove(anp_core *core, anp_slot *share);
bool anp_share_must_reset(anp_core *core, anp_slot *share); /* if so, nobody joins meanwhile */
anp_slot *anp_shares_find(anp_core *core, anp_key *key, bool last_resort);
void anp_shares_note_key(anp_core *core, anp_key *key);
void anp_shares_reopen_all(anp_core *core);
/* Each of these takes one step, and returns false if there is none to take. */
bool anp_shares_reopen(anp_core *core);
bool anp_shares_fall_back(anp_core *core);
bool anp_shares_shrink(anp_core *core);

#endif
