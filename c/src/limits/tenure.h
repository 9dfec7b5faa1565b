/* A new resource does not give way, to another key or another process, while it is in demand and
 * its tenure lasts. A pool with a global cap tracks demand even if it has no tenure. */
#ifndef ANP_TENURE_H
#define ANP_TENURE_H

#include "types.h"

typedef struct anp_tenure {
    bool
        tracks_demand; /* fixed; if not, only anp_tenure_left and anp_protected_for may be called */
    bool has_lone_caller;
    int64_t longest_demand; /* for which any resource has stayed in demand after a release */
} anp_tenure;

typedef struct anp_key_tenure {
    uint64_t borrower;           /* the last caller that took one of its resources under the lock */
    int64_t borrower_changed_at; /* real time; 0 if it has had only one */
    int64_t lent_at;             /* real time */
    int64_t first_lease, later_lease; /* how long each has lately lasted; 0 if unknown */
} anp_key_tenure;

typedef struct anp_slot_tenure {
    int64_t ends_at;
    int64_t in_demand_until; /* real time, as of its last release */
} anp_slot_tenure;

/* tenure.c */
/* What giving one of the key's resources up would cost: a destroy, a create and a slow first use.
 */
int64_t anp_time_to_replace(const anp_core *core, const anp_key *key);
/* When the waiter will have seen no lease of the key for longer than a tenure, and than a few
 * leases. */
int64_t anp_queue_stalls_at(const anp_core *core, const anp_key *key, const anp_ticket *waiter);
int64_t anp_tenure_left(const anp_core *core, const anp_slot *slot);
int64_t anp_in_demand_until(const anp_slot *slot);
int64_t anp_protected_for(const anp_core *core, const anp_slot *slot); /* 0 or less if it is not */
void anp_tenure_begin(anp_core *core, anp_slot *slot);
void anp_tenure_note_lease(anp_core *core, anp_slot *lease); /* which is ending */
/* 'sought' says that another process waits for a resource to give way. */
void anp_tenure_note_return(anp_core *core, anp_slot *slot, bool sought);

/* lone_caller.c */
void anp_note_borrower(anp_core *core, anp_key *key, uint64_t caller);
void anp_note_waiter(anp_core *core, const anp_ticket *waiter); /* which has just joined */
void anp_note_failed_waiter(anp_core *core);

#endif
