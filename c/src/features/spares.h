/* Spares: resources that are created before any caller needs them. */
#ifndef ANP_SPARES_H
#define ANP_SPARES_H

#include "types.h"

/* The sums over all keys. */
typedef struct anp_spares {
    int64_t target, missing;
} anp_spares;

/* The highest value in this window of time and in the one before. */
typedef struct anp_peak {
    double current, previous;
} anp_peak;

typedef struct anp_key_spares {
    int64_t target;
    int64_t missing; /* those that are not ready yet, as far as the key's own cap allows */
    int64_t used_at; /* pool time */
    /* The rest is for spares="auto". */
    int64_t used_up; /* resources used up since the last review */
    double draw;     /* how many new resources were needed in about the time that a create takes */
    int64_t draw_at; /* real time as of which 'draw' holds */
    anp_peak peak_draw, peak_busy;
    int64_t window_ends; /* pool time */
} anp_key_spares;

void anp_spares_set_target(anp_core *core, anp_key *key);
void anp_spares_review(anp_core *core, anp_key *key, anp_review *review);
int64_t anp_spares_to_create(const anp_core *core, const anp_key *key); /* may be negative */
bool anp_spares_are_ready(const anp_core *core);
void anp_spares_note_lease(const anp_core *core, const anp_slot *slot);
void anp_spares_note_return(const anp_core *core, const anp_slot *slot, anp_ending ending);

#endif
