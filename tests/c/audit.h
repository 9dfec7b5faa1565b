/* Checks of a core. None dispatches or runs a timer, so watching a pool does not drive it. */
#ifndef AUDIT_H
#define AUDIT_H

#include "protocol.h"

/* Safety: works out afresh all that the core keeps up step by step, and fails on any difference. */
void audit(anypool *audited);
/* Safety and liveness, for a core that no other thread is using. */
void audit_core(anp_core *core);
/* Fails if the core could do something now, and no timer or woken thread is about to do it. */
void audit_liveness(const anp_core *core);

/* How many cached leases the stats count although their callers never got them. */
uint32_t leases_overcounted(anypool *audited);

void audit_item_counts(const anp_core *core);
void audit_item_liveness(const anp_core *core);

#endif
