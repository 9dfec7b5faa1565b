/* Replaces resources while they go on serving.
 *
 * A resource becomes *due* when its forecast says so, or when a refresh marks it *outdated*. It
 * then gets a successor, and the two are *partners*.
 *
 * A successor takes a free place if there is one. Otherwise it counts against max_surge, and cannot
 * be lent: once ready, it waits on *standby*. When its predecessor is retired the two swap, so that
 * the successor has the place, and the predecessor counts against max_surge until it is destroyed.
 * Only resources with a place are ever lent, so no more than max_size are. If the predecessor's
 * lease is long, the successor is *stalled*, and replaces any other resource of its key that is due
 * and free.
 *
 * If there is no room for a successor at all, an outdated resource is retired first. Its key then
 * *owes* a create, and the pool retires no other that way until some create has succeeded. */
#ifndef ANP_SUCCESSORS_H
#define ANP_SUCCESSORS_H

#include "types.h"

/* The keys that have a slot that is due, and may start a create, are listed by what they can do. */
enum {
    ANP_IDLE_UNDER_CAP,
    ANP_IDLE_AT_CAP,
    ANP_BUSY_UNDER_CAP,
    ANP_BUSY_AT_CAP,
    ANP_DUE_KEY_LISTS
};

typedef struct anp_successors {
    bool in_use;        /* the pool has max_surge, or has been refreshed */
    bool awaits_create; /* a refresh retired a resource first, and no create has succeeded since */
    uint32_t due_count;
    uint32_t pairs;       /* successors whose predecessors are still there */
    anp_sorted forecasts; /* slots, by the pool time at which each one's successor must start */
    anp_list due_keys[ANP_DUE_KEY_LISTS];
    anp_list standby; /* those that need a decision come first */
} anp_successors;

typedef struct anp_key_successors {
    anp_list due;      /* the idle slots come first */
    uint32_t renewing; /* slots that have a forecast, are due, or have a successor */
    anp_link due_link;
    anp_list *due_keys;        /* the list that 'due_link' is in, or NULL */
    int64_t owes_create_until; /* pool time; 0 if it owes none */
} anp_key_successors;

typedef enum anp_stage { ANP_NO_STAGE, ANP_HAS_FORECAST, ANP_DUE, ANP_HAS_PARTNER } anp_stage;

typedef struct anp_slot_succession {
    union { /* by the stage */
        anp_link due_link;
        anp_slot *partner;
    };
    uint8_t stage; /* anp_stage */
} anp_slot_succession;

typedef struct anp_forecast {
    anp_entry entry;
    int64_t lent_at;      /* real time of its last lease */
    int64_t use_interval; /* the recent time from one lease to the next; 0 if unknown */
} anp_forecast;

/* stages.c */
anp_slot *anp_partner_of(const anp_slot *slot); /* or NULL */
anp_slot *anp_first_due(const anp_key *key);    /* or NULL */
void anp_leave_stage(anp_core *core, anp_slot *slot);
void anp_set_forecast(anp_core *core, anp_slot *slot, int64_t start_at);
void anp_mark_due(anp_core *core, anp_slot *slot);
void anp_pair(anp_core *core, anp_slot *predecessor, anp_slot *successor);
/* These two are for a slot that has a partner, and is lost. With 'hand_over', the predecessor's
 * place goes to its successor, if that has none. */
void anp_lose_successor(anp_core *core, anp_slot *successor);
void anp_lose_predecessor(anp_core *core, anp_slot *predecessor, bool hand_over);

/* lead_time.c */
int64_t anp_build_time(const anp_key *key); /* the time to allow for one create */
/* The pool time at which the resource's successor must start, to be ready before max_lifetime. */
int64_t anp_start_for_lifetime(const anp_core *core, const anp_slot *slot);
/* How much longer it can wait, to be ready before max_uses. Negative if it is late. */
int64_t anp_slack_for_uses(const anp_core *core, const anp_slot *slot);
/* The pool time before which it must not start, or too much of the resource would be wasted. */
int64_t anp_earliest_start(const anp_core *core, const anp_slot *slot);

/* surge.c */
bool anp_may_add_successor(const anp_core *core);
bool anp_may_surge(const anp_core *core);
int64_t anp_stalls_at(const anp_slot *successor);
/* Whether successors that are stalled take all of max_surge. True too if that is 0. */
bool anp_surge_is_stalled(const anp_core *core);

/* forecast.c */
void anp_forecast_new(anp_core *core, anp_slot *slot);   /* it is about to enter service */
void anp_forecast_lease(anp_core *core, anp_slot *slot); /* with max_surge: it has been lent */
bool anp_forecasts_review(anp_core *core);               /* one step; false if there is none */

/* refresh.c */
void anp_refresh_begin(anp_core *core);
void anp_refresh_slot(anp_core *core, anp_slot *slot);
/* Whether a refresh can go on only by retiring this resource before it is replaced. If so, its key
 * now owes a create. */
bool anp_refresh_retires_first(anp_core *core, const anp_slot *slot);
bool anp_refresh_gives_up(anp_core *core); /* on an owed create; one step */

/* successors.c, for the hooks. Those for a core alone take one step, or return false. */
void anp_successors_note_change(anp_core *core, anp_slot *slot, bool was_on_the_way);
bool anp_successors_take_created(anp_core *core, anp_slot *slot);
bool anp_successors_take_free(anp_core *core, anp_slot *slot);
void anp_successors_note_retired(anp_core *core, anp_slot *slot, anypool_reason reason);
void anp_successors_review(anp_core *core, anp_key *key, anp_review *review);
bool anp_place_a_successor(anp_core *core);
bool anp_replace_a_resource(anp_core *core);

#endif
