/* One entry in a core's queue of timers. It is defined here because a ticket holds one. */
#ifndef ANP_TIMER_H
#define ANP_TIMER_H

#include "protocol.h"
#include "sorted.h"

typedef struct anp_timer {
    anp_entry entry; /* by real time */
    /* Runs once, under the lock, with the cache cleared. A dispatch follows. It may be NULL. */
    void (*fire)(anp_core *core, struct anp_timer *timer);
} anp_timer;

#endif
