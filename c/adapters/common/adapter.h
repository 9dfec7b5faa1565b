/* What the entry points of all adapters do alike. Each adapter's library has its own copy, as it
 * has of the core's text.c, so that none links against libanypool. */
#ifndef ANP_ADAPTER_H
#define ANP_ADAPTER_H

#include <anypool.h>

#include "abi.h"
#include "text.h"

/* Ends an entry point: gives 'made' to the caller if 'status' is OK and 'factory' can take it, and
 * otherwise disposes of its context, which may be NULL. */
anypool_status anp_hand_over(const anypool_factory *made, anypool_status status,
                             anypool_factory *factory, anypool_error *error);

#endif
