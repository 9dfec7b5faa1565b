#ifndef AUDIT_H
#define AUDIT_H

#include "protocol.h"

/* Works out afresh all that the core keeps up step by step, and fails the test on any difference.
 */
void audit(anypool *audited);
void audit_core(anp_core *core);

/* How many leases from seats the stats count although their callers never got them. */
uint32_t leases_overcounted(anypool *audited);

#endif
