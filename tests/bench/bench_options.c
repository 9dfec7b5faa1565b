/* What a lease costs with the options that users set, beside a peer that does the same work.
 *
 *     CLASSPATH=... bench_options [TEXT]
 *
 * With TEXT, only the loads that have it in their names are run. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "jvm.h"
#include "ours.h"
#include "peers.h"
#include "report.h"

typedef struct comparison {
    const char *load;
    const bench_contender *own, *peer;
    const char *jvm_pool; /* in place of 'peer' */
    unsigned threads, size;
    double target; /* anypool's throughput over the peer's; 0 for none */
} comparison;

static void run(const comparison *self)
{
    bench_contender commons = {.name = "Commons Pool 2"};
    commons.jvm = self->jvm_pool ? bench_jvm_start(self->jvm_pool) : NULL;
    const bench_contender *peer = self->peer ? self->peer : &commons;
    bench_entry entries[] = {{.contender = self->own, .size = self->size},
                             {.contender = peer, .size = self->size}};
    bench_load load = {.threads = self->threads, .rounds = 11, .round_ms = 100};
    bench_compare(&load, entries, BENCH_COUNT(entries));
    printf("| %s | %.0f | %s | %.0f |", self->load, bench_nanoseconds_a_cycle(&entries[0]),
           peer == &ours ? "A plain lease" : peer->name, bench_nanoseconds_a_cycle(&entries[1]));
    double ratio = entries[1].ratio[BENCH_THROUGHPUT];
    if (self->target > 0) {
        bench_print_verdict(ratio, "x", BENCH_AT_LEAST, self->target);
    } else {
        printf(" %.3fx | |\n", ratio);
    }
    if (commons.jvm) {
        bench_jvm_stop(commons.jvm);
    }
}

int main(int count, char **arguments)
{
    static const comparison comparisons[] = {
        {"A plain lease", &ours, &reslist, NULL, 1, 8, 2.5},
        {"Two leases held at once", &ours_nested, &reslist_nested, NULL, 1, 8, 1.5},
        {"Four leases held at once", &ours_four_deep, &reslist_four_deep, NULL, 1, 8, 1.5},
        {"A lease with `max_uses`", &ours_counting_uses, &ours, NULL, 1, 8, 0.8},
        {"A hot key", &ours_keyed, &ours, NULL, 1, 8, 1.0 / 3},
        {"A hot key, 8 threads", &ours_keyed, &ours, NULL, 8, 8, 1.0 / 3},
        {"Validated, inline", &ours_validating_inline, NULL, "commons-validating", 1, 8, 3},
        {"Validated, on a worker", &ours_validating, NULL, "commons-validating", 1, 8, 0},
        {"Created and destroyed, inline", &ours_discarding_inline, NULL, "commons-discarding", 1, 1,
         1},
        {"Created and destroyed, inline", &ours_discarding_inline, &reslist_discarding, NULL, 1, 1,
         1.0 / 3},
        {"Created and destroyed, on workers", &ours_discarding, &reslist_discarding, NULL, 1, 1, 0},
    };
    bench_begin_table("C: options, in nanoseconds a lease",
                      "Load | anypool | Peer | Its time | Throughput | Target");
    for (size_t i = 0; i < BENCH_COUNT(comparisons); i++) {
        if (count < 2 || strstr(comparisons[i].load, arguments[1])) {
            run(&comparisons[i]);
        }
    }
    bench_print_tally();
    return EXIT_SUCCESS;
}
