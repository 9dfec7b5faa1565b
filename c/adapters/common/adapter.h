/* What the entry points of all adapters do alike. Each adapter's library has its own copy, as it
 * has of the core's text.c, so that none links against libanypool. */
#ifndef ANP_ADAPTER_H
#define ANP_ADAPTER_H

#include <anypool.h>

/* Says why, and returns ANYPOOL_INVALID_ARGUMENT. */
anypool_status anp_refuse(anypool_error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Copies the fields that both know from a caller's struct, which starts with its struct_size, over
 * the defaults in 'own'. False if that size is not set. */
bool anp_copy_versioned(void *own, const void *given, size_t own_size);

/* Ends an entry point: gives 'made' to the caller if 'status' is OK and 'factory' can take it, and
 * otherwise disposes of its context, which may be NULL. */
anypool_status anp_hand_over(const anypool_factory *made, anypool_status status,
                             anypool_factory *factory, anypool_error *error);

#endif
