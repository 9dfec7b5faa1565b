/* Prints figures beside their targets, as the Markdown tables of docs/internals/performance.md.
 *
 * A missed target is not an error, since a busy machine can cause one. Only a benchmark that could
 * not measure exits with a failure. */
#ifndef BENCH_REPORT_H
#define BENCH_REPORT_H

#include <stdbool.h>

typedef enum bench_bound { BENCH_AT_LEAST, BENCH_AT_MOST, BENCH_UNDER } bench_bound;

/* 'columns' is their names with " | " between. */
void bench_begin_table(const char *title, const char *columns);

/* Ends a row with two cells: the figure, and the target with "met" or "MISSED". */
void bench_print_verdict(double figure, const char *unit, bench_bound bound, double target);

void bench_print_tally(void);

_Noreturn void bench_fail(const char *why);

static inline void bench_require(bool condition, const char *why)
{
    if (!condition) {
        bench_fail(why);
    }
}

#endif
