/* A new resource does not give way, to another key or another process, while it is in demand and
 * its tenure lasts. A pool with a global cap tracks demand even if it has no tenure. */
#ifndef ANP_TENURE_H
#define ANP_TENURE_H

#include "types.h"

typedef struct anp_tenure {
    bool
        tracks_demand; /* fixed; if not, only anp_tenure_left and anp_protected_for may be called */
    bool has_lone_caller;
} anp_tenure;

typedef struct anp_key_tenure {
    uint64_t borrower;           /* the last caller that took one of its resources under the lock */
    int64_t borrower_changed_at; /* real time; 0 if it has had only one */
} anp_key_tenure;

typedef struct anp_slot_tenure {
    int64_t ends_at;
    int64_t in_demand_until; /* real time, as of its last release */
} anp_slot_tenure;

/* tenure.c */
int64_t anp_tenure_for(const anp_core *core, int64_t create_duration);
int64_t anp_tenure_left(const anp_core *core, const anp_slot *slot);
int64_t anp_in_demand_until(const anp_slot *slot);
int64_t anp_protected_for(const anp_core *core, const anp_slot *slot); /* 0 or less if it is not */
void anp_tenure_begin(anp_core *core, anp_slot *slot);
/* 'sought' says that another process waits for a resource to give way. */
void anp_tenure_note_return(anp_core *core, anp_slot *slot, bool sought);

/* lone_caller.c */
void anp_note_borrower(anp_core *core, anp_key *key, uint64_t caller);
void anp_note_waiter(anp_core *core, const anp_ticket *waiter); /* which has just joined */
void anp_note_failed_waiter(anp_core *core);

#endif
