#include "report.h"

#include <stdio.h>
#include <stdlib.h>

static unsigned targets, targets_met;

static bool meets(double figure, bench_bound bound, double target)
{
    if (bound == BENCH_AT_LEAST) {
        return figure >= target;
    }
    return bound == BENCH_AT_MOST ? figure <= target : figure < target;
}

static void judge(double figure, bench_bound bound, double target, const char *unit)
{
    static const char *const wording[] = {
        [BENCH_AT_LEAST] = "at least",
        [BENCH_AT_MOST] = "at most",
        [BENCH_UNDER] = "under",
    };
    bool met = meets(figure, bound, target);
    targets++;
    targets_met += met;
    printf("   %s %g%s: %s\n", wording[bound], target, unit, met ? "met" : "MISSED");
    (void)fflush(stdout);
}

void bench_print_ratio(double ratio, bench_bound bound, double target)
{
    printf("%8.2fx", ratio);
    judge(ratio, bound, target, "x");
}

void bench_print_verdict(double figure, bench_bound bound, double target)
{
    judge(figure, bound, target, "");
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
