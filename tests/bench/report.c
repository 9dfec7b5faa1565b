#include "report.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static unsigned targets, targets_met;

static bool meets(double figure, bench_bound bound, double target)
{
    if (bound == BENCH_AT_LEAST) {
        return figure >= target;
    }
    return bound == BENCH_AT_MOST ? figure <= target : figure < target;
}

void bench_begin_table(const char *title, const char *columns)
{
    printf("\n%s\n\n| %s |\n|---|", title, columns);
    for (const char *bar = strchr(columns, '|'); bar; bar = strchr(bar + 1, '|')) {
        printf("--:|");
    }
    printf("\n");
}

void bench_print_verdict(double figure, const char *unit, bench_bound bound, double target)
{
    static const char *const wording[] = {
        [BENCH_AT_LEAST] = "at least",
        [BENCH_AT_MOST] = "at most",
        [BENCH_UNDER] = "under",
    };
    bool met = meets(figure, bound, target);
    targets++;
    targets_met += met;
    int decimals = (figure < 100) + (figure < 10);
    printf(" %.*f%s | %s %g%s: %s |\n", figure == 0 ? 0 : decimals, figure, unit, wording[bound],
           target, unit, met ? "met" : "MISSED");
    (void)fflush(stdout);
}

void bench_print_tally(void)
{
    printf("\n%u of %u targets met\n", targets_met, targets);
}

void bench_fail(const char *why)
{
    (void)fflush(stdout);
    (void)fprintf(stderr, "the benchmark failed: %s\n", why);
    /* Not exit: other threads may still be running. */
    _Exit(EXIT_FAILURE);
}
