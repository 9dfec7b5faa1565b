/* Counts what the program and the static libraries in it take from the heap. */
#ifndef BENCH_HEAP_METER_H
#define BENCH_HEAP_METER_H

#include <stddef.h>

/* Allocated and not yet freed, touched or not, as the allocator has rounded it up. */
size_t heap_bytes(void);

/* So far. */
size_t heap_allocations(void);

#endif
